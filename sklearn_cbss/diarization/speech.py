"""Speech or not, from the frames in which a seat is heard.

Speech is voiced and keeps changing its spectrum. A note is voiced too, but it lasts. A fan barely
rises above its own level, and does so from where the steady noise comes.
"""

from typing import NamedTuple

import numpy as np
import scipy.fft
from scipy.ndimage import maximum_filter1d, uniform_filter1d

from .._arrays import Array
from ..masking.cacg import Classes
from ..masking.onsets import separate_seats
from ..spatial.seats import Seats
from ..spatial.tdoa import Onsets
from .voices import N_CEPSTRA, PITCHES

#: Between noises and speech, and how much each varies: the voicing; the distance of cepstra from
#: their median; how often a frame has another soon after; and how much of the low band sets in.
CUES = (0.29, 0.04), (5.3, 1.5), (0.3, 0.33), (0.45, -0.25)
#: From this sum of the cues on, there is no doubt of speech.
CLEAR = 2.5
#: What a noise borrows of that sum from a talker, for each dB by which the talker is clearer.
BORROWED = 0.2
#: A seat's voicing counts in full if this fraction of its vowels' sound comes from there.
OWN_VOWELS = 0.4
#: The voicing of noise, and one that it seldom reaches.
UNVOICED, VOWEL = 0.2, 0.38
#: A note keeps this fraction of its onset's power for so many frames.
LASTING, LASTING_FRAMES = 0.6, 8
#: In dB over the noise: a steady noise's onsets stay below the first figure, and voicing is hidden
#: below the second. A hidden seat is speech if no seat is clearer by the third.
STEADY, HIDDEN, CLEARER = 9.5, 15.0, 4.0
#: A talker beside a louder fan rises no further, but is less like it than this.
AS_NOISE = 0.22
#: In Hz. Harmonics show clearly up to here.
HARMONICS = 2300


class Traits(NamedTuple):
    """Of a seat, or in arrays of several."""

    speechiness: Array
    persistence: Array
    decibels: Array
    likeness: Array

    @property
    def is_note(self) -> Array:
        return (self.speechiness > CLEAR) & (self.persistence > LASTING)

    @property
    def is_speech(self) -> Array:
        borrowed = BORROWED * (np.max(self.decibels, initial=0) - self.decibels)
        return (self.is_hidden | (self.speechiness > borrowed)) & ~self.is_note & ~self.is_steady

    @property
    def is_hidden(self) -> Array:
        is_among_the_clearest = self.decibels > np.max(self.decibels, initial=0) - CLEARER
        return (self.decibels < HIDDEN) & is_among_the_clearest & ~self.is_steady

    @property
    def is_steady(self) -> Array:
        return (self.speechiness < CLEAR) & (self.decibels < STEADY) & (self.likeness > AS_NOISE)


