"""What sets each output's course in time apart, as evidence of which source it holds.

It is the output's fraction of its bin's power, less what merely follows the loudness of the
mixture. In heavy noise that would put all speech in one output and all noise in the other.
"""

from .._arrays import Array, namespace, row_means, squared, zeros
from .._parallel import map_blocks, split

#: Fractions follow the loudness only while it is near the noise: up to about this much of its mean.
SATURATION = 0.3


def envelopes_of(demixing: Array, signals: Array, width: int) -> Array:
    """``(n_bands, width * n_sources, n_frames)``, of unit norm on average in each bin."""
    xp = namespace(signals)
    n_bins, n_sources, n_frames = signals.shape
    n_bands = -(-n_bins // width)
    envelopes = zeros((n_bands * width, n_sources, n_frames), signals.real)

    def fill(bins: slice) -> None:
        power = squared(demixing[bins] @ signals[bins])
        total = power.sum(1)[:, None] + 1e-20
        power *= 1 / total
        power -= row_means(power)
        fractions = _apart_from(power, total / (total + SATURATION * row_means(total)))
        flat = fractions.reshape(len(fractions), -1)
        scales = xp.sqrt(n_sources / (xp.vecdot(flat, flat) + 1e-12))
        xp.multiply(fractions, scales[:, None, None], out=envelopes[bins])

    map_blocks(fill, split(n_bins, 8 * n_sources * n_frames, signals), signals)
    return envelopes.reshape(n_bands, -1, n_frames)


def _apart_from(envelopes: Array, common: Array) -> Array:
    common = normalized(common - row_means(common))
    envelopes -= (envelopes @ common.mT) * common
    return envelopes


def normalized(envelopes: Array) -> Array:
    xp = namespace(envelopes)
    return envelopes / xp.sqrt(xp.vecdot(envelopes, envelopes) + 1e-20)[..., None]
