"""Update rules: each lowers ``Σ_k w_kᴴ V_k w_k - 2 log |det W|`` in every bin.

Row k of the demixing matrix W is ``w_kᴴ``, and arrays have the bins on their last axis.
"""

from abc import ABC, abstractmethod
from typing import Any

from sklearn.base import BaseEstimator

from .._arrays import Array, empty, epsilon, namespace, squared
from .._defaults import UPDATE_NAMES
from .._linalg import (
    Factors,
    apply,
    factorize,
    identity,
    inner,
    inverse_gram,
    multiply,
    right_inverse,
    solve,
    substitute_back,
    substitute_forward,
    take_rows,
)
from .._parameters import check_integer, resolve
from .lqpqm import minimize_lqpqm
from .statistics import Statistics

#: Among more channels, one sweep of IP2 meets too few of the pairs, which costs 0.3 to 1 dB.
MAX_SINGLE_SWEEP_CHANNELS = 3


class UpdateRule(BaseEstimator, ABC):
    """Base class of the rules that improve the demixing matrices, given the sources' weights.

    A rule knows nothing of source models, so any rule works with any model.

    Parameters
    ----------
    n_sweeps : int, default=1
        How often `update` runs before the weights are estimated again.

    Attributes
    ----------
    sweeps_to_settle : int
        How many sweeps nearly reach the minimum for given weights; 4 unless a subclass knows
        better. The start makes that many in each of its steps.

    Examples
    --------
    Iterative projection, written with LAPACK:

    >>> import numpy as np
    >>> from sklearn_cbss.iva import UpdateRule
    >>> class PlainIP(UpdateRule):
    ...     def update(self, demixing, statistics):
    ...         W = np.moveaxis(demixing, -1, 0).copy()
    ...         for k, V in enumerate(np.moveaxis(statistics.covariances, -1, 1)):
    ...             w = np.linalg.inv(W @ V)[:, :, k]
    ...             power = np.einsum("fi,fij,fj->f", w.conj(), V, w).real
    ...             W[:, k] = w.conj() / np.sqrt(power)[:, None]
    ...         return np.moveaxis(W, 0, -1)
    """

    n_sweeps = 1
    sweeps_to_settle = 4

    def __init__(self, n_sweeps: int = 1) -> None:
        self.n_sweeps = n_sweeps

    @abstractmethod
    def update(self, demixing: Array, statistics: Statistics) -> Array:
        """Make one sweep over the sources. Several threads call this, each on its own bins.

        Parameters
        ----------
        demixing : array of shape (n_sources, n_channels, n_bins)
            Square matrices that act on white channels. The rule may overwrite them.
        statistics : Statistics
            The weighted moments of these bins.

        Returns
        -------
        demixing : array of shape (n_sources, n_channels, n_bins)
            The improved matrices.
        """


class IP(UpdateRule):
    """Iterative projection: the best row of W, one at a time (Ono, 2011).

    Parameters
    ----------
    n_sweeps : int, default=1
        Sweeps over the sources in each iteration.

    Examples
    --------
    >>> from sklearn_cbss import IP, AuxIVA
    >>> AuxIVA(update=IP())
    AuxIVA(update=IP())
    """

    def update(self, demixing: Array, statistics: Statistics) -> Array:
        factors, mixing = statistics.factors, right_inverse(demixing)
        for m in range(len(demixing)):
            demixing[m] = _projection(factors.at(m), mixing[:, m])
            if m + 1 < len(demixing):
                _follow_row(mixing, demixing[m], m)
        return demixing


class IP2(UpdateRule):
    """Pairwise iterative projection: the best two rows at a time (Ono, 2018).

    It is exact for two sources. With more, the pairs rotate so that each comes up.

    Parameters
    ----------
    n_sweeps : int, default=1
        Sweeps over the sources in each iteration.

    Examples
    --------
    >>> from sklearn_cbss import IP2, AuxIVA
    >>> AuxIVA(update=IP2())
    AuxIVA(update=IP2())
    """

    sweeps_to_settle = 1

    def update(self, demixing: Array, statistics: Statistics) -> Array:
        if len(demixing) == 2:
            return _best_pair(*statistics.covariances)
        mixing, pairs = right_inverse(demixing), _pairs(len(demixing), statistics.iteration)
        for m, n in map(sorted, pairs):
            both = slice(m, n + 1, n - m)
            demixing[both], columns = _pair_projection(statistics.factors.at(both), mixing[:, both])
            if {m, n} != set(pairs[-1]):
                mixing -= multiply(columns, multiply(demixing[both], mixing))
                mixing[:, both] = columns
        return demixing


