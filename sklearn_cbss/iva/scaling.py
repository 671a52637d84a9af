"""From demixing matrices to the final filters: each source's scale, order and echo.

Projection back scales an output to what the reference microphone hears of it. With spare
microphones there are more outputs than sources, and a spare output holds noise, another
source, or echo that is longer than a frame. The echo goes back to the sources that made it.
"""

import numpy as np

from .._arrays import Array, move_like, to_host
from .._linalg import bins_last
from .mixture import WhiteMixture

#: A spare output is a source of its own if this much of its energy comes in cells where it is
#: `DOMINANCE` times more active than the sources are.
OWN_ENERGY, DOMINANCE = 0.33, 4.0
#: Steady noise is estimated as this multiple of the power in the quietest tenth of the frames.
NOISE_FACTOR = 1.5


def project_back(demixing: Array, reference_row: Array) -> Array:
    """Scale ``(n_bins, n_outputs, n_outputs)`` so that the outputs add up to the reference."""
    return demixing * np.linalg.solve(demixing.mT, reference_row[..., None])


def choose_sources(images: Array, mixture: WhiteMixture, n_sources: int) -> Array:
    """The loudest projected outputs, loudest first, each with its share of the spare ones."""
    power = (abs(images) ** 2).sum((0, 2))
    images = images[:, np.argsort(-power, kind="stable")] / np.sqrt(power.max())
    if n_sources < len(power):
        band_power = mixture.sweep(bins_last(move_like(images, mixture.signals)))[1]
        shares = _echo_shares(to_host(band_power).astype(np.float64) + 1e-30, n_sources)
        images = np.repeat(shares, mixture.band_width, axis=0)[: len(images)] @ images
    return images * np.sqrt(power.max())


def _echo_shares(power: Array, n_sources: int) -> Array:
    """How much of each output belongs to each source: ``(n_bands, n_sources, n_outputs)``."""
    n_outputs = power.shape[1]
    is_source = np.arange(n_outputs) < n_sources
    for spare in range(n_sources, n_outputs):
        is_source[spare] = _own_energy(power[:, spare], power[:, is_source].sum(1)) > OWN_ENERGY
    masks = power[:, :n_sources] / power[:, is_source].sum(1, keepdims=True)
    noise = NOISE_FACTOR * np.quantile(power, 0.1, axis=2) / power.mean(2)
    echo = np.clip(1 - noise, 0, 1) * ~is_source
    shares = masks @ power.mT * (echo / power.sum(2))[:, None]
    return shares + np.eye(n_sources, n_outputs)


def _own_energy(spare: Array, sources: Array) -> float:
    """The part of a spare output's energy that the sources' recent activity does not explain."""
    starts = np.arange(0, len(spare), 4)
    spare, sources = np.add.reduceat(spare, starts), np.add.reduceat(sources, starts)
    recent = sources + np.roll(sources, 1, axis=1) + np.roll(sources, 2, axis=1)
    expected = recent * (spare.sum(1) / recent.sum(1))[:, None]
    return float(spare[spare > DOMINANCE * expected].sum() / spare.sum())
