"""Exact lags, from the echo between two microphones.

The peak of their GCC-PHAT moves with the talker. Its tail, the echo, is a fingerprint of one place:
it comes back, shifted, only if a clock has slipped. So each second is compared with those before.
"""

from typing import NamedTuple

import numpy as np
import scipy.fft
from scipy.ndimage import median_filter

from .._arrays import Array

FRAME_SECONDS, FRAMES_PER_PERIOD, TOP_FREQUENCY = 0.256, 4, 4000
#: In standard deviations: where a correlation is cut off to leave its tail, and a clear match.
CLIP, CLEAR = 2.0, 6.5
#: In seconds. Sound takes the first to cross a large table, so a smaller offset is left as it is.
#: A slip beyond the second is a jump.
ACOUSTIC, JUMP = 0.011, 0.001
#: In seconds. A drift adds up to the first figure; without an offset, which would show that there
#: are two recorders, to the second, which is more than a walk around an array gives.
SLIPS = 1e-4, 6e-4
MAX_DRIFT, FORGETTING = 3e-4, 0.99


class _Doubt(NamedTuple):
    """A jump that only the peak has shown."""

    period: int
    slip: float
    memory: Array


def cross_spectra(samples: Array, pairs: Array, n_fft: int, n_bins: int) -> Array:
    """The mean phase differences ``(n_pairs, n_periods, n_bins)`` of whole periods."""
    frames = samples.T.reshape(samples.shape[1], -1, FRAMES_PER_PERIOD, n_fft)
    peaks = abs(frames[..., ::16]).max((1, 2, 3), keepdims=True) + 1e-30
    taper = np.sin(np.pi * (np.arange(n_fft) + 0.5) / n_fft).astype(np.float32)
    spectra = scipy.fft.rfft(np.multiply(frames, taper / peaks, dtype=np.float32))[..., :n_bins]
    spectra *= 1 / (abs(spectra) + 1e-12)
    return (spectra[pairs[1]] * spectra[pairs[0]].conj()).mean(2)


