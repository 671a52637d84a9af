"""Which outputs are the sources, when spare microphones give more outputs than that.

A spare output holds noise, another source, or echo that is longer than a frame. The echo goes back
to the sources that made it. Powers are ``(n_bands, n_outputs, n_frames)``. Sound is summed as
amplitudes over bands and frames, as hearing does, so that a narrow band cannot outweigh a voice.
"""

import numpy as np

from .._arrays import Array, move_like, squared, to_host
from .._linalg import bins_first, bins_last, right_inverse
from .mixture import WhiteMixture

#: An output's sound is its own where it is this many times what others' echo and noise explain.
DOMINANCE = 4.0
#: A spare output is a source of its own if that is so for this fraction of its sound.
OWN_SOUND = 0.25
#: A talker who was left out mostly has two to six times this fraction of a source's sound.
UNCLAIMED = 0.07
#: Steady noise is estimated as this multiple of this quantile of the power.
NOISE_FACTOR, QUIETEST = 1.5, 0.1
#: A talker pauses for longer than this fraction of the time, so that quantile is the background.
BACKGROUND = 0.3
#: What loudness counts beside sound of one's own: among mere noises, the loudest is chosen.
TIE_BREAK = 1e-3
#: Bands are pooled in groups of this many, so that a harmonic's echo counts as the harmonic's.
GROUP_SIZE = 4


def choose_sources(power: Array, n_sources: int, n_wanted: int = 0) -> Array:
    """The first `n_wanted`, and those with the most sound of their own, unlike rumble and echo."""
    power = _grouped(power)
    noise = _background(power)
    chosen = list(range(n_wanted))
    amplitudes = np.sqrt(power)
    total = amplitudes.sum((0, 2))
    for _ in range(n_wanted, n_sources):
        echo = _echo(power, power[:, chosen].sum(1, keepdims=True)) if chosen else 0
        own = (amplitudes * (power > DOMINANCE * np.maximum(noise, echo))).sum((0, 2)) / total
        scores = total * (own**2 + TIE_BREAK)
        scores[chosen] = -1
        chosen.append(scores.argmax())
    return np.array(chosen)


def count_unclaimed(power: Array, n_sources: int) -> int:
    """How many outputs after the first hold a source of their own, that is heard over those."""
    power = _grouped(power)
    sources, spares = power[:, :n_sources], power[:, n_sources:]
    total = sources.sum(1, keepdims=True)
    explained = np.maximum(_background(spares), _echo(spares, total))
    is_own = (spares > DOMINANCE * explained) & (spares > _recent(total) / 2)
    own = (np.sqrt(spares) * is_own).sum((0, 2))
    return int((own > UNCLAIMED * np.sqrt(sources).sum() / n_sources).sum())


def count_voices(power: Array) -> int:
    """The fewest outputs that leave no source unclaimed."""
    power = power[:, choose_sources(power, power.shape[1])]
    return next(
        count for count in range(1, power.shape[1] + 1) if not count_unclaimed(power, count)
    )


def own_sound(power: Array) -> Array:
    """The amplitudes of two outputs, where each is well above its noise and the other's echo."""
    # In narrow bands, noise itself often dominates its usual level.
    explained = np.maximum(DOMINANCE * _background(power), _recent(power)[:, ::-1])
    return np.sqrt(power) * (power > DOMINANCE * explained)


def echo_returns(power: Array, n_sources: int) -> Array:
    """How much of each output goes to each of the first: ``(n_bands, n_sources, n_outputs)``."""
    n_outputs, grouped = power.shape[1], _grouped(power)
    is_source = np.arange(n_outputs) < n_sources
    for index in range(n_sources, n_outputs):
        spare = grouped[:, [index]]
        is_own = spare > DOMINANCE * _echo(spare, grouped[:, is_source].sum(1, keepdims=True))
        is_source[index] = np.sqrt(spare[is_own]).sum() > OWN_SOUND * np.sqrt(spare).sum()
    masks = power[:, :n_sources] / power[:, is_source].sum(1, keepdims=True)
    noise = NOISE_FACTOR * np.quantile(power, QUIETEST, axis=2) / power.mean(2)
    echo = np.clip(1 - noise, 0, 1) * ~is_source
    return masks @ power.mT * (echo / power.sum(2))[:, None] + np.eye(n_sources, n_outputs)


def _grouped(power: Array) -> Array:
    return np.add.reduceat(power, np.arange(0, len(power), GROUP_SIZE))


def _background(power: Array) -> Array:
    return np.quantile(power, BACKGROUND, axis=2, keepdims=True)


def _echo(outputs: Array, sources: Array) -> Array:
    """The power that outputs would have if they only followed the sources' recent activity."""
    recent = _recent(sources)
    return recent * (outputs.sum(2) / recent.sum(2))[..., None]


def _recent(power: Array) -> Array:
    return power + np.roll(power, 1, axis=2) + np.roll(power, 2, axis=2)


def select_sources(
    filters: Array, mixture: WhiteMixture, n_sources: int, wanted: Array
) -> tuple[Array, Array, int]:
    """The sources' filters with their echo, their outputs, and how many more sources there are.

    The `wanted` outputs come first, and then the loudest.
    """
    energies = (abs(filters) ** 2).sum((0, 2))
    order = np.argsort(-energies, kind="stable")
    order = np.concatenate([wanted, order[~np.isin(order, wanted)]])
    if n_sources == len(order):
        return filters[:, order], order, 0
    power = band_powers(filters[:, order], mixture)
    is_spare = ~np.isin(np.arange(len(order)), choose_sources(power, n_sources, len(wanted)))
    sources_first = np.argsort(is_spare, kind="stable")
    power, order = power[:, sources_first], order[sources_first]
    filters = with_echo(filters[:, order], power, n_sources, mixture.band_width)
    return filters, order[:n_sources], count_unclaimed(power, n_sources)


def band_powers(filters: Array, mixture: WhiteMixture) -> Array:
    """Those of the outputs of ``(n_bins, n_outputs, n_channels)``, on one arbitrary scale."""
    scaled = move_like(filters / np.linalg.norm(filters), mixture.signals)
    return to_host(mixture.sweep(bins_last(scaled))[1]).astype(np.float64) + 1e-30


def with_echo(filters: Array, power: Array, n_sources: int, band_width: int) -> Array:
    """The first filters, each with its fraction of the others."""
    return np.repeat(echo_returns(power, n_sources), band_width, axis=0)[: len(filters)] @ filters


def least_squares_inverse(filters: Array) -> Array:
    """From outputs back to white channels. An output that is silent in a bin gets nothing."""
    norms = np.sqrt(squared(rows := bins_last(filters)).sum(1))
    gains = np.divide(1, norms, out=np.zeros_like(norms), where=norms > 0)
    return bins_first(right_inverse(rows * gains[:, None]) * gains)
