"""Each channel's clock, and reading a stream by it."""

from collections import deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple, Self

import numpy as np
import scipy.fft
from numpy.lib.stride_tricks import sliding_window_view

from .._arrays import Array, to_host
from .._parallel import map_blocks
from .._streams import gathered
from .echoes import ACOUSTIC

#: The samples that share one shift. They are interpolated with half as many more on each side.
STEP = 128
TAPER = np.sin(np.pi / STEP * np.minimum(np.r_[:STEP, STEP:0:-1], STEP // 2)) ** 2
BLOCK_VALUES = 2**20


class Clocks(NamedTuple):
    """What happens at the common time t is at sample ``t + lag + drift t`` of a channel."""

    lags: Array  # (n_periods, n_channels); the last row holds from then on
    period: int
    drifts: Array  # (n_channels,)

    @classmethod
    def with_lags(cls, lags: Array, period: int) -> Self:
        return cls(lags, period, np.zeros(lags.shape[1]))

    @property
    def are_shifted(self) -> Array:
        return self.lags.any(0) | (self.drifts != 0)

    def shifts(self, times: Array) -> Array:
        """``(n_times, n_channels)``."""
        return self.lags.take(times // self.period, 0, mode="clip") + np.outer(times, self.drifts)

    def inverse(self) -> Self:
        """It is exact between jumps."""
        times = self.period * np.arange(len(self.lags))[:, None]
        periods = (times - self.lags - times * self.drifts + self.period / 2) // self.period
        lags = np.take_along_axis(self.lags, periods.astype(int).clip(0, len(self.lags) - 1), 0)
        return self._replace(
            lags=-lags / (1 + self.drifts), drifts=-self.drifts / (1 + self.drifts)
        )


def in_step(
    blocks: Iterable[Array], clocks: Clocks, size: int | None = None, origin: int = 0
) -> Iterator[Array]:
    """As many samples as come in, with zeros where a recorder did not run.

    With a `size`, all blocks but the last have it. The first sample is at the time `origin`.
    Memory grows with the lags alone.
    """
    if size is None and not clocks.are_shifted.any():
        yield from map(to_host, blocks)
        return
    buffer, start = _Buffer(blocks), 0
    size = size or BLOCK_VALUES // len(clocks.drifts)
    while (stop := buffer.reach(start + size)) > start:
        steps = np.arange(start // STEP, -(-stop // STEP)) * STEP
        shifts = clocks.shifts(origin + steps + STEP // 2)
        buffer.forget(
            start + min(0, int(clocks.lags.min() + start * clocks.drifts.min())) - 4 * STEP
        )
        result = buffer.read(slice(None), start, stop)
        buffer.reach(stop + int(shifts.max()) + 2 * STEP)

        def fill(channel: int) -> None:
            samples = _interpolated(buffer, channel, steps + shifts[:, channel])  # noqa: B023
            result[channel] = samples[start % STEP :][: result.shape[1]]  # noqa: B023

        map_blocks(fill, np.flatnonzero(clocks.are_shifted).tolist(), result)
        yield result.T
        start = stop


def as_heard(tracks: Array, start: int, clocks: Clocks, channels: Array, rate: float) -> Array:
    """A microphone that slips no further than sound travels keeps its own timing in its track."""
    is_near = (abs(clocks.lags).max(0) < ACOUSTIC * rate) & (clocks.drifts == 0)
    lags = (clocks.lags * is_near)[:, channels]
    if not lags.any():
        return tracks
    return gathered(
        in_step([tracks], Clocks.with_lags(-lags, clocks.period), origin=start), len(tracks)
    )


def _interpolated(buffer: _Buffer, channel: int, positions: Array) -> Array:
    """`STEP` samples from each position on. A turn of phase keeps all but the very top band."""
    whole, margin = np.floor(positions).astype(int), STEP // 2
    raw = buffer.read(slice(channel, channel + 1), whole.min() - margin, whole.max() + 3 * margin)
    pieces = sliding_window_view(raw[0], 2 * STEP)[whole - whole.min()]
    if (positions != whole).any():
        angles = np.outer(positions - whole, np.linspace(0, np.pi, STEP + 1)).astype(raw.dtype)
        spectra = scipy.fft.rfft(pieces * TAPER.astype(raw.dtype))
        pieces = scipy.fft.irfft(spectra * (np.cos(angles) + 1j * np.sin(angles)))
    return pieces[:, margin:-margin].ravel()


class _Buffer:
    """Holds the blocks from what was last forgotten to what was last reached."""

    def __init__(self, blocks: Iterable[Array]) -> None:
        self._blocks, self._held, self._n_read = iter(blocks), deque[tuple[int, Array]](), 0

    def reach(self, position: int) -> int:
        """The position, or the length of the recording if that is less."""
        while self._n_read < position and (block := next(self._blocks, None)) is not None:
            copy = np.array(to_host(block).T)  # its buffer may be used again
            self._held.append((self._n_read, copy))
            self._n_read += len(block)
        return min(position, self._n_read)

    def forget(self, position: int) -> None:
        while len(self._held) > 1 and self._held[1][0] <= position:
            self._held.popleft()

    def read(self, channels: slice, start: int, stop: int) -> Array:
        """``(n_chosen, n_samples)``, with zeros beyond what is held."""
        like = self._held[0][1][channels]
        samples = np.zeros((len(like), stop - start), like.dtype)
        for first, block in self._held:
            part = block[channels, max(0, start - first) : max(0, stop - first)]
            samples[:, max(0, first - start) :][:, : part.shape[1]] = part
        return samples