class ISS(UpdateRule):
    """Iterative source steering: the best column of W⁻¹ (Scheibler and Ono, 2020).

    It needs no inverse, and its cost grows as the square of the number of channels, so it is
    the cheapest rule when there are many.

    Parameters
    ----------
    n_sweeps : int, default=1
        Sweeps over the sources in each iteration.

    Examples
    --------
    >>> from sklearn_cbss import ISS, AuxIVA
    >>> AuxIVA(update=ISS())
    AuxIVA(update=ISS())
    """

    def update(self, demixing: Array, statistics: Statistics) -> Array:
        outputs = statistics.outputs(demixing)
        for m in range(len(demixing)):
            cross, gram = outputs.moments([m])
            inverse_root = _inverse_root(gram[:, 0])
            amounts = cross * inverse_root**2
            amounts[m] = 1 - inverse_root[m]
            outputs.steer([m], amounts)
        return outputs.demixing


class ISS2(UpdateRule):
    """Pairwise source steering: the best two columns of W⁻¹ (Ikeshita and Nakatani, 2022).

    Parameters
    ----------
    n_sweeps : int, default=1
        Sweeps over the sources in each iteration.

    Examples
    --------
    >>> from sklearn_cbss import ISS2, AuxIVA
    >>> AuxIVA(update=ISS2())
    AuxIVA(update=ISS2())
    """

    sweeps_to_settle = 2

    def update(self, demixing: Array, statistics: Statistics) -> Array:
        outputs = statistics.outputs(demixing)
        for pair in _pairs(len(demixing), statistics.iteration):
            cross, gram = outputs.moments(pair)
            amounts = solve(factorize(gram), cross.conj()).conj()
            within = identity(2, cross.shape[-1], cross) - _best_pair(*take_rows(gram, pair))
            amounts[pair[0]], amounts[pair[1]] = within
            outputs.steer(pair, amounts)
        return outputs.demixing


class IPA(UpdateRule):
    """Iterative projection with adjustment: a row of W and a column of W⁻¹ at once.

    Each step is solved to its global minimum (Scheibler, 2021), so this rule needs the fewest
    iterations.

    Parameters
    ----------
    n_sweeps : int, default=1
        Sweeps over the sources in each iteration.

    Examples
    --------
    >>> from sklearn_cbss import IPA, AuxIVA
    >>> AuxIVA(update=IPA(n_sweeps=2))
    AuxIVA(update=IPA(n_sweeps=2))
    """

    sweeps_to_settle = 1

    def update(self, demixing: Array, statistics: Statistics) -> Array:
        factors, mixing = statistics.factors, right_inverse(demixing)
        outputs = statistics.outputs(demixing)
        for m in range(len(demixing)):
            cross, gram = outputs.moments([m])
            c = _adjustment(factors.at(m), mixing, cross[:, 0], gram[:, 0, 0], m)
            outputs.steer([m], c[:, None])
            mixing[:, m] = apply(mixing, c)
            outputs.demixing[m] = _projection(factors.at(m), mixing[:, m])
            if m + 1 < len(demixing):
                _follow_row(mixing, outputs.demixing[m], m)
        return outputs.demixing


def _adjustment(factors: Factors, mixing: Array, cross: Array, power: Array, m: int) -> Array:
    """The c with ``c_m = 1`` that minimises ``Σ_k power_k |c_k - β_k|² - log(cᴴ Aᴴ V⁻¹ A c)``."""
    s = _inverse_root(power)
    c = cross * s**2  # β, about which the problem is an LQPQM in t = (c - β) / s
    c[m] = 1
    # With source m in the last place, the Gram matrix holds U, p and the offset.
    columns = mixing * s
    columns[:, m] = columns[:, -1]
    columns[:, -1] = apply(mixing, c)
    G = inverse_gram(factors, columns)
    t = minimize_lqpqm(G[:-1, :-1], G[:-1, -1], G[-1, -1].real)
    c[:-1] += s[:-1] * t
    if m < len(t):
        c[m] = 1
        c[-1] += s[-1] * t[m]
    return c


def _projection(factors: Factors, column: Array) -> Array:
    """The best row of W, from its source's V and its column of W⁻¹."""
    w = solve(factors, column)
    return w.conj() * _inverse_root(inner(column, w))


