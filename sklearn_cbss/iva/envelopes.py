"""What sets each output's course in time apart, as evidence of which source it holds.

It is the output's fraction of its bin's power plus its amplitude, each less what merely follows the
loudness of the mixture. In heavy noise that would put all speech in one output and all noise in
the other.
"""

from .._arrays import Array, namespace, squared, zeros
from .._parallel import map_blocks, split, sum_blocks

#: Each of the two parts has this norm, which gives their sum about one.
FRACTION_NORM = AMPLITUDE_NORM = 0.6
#: Fractions follow the loudness only while it is near the noise: up to about this much of its mean.
SATURATION = 0.3


def envelopes_of(demixing: Array, signals: Array, width: int) -> Array:
    """``(n_bands, width * n_sources, n_frames)``, from matrices with the bins first."""
    xp = namespace(signals)
    n_bins, n_sources, n_frames = signals.shape
    n_bands = -(-n_bins // width)
    envelopes = zeros((n_bands * width, n_sources, n_frames), signals.real)

    def measure(bins: slice) -> list[Array]:
        power = squared(demixing[bins] @ signals[bins])
        xp.multiply(power, 1 / power.sum(1).mean(1)[:, None, None], out=envelopes[bins])
        return [envelopes[bins].reshape(-1, n_frames).sum(0)]

    def fill(bins: slice) -> None:
        power = envelopes[bins]
        total = power.sum(1)[:, None] + 1e-20
        fractions = _apart_from(power * (1 / total), total / (total + SATURATION), FRACTION_NORM)
        xp.add(fractions, _apart_from(xp.sqrt(power), broadband, AMPLITUDE_NORM), out=power)

    blocks = split(n_bins, 8 * n_sources * n_frames, signals)
    broadband = xp.sqrt(sum_blocks(measure, blocks, signals)[0])[None, None]
    map_blocks(fill, blocks, signals)
    return envelopes.reshape(n_bands, -1, n_frames)


def _apart_from(envelopes: Array, common: Array, norm: float) -> Array:
    """Centre, take out what `common` explains, and scale each bin to a mean `norm`."""
    xp = namespace(envelopes)
    envelopes -= envelopes.mean(2)[..., None]
    common = normalized(common - common.mean(2)[..., None])
    envelopes -= (envelopes @ common.mT) * common
    flat = envelopes.reshape(len(envelopes), -1)
    envelopes *= norm * xp.sqrt(envelopes.shape[1] / (xp.vecdot(flat, flat) + 1e-12))[:, None, None]
    return envelopes


def normalized(envelopes: Array) -> Array:
    xp = namespace(envelopes)
    return envelopes / xp.sqrt(xp.vecdot(envelopes, envelopes) + 1e-20)[..., None]
