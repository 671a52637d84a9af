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
from ..spatial.tdoa import Onsets
from .voices import N_CEPSTRA, PITCHES

#: Between noises and speech, and how much each varies: the voicing; the distance of cepstra from
#: their median; how often a frame has another soon after; and how much of the low band sets in.
CUES = (0.29, 0.04), (5.3, 1.5), (0.3, 0.33), (0.45, -0.25)
#: From this sum of the cues on, there is no doubt of speech.
CLEAR = 2.5
#: What a noise borrows of that sum from a talker, for each dB by which the talker is clearer.
BORROWED = 0.2
#: A voicing that noise seldom reaches.
VOWEL = 0.38
#: A note keeps this fraction of its onset's power for so many frames.
LASTING, LASTING_FRAMES = 0.6, 8
#: In dB over the noise: a steady noise's onsets stay below the first figure, and voicing is hidden
#: below the second. A hidden seat is speech if no seat is clearer by the third.
STEADY, HIDDEN, CLEARER = 9.5, 15.0, 4.0
#: A talker beside a louder fan rises no further, but is less like it than this.
AS_NOISE = 0.22
#: In Hz. Harmonics show clearly up to here.
HARMONICS = 2300
#: A frame is a seat's alone if no other is heard within this many.
ALONE_FRAMES = 6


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


def traits_of(onsets: Onsets, frames: Array, features: Array, is_own: Array) -> Traits:
    """Of the seat whose clear `frames`, with their voice `features`, are those that `is_own`."""
    others = np.bincount(frames[~is_own], minlength=len(onsets.power))
    is_alone = is_own & (maximum_filter1d(others, 2 * ALONE_FRAMES + 1)[frames] == 0)
    # Fricatives show a place best, so vowels are sought among the frames that set in lowest.
    low = onsets.weights[frames, round(150 / onsets.spacing) : round(1250 / onsets.spacing)].mean(1)
    lowest = np.argsort(-low * is_own * (1 + is_alone))[: min(is_own.sum(), 6 + is_own.sum() // 6)]
    voicing, own = np.median(_voicing(onsets, frames[lowest])), frames[is_own]
    flow = np.mean(np.isin(own + 2, own) | np.isin(own + 3, own))
    breadth = max(np.median(low[lowest]), CUES[3][0])
    rows = np.flatnonzero(is_alone if is_alone.sum() > ALONE_FRAMES else is_own)
    rows = rows[:: 1 + len(rows) // 128]
    frames, cepstra = frames[rows], features[rows, 1:N_CEPSTRA]
    change = np.median(np.linalg.norm(cepstra - np.median(cepstra, 0), axis=1))
    weights = onsets.weights[frames] * onsets.power[frames]
    soon, later = (onsets.power.take(frames + lag, 0, mode="clip") for lag in (1, LASTING_FRAMES))
    kept = (weights * np.minimum(later / (soon + 1e-20), 1)).sum(1) / weights.sum(1)
    speechiness = sum(
        (cue - middle) / spread
        for cue, (middle, spread) in zip([voicing, change, flow, breadth], CUES)
    )
    return Traits(speechiness, np.median(kept), onsets.rise(frames), _likeness(onsets, frames))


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
