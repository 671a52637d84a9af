"""A mask against what a fixed filter lets through, for a stream that cannot wait for a model."""

from collections import deque

import numpy as np

from .._arrays import Array, squared
from .bands import smoothed
from .shrinkage import shrinkage

#: The mask's strength is judged on this many frames, again after every so many new ones.
N_FRAMES, PERIOD = 48, 18
#: Part of a mask's change is distortion. In full, it would cost a clean filter about a decibel.
MAX_STRENGTH = 2 / 3


class LeakageMask:
    """Each source times the root of its fraction of a cell's power, as far as that is trusted."""

    def __init__(self) -> None:
        self._recent: deque[Array] = deque(maxlen=N_FRAMES)
        self._strength: Array = 0.0
        self._n_seen = 0

    def apply(self, sources: Array) -> Array:
        """To one frame, ``(n_bins, n_sources)``."""
        if not sources.any():
            return sources
        self._recent.append(sources)
        self._n_seen += 1
        if self._n_seen % PERIOD == PERIOD - 1:
            rough = np.stack(self._recent, axis=2)
            mixture = rough.sum(1, keepdims=True)
            self._strength = MAX_STRENGTH * shrinkage(mixture, rough, _masked(rough))
        return sources + self._strength * (_masked(sources) - sources)


def _masked(sources: Array) -> Array:
    powers = smoothed(squared(sources / abs(sources).max()).T).T + 1e-30
    return sources * np.sqrt(powers / powers.sum(1, keepdims=True))
