"""Algebra on many small matrices, one per frequency bin, with the bins on the last axis.

Matrices are ``(..., rows, columns, n_bins)`` and vectors ``(..., rows, n_bins)``. Every step is
then one vector operation over the bins, about ten times faster than LAPACK on each matrix.
"""

from collections.abc import Sequence
from typing import NamedTuple

from ._arrays import (
    Array,
    contiguous,
    dtype_like,
    empty,
    epsilon,
    namespace,
    on_host,
    permuted,
    zeros,
)

#: From this size on, BLAS multiplies matrices so much faster that turning them over pays.
BLAS_SIZE = 7


def bins_last(matrices: Array) -> Array:
    return contiguous(permuted(matrices, (1, 2, 0)))


def bins_first(matrices: Array) -> Array:
    return contiguous(permuted(matrices, (2, 0, 1)))


def identity(size: int, n_bins: int, like: Array) -> Array:
    matrices = zeros((size, size, n_bins), like)
    diagonal(matrices)[...] = 1
    return matrices


def diagonal(matrices: Array) -> Array:
    """The diagonals, as a view that can be written to if `matrices` is contiguous."""
    *stack, size, _, n_bins = matrices.shape
    return matrices.reshape(*stack, size * size, n_bins)[..., :: size + 1, :]


def real_diagonals(matrices: Array) -> Array:
    """Of NumPy's Hermitian matrices, with their rows and columns on the last two axes."""
    return matrices.diagonal(axis1=-2, axis2=-1).real


def take_rows(stack: Array, indices: Sequence[int]) -> Array:
    """``stack[indices]``, without sending the indices to a device."""
    return namespace(stack).stack([stack[index] for index in indices])


def adjoint(matrices: Array) -> Array:
    return matrices.conj().swapaxes(-3, -2)


def inner(left: Array, right: Array) -> Array:
    """``leftᴴ right`` for vectors."""
    return (left.conj() * right).sum(-2)


def apply(matrices: Array, vectors: Array) -> Array:
    """``matrices @ vectors``."""
    if not on_host(matrices):  # an accelerator is limited by the number of calls
        return (matrices * vectors[..., None, :, :]).sum(-2)
    result = matrices[..., 0, :] * vectors[..., None, 0, :]
    for j in range(1, vectors.shape[-2]):
        result += matrices[..., j, :] * vectors[..., None, j, :]
    return result


def multiply(left: Array, right: Array) -> Array:
    """``left @ right``."""
    if left.ndim == right.ndim == 3 and min(*left.shape[:2], right.shape[1]) >= BLAS_SIZE:
        return bins_last(bins_first(left) @ bins_first(right))
    return apply(right.swapaxes(-3, -2)[..., None, :, :, :], left)


def congruence(outer: Array, middle: Array) -> Array:
    """``outer @ middle @ outerᴴ``."""
    return multiply(multiply(outer, middle), adjoint(outer))


def pack(matrices: Array) -> Array:
    """Hermitian matrices as real ones: the real (symmetric) plus the imaginary part.

    That keeps inner products, so quadratic forms and weighted sums are real matrix products.
    """
    return matrices.real + matrices.imag


def outer_products(vectors: Array, out: Array | None = None) -> Array:
    """Packed ``x xᴴ`` of ``(size, ...)``, as ``(size², ...)``."""
    xp, size = namespace(vectors), len(vectors)
    real, imaginary = contiguous(vectors.real), contiguous(vectors.imag)
    total, difference = real + imaginary, imaginary - real
    out = empty((size * size, *vectors.shape[1:]), real) if out is None else out
    for row in range(size):
        products = out[row * size : (row + 1) * size]
        xp.multiply(total[row], real, out=products)
        products += difference[row] * imaginary
    return out


def unpack(packed: Array) -> Array:
    xp, transposed = namespace(packed), packed.swapaxes(-3, -2)
    matrices = empty(packed.shape, packed, dtype_like(packed, complex=True))
    xp.add(packed, transposed, out=matrices.real)
    xp.subtract(packed, transposed, out=matrices.imag)
    matrices *= 0.5
    return matrices


