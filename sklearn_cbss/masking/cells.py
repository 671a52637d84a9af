"""Layouts and small helpers for work on the cells of a spectrogram.

Signals are ``(n_bins, n_channels, n_frames)``, and values for each class ``(n_bins, n_classes,
n_frames)``. A Hermitian matrix is packed into a row of ``n_channels²`` reals, so the classes'
matrices are ``(n_bins, n_classes, n_channels²)``, and meet the frames in real matrix products.
"""

import math

import numpy as np

from .._arrays import Array, contiguous, empty, namespace, permuted
from .._linalg import pack, unpack

#: Bins in a band. A band and its two neighbours cover a few harmonics.
BAND_WIDTH = 16


def outer_products(signals: Array) -> Array:
    """Packed ``x xᴴ``, as ``(n_bins, n_channels², n_frames)``."""
    n_bins, n_channels, n_frames = signals.shape
    real, imaginary = (
        contiguous(permuted(part, (1, 0, 2))) for part in (signals.real, signals.imag)
    )
    total, difference = real + imaginary, imaginary - real
    products = empty((n_channels, n_channels, n_bins, n_frames), real)
    for row in range(n_channels):
        namespace(real).multiply(total[row], real, out=products[row])
        products[row] += difference[row] * imaginary
    return permuted(products.reshape(-1, n_bins, n_frames), (1, 0, 2))


def as_matrices(rows: Array) -> Array:
    """From packed rows to NumPy matrices ``(n_bins, n_classes, n_channels, n_channels)``."""
    size = math.isqrt(rows.shape[-1])
    return unpack(rows.astype(float).reshape(*rows.shape[:-1], size, size, 1))[..., 0]


def as_rows(matrices: Array) -> Array:
    return pack(matrices).reshape(*matrices.shape[:-2], -1)


def loaded(rows: Array, fraction: float) -> Array:
    """With a fraction of the mean eigenvalue added to each, so that all are definite."""
    identity = np.eye(math.isqrt(rows.shape[-1])).ravel()
    return rows + (fraction * rows @ identity / identity.sum() + 1e-12)[..., None] * identity


def smoothed(values: Array) -> Array:
    """A weighted mean over seven neighbouring bins, less what lies beyond the ends."""
    for step in (1, 2):
        total = contiguous(values)
        total[step:] += values[:-step]
        total[:-step] += values[step:]
        values = total
    values *= 1 / 9
    return values


def band_means(values: Array) -> Array:
    """The mean over each band and its neighbours; the last band takes the bins left over."""
    n_bands = max(1, len(values) // BAND_WIDTH)
    bands = values[: n_bands * BAND_WIDTH].reshape(n_bands, -1, *values.shape[1:]).mean(1)
    padded = namespace(bands).concat([bands[:1], bands, bands[-1:]])
    return (padded[:-2] + bands + padded[2:]) * (1 / 3)


def times_bands(values: Array, bands: Array) -> Array:
    """Each bin's values times those of its band."""
    result, whole = empty(values.shape, values), min(len(values), len(bands) * BAND_WIDTH)
    shape = (len(bands), -1, *values.shape[1:])
    xp = namespace(values)
    xp.multiply(values[:whole].reshape(shape), bands[:, None], out=result[:whole].reshape(shape))
    result[whole:] = values[whole:] * bands[-1]
    return result
