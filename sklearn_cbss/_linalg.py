"""Algebra on many small matrices, one per frequency bin, with the bins on the last axis.

Matrices are ``(..., rows, columns, n_bins)`` and vectors ``(..., rows, n_bins)``. Every step is
then one vector operation over the bins, about ten times faster than LAPACK on each matrix.
"""

from typing import NamedTuple

from ._arrays import Array, contiguous, dtype_like, empty, epsilon, namespace, permuted, zeros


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


def adjoint(matrices: Array) -> Array:
    return matrices.conj().swapaxes(-3, -2)


def inner(left: Array, right: Array) -> Array:
    """``leftᴴ right`` for vectors."""
    return (left.conj() * right).sum(-2)


def apply(matrices: Array, vectors: Array) -> Array:
    """``matrices @ vectors``."""
    result = matrices[..., 0, :] * vectors[..., None, 0, :]
    for j in range(1, vectors.shape[-2]):
        result += matrices[..., j, :] * vectors[..., None, j, :]
    return result


def multiply(left: Array, right: Array) -> Array:
    """``left @ right``."""
    return apply(right.swapaxes(-3, -2)[..., None, :, :, :], left)


def congruence(outer: Array, middle: Array) -> Array:
    """``outer @ middle @ outerᴴ``."""
    return multiply(multiply(outer, middle), adjoint(outer))


def pack(matrices: Array) -> Array:
    """Hermitian matrices as real ones: the real (symmetric) plus the imaginary part.

    That keeps inner products, so quadratic forms and weighted sums are real matrix products.
    """
    return matrices.real + matrices.imag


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

    def of(self, index: int) -> "Factors":
        return Factors(*(part[index] for part in self))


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
    lu, size = factors.triangles, vectors.shape[-2]
    x = contiguous(vectors)
    for j in range(size - 1):
        x[..., j + 1 :, :] -= lu[..., j + 1 :, j, :] * x[..., None, j, :]
    for j in reversed(range(size)):
        x[..., j, :] *= factors.inverse_pivots[..., j, :]
        if j:
            x[..., :j, :] -= lu[..., :j, j, :] * x[..., None, j, :]
    return x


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


def hermitian_inverse(matrices: Array) -> Array:
    size, _, n_bins = matrices.shape
    return solve(factorize(matrices), identity(size, n_bins, matrices)).swapaxes(0, 1)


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
