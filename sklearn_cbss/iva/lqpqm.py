"""Log-quadratically penalized quadratic minimization (LQPQM), the subproblem of IPA.

With ``p = U v`` and ``λ0 = vᴴ U v + z`` the problem is to minimise
``|t|² - log(tᴴ U t + 2 Re pᴴt + λ0)``. Its stationary points are ``t = (λI - U)⁻¹ p`` where

    ratio(λ) = (λ0 + pᴴt) / λ + |t|² = 1,

and the global minimum is the one root above U's largest eigenvalue (Scheibler, 2021). There
``ratio^(-1/2)`` is concave and increasing, so Newton's method on it climbs to the root from the
left without fail. Arrays have the bins on their last axis.
"""

from typing import Any

import numpy as np

from .._arrays import Array, epsilon, is_single, namespace, on_host, squared
from .._linalg import adjoint, apply, bins_first, bins_last, diagonal, factorize, inner, solve
from .._validation import as_array

#: Newton steps from a cheap guess, before a bin is worth an eigendecomposition.
QUICK_STEPS = 4
#: In the eigenbasis. A check of convergence makes the host wait for a device.
MAX_STEPS, STEPS_PER_CHECK = 100, 5
#: The last step is extrapolated. What it misses of the gain is about the fourth power of this.
SHORT_STRIDE = 0.1


def solve_lqpqm(U: Any, v: Any, z: Any) -> Array:
    """Find the global minimum of ``qᴴq - log((q + v)ᴴ U (q + v) + z)``.

    Parameters
    ----------
    U : array-like of shape (..., d, d)
        Hermitian and positive semi-definite; it may be singular.
    v : array-like of shape (..., d)
        Any vector, zero included.
    z : float or array-like of shape (...)
        Not negative.

    Returns
    -------
    q : ndarray of shape (..., d)
        A global minimiser of each problem, real if `U` and `v` are.

    Examples
    --------
    >>> from sklearn_cbss.iva import solve_lqpqm
    >>> solve_lqpqm([[1.0]], [1.5], 0.0).round(6)
    array([0.5])
    """
    U, v, z = np.asarray(U), np.asarray(v), np.asarray(z, dtype=float)
    if v.ndim < 1 or U.shape[-2:] != 2 * v.shape[-1:]:
        raise ValueError(f"Expected U (..., d, d) and v (..., d), got {U.shape} and {v.shape}.")
    batch, d = np.broadcast_shapes(U.shape[:-2], v.shape[:-1], z.shape), v.shape[-1]
    dtype = np.result_type(U, v, np.float64)
    U = bins_last(np.broadcast_to(U, (*batch, d, d)).reshape(-1, d, d).astype(dtype))
    v = np.broadcast_to(v, (*batch, d)).reshape(-1, d).T.astype(dtype)
    z = np.broadcast_to(z, batch).ravel()
    for name, values in {"U": U, "v": v, "z": z}.items():
        as_array(values.ravel(), ndim=[1], name=name)
    slack = 1e-6 * abs(U).max((0, 1))
    if (abs(U - adjoint(U)) > slack).any() or (np.linalg.eigvalsh(U.T)[:, 0] < -slack).any():
        raise ValueError("U must be Hermitian and positive semi-definite.")
    p = apply(U, v)
    offset = np.maximum(inner(v, p).real, 0) + z
    scale = diagonal(U).real.sum(0) + offset  # scaling U and z only adds a constant
    if (z < 0).any() or (scale == 0).any():
        raise ValueError("z must not be negative, nor zero where U is zero.")
    return minimize_lqpqm(U / scale, p / scale, offset / scale).T.reshape(*batch, d)


def minimize_lqpqm(U: Array, p: Array, offset: Array) -> Array:
    """The global minimiser t, ``(d, n_bins)``, of the problem in the module's docstring."""
    if not on_host(U):  # there, picking out the bins that are still open would cost the most
        return _minimize_in_eigenbasis(U, p, offset)
    # Gershgorin's bound puts the guess above every eigenvalue.
    guess = np.maximum(offset, abs(U).sum(1).max(0) + np.sqrt(inner(p, p).real))
    t, solved = _minimize_by_factors(U, p, offset, guess, QUICK_STEPS)
    if len(hard := np.flatnonzero(~solved)):
        t[:, hard] = _minimize_in_eigenbasis(*_select(hard, U, p, offset))
    return t


def _newton_step(ratio: Array, root: Array, bend: Array) -> Array:
    """The change of λ, where `bend` is ``tᴴ (λI - U)⁻¹ t``."""
    return ratio * (ratio**0.5 - 1) / (0.5 * ratio / root + bend)


def _minimize_by_factors(
    U: Array, p: Array, offset: Array, root: Array, n_steps: int
) -> tuple[Array, Array]:
    """From a guess of λ; say in which bins that worked."""
    shifted = np.negative(U, order="C")
    diagonal(shifted)[...] += root
    factors = factorize(shifted)
    t = solve(factors, p)
    slope = solve(factors, t)  # minus the derivative of t by λ
    bend = abs(inner(t, slope).real) + 1e-30
    ratio = abs((offset + inner(p, t).real) / root + inner(t, t).real)
    step = _newton_step(ratio, root, bend)
    # The step over the distance to the pole that shapes t. A short one needs no new factors.
    stride = step * inner(slope, slope).real / bend
    is_definite, limit = factors.definite, SHORT_STRIDE if is_single(p) else SHORT_STRIDE**5
    # A step down might cross a pole that t does not show.
    solved = is_definite & (abs(stride) < limit) & (ratio > 1 - limit / 10)
    t -= slope * (step / (1 + stride * solved))
    if n_steps > 1 and len(open_ := np.flatnonzero(is_definite & ~solved)):
        root = np.maximum(root + step, offset)  # no root is below λ0
        U, p, offset, root = _select(open_, U, p, offset, root)
        t[:, open_], solved[open_] = _minimize_by_factors(U, p, offset, root, n_steps - 1)
    return t, solved


def _minimize_in_eigenbasis(U: Array, p: Array, offset: Array) -> Array:
    """For a root on or near the top eigenvalue: measured from there, it keeps all its digits."""
    xp = namespace(U)
    values, vectors = xp.linalg.eigh(bins_first(U))
    vectors, top = bins_last(vectors), values[:, -1]
    p, gaps = apply(adjoint(vectors), p), top - values.T
    # With no part of p along the top eigenvector there may be no root. A rounding error's worth
    # restores it, and the minimiser then grows along that eigenvector as it should.
    least = epsilon(U) * (top + offset)
    p[-1] = xp.where(abs(p[-1]) < least, least, p[-1])
    powers, above_top = squared(p), xp.maximum(xp.max(abs(p) - gaps, axis=0), offset - top)
    for count in range(1, MAX_STEPS):
        distances, root = gaps + above_top, top + above_top
        along = powers / distances
        norms = along / distances
        ratio = (offset + along.sum(0)) / root + norms.sum(0)
        above_top = above_top + _newton_step(ratio, root, (norms / distances).sum(0))
        if count % STEPS_PER_CHECK == 0 and ratio.max() < 1 + epsilon(U) ** 0.5:
            break
    return apply(vectors, p / (gaps + above_top))


def _select(bins: Array, *arrays: Array) -> tuple[Array, ...]:
    return tuple(array.take(bins, axis=-1) for array in arrays)
