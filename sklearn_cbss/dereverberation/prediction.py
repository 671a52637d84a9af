"""Weighted prediction error (Nakatani et al., 2010): late echo is what earlier frames predict.

In each bin, ``d_t = x_t - Σ_j G_j z_{t - delay - j}``, where z is x whitened, and G minimises
``Σ_t |d_t|² / λ_t`` for the power λ of the last d. Signals are ``(n_bins, n_channels, n_frames)``.
"""

import numpy as np

from .._arrays import Array, empty, move_like, namespace, squared, to_host, zeros

#: No frame counts as fainter than this share of the bin's mean power.
POWER_FLOOR = 1e-6
#: On the diagonal, as a share of its mean; a little above the rounding of single precision.
LOAD = 2e-7


def history(white: Array, n_taps: int, delay: int) -> Array:
    """The frames that predict each frame, as ``(n_bins, n_taps n_channels, n_frames)``."""
    n_bins, n_channels, n_frames = white.shape
    past = empty((n_bins, n_taps, n_channels, n_frames), white)
    for tap in range(n_taps):
        lag = min(delay + tap, n_frames)
        past[:, tap, :, :lag], past[:, tap, :, lag:] = 0, white[..., : n_frames - lag]
    return past.reshape(n_bins, -1, n_frames)


def fit_filters(
    white: Array,
    dewhitener: Array,
    n_past: int,
    counted: Array,
    n_taps: int,
    delay: int,
    n_iter: int,
) -> Array:
    """G for white outputs, from the first `n_past` white channels and the frames `counted`."""
    xp, (n_bins, n_channels, n_frames) = namespace(white), white.shape
    size = n_taps * n_past
    # Real and imaginary parts as rows of one real matrix: BLAS then computes only a triangle.
    rows = zeros((n_bins, 2, size + n_channels, n_frames), white.real)
    for index, part in enumerate((white.real, white.imag)):
        rows[:, index, :size] = history(part[:, :n_past], n_taps, delay)
        rows[:, index, size:] = part
    rows = rows.reshape(n_bins, -1, n_frames)
    scale = np.linalg.norm(dewhitener, axis=(1, 2), keepdims=True)
    dewhitener = dewhitener / np.where(scale > 0, scale, 1)
    filters = np.zeros((n_bins, n_channels, size), complex)
    identities = np.broadcast_to(np.eye(n_channels), (n_bins, n_channels, n_channels))
    for _ in range(n_iter):
        errors = _as_real(dewhitener @ np.concatenate([-filters, identities], axis=2))
        powers = squared(move_like(errors, rows) @ rows).sum(1)
        weighted = rows * (counted / xp.sqrt(powers + POWER_FLOOR))[:, None]
        moments = _as_complex(to_host(weighted @ weighted.mT).astype(float))
        past = moments[:, :size, :size]
        load = LOAD * past.trace(axis1=1, axis2=2).real / size + 1e-30
        past += load[:, None, None] * np.eye(size)
        filters = np.linalg.solve(past, moments[:, :size, size:]).conj().mT
    return filters


def _as_real(matrices: Array) -> Array:
    return np.block([[matrices.real, -matrices.imag], [matrices.imag, matrices.real]])


def _as_complex(moments: Array) -> Array:
    (rr, ri), (ir, ii) = (np.split(half, 2, axis=2) for half in np.split(moments, 2, axis=1))
    return rr + ii + 1j * (ir - ri)
