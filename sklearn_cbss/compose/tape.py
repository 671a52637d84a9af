"""A recording that arrives in blocks, read by position and with its recorders in step."""

from collections import deque
from collections.abc import Iterable

import numpy as np

from .._arrays import Array, to_host
from ..preprocessing.synchronization import Clocks, resampled


class Tape:
    """Holds, as NumPy arrays, the blocks from what was last forgotten to what was last read."""

    def __init__(self, blocks: Iterable[Array], clocks: Clocks) -> None:
        self.clocks, self._blocks = clocks, iter(blocks)
        self._held: deque[tuple[int, Array]] = deque()
        self._n_read = 0

    def reach(self, position: int) -> int:
        """The position, or the length of the recording if that is less."""
        while self._n_read < position and (block := next(self._blocks, None)) is not None:
            self._held.append((self._n_read, np.array(to_host(block))))  # its buffer may be reused
            self._n_read += len(block)
        return min(position, self._n_read)

    def forget(self, position: int) -> None:
        """Let go of what no read from `position` on will need."""
        needed = self.clocks.span(position, position).start
        while len(self._held) > 1 and self._held[1][0] <= needed:
            self._held.popleft()

    def read(self, start: int, stop: int) -> Array:
        """Up to the end of the recording, and with zeros before its start."""
        stop = self.reach(stop)
        return resampled(self._raw, self.clocks, start, stop)

    def _raw(self, start: int, stop: int) -> Array:
        self.reach(stop)
        like = self._held[0][1]
        samples = np.zeros((like.shape[1], stop - start), like.dtype).T
        for first, block in self._held:
            part = block[max(0, start - first) : max(0, stop - first)]
            samples[max(0, first - start) :][: len(part)] = part
        return samples
