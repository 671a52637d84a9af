"""From a window of samples to the onsets that the diarizer goes by."""

from typing import NamedTuple, Self

import numpy as np

from .._arrays import Array
from ..preprocessing.framing import Framing, half_overlapping
from ..preprocessing.health import working_channels
from ..preprocessing.mono import is_mono
from ..preprocessing.spectral_axes import spectral_axes
from ..spatial.microphones import choose_few
from ..spatial.tdoa import Onsets

#: Frames hold a few periods of the lowest voice, and seldom two talkers' onsets.
FRAME_SECONDS = 0.048


class Heard(NamedTuple):
    spectra: Array  # (n_frames, n_bins, n_channels), on an arbitrary scale
    channels: Array  # (n_channels,), which work
    onsets: Onsets


class FrontEnd(NamedTuple):
    rate: float
    framing: Framing
    gains: Array  # (n_channels,), which bring the start of the recording to one level
    microphones: Array  # the channels that places refer to

    @classmethod
    def of(cls, head: Array, rate: float) -> Self:
        levels = head[:: 1 + len(head) // 50_000].std(0, dtype=float)
        is_live = levels > 1e-3 * levels.max()
        levels = np.where(is_live, levels, np.median(levels[is_live]) if is_live.any() else 1)
        channels = np.arange(len(levels))
        few = choose_few(channels)
        few = few if len(few) == len(channels) else choose_few(channels[is_live])
        return cls(rate, half_overlapping(rate, FRAME_SECONDS, power=2), 1 / levels, few)

    @property
    def hop_seconds(self) -> float:
        return self.framing.hop / self.rate

    def times(self, start: int, frames: Array) -> Array:
        """In seconds, of frames in the window that starts at a sample."""
        return start / self.rate + self.hop_seconds * frames

    def listen(self, samples: Array) -> Heard:
        spectra = self.framing.analyse(np.multiply(samples, self.gains, dtype=np.float32))
        channels = working_channels(spectra[:: 1 + len(spectra) // 200, 2:])
        few = spectra
        if len(self.microphones) < len(channels) or not channels.all():
            few = spectra[..., self.microphones] * channels[self.microphones]
        return Heard(spectra, channels, Onsets(few, self.rate / self.framing.n_fft))

    def is_spatial(self, samples: Array, channels: Array) -> bool:
        """Whether the channels that work differ by more than their gains."""
        if channels.sum() < 2:
            return False
        framing, few = half_overlapping(self.rate, 0.256, 2), choose_few(np.flatnonzero(channels))
        n_frames, gains = framing.n_frames(len(samples)), self.gains[few].astype(samples.dtype)
        hops = framing.hops(samples[:, few] * gains, slice(0, n_frames))
        spectra = framing.spectra(hops, list(range(0, n_frames, 1 + n_frames // 64)))
        return channels_differ(spectra)


def channels_differ(spectra: Array) -> bool:
    """By more than their gains."""
    return spectra.any() and spectral_axes(spectra[:, ::16]).rank > 1 and not is_mono(spectra)
