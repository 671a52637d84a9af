"""The full-rank Wiener filter: with ``C = Σ λ_k R_k``, source k is ``λ_k R_k C⁻¹ x``.

The last class is steady noise, whose λ is one. The updates are those of Itakura-Saito NMF, for
matrices, and each raises the likelihood of x.
"""

from collections.abc import Iterator

import numpy as np

from .._arrays import Array, contiguous, empty, namespace, permuted
from .._linalg import Factors, apply, factorize, identity, pack, solve, unpack
from .._parallel import split
from .cells import as_matrices, as_rows, loaded, outer_products, smoothed

#: No class is weaker in a cell than this fraction of all, so that C stays definite when rounded.
LEAST_FRACTION = 1e-6
LOAD = 1e-4
BLOCK_BYTES = 2**21


def _factors(covariances: Array, variances: Array, size: int) -> Iterator[tuple[slice, Factors]]:
    """Those of C, with the cells of a few bins on the last axis."""
    n_bins, _, n_frames = variances.shape
    for bins in split(n_bins, 8 * size**2 * n_frames, variances, block_bytes=BLOCK_BYTES):
        packed = permuted(covariances[bins].mT @ variances[bins], (1, 0, 2))
        yield bins, factorize(unpack(contiguous(packed).reshape(size, size, -1)))


def _cells_last(signals: Array) -> Array:
    return contiguous(permuted(signals, (1, 0, 2))).reshape(signals.shape[1], -1)


def _bins_first(values: Array, n_frames: int) -> Array:
    return permuted(values.reshape(-1, values.shape[-1] // n_frames, n_frames), (1, 0, 2))


def _gradients(
    signals: Array, covariances: Array, variances: Array
) -> Iterator[tuple[slice, Array, Array]]:
    """Packed ``C⁻¹ x xᴴ C⁻¹`` and ``C⁻¹``, whose difference is the likelihood's gradient by C."""
    _, size, n_frames = signals.shape
    for bins, factors in _factors(covariances, variances, size):
        x = _cells_last(signals[bins])
        inverses = solve(factors, identity(size, x.shape[1], x)).swapaxes(0, 1)
        observed = outer_products(_bins_first(apply(inverses, x), n_frames))
        yield bins, observed, _bins_first(contiguous(pack(inverses)), n_frames)


def with_noise(variances: Array) -> Array:
    """The sources' variances, floored, and then that of the noise."""
    xp = namespace(variances)
    floored = variances + LEAST_FRACTION * variances.sum(1)[:, None]
    return xp.concat([floored, xp.ones_like(floored[:, :1])], axis=1)


def refined_variances(signals: Array, covariances: Array, variances: Array) -> Array:
    """One step on the sources' variances, shared among neighbouring bins."""
    xp, sources = namespace(variances), variances[:, :-1]
    above, below = empty(sources.shape, sources), empty(sources.shape, sources)
    for bins, observed, expected in _gradients(signals, covariances, variances):
        xp.multiply(xp.abs(covariances[bins, :-1] @ observed), sources[bins], out=above[bins])
        xp.multiply(xp.abs(covariances[bins, :-1] @ expected), sources[bins], out=below[bins])
    return with_noise(sources * smoothed(above) / (smoothed(below) + 1e-20))


def covariance_sums(signals: Array, covariances: Array, variances: Array) -> list[Array]:
    """What `refined_covariances` takes, summed over these frames."""
    above, below = (empty(covariances.shape, covariances) for _ in range(2))
    for bins, observed, expected in _gradients(signals, covariances, variances):
        above[bins], below[bins] = variances[bins] @ observed.mT, variances[bins] @ expected.mT
    return [above, below]


def refined_covariances(covariances: Array, above: Array, below: Array) -> Array:
    """The R that solves ``R below R = R₀ above R₀``; all NumPy arrays."""
    R, above, below = (as_matrices(loaded(rows, 1e-6)) for rows in (covariances, above, below))
    values, vectors = np.linalg.eigh(below)  # which rounding can leave indefinite
    factor = (
        vectors * np.sqrt(np.maximum(values, 1e-6 * abs(values).max(-1)[..., None]))[..., None, :]
    )
    half = factor.conj().mT @ R
    values, vectors = np.linalg.eigh(half @ above @ half.conj().mT)
    root = np.linalg.solve(factor.conj().mT, vectors * np.maximum(values, 0)[..., None, :] ** 0.25)
    return loaded(as_rows(root @ root.conj().mT), LOAD)


def wiener_outputs(signals: Array, covariances: Array, variances: Array, rows: Array) -> Array:
    """``λ_k rows_k C⁻¹ x``, where `rows` ``(n_bins, n_sources, n_channels)`` are rows of R_k."""
    n_bins, size, n_frames = signals.shape
    outputs = empty((n_bins, rows.shape[1], n_frames), signals)
    for bins, factors in _factors(covariances, variances, size):
        solved = _bins_first(solve(factors, _cells_last(signals[bins])), n_frames)
        outputs[bins] = rows[bins] @ solved * variances[bins, :-1]
    return outputs
