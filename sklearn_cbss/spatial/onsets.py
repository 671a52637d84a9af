"""The delays between microphones where sound sets in, with no knowledge of the array.

There the direct path is ahead of its echo, so the phases show one delay for each pair of
microphones. Steady noise never sets in. Delays are ``(..., n_microphones)``, against the first.
"""

from typing import Self

import numpy as np
import scipy.fft
from scipy.ndimage import uniform_filter1d

from .._arrays import Array, squared
from ..preprocessing import STFT
from ..preprocessing.framing import frame_length

MAX_MICROPHONES, MAX_FRAMES, FRAME_SECONDS = 5, 1200, 0.032
#: In Hz. Below it the phases hardly differ, and above it speech has little.
BAND = 300, 7500
#: A cell counts as far as it exceeds this many times the noise, plus what recent frames leave.
ABOVE_NOISE, ECHO_DECAY = 4.0, 0.8
#: Delays are found to this fraction of a sample, up to this fraction of a frame.
UPSAMPLING, MAX_DELAY = 8, 0.35
#: The fit that chance gives, and the cells that a frame needs for half of its fit.
CHANCE_FIT, HALF_EVIDENCE = 0.1, 15.0
#: The phases where nothing sets in are averaged over this many frames and neighbouring bins.
N_DIFFUSE_FRAMES, DIFFUSE_BINS = 256, 15
#: Places whose phases are this alike count as one.
SAME_PLACE = 0.9


def choose_few(channels: Array) -> Array:
    """Microphones from all over the array; more would add little but cost."""
    picks = np.linspace(0, len(channels) - 1, min(len(channels), MAX_MICROPHONES))
    return channels[picks.round().astype(int)]


def steering_phases(delays: Array, frequencies: Array) -> Array:
    """``(..., n_microphones, n_frequencies)``."""
    return np.exp(-2j * np.pi * delays[..., None] * frequencies).astype(np.complex64)


def phasors(spectra: Array, frequencies: Array, level_delay: float) -> Array:
    """The phases of ``(n_frames, n_bins, n_microphones)`` as ``(n_frames, n_microphones, n_bins)``.

    Directional microphones in one spot differ in level and not in time. For them, a microphone's
    part of a cell's power is counted as that fraction of `level_delay`.
    """
    moduli = abs(spectra.mT)
    signs = (spectra.mT * (1 / np.maximum(moduli, np.finfo(moduli.dtype).tiny))).astype(
        "F", order="C"
    )
    if not level_delay:
        return signs
    powers = squared(moduli / (moduli.mean((0, 2))[:, None] + 1e-30))
    fractions = powers / (powers.sum(1, keepdims=True) + 1e-30)
    return signs * np.exp(2j * np.pi * level_delay * frequencies * fractions).astype(np.complex64)


