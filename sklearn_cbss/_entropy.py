"""Entropies of separated outputs, for the adaptive density and for the blind scores."""

import numpy as np
from scipy.special import gammaln

from ._arrays import Array

#: The range of a generalised Gaussian's shape p: from very sparse to nearly uniform.
MIN_SHAPE, MAX_SHAPE = 0.2, 8.0


def generalized_gaussian_entropy(moment: Array, p: Array, d: float) -> Array:
    """The entropy of the best density ``∝ exp(-a u^p)``, given the mean of ``u^p``.

    `d` is 1 for complex data and 1/2 for real. The log volume of the unit ball is left out.
    """
    return gammaln(1 + d / p) + d / p * (1 + np.log(p * moment / d))


def independence(Y: Array) -> float:
    """``d log det cov(Y) - Σ H(y_k)`` in nats, with the constants that make Gaussians zero.

    For a linear separator this is minus the outputs' mutual information, up to a constant
    that depends on the data alone.
    """
    d = 1.0 if np.iscomplexobj(Y) else 0.5
    outputs = _standardized(np.ascontiguousarray(Y.T, np.result_type(Y, np.float64)))
    score = d * _log_det_correlation(outputs)
    shapes = np.geomspace(MIN_SHAPE, MAX_SHAPE, 12)
    gaussian = generalized_gaussian_entropy(1.0, 1.0, d)
    for y in outputs:
        u = abs(y) ** 2
        if d == 1:  # measure from the ellipse that y fills, at no change of area
            zeta = 0.999 * np.mean(y * y)
            u = (u - (zeta.conj() * y * y).real) / np.sqrt(1 - abs(zeta) ** 2)
        log_u = np.log(u + 1e-6)
        moments = np.array([np.exp(p * log_u).mean() for p in shapes])
        entropy = generalized_gaussian_entropy(moments, shapes, d).min()
        score += gaussian - entropy
    return float(score)


def spectral_independence(Y: Array) -> float:
    """How unrelated the loudness of separated spectra is over time; zero if not at all.

    This is the log determinant of the correlations between the outputs' log envelopes: within
    each of 32 bands, where leakage shows, plus over all bands, where swapped ones show. Unlike a
    likelihood it does not depend much on the frame length.
    """
    starts = np.unique(np.arange(32) * Y.shape[1] // 32)
    power = np.abs(Y / (np.abs(Y).max() or 1)) ** 2
    levels = power.mean(0)
    power /= np.maximum(levels, 1e-30)
    sizes = np.diff(starts, append=Y.shape[1])
    envelopes = np.log(np.add.reduceat(power, starts, axis=1) / sizes[:, None] + 1e-3, dtype=float)
    envelopes = _standardized(envelopes.transpose(1, 2, 0))
    weights = np.sqrt(np.add.reduceat(levels.sum(1), starts) / sizes)
    if not weights.any():
        raise ValueError("The outputs are silent, so they cannot be scored. Use longer folds.")
    weights /= weights.sum()
    overall = _standardized(np.tensordot(weights, envelopes, 1))
    return float(weights @ _log_det_correlation(envelopes) + _log_det_correlation(overall))


def _standardized(rows: Array) -> Array:
    rows = rows - rows.mean(-1, keepdims=True)
    power = np.vecdot(rows, rows).real / rows.shape[-1]
    return rows / np.sqrt(np.where(power > 0, power, 1))[..., None]


def _log_det_correlation(rows: Array) -> Array:
    variances = np.linalg.eigvalsh(rows @ rows.conj().mT / rows.shape[-1])
    return np.log(np.maximum(variances, 1e-15)).sum(-1)