class Factors(NamedTuple):
    """The LU factors of Hermitian matrices, which need no row exchanges."""

    triangles: Array
    inverse_pivots: Array  # (..., size, n_bins), and zero where a pivot is not positive

    @property
    def definite(self) -> Array:
        """Which matrices are positive definite. The other factors are finite but meaningless."""
        return (self.inverse_pivots.real > 0).all(-2)

    def at(self, index: int | slice) -> Factors:
        """Those of some matrices of the stack."""
        return Factors(self.triangles[index], self.inverse_pivots[index])


def factorize(matrices: Array) -> Factors:
    """Factorize Hermitian matrices, and find out which are positive definite."""
    lu = contiguous(matrices)
    size = lu.shape[-2]
    pivots = diagonal(lu).real
    floors = abs(pivots) * epsilon(lu) + 1e-30
    inverse_pivots = empty(floors.shape, lu)  # of the same type, which spares later casts
    maximum = namespace(lu).maximum
    for j in range(size):
        pivot, floor = pivots[..., j, :], floors[..., j, :]
        inverse_pivots[..., j, :] = (pivot > floor) / maximum(pivot, floor)
        if j + 1 < size:
            column = lu[..., j + 1 :, j, :]
            column *= inverse_pivots[..., None, j, :]
            lu[..., j + 1 :, j + 1 :, :] -= column[..., None, :] * lu[..., None, j, j + 1 :, :]
    return Factors(lu, inverse_pivots)


def solve(factors: Factors, vectors: Array) -> Array:
    """``matrices⁻¹ vectors``; leading axes of `vectors` hold several right-hand sides."""
    return substitute_back(factors, substitute_forward(factors, contiguous(vectors)))


def substitute_forward(factors: Factors, x: Array) -> Array:
    """``L⁻¹ x``, in place."""
    for j in range(x.shape[-2] - 1):
        x[..., j + 1 :, :] -= factors.triangles[..., j + 1 :, j, :] * x[..., None, j, :]
    return x


def substitute_back(factors: Factors, x: Array) -> Array:
    """``U⁻¹ x``, in place."""
    for j in reversed(range(x.shape[-2])):
        x[..., j, :] *= factors.inverse_pivots[..., j, :]
        if j:
            x[..., :j, :] -= factors.triangles[..., :j, j, :] * x[..., None, j, :]
    return x


def inverse_gram(factors: Factors, columns: Array) -> Array:
    """``columnsᴴ matrices⁻¹ columns``, at half the cost of a product. It overwrites `columns`."""
    size, gram = len(columns), empty(columns.shape, columns)
    substitute_forward(factors, columns.swapaxes(0, 1))
    left = columns.conj() * factors.inverse_pivots[:, None]
    for j in range(size):
        gram[j, j:] = (left[:, j, None] * columns[:, j:]).sum(0)
        gram[j + 1 :, j] = gram[j, j + 1 :].conj()
    return gram


def orthonormal(rows: Array, metric: Array | None = None) -> Array:
    """Gram-Schmidt: rows R of the same span with ``R metric Rᴴ = I``."""
    rows = contiguous(rows)
    duals = contiguous(rows) if metric is None else multiply(rows, metric)
    for index in range(len(rows)):
        scale = abs(inner(rows[index], duals[index])) ** -0.5
        rows[index] *= scale
        duals[index] *= scale
        overlaps = inner(duals[index], rows[index + 1 :])[:, None]
        rows[index + 1 :] -= overlaps * rows[index]
        duals[index + 1 :] -= overlaps * duals[index]
    return rows


def right_inverse(matrices: Array) -> Array:
    """``Wᴴ (W Wᴴ)⁻¹``, for square or wide matrices that are well conditioned."""
    gram = multiply(matrices, adjoint(matrices))
    return solve(factorize(gram), matrices.swapaxes(0, 1)).conj()


def log_determinant(matrices: Array) -> Array:
    """``log det (W Wᴴ)``, which is ``2 log |det W|`` for a square W."""
    xp = namespace(matrices)
    inverse_pivots = factorize(multiply(matrices, adjoint(matrices))).inverse_pivots.real
    # A singular matrix counts as the smallest determinant there is.
    limit = xp.finfo(inverse_pivots.dtype).max
    return -xp.log(xp.where(inverse_pivots > 0, inverse_pivots, limit)).sum(0)