class Onsets:
    """The phases between all pairs of microphones, weighted by how sharply sound sets in.

    `spectra` are NumPy's ``(n_frames, n_bins, n_microphones)``, in frames that last `seconds`.
    """

    def __init__(
        self, spectra: Array, band: slice, seconds: float = 1.0, level_delay: float = 0.0
    ) -> None:
        self.bins, self.seconds = np.arange(spectra.shape[1])[band], seconds
        self.first, self.second = np.triu_indices(spectra.shape[2], 1)
        self.n_microphones, spectra = spectra.shape[2], spectra[:, band]
        amplitudes = abs(spectra)
        amplitudes /= amplitudes.mean((0, 1)) + np.finfo(amplitudes.dtype).tiny
        weights = _onset_weights(np.einsum("tfm,tfm->tf", amplitudes, amplitudes))
        weights[:2] = weights[-2:] = 0  # at the ends an offset clicks
        sizes = weights.sum(1)
        frames = np.argsort(-sizes, kind="stable")[: -(-len(sizes) // 2)]
        frames = frames[:: -(-len(frames) // MAX_FRAMES)]

        def phases_of(frames: Array) -> Array:
            signs = phasors(spectra[frames], self.bins / seconds, level_delay)
            return signs[:, self.second] * signs[:, self.first].conj()

        some = np.arange(0, len(spectra), -(-len(spectra) // N_DIFFUSE_FRAMES))
        diffuse = _diffuse(phases_of(some), weights[some])
        #: (n_frames, n_pairs, n_bins), the frames with the most onsets first
        self.phases = np.ascontiguousarray((phases_of(frames) - diffuse) * weights[frames, None])
        total = self.phases.sum(0) + diffuse * weights[frames].sum(0)
        #: How much better than by chance the phases of the best pair add up.
        self.coherence = squared(total).sum(1).max() / (squared(weights[frames]).sum() + 1e-9)
        #: The mean cosine between the microphones, which is near one if they are in one spot.
        self.agreement = total.real.mean(0).sum() / (sizes[frames].sum() + 1e-9)
        self.sizes, self.times = sizes[frames], frames * seconds / 2

    @classmethod
    def of_waveforms(cls, samples: Array, rate: float, level_delay: float = 0.0) -> Self:
        n_fft = frame_length(rate, FRAME_SECONDS)
        spectra = STFT(n_fft, hop_length=n_fft // 2, window="hann").fit_transform(samples)
        low, high = (round(min(frequency / rate, 0.47) * n_fft) for frequency in BAND)
        return cls(spectra, slice(low, high + 1), n_fft / rate, level_delay)

    def best_delays(self, phases: Array) -> Array:
        """For each of some rows like those of `phases`."""
        n_lags = UPSAMPLING * scipy.fft.next_fast_len(2 * int(self.bins[-1]) + 1, real=True)
        spectra = np.zeros((len(phases), self.n_microphones - 1, n_lags // 2 + 1), np.complex64)
        spectra[..., self.bins] = phases[:, : self.n_microphones - 1]
        lags = np.arange(-int(MAX_DELAY * n_lags), int(MAX_DELAY * n_lags) + 1)
        best = lags[scipy.fft.irfft(spectra, n_lags)[..., lags].argmax(-1)]
        return np.pad(best * (self.seconds / n_lags), [(0, 0), (1, 0)])

    def pooled_delays(self, weights: Array) -> Array:
        """Of all frames together, for each row of `weights`."""
        return self.best_delays(np.tensordot(weights.astype(np.float32), self.phases, 1))

    def fits(self, delays: Array) -> Array:
        """The mean cosine of each frame's phases with those of some delays."""
        fits = self._expected(delays) @ _as_rows(self.phases).T
        return fits / (len(self.first) * (self.sizes + HALF_EVIDENCE))

    def best_fits(self, delays: Array) -> Array:
        """Each frame's, to any of some delays or by chance."""
        return self.fits(delays).max(0, initial=CHANCE_FIT)

    def likeness(self, delays: Array, others: Array) -> Array:
        """The mean cosine between the phases of each of some delays and each of others."""
        return self._expected(delays) @ self._expected(others).T / self.phases[0].size

    def are_same(self, delays: Array, others: Array) -> bool:
        """Whether each talker is so nearly in the same place that one model serves for both."""
        return bool(self.likeness(delays, others).diagonal().min() > SAME_PLACE)

    def _expected(self, delays: Array) -> Array:
        steering = steering_phases(delays, self.bins / self.seconds)
        return _as_rows(steering[:, self.second] * steering[:, self.first].conj())


def _diffuse(phases: Array, weights: Array) -> Array:
    """The mean phases where nothing sets in. Left in, those of a fan would count as a talker."""
    is_diffuse = (weights == 0)[:, None]
    means = (phases * is_diffuse).sum(0) / (is_diffuse.sum(0) + 1e-9)
    return uniform_filter1d(means, DIFFUSE_BINS).astype(np.complex64)


def _as_rows(phases: Array) -> Array:
    return np.ascontiguousarray(phases).reshape(-1, np.prod(phases.shape[1:])).view(np.float32)


def _onset_weights(power: Array) -> Array:
    """The fraction of each cell's power that neither noise nor echo explains."""
    smooth = uniform_filter1d(power, 3)
    echo = np.max([ECHO_DECAY**lag * np.roll(smooth, lag, axis=0) for lag in (2, 3, 4)], axis=0)
    noise = np.quantile(power[:: -(-len(power) // 1024)], 0.2, axis=0)
    return np.clip(1 - (ABOVE_NOISE * noise + echo) / (power + 1e-20), 0, 1).astype(np.float32)
