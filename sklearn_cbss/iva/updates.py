"""Update rules: each lowers ``Σ_k w_kᴴ V_k w_k - 2 log |det W|`` in every bin.

Row k of the demixing matrix W is ``w_kᴴ``, and arrays have the bins on their last axis.
"""

from abc import ABC, abstractmethod

from sklearn.base import BaseEstimator

from .._arrays import Array, contiguous, epsilon, namespace, squared
from .._linalg import (
    apply,
    congruence,
    diagonal,
    factorize,
    hermitian_inverse,
    identity,
    inner,
    multiply,
    right_inverse,
    solve,
)
from .lqpqm import minimize_lqpqm
from .statistics import Statistics

MAX_IPA_CHANNELS = 8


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
        factors = factorize(statistics.covariances)
        mixing = right_inverse(demixing)
        for m in range(len(demixing)):
            w = solve(factors.of(m), mixing[:, m])
            demixing[m] = w.conj() * _inverse_root(inner(mixing[:, m], w))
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
        factors = factorize(statistics.covariances)
        mixing = right_inverse(demixing)
        for pair in _pairs(len(demixing), statistics.iteration):
            # Each new w lies in the span of V⁻¹ times the pair's columns of W⁻¹.
            columns = mixing[:, pair]
            spans = [solve(factors.of(k), columns.swapaxes(0, 1)).conj() for k in pair]
            reduced = [hermitian_inverse(multiply(span, columns)) for span in spans]
            best = _best_pair(*reduced)
            for j, k in enumerate(pair):
                demixing[k] = multiply(multiply(best[j : j + 1], reduced[j]), spans[j])[0]
            others = [k for k in range(len(demixing)) if k not in pair]
            columns = multiply(columns, _invert_pair(best))
            leakage = multiply(demixing[pair], mixing[:, others])
            mixing[:, others] -= multiply(columns, leakage)
            mixing[:, pair] = columns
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
            amounts[pair] = identity(2, cross.shape[-1], cross) - _best_pair(*gram[pair])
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
        covariances = statistics.covariances
        outputs = statistics.outputs(demixing)
        for m in range(len(demixing)):
            G = hermitian_inverse(congruence(outputs.demixing, covariances[m]))
            cross, gram = outputs.moments([m])
            c = _adjustment(G, cross[:, 0], gram[:, 0, 0], m)
            Gc = apply(G, c)
            row = multiply(Gc.conj()[None], outputs.demixing)[0] * _inverse_root(inner(c, Gc))
            outputs.steer([m], c[:, None])
            outputs.demixing[m] = row
        return outputs.demixing


def _adjustment(G: Array, cross: Array, power: Array, m: int) -> Array:
    """The c with ``c_m = 1`` that minimises ``Σ_k power_k |c_k - β_k|² - log(cᴴ G c)``."""
    others = [k for k in range(len(G)) if k != m]
    s = _inverse_root(power)
    c = cross * s**2  # β, about which the problem is an LQPQM in t = (c - β) / s
    c[m] = 1
    Gc, s = apply(G, c), s[others]
    U = G[others][:, others] * (s[:, None] * s)
    c[others] += s * minimize_lqpqm(U, s * Gc[others], abs(inner(c, Gc)))
    return c


def _pairs(n_sources: int, iteration: int) -> list[list[int]]:
    """Each source with the one some places on; the distance changes with every sweep."""
    distance = 1 + iteration % (n_sources // 2)
    count = distance if 2 * distance == n_sources else n_sources
    return [[m, (m + distance) % n_sources] for m in range(count)]


def _best_pair(first: Array, second: Array) -> Array:
    """The exact 2 × 2 minimiser: generalised eigenvectors of the two covariances."""
    xp = namespace(first)
    # Whiten the second matrix, then diagonalise the first with one rotation.
    whitener = identity(2, first.shape[-1], first)
    whitener[0, 0] = root = _inverse_root(second[0, 0])
    slope = second[1, 0] * root**2
    residual = second[1, 1].real - (slope * second[0, 1]).real
    whitener[1, 1] = root = _inverse_root(xp.maximum(residual, epsilon(first) * second[1, 1].real))
    whitener[1, 0] = -slope * root
    H = congruence(whitener, first)
    half_gap, coupling = (H[1, 1].real - H[0, 0].real) / 2, H[0, 1]
    trace = abs(diagonal(H)).sum(0)
    reach = abs(half_gap) + xp.sqrt(half_gap**2 + squared(coupling)) + epsilon(first) ** 2 * trace
    cosine = 1 / xp.sqrt(1 + squared(coupling) / reach**2)
    rotation = contiguous(H)
    rotation[0, 0] = rotation[1, 1] = cosine
    rotation[0, 1] = coupling * (xp.where(half_gap >= 0, -cosine, cosine) / reach)
    rotation[1, 0] = -rotation[0, 1].conj()
    # The first source takes the direction in which it is weakest beside the second.
    rows = multiply(xp.where(half_gap >= 0, rotation, rotation[[1, 0]]), whitener)
    w = rows[0].conj()
    rows[0] *= _inverse_root(inner(w, apply(first, w)))
    return rows


def _invert_pair(matrices: Array) -> Array:
    (a, b), (c, d) = matrices
    adjugate = namespace(matrices).stack([d, -b, -c, a]).reshape(matrices.shape)
    return adjugate * (1 / (a * d - b * c))


def _follow_row(mixing: Array, row: Array, m: int) -> None:
    """Bring the columns of W⁻¹ after the m-th up to date with a new m-th row of W."""
    leakage = multiply(row[None], mixing[:, m:])[0]
    mixing[:, m + 1 :] -= mixing[:, m, None] * (leakage[1:] * (1 / leakage[0].real))


def _inverse_root(power: Array) -> Array:
    """``power^(-1/2)`` for a quadratic form, which rounding may have pushed to zero or below."""
    return 1 / namespace(power).sqrt(abs(power.real) + 1e-20)


def quickest_rule(n_channels: int) -> UpdateRule:
    """IPA gets furthest in a sweep, but IP2 is exact for two and IPA's cost grows fastest."""
    return IP2() if n_channels == 2 else IPA() if n_channels <= MAX_IPA_CHANNELS else ISS2()


UPDATE_RULES = {"ip": IP, "ip2": IP2, "iss": ISS, "iss2": ISS2, "ipa": IPA}
