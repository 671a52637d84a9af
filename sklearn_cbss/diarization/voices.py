"""Telling voices apart by what the recording itself shows: mean cepstra, and a histogram of pitch.

Features are compared in units of how much they vary from frame to frame within one voice.
"""

import numpy as np
import scipy.fft
from scipy.ndimage import uniform_filter1d

from .._arrays import Array
from ..spatial.tdoa import Onsets

N_BANDS, N_CEPSTRA, N_PITCHES = 40, 16, 8
N_FEATURES = N_CEPSTRA + N_PITCHES
#: In Hz: the bands are even in ``log(f + 200)``, and the pitches in their logarithm.
BANDS, PITCHES = np.geomspace(250, 6200, N_BANDS) - 200, np.geomspace(70, 440, N_PITCHES)
#: Squared distances between two means: of one voice from two seats, and of two voices. Chance adds
#: the third figure over the seconds of each, and the logarithm spreads by the fourth.
SAME_VOICE, OTHER_VOICE, CHANCE_SECONDS, SPREAD = 1.0, 12.0, 2.0, 0.55


def voice_features(onsets: Onsets, frames: Array) -> Array:
    """``(n_chosen, n_features)`` for some frames."""
    frequencies, noise = onsets.frequencies, onsets.noise
    power = np.maximum(onsets.power[frames] - noise, 0.1 * noise) + 1e-20
    centres = np.interp(frequencies, BANDS, np.arange(N_BANDS), -1, N_BANDS)
    bank = np.maximum(1 - abs(centres[:, None] - np.arange(N_BANDS)), 0).astype(np.float32)
    bands = power @ bank
    cepstra = scipy.fft.dct(np.log(bands + 1e-6 * bands.max(1, keepdims=True)), norm="ortho")

    harmonics = np.sqrt(power) / (1 + (frequencies / 1500) ** 2).astype(np.float32)
    harmonics -= uniform_filter1d(harmonics, round(PITCHES[-1] / onsets.spacing) | 1)
    n_lags = 2 * scipy.fft.next_fast_len(len(frequencies), real=True)
    shortest, longest = (n_lags * onsets.spacing / PITCHES[[-1, 0]]).astype(int)
    periods = shortest + scipy.fft.irfft(harmonics, n_lags)[:, shortest:longest].argmax(1)
    steps = np.log(n_lags * onsets.spacing / periods[:, None] / PITCHES) / np.log(
        PITCHES[1] / PITCHES[0]
    )
    return np.hstack([cepstra[:, 1 : N_CEPSTRA + 1], np.exp(-0.5 * steps**2)])


def whitener_of(covariance: Array) -> Array:
    """From the features' covariance within a voice."""
    return np.linalg.inv(np.linalg.cholesky(covariance + 0.01 * np.eye(N_FEATURES))).T


def same_voice_odds(differences: Array, seconds: Array, other_seconds: Array) -> Array:
    """The log-likelihood ratio that two white means, of so much speech each, are of one voice."""
    chance = CHANCE_SECONDS * (1 / seconds + 1 / other_seconds)
    same, other = np.log(SAME_VOICE + chance), np.log(OTHER_VOICE + chance)
    distances = np.maximum(np.log((differences**2).sum(-1) + 1e-9), same)
    return (other - same) * ((same + other) / 2 - distances) / SPREAD**2
