"""From samples to spectra and back, for any range of frames."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.fft

from .._arrays import (
    Array,
    cast,
    dtype_like,
    empty,
    move_like,
    namespace,
    on_host,
    permuted,
    zeros,
)
from .._parallel import MIB, map_blocks, split

FRAME_SECONDS = 0.256


def frame_length(rate: float, seconds: float = FRAME_SECONDS) -> int:
    """Four hops, each of a length that the Fourier transform is quick at."""
    return 4 * scipy.fft.next_fast_len(max(1, round(seconds * rate / 4)), real=True)


class Framing:
    """Frames centred on the multiples of `hop`: all those that overlap the signal."""

    def __init__(self, window: Array, hop: int, onesided: bool) -> None:
        self.window, self.hop, self.onesided = window, hop, onesided
        self.n_fft = len(window)
        self.n_bins = self.n_fft // 2 + 1 if onesided else self.n_fft
        #: A frame is handled in parts of one hop, which line up with those of its neighbours.
        self.parts = [slice(at, min(at + hop, self.n_fft)) for at in range(0, self.n_fft, hop)]
        #: How many samples before the signal the first frame starts.
        self.lead = self.n_fft // 2 + (self.n_fft - self.n_fft // 2 - 1) // hop * hop
        phase = np.arange(self.n_fft) % hop
        coverage = np.bincount(phase, window**2)
        if coverage.min() <= 1e-10 * coverage.max():
            raise ValueError(
                f"With hop_length={hop} this window of {self.n_fft} samples leaves gaps, so no "
                "inverse exists. Use a shorter hop_length."
            )
        self.dual_window = window / coverage[phase]

    def n_frames(self, n_samples: int) -> int:
        return -(-(n_samples + self.lead) // self.hop)

    def n_samples(self, n_frames: int) -> int:
        """The longest signal that has this many frames."""
        return n_frames * self.hop - self.lead

    def hops(self, X: Array, frames: slice) -> Array:
        """The samples under some frames, as ``(n_channels, n_hops, hop)``, zero outside X."""
        n_hops = frames.stop - frames.start + len(self.parts) - 1
        start = frames.start * self.hop - self.lead
        inside = X[max(start, 0) : start + n_hops * self.hop]
        samples = zeros((X.shape[1], n_hops * self.hop), X)
        samples[:, max(-start, 0) :][:, : len(inside)] = inside.T
        return samples.reshape(-1, n_hops, self.hop)

    def spectra(
        self, hops: Array, chosen: Array | None = None, offset: Array | None = None
    ) -> Array:
        """Transform all the frames within `hops`, or the `chosen` ones.

        Channels with an `offset` lose it, and then each frame's own mean, since offsets drift.
        """
        xp = namespace(hops)
        window = move_like(self.window, hops)
        n_frames = hops.shape[1] - len(self.parts) + 1
        frames = empty((len(hops), n_frames if chosen is None else len(chosen), self.n_fft), hops)
        for j, part in enumerate(self.parts):
            samples = hops[:, j : j + n_frames, : part.stop - part.start]
            samples = samples if chosen is None else samples[:, chosen]
            if offset is None:
                xp.multiply(samples, window[part], out=frames[..., part])
            else:
                frames[..., part] = samples
        if offset is not None:
            _centre(frames, offset)
            frames *= window
        fft = _fft(hops)
        return permuted(fft.rfft(frames) if self.onesided else fft.fft(frames), (1, 2, 0))

    def analyse(self, X: Array, offset: Array | None = None) -> Array:
        """``(n_samples, n_channels)`` to ``(n_frames, n_bins, n_channels)``."""
        n_frames, n_channels = self.n_frames(len(X)), X.shape[1]
        layout = empty((n_channels, n_frames, self.n_bins), X, dtype_like(X, complex=True))
        result = permuted(layout, (1, 2, 0))

        def fill(frames: slice) -> None:
            result[frames] = self.spectra(self.hops(X, frames), offset=offset)

        map_blocks(fill, split(n_frames, 8 * self.n_fft * n_channels, X), X)
        return result

    def synthesise(
        self, spectra_of: Callable[[slice], Array], result: Array, min_frames: int = 0
    ) -> Array:
        """Fill `result`, ``(n_samples, n_channels)``, asking for a few frames at a time."""
        n_samples, n_channels = result.shape
        dual_window = move_like(self.dual_window, result)
        fft = _fft(result)
        inverse = fft.irfft if self.onesided else fft.ifft

        def fill(samples: slice) -> None:
            first = max(0, (samples.start + self.lead - self.n_fft) // self.hop + 1)
            spectra = spectra_of(slice(first, self.n_frames(samples.stop)))
            frames = inverse(permuted(spectra, (2, 0, 1)), n=self.n_fft)
            frames *= dual_window
            n_frames = frames.shape[1]
            hops = zeros((n_channels, n_frames + len(self.parts) - 1, self.hop), frames)
            for j, part in enumerate(self.parts):
                hops[:, j : j + n_frames, : part.stop - part.start] += frames[..., part]
            start = samples.start + self.lead - first * self.hop
            signals = hops.reshape(n_channels, -1)
            result[samples] = signals[:, start : start + samples.stop - samples.start].T

        # Frames on a border are inverted twice, so blocks are long beside a frame.
        sample_bytes = 8 * n_channels * len(self.parts)
        block_bytes = max(MIB, max(6 * self.n_fft, min_frames * self.hop) * sample_bytes)
        map_blocks(fill, split(n_samples, sample_bytes, result, block_bytes=block_bytes), result)
        return result


def flat_topped(n_fft: int) -> Array:
    """The Tukey window. Importing scipy.signal takes longer than separating a clip."""
    ramps = np.minimum(np.arange(n_fft), np.arange(n_fft, 0, -1)) / n_fft
    return np.sin(2 * np.pi * np.minimum(ramps, 0.25)) ** 2


def half_overlapping(rate: float, seconds: float, power: float = 1) -> Framing:
    """Frames of real samples under a sine window, or a power of it."""
    n_fft = frame_length(rate, seconds)
    return Framing(np.sin(np.pi * (np.arange(n_fft) + 0.5) / n_fft) ** power, n_fft // 2, True)


def _centre(frames: Array, offset: Array) -> None:
    """Digital silence, such as that around the recording, has no offset and stays silent."""
    has_sound = cast((frames != 0).any(0), frames.dtype)
    frames -= offset[:, None, None] * has_sound
    means = frames.sum(2) / (has_sound.sum(1) + 1e-9)
    frames -= (means * (offset != 0)[:, None])[..., None] * has_sound


def _fft(array: Array) -> Any:
    # SciPy's transforms are three times faster than NumPy's in single precision.
    return scipy.fft if on_host(array) else namespace(array).fft
