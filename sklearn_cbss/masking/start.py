"""First guesses of each cell's memberships, ``(n_bins, n_sources + 1, n_frames)``, noise last."""

import numpy as np
from scipy.ndimage import uniform_filter1d
from scipy.special import softmax

from .._arrays import Array, squared
from ..spatial.onsets import phasors, steering_phases
from ..spatial.talkers import Talkers
from .cells import smoothed

#: How much a talker's fit counts, in standard deviations for a cell, and as it is for its frame.
CELL_WEIGHT, FRAME_WEIGHT = 5.0, 3.0
#: Noise is taken to be this many times the power that this fraction of the frames stays below.
NOISE_FACTOR, NOISE_QUANTILE = 3.0, 0.15
LEAST_MEMBERSHIP = 1e-4


def from_separation(sources: Array, noise: Array) -> Array:
    """From rough sources ``(n_bins, n_sources, n_frames)``, and the noise's power in each bin."""
    peak = float(abs(sources).max()) or 1.0
    powers = smoothed(squared(sources / peak))
    noise = np.broadcast_to(noise[:, None, None] / peak**2, powers[:, :1].shape)
    powers = np.concatenate([powers, noise], axis=1, dtype=np.float32)
    # Squared, since a rough separation leaks more than it should.
    fractions = (powers / (powers.max(1, keepdims=True) + 1e-30)) ** 2 + 1e-6
    return fractions / fractions.sum(1, keepdims=True)


def from_delays(spectra: Array, talkers: Talkers) -> Array:
    """From how well the phases of ``(n_frames, n_bins, n_channels)`` fit each talker's delays."""
    heard = spectra[..., talkers.microphones].transpose(1, 2, 0)
    n_bins, n_microphones, _ = heard.shape
    steering = steering_phases(talkers.delays, np.arange(n_bins)).transpose(2, 0, 1)
    phases = phasors(heard.transpose(2, 0, 1), np.arange(n_bins), talkers.level_delay).T
    fits = squared(steering.conj() @ phases)
    fits = (fits - fits.mean(1, keepdims=True)) / (n_microphones * (n_microphones - 1))

    power = squared(heard / abs(heard).max()).sum(1, keepdims=True)
    noise = NOISE_FACTOR * np.quantile(power, NOISE_QUANTILE, axis=2, keepdims=True)
    sound = np.clip(1 - noise / (power + 1e-30), 0, 1).astype(np.float32)
    weighted = fits * sound
    # At low frequencies all talkers have nearly the same phases, so small differences count.
    spread = np.sqrt(abs(uniform_filter1d(squared(weighted).mean((1, 2)), 33)))[:, None, None]
    scores = CELL_WEIGHT * fits / (spread + 0.02) + FRAME_WEIGHT * weighted.sum(0) / (
        sound.sum(0) + 10
    )
    return np.concatenate([sound * softmax(scores, axis=1), 1 - sound], axis=1) + LEAST_MEMBERSHIP