def traits_of(onsets: Onsets, seats: Seats, fits: Array, features: Array) -> dict[int, Traits]:
    """Of each seat that has clear frames, with their voice `features`."""
    frames, places = seats.clear_frames(fits)
    labels = seats.labels[places]
    rows = {seat: np.flatnonzero(labels == seat) for seat in np.unique(labels).tolist()}
    # Fricatives show a place best, so vowels are sought among the frames that set in lowest.
    low = _low_onsets(onsets, frames)
    vowels = [frames[own[np.argsort(-low[own])[: 6 + len(own) // 6]]] for own in rows.values()]
    shares = _shares(onsets, seats, fits, vowels)[range(len(rows)), list(rows)] if rows else []
    return {
        seat: _traits(onsets, frames[own], features[own], chosen, share)
        for (seat, own), chosen, share in zip(rows.items(), vowels, shares)
    }


def _shares(onsets: Onsets, seats: Seats, fits: Array, vowels: list[Array]) -> Array:
    """How much of each set of vowels comes from each seat. Claps fall on speech too."""
    frames = np.ravel([np.resize(onset, 12) + np.c_[1:3] for onset in vowels])
    frames, band = frames.clip(max=fits.shape[1] - 1), slice(round(HARMONICS / onsets.spacing))
    masks = separate_seats(onsets, seats, fits, frames)[0][..., band]
    parts = np.matvec(masks, np.sqrt(onsets.power[frames, band]) * onsets.tilt[band])
    parts /= parts.sum(1, keepdims=True) + 1e-20
    return np.median(parts.reshape(len(vowels), -1, seats.n_seats), 1)


def _traits(onsets: Onsets, frames: Array, features: Array, vowels: Array, share: float) -> Traits:
    voicing = np.interp(share, [0, OWN_VOWELS], [UNVOICED, np.median(_voicing(onsets, vowels))])
    flow = np.mean(np.isin(frames + 2, frames) | np.isin(frames + 3, frames))
    some = slice(None, None, 1 + len(frames) // 128)
    frames, cepstra = frames[some], features[some, 1:N_CEPSTRA]
    change = np.median(np.linalg.norm(cepstra - np.median(cepstra, 0), axis=1))
    weights = onsets.weights[frames] * onsets.power[frames]
    soon, later = (onsets.power.take(frames + lag, 0, mode="clip") for lag in (1, LASTING_FRAMES))
    kept = (weights * np.minimum(later / (soon + 1e-20), 1)).sum(1) / weights.sum(1)
    breadth = max(np.median(_low_onsets(onsets, vowels)), CUES[3][0])
    cues = zip([voicing, change, flow, breadth], CUES)
    speechiness = sum((cue - middle) / spread for cue, (middle, spread) in cues)
    return Traits(speechiness, np.median(kept), onsets.rise(frames), _likeness(onsets, frames))


def _low_onsets(onsets: Onsets, frames: Array) -> Array:
    low = slice(round(150 / onsets.spacing), round(1250 / onsets.spacing))
    return onsets.weights[frames, low].mean(1)


def is_voiced(onsets: Onsets, frames: slice) -> bool:
    """Whether the sound of all seats together has a vowel somewhere."""
    return bool(np.quantile(_voicing(onsets, np.r_[frames]), 0.9) > VOWEL)


def _likeness(onsets: Onsets, frames: Array) -> float:
    """How far onsets lie along the steady noise's main axis: up to 1, and 0 for a usual cell."""
    precision = Classes.from_sums(onsets.diffuse[None], 1e-2).precisions[0]
    forms = np.vecdot(onsets.products[frames].sum(0), precision, axis=0) * onsets.size
    usual = onsets.weights[frames].sum(0) @ onsets.tilt
    return np.log(usual / (forms @ onsets.tilt)) / np.log(max(2, onsets.size))


def _voicing(onsets: Onsets, frames: Array) -> Array:
    """The cepstral peak that three frames in a row share, from 0 to 1."""
    n_bins, width = round(HARMONICS / onsets.spacing), round(400 / onsets.spacing) | 1
    power = onsets.power[:, :n_bins].take(frames + np.arange(3)[:, None], 0, mode="clip")
    ripple = np.log(power + 0.03 * uniform_filter1d(power, width) + 1e-20)
    ripple -= uniform_filter1d(ripple, width)
    frequencies = onsets.frequencies[:n_bins]
    ripple *= np.minimum(frequencies / 150, 1) * np.cos(np.pi / 2 * frequencies / HARMONICS)
    ripple /= np.linalg.norm(ripple, axis=2, keepdims=True) * np.sqrt(2 * n_bins) + 1e-9
    n_lags = scipy.fft.next_fast_len(7 * n_bins, real=True)
    shortest, longest = (n_lags * onsets.spacing / PITCHES[[-1, 0]]).astype(int)
    cepstra = scipy.fft.irfft(ripple, n_lags, norm="forward")[..., shortest:longest]
    return maximum_filter1d(cepstra, 3).mean(0).max(1)
