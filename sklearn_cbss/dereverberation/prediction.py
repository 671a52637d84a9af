"""Weighted prediction error (Nakatani et al., 2010): late echo is what earlier frames predict.

In each bin, ``d_t = x_t - Σ_j G_j z_{t - delay - j}``, where z is x whitened, and G minimises
``Σ_t |d_t|² / λ_t`` for the power λ of the last d. Signals are ``(n_bins, n_channels, n_frames)``.
"""

import numpy as np

from .._arrays import Array, empty, move_like, namespace, squared, to_host

#: No frame counts as fainter than this fraction of the bin's mean power.
POWER_FLOOR = 1e-6
#: On the diagonal, as a fraction of its mean; a little above the rounding of single precision.
LOAD = 2e-7


def history(white: Array, n_taps: int, delay: int, out: Array | None = None) -> Array:
    """The frames that predict each frame, as ``(n_bins, n_taps n_channels, n_frames)``."""
    n_bins, n_channels, n_frames = white.shape
    past = empty((n_bins, n_taps * n_channels, n_frames), white) if out is None else out
    for tap in range(n_taps):
        lag, rows = min(delay + tap, n_frames), past[:, tap * n_channels : (tap + 1) * n_channels]
        rows[..., :lag], rows[..., lag:] = 0, white[..., : n_frames - lag]
    return past


def fit_filters(
    white: Array, dewhitener: Array, counted: Array, shape: tuple[int, int, int], n_iter: int
) -> Array:
    """G, from the frames that are `counted`; `shape` is ``(n_predictors, n_taps, delay)``."""
    xp, (n_bins, n_channels, n_frames) = namespace(white), white.shape
    n_predictors, n_taps, delay = shape
    size = n_taps * n_predictors
    # Real and imaginary parts as rows of one real matrix: BLAS then computes only a triangle.
    rows = empty((n_bins, 2, size + n_channels, n_frames), white.real)
    for index, part in enumerate((white.real, white.imag)):
        rows[:, index, size:] = part
        history(rows[:, index, size : size + n_predictors], n_taps, delay, rows[:, index, :size])
    rows = rows.reshape(n_bins, -1, n_frames)
    weighted = empty(rows.shape, rows)
    scale = np.linalg.norm(dewhitener, axis=(1, 2), keepdims=True)
    relative = dewhitener / np.where(scale > 0, scale, 1)
    powers = squared(move_like(relative, white) @ white).sum(1)
    for iteration in range(n_iter):
        xp.multiply(rows, (counted / xp.sqrt(powers + POWER_FLOOR))[:, None], out=weighted)
        filters = _solved(to_host(weighted @ weighted.mT), size)
        if iteration + 1 < n_iter:
            errors = np.concatenate([-relative @ filters, relative], axis=2)
            errors = np.concatenate([errors.conj(), 1j * errors.conj()], axis=1)
            errors = np.concatenate([errors.real, errors.imag], axis=2)
            powers = squared(move_like(errors, rows) @ rows).sum(1)
    return dewhitener @ filters


def _solved(products: Array, size: int) -> Array:
    """The normal equations, from the products of the real and imaginary rows."""
    half = products.shape[1] // 2
    real, imaginary = products[:, :size], products[:, half : half + size]
    moments = np.empty((len(products), size, half), complex)
    np.add(real[..., :half], imaginary[..., half:], out=moments.real)
    np.subtract(imaginary[..., :half], real[..., half:], out=moments.imag)
    diagonal = moments.reshape(len(moments), -1)[:, :: half + 1]
    diagonal += LOAD * diagonal.mean(1, keepdims=True) + 1e-30
    return np.linalg.solve(moments[..., :size], moments[..., size:]).conj().mT
