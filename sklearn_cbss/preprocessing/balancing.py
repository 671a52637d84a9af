"""Giving a source that is heard only briefly its due in a long recording.

Frames count alike in a fit. Left so, a talker who joins for the last tenth loses their output to
the echo of those who speak throughout.
"""

import numpy as np

from .._arrays import Array
from .spectral_axes import spectral_axes

#: A shorter recording has no frames to spare.
MIN_FRAMES = 768
N_PERIODS, N_PROBED_AXES = 24, 6
#: A period is novel if some direction is this much stronger in it than its loudness explains.
NOVELTY = 1.5
MIN_ORDINARY_FRAMES = 192


def balanced(probe: Array) -> Array:
    """The frames to keep of some bins, ``(n_bins, n_channels, n_frames)``.

    If some periods have sound from a new direction, the others are thinned to about as many.
    """
    frames = np.arange(probe.shape[2])
    if len(frames) < MIN_FRAMES:
        return frames
    period = frames * N_PERIODS // len(frames)
    is_novel = (_novelty(probe, period) > NOVELTY)[period]
    if not is_novel.any():
        return frames
    novel, ordinary = frames[is_novel], frames[~is_novel]
    stride = max(1, len(ordinary) // max(len(novel), MIN_ORDINARY_FRAMES))
    return np.union1d(novel, ordinary[::stride])


def _novelty(probe: Array, period: Array) -> Array:
    # A microphone whose gain changes would look like a new direction.
    starts = np.flatnonzero(np.diff(period, prepend=-1))
    levels = np.log(np.add.reduceat(abs(probe) ** 2, starts, axis=2) + 1e-300)
    levels -= levels.mean(1, keepdims=True)
    gains = np.median(levels - np.median(levels, axis=2, keepdims=True), axis=0)
    probe = probe * np.exp(-0.5 * np.clip(gains, -5, 5))[:, period]
    axes = spectral_axes(probe.transpose(2, 0, 1), count=N_PROBED_AXES)
    power = (abs(axes.whitener @ probe) ** 2).mean(0)  # 1 on average, on every axis
    levels = np.stack([np.bincount(period, axis) for axis in power]) / np.bincount(period)
    return levels.max(0) / np.maximum(levels[0], 1)
