"""The Amari index: how far a global matrix is from a scaled permutation."""

from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment

from .._arrays import Array, to_host
from .._validation import as_array


def amari_index(P: Any) -> float:
    """The normalised Amari index, equation 11 of the c-ncFastICA paper.

    Parameters
    ----------
    P : array-like of shape (n_outputs, n_sources) or (n_bins, n_outputs, n_sources)
        The global matrix, ``components_ @ mixing``. Bins are normalised by row and pooled
        first, so an order that changes from bin to bin counts as a fault. A missing output
        counts as an even mix of all sources; spare outputs are left out.

    Returns
    -------
    index : float
        0 for a scaled permutation, and at most 1.

    Examples
    --------
    >>> from sklearn_cbss.metrics import amari_index
    >>> amari_index([[0, 2], [-1, 0]]), amari_index([[1, 1], [1, 1]])
    (0.0, 1.0)
    """
    P = abs(to_host(as_array(P, ndim=[2, 3], name="P"))).astype(np.float64)
    P = pooled(P) if P.ndim == 3 else P
    n_outputs, n = P.shape
    if n < 2:
        raise ValueError("The Amari index needs two sources or more. For one, use si_sdr.")
    if n_outputs > n:
        P = P[linear_sum_assignment(pooled(P[None]), maximize=True)[0]]
    P = np.vstack([P, np.full((n - len(P), n), P.max())])

    def spread(axis: int) -> float:
        peaks = P.max(axis)
        ratios = np.divide(P.sum(axis), peaks, out=np.full(n, float(n)), where=peaks > 0)
        return float((ratios - 1).sum())

    return (spread(0) + spread(1)) / (2 * n * (n - 1))


def pooled(gains: Array, weights: Array | None = None) -> Array:
    """The root mean square over bins of ``(n_bins, n_outputs, n_sources)``, with unit rows."""
    power = abs(gains) ** 2
    shares = power / np.maximum(power.sum(-1, keepdims=True), np.finfo(power.dtype).tiny)
    return np.sqrt(np.average(shares, axis=0, weights=weights))
