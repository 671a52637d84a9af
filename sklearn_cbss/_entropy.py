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
    Y = Y - Y.mean(0, dtype=np.result_type(Y, np.float64))
    Y /= np.maximum(np.sqrt(np.vecdot(Y.T, Y.T).real / len(Y)), np.finfo(float).tiny)
    variances = np.linalg.eigvalsh(Y.conj().T @ Y / len(Y))
    score = d * np.log(np.maximum(variances, 1e-15)).sum()
    shapes = np.geomspace(MIN_SHAPE, MAX_SHAPE, 12)
    gaussian = generalized_gaussian_entropy(1.0, 1.0, d)
    for y in Y.T:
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
    return 0.0
