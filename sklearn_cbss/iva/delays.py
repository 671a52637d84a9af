"""How well each output's phases between microphones fit the delays of each source."""

import numpy as np
import scipy.fft
import scipy.ndimage

from .._arrays import Array, contiguous

#: More add little evidence, and their pairs grow as the square.
MAX_MICROPHONES = 5
#: Delays count for nothing while they fit within this many standard deviations of chance, and in
#: full once they fit better by the second figure. So bins that are not frequencies come to no harm.
BY_CHANCE, CLEAR_FIT = 4.0, 0.2
#: At low frequencies all sources have nearly the same phase, so small differences count. Scores are
#: scaled by their spread over this many bins, but never by less than the second figure.
SPREAD_BINS, MIN_SPREAD = 48, 0.05


def phase_differences(mixing: Array) -> Array:
    """Unit phasors ``(n_sources, n_pairs, n_bins)``, of ``(n_channels, n_sources, n_bins)``."""
    live = np.flatnonzero(mixing.any((1, 2)))[:MAX_MICROPHONES]
    phasors = contiguous(np.sign(mixing[live]).swapaxes(0, 1), np.complex64)
    first, second = np.triu_indices(len(live), 1)
    return phasors[:, second] * phasors[:, first].conj()


def delay_scores(phases: Array, order: Array, bins: Array) -> Array:
    """How well each output fits each source's delays; zero where no delays fit the data."""
    n_sources, n_pairs, n_bins = phases.shape
    n_lags = 2 * scipy.fft.next_fast_len(2 * int(bins[-1]) + 1)
    spectra = np.zeros((n_sources, n_pairs, n_lags // 2 + 1), np.complex64)
    spectra[..., bins] = np.take_along_axis(phases, order.T[:, None], 0)
    correlations = scipy.fft.irfft(spectra, n_lags) * (n_lags / 2 / n_bins)
    trust = np.clip((correlations.max(-1).mean() - BY_CHANCE / np.sqrt(n_bins)) / CLEAR_FIT, 0, 1)
    angles = (2 * np.pi / n_lags * (correlations.argmax(-1)[..., None] * bins)).astype(np.float32)
    unwinding = np.cos(angles) + 1j * np.sin(angles)
    fit: Array = sum((unwinding[:, None, pair] * phases[:, pair]).real for pair in range(n_pairs))
    fit = (fit - fit.mean(0)) / n_pairs
    fit -= fit.mean(1, keepdims=True)
    spread = scipy.ndimage.uniform_filter1d((fit**2).mean((0, 1)), SPREAD_BINS)
    return (fit * (trust / (np.sqrt(abs(spread)) + MIN_SPREAD))).transpose(2, 0, 1)