class Tracker:
    """Follows the lag of one channel behind another, in seconds."""

    def __init__(self, frequencies: Array, period: float) -> None:
        self.frequencies, self.period = frequencies, period
        self.span = 1 / frequencies[1]
        self.memory = np.zeros((2, len(frequencies)), np.complex64)  # the tail, and the whole
        self.lags: list[float] = []
        self.matches: list[int] = []  # the periods of clear matches
        self.jumps: list[int] = []  # and of those that were jumps
        self._sign = 1  # of the last clear peak
        self.drift, self._steps = 0.0, np.zeros_like(self.memory[0])
        self._doubt: _Doubt | None = None
        self._trusts_peaks = True

    def add(self, cross: Array, rough: Array) -> None:
        """Periods ``(n_periods, n_bins)`` that were read with these `rough` lags."""
        gcc = scipy.fft.irfft(cross)
        limits = CLIP * 1.5 * np.median(abs(gcc[:, ::8]), axis=1, keepdims=True)
        gcc /= limits + 1e-20
        peaks = np.take_along_axis(gcc, abs(gcc).argmax(1, keepdims=True), 1)[:, 0]
        spectra = np.stack([scipy.fft.rfft(gcc.clip(-1, 1)), cross], axis=1)
        # A drift turns every tail against the last by one angle, which shows before any match.
        tails = spectra[:, 0] * self._turn(-rough[:, None]) * np.sign(peaks)[:, None]
        self._steps += (tails[1:] * tails[:-1].conj()).sum(0)
        step, height = self._peak(self._steps, MAX_DRIFT * self.period)
        if height > CLEAR and abs(step) < MAX_DRIFT * self.period:
            self.drift = step / self.period
        for both, peak, read_at in zip(spectra, CLIP * peaks, rough):
            # A figure-of-eight microphone hears some talkers inverted, and they must not cancel.
            if abs(peak) > CLEAR:
                self._sign = int(np.sign(peak))
            self._follow(both * self._sign, read_at)

    def _follow(self, both: Array, read_at: float) -> None:
        lag = self.lags[-1] + self.drift * self.period if self.lags else read_at
        tail, whole = both * self._turn(lag - read_at) * self.memory.conj()
        slip, height = self._peak(tail, JUMP)
        if is_by_peak := height <= CLEAR and self._trusts_peaks:
            # The peak alone may be another talker's, who is never further off than sound travels.
            slip, height = self._peak(whole, ACOUSTIC)
            height *= abs(slip) > ACOUSTIC
        if height > CLEAR and self._doubt and abs(slip + self._doubt.slip) < JUMP:
            lag, slip = lag - self._doubt.slip, slip + self._doubt.slip
            self._take_back(self._doubt)
        elif height > CLEAR and is_by_peak:
            self._doubt = _Doubt(len(self.lags), slip, self.memory)
        if height > CLEAR:
            lag = read_at + (lag + slip - read_at + self.span / 2) % self.span - self.span / 2
            self.matches.append(len(self.lags))
            self.jumps += [len(self.lags)] * bool(abs(slip) > JUMP)
        self.lags.append(lag)
        self.memory = FORGETTING * self.memory + both * self._turn(lag - read_at)

    def _take_back(self, doubt: _Doubt) -> None:
        """It was an echo of somebody in a microphone's null."""
        self.lags[doubt.period :] = [lag - doubt.slip for lag in self.lags[doubt.period :]]
        self.jumps.remove(doubt.period)
        self.memory, self._doubt, self._trusts_peaks = doubt.memory, None, False

    def _turn(self, lag: Array) -> Array:
        angles = (2 * np.pi * lag * self.frequencies).astype(np.float32)
        return np.cos(angles) + 1j * np.sin(angles)

    def _peak(self, product: Array, near: float) -> tuple[float, float]:
        """Its lag and its height in standard deviations. One further off must be twice as high."""
        n_lags = 4 * (len(product) - 1)
        scores, reach = scipy.fft.irfft(product, n_lags), round(near / self.span * n_lags)
        best = int(np.r_[2 * scores[:reach], scores[reach:-reach], 2 * scores[-reach:]].argmax())
        while scores[best] < (neighbours := scores[[best - 1, (best + 1) % n_lags]]).max():
            best = (best + 2 * int(neighbours.argmax()) - 1) % n_lags
        lag = ((best / n_lags + 0.5) % 1 - 0.5) * self.span
        # Newton's method. A parabola through the grid would bias a drift.
        for _ in range(2):
            turned = product * self._turn(lag) * self.frequencies
            step = turned.imag.sum() / (2 * np.pi * abs(turned.real @ self.frequencies) + 1e-30)
            lag -= np.clip(step, -self.span / n_lags, self.span / n_lags)
        return lag, scores[best] / (np.sqrt(scores @ scores / n_lags) + 1e-30)

    def difference(self) -> tuple[Array, float]:
        """The lag in each period without the drift, and the drift. One recorder gives zeros."""
        lags, times = np.array(self.lags), self.period * (np.arange(len(self.lags)) + 0.5)
        offset, height = self._peak(self.memory[1], ACOUSTIC)
        if height < CLEAR:  # envelopes can agree by chance
            return 0 * lags, 0.0
        lags += offset
        runs = np.searchsorted(self.jumps, range(len(lags)), "right")
        matched = np.array(self.matches, int)
        middles = np.bincount(runs[matched], times[matched]) / np.bincount(runs[matched]).clip(1)
        centred = times[matched] - middles[runs[matched]]
        drift = centred @ lags[matched] / (centred @ centred + 1e-9)
        is_apart = abs(lags[0]) > ACOUSTIC
        drift *= len(matched) > 3 and abs(drift) * times[-1] > SLIPS[not is_apart]
        lags -= drift * times
        for run in np.unique(runs):
            own = lags[runs == run]
            # Clocks wander with the temperature, which only a long run shows.
            lags[runs == run] = (
                median_filter(own, 121, mode="nearest")
                if drift and len(own) > 121
                else np.median(own)
            )
        return lags if is_apart else lags - lags[0], drift
