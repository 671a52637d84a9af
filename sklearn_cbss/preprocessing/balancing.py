"""Giving a source that is heard only briefly its due in a long recording.

Frames count alike in a fit. Left so, a talker who joins for the last tenth loses their output to
the echo of those who speak throughout.
"""

import numpy as np

from .._arrays import Array, to_host
from .principal_axes import spectral_axes

#: A shorter recording has no frames to spare.
MIN_FRAMES = 768
N_PERIODS, N_PROBED_BINS, N_PROBED_AXES = 24, 128, 6
#: A period is novel if some direction is this much stronger in it than its loudness explains.
NOVELTY = 1.5
MIN_ORDINARY_FRAMES = 192


def balanced(spectra: Array) -> Array:
    """If some periods have sound from a new direction, thin the others to about as many frames."""
    n_frames, n_bins, _ = spectra.shape
    if n_frames < MIN_FRAMES:
        return spectra
    period = np.arange(n_frames) * N_PERIODS // n_frames
    probe = to_host(spectra[:, :: max(1, n_bins // N_PROBED_BINS)])
    is_novel = (_novelty(probe, period) > NOVELTY)[period]
    if not is_novel.any():
        return spectra
    novel, ordinary = np.flatnonzero(is_novel), np.flatnonzero(~is_novel)
    stride = max(1, len(ordinary) // max(len(novel), MIN_ORDINARY_FRAMES))
    return spectra[np.union1d(novel, ordinary[::stride]).tolist()]


def _novelty(spectra: Array, period: Array) -> Array:
    axes = spectral_axes(spectra).leading(N_PROBED_AXES)
    amplitudes = np.linalg.norm(axes.dewhitener[..., 0], axis=1)
    power = abs(axes.whitener @ spectra.transpose(1, 2, 0)) ** 2  # 1 on average, on every axis
    power = np.average(power, axis=0, weights=amplitudes)
    levels = np.stack([np.bincount(period, axis) for axis in power]) / np.bincount(period)
    return levels.max(0) / np.maximum(levels[0], 1)
