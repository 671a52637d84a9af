"""White samples in cache-sized blocks, and averages over them."""

from collections.abc import Callable, Sequence
from functools import cached_property, reduce
from operator import iadd

import numpy as np

from .._arrays import Array, cast, contiguous, dtype_like, is_complex, move_like, namespace, to_host
from .._parallel import MIB, SMALL_PRODUCT, map_blocks, memory_budget, split, sum_blocks

#: A block and the few temporaries made from it fit the second-level cache.
BLOCK_BYTES = 2**19
#: With fewer samples than this, a block's matrix products no longer run at full speed.
MIN_BLOCK_SAMPLES = 1024
#: On less data, handing work to a thread costs more than it saves.
MIN_THREADED_BYTES = 3 * 2**20
MIN_SILENCE = 256


class WhiteSamples:
    """``x = whitener @ (X - mean)``, as real blocks of shape ``(n_rows, n_samples)``.

    Complex samples have their real parts stacked on their imaginary parts. As many blocks are
    kept as ``working_memory`` allows; the others are whitened again on each pass. With
    `whole` there is only one block.
    """

    def __init__(
        self, X: Array, mean: Array, whitener: Array, *, single: bool, whole: bool = False
    ) -> None:
        self.n_samples, self.n_components = len(X), len(whitener)
        self.is_complex = is_complex(X)
        self._X, self._single = X, single
        double = contiguous(X[:1], dtype_like(X, single=False))
        self._mean = cast(move_like(mean, double), double.dtype)
        self._whitener = cast(move_like(whitener, double), double.dtype)
        n_rows = self.n_components * (2 if self.is_complex else 1)
        sample_bytes = n_rows * (4 if single else 8)
        block_samples = min(BLOCK_BYTES // sample_bytes, SMALL_PRODUCT // n_rows**2)
        block_bytes = sample_bytes * max(block_samples, MIN_BLOCK_SAMPLES)
        blocks = split(len(X), sample_bytes, X, block_bytes=block_bytes)
        self._rows = [slice(0, len(X))] if whole else blocks
        self._n_runs = 32 if len(X) * sample_bytes > MIN_THREADED_BYTES else 1
        budget = max(memory_budget(X), self._rows[0].stop * sample_bytes)
        kept = [rows for rows in self._rows if rows.stop * sample_bytes <= budget]
        self._kept = map_blocks(self._whiten, kept, X)

    def _whiten(self, rows: slice) -> Array:
        X = self._X[rows]
        # Wide data is centred a few features at a time, so that it is never copied whole.
        parts = split(X.shape[1], 16 * len(X), X, block_bytes=4 * MIB)
        block = reduce(iadd, (self._project(X, features) for features in parts))
        if self.is_complex:
            block = namespace(block).concat([block.real, block.imag])
        return contiguous(block, dtype_like(block, single=True)) if self._single else block

    def _project(self, X: Array, features: slice) -> Array:
        centred = contiguous(X[:, features].T, self._mean.dtype)
        centred -= self._mean[features, None]
        return self._whitener[:, features] @ centred

    def place(self, values: Array) -> Array:
        """Put a small real array beside the blocks."""
        return move_like(values, self._kept[0])

    def average(self, sums_of: Callable[[Array], Sequence[Array]]) -> list[Array]:
        """Turn a function's sums over a block into NumPy means over all samples."""

        def visit(index: int) -> Sequence[Array]:
            kept = index < len(self._kept)
            return sums_of(self._kept[index] if kept else self._whiten(self._rows[index]))

        totals = sum_blocks(visit, range(len(self._rows)), self._X, self._n_runs)
        return [to_host(total).astype(np.float64) / self.n_samples for total in totals]

    @cached_property
    def pseudo_covariance(self) -> Array:
        """``E[x xᵀ]`` of complex samples."""
        return complex_moments(self.average(lambda x: [x @ x.T])[0])[1]


def sounding(X: Array) -> Array:
    """An index of the samples outside long runs of zeros, which are gaps and not data."""
    if (X[:: MIN_SILENCE // 2] != 0).any(1).all():
        return slice(None)
    zero = np.concatenate([to_host((X[rows] == 0).all(1)) for rows in split(len(X), X.shape[1], X)])
    edges = np.flatnonzero(np.diff(zero, prepend=False, append=False)).reshape(-1, 2)
    keep = np.ones(len(X), bool)
    for start, stop in edges[edges[:, 1] - edges[:, 0] >= MIN_SILENCE]:
        keep[start:stop] = False
    if keep.all() or keep.sum() <= X.shape[1]:
        return slice(None)
    return namespace(X).asarray(keep, device=X.device)


def stacked(linear: Array, conjugate: Array | float = 0.0) -> Array:
    """The real matrix that takes stacked x to stacked ``linear @ x + conjugate @ x*``."""
    plus, minus = linear + conjugate, linear - conjugate
    rows, columns = plus.shape
    matrix = np.empty((2, rows, 2, columns))
    matrix[0, :, 0], matrix[0, :, 1] = plus.real, -minus.imag
    matrix[1, :, 0], matrix[1, :, 1] = plus.imag, minus.real
    return matrix.reshape(2 * rows, 2 * columns)


def complex_moments(moments: Array) -> tuple[Array, Array]:
    """``E[y xᴴ]`` and ``E[y xᵀ]``, from the moments of stacked y with stacked x."""
    rows, columns = len(moments) // 2, moments.shape[1] // 2
    with_y = moments[:rows] + 1j * moments[rows:]
    real, imaginary = with_y[:, :columns], 1j * with_y[:, columns:]
    return real - imaginary, real + imaginary