def _pair_projection(factors: Factors, columns: Array) -> tuple[Array, Array]:
    """The best two rows of W and their columns of W⁻¹, from their sources' V and old columns A.

    The new columns are A times the generalised eigenvectors of the two ``Aᴴ V⁻¹ A``.
    """
    reduced = empty((2, 2, len(columns), columns.shape[2]), columns)  # by column and by source
    reduced[...] = columns.swapaxes(0, 1)[:, None]
    substitute_forward(factors, reduced)
    weighted = reduced.conj() * factors.inverse_pivots
    grams = (weighted[:, None] * reduced).sum(3)
    # These are inverse covariances, so each source takes the other's eigenvector.
    h = _eigenvectors(grams[:, :, 1], grams[:, :, 0]).conj()
    w = reduced[0] * h[:, :1] + reduced[1] * h[:, 1:]
    scales = _inverse_root(inner(w, w * factors.inverse_pivots))[:, None]
    rows = substitute_back(factors, w).conj() * scales
    return rows, multiply(columns, (h * scales).swapaxes(0, 1))


def _pairs(n_sources: int, iteration: int) -> list[list[int]]:
    """Each source with the one some places on; the distance changes with every sweep."""
    distance = 1 + iteration % (n_sources // 2)
    count = distance if 2 * distance == n_sources else n_sources
    return [[m, (m + distance) % n_sources] for m in range(count)]


def _best_pair(first: Array, second: Array) -> Array:
    """The exact 2 × 2 minimiser, from the two covariances."""
    rows = _eigenvectors(first, second)
    w = rows[0].conj()
    rows[0] *= _inverse_root(inner(w, apply(first, w)))
    return rows


def _eigenvectors(first: Array, second: Array) -> Array:
    """Rows that whiten the second 2 × 2 matrix and make the first diagonal, its weaker first."""
    xp, rounding = namespace(first), epsilon(first)
    # The rows (top, 0) and bottom (slope, 1) whiten the second matrix.
    top = _inverse_root(second[0, 0])
    slope = second[1, 0] * -(top * top)
    residual = second[1, 1].real + (slope * second[0, 1]).real
    bottom = _inverse_root(xp.maximum(residual, rounding * second[1, 1].real))
    # They turn the first into [[upper, coupling], [coupling*, lower]].
    coupling = first[0, 1] + first[0, 0] * slope.conj()
    upper = abs(first[0, 0].real) * (top * top)
    lower = abs((first[1, 1] + slope * (coupling + first[0, 1])).real) * (bottom * bottom)
    coupling *= top * bottom
    # One rotation makes that diagonal.
    half_gap, strength = (lower - upper) / 2, squared(coupling)
    reach = abs(half_gap) + xp.sqrt(half_gap * half_gap + strength) + rounding**2 * (upper + lower)
    is_sorted = half_gap >= 0
    a, b = xp.where(is_sorted, reach, coupling.conj()), xp.where(is_sorted, coupling, reach)
    length = 1 / (reach * xp.sqrt(1 + strength / (reach * reach)))
    rows = empty(first.shape, first)
    rows[0, 1], rows[1, 1] = b * -(length * bottom), a.conj() * (length * bottom)
    rows[0, 0], rows[1, 0] = a * (length * top), b.conj() * (length * top)
    rows[:, 0] += rows[:, 1] * slope
    return rows


def _follow_row(mixing: Array, row: Array, m: int) -> None:
    """Bring W⁻¹ up to date with a new m-th row of W."""
    leakage = (row[:, None] * mixing).sum(0)
    column = mixing[:, m] * (1 / leakage[m].real)
    mixing -= column[:, None] * leakage
    mixing[:, m] = column


def _inverse_root(power: Array) -> Array:
    """``power^(-1/2)`` for a quadratic form, which rounding may have pushed to zero or below."""
    return 1 / namespace(power).sqrt(abs(power.real) + 1e-20)


def quickest_rule(n_channels: int) -> UpdateRule:
    """IPA gets a little further in a sweep, but IP2 makes two in less time."""
    return IP2(1 if n_channels <= MAX_SINGLE_SWEEP_CHANNELS else 2)


UPDATE_RULES = dict(zip(UPDATE_NAMES, [IP, IP2, ISS, ISS2, IPA], strict=True))


def resolve_rule(update: Any) -> UpdateRule | None:
    """A fresh rule from the parameter `update`, or None for "auto"."""
    if update == "auto":
        return None
    rule = resolve(update, 'update (unless "auto")', UPDATE_RULES, UpdateRule)
    check_integer(rule.n_sweeps, "n_sweeps", 1)
    return rule
