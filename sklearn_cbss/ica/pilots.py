"""Constraints from signals that resemble the wanted sources: pilots, leads and beams."""

from typing import Any

import numpy as np

from .._arrays import Array, to_host
from .._parallel import split, sum_blocks
from .._validation import as_array
from ..spatial.steering import check_kind, unit
from .constraints import Constraints, independent
from .subspace import Subspace

#: A lead is there for its events, and the rest of it is mostly other sources. So in the choice of
#: its output, samples beyond this many standard deviations count this many times.
EVENT_THRESHOLD, EVENT_WEIGHT = 3.0, 4.0


def check_signals(signals: Any, X: Array) -> Array:
    """Validate reference signals, and give them as ``(n_samples, n_references)``."""
    signals = to_host(as_array(signals, ndim=[1, 2], name="reference_signals", allow_nan=True))
    if len(signals) != len(X):
        raise ValueError(
            f"reference_signals has length {len(signals)} and X has {len(X)} samples. Expected "
            "(n_samples,) or (n_samples, n_references), with NaN where a signal is unknown."
        )
    check_kind(signals, X, "reference_signals")
    return signals.reshape(len(X), -1)


def n_known(signals: Array) -> int:
    """The known samples of the signal that has the fewest."""
    return int((~np.isnan(signals)).sum(0).min())


def from_signals(
    signals: Array, X: Array, mean: Array, space: Subspace
) -> tuple[Subspace, Constraints]:
    """Find the filters that best predict the signals, in a space widened to hold them."""

    def filters(whitener: Array) -> Array:
        pairs = [_regress(signal, k, X, mean, whitener) for k, signal in enumerate(signals.T)]
        return unit(np.stack(pairs, axis=1))

    space = space._replace(n_fitted=max(space.n_fitted, min(signals.shape[1], space.n_kept)))
    if space.n_fitted < space.n_kept and n_known(signals) > space.axes.rank:
        white = filters(space.axes.whitener)[0].conj()
        hidden = np.linalg.norm(white[:, : space.n_fitted], axis=1) ** 2 < 0.5
        space = space._replace(n_signals=space.n_fitted).widened(white, hidden)
    targets, guides = filters(space.fitted.whitener)
    white = independent(targets.conj(), "reference_signals")
    return space, Constraints(white, targets, targets, lambda B: guides @ unit(B).conj().T)


def _regress(signal: Array, k: int, X: Array, mean: Array, whitener: Array) -> Array:
    """The filters ``(2, n_components)`` for a signal, and for it with its events stressed.

    Least squares with an intercept is, unlike a correlation, unbiased on a short pilot.
    """
    known = np.flatnonzero(~np.isnan(signal))
    if len(known) <= len(whitener):
        raise ValueError(
            f"Reference signal {k} has {len(known)} known samples, and {len(whitener)} "
            f"components need at least {len(whitener) + 1}. Give more, or lower n_components."
        )
    target = signal[known].astype(np.result_type(signal, np.float64))
    if (target == target[0]).all():
        raise ValueError(f"Reference signal {k} is zero or constant, so it identifies nothing.")
    target = unit(target - target.mean())
    is_event = abs(target) * np.sqrt(len(known)) > EVENT_THRESHOLD
    targets = np.column_stack([target, np.where(is_event, EVENT_WEIGHT * target, target)])
    targets -= targets.mean(0)

    def moments(rows: slice) -> list[Array]:
        x = (to_host(X[known[rows].tolist()]) - mean) @ whitener.T
        return [x.sum(0), x.conj().T @ x, x.conj().T @ targets[rows]]

    total, gram, cross = sum_blocks(moments, split(len(known), 16 * X.shape[1], known), X)
    weights = np.linalg.lstsq(gram - np.outer(total.conj(), total) / len(known), cross, 1e-10)[0]
    if np.vdot(weights[:, 0], cross[:, 0]).real < 1e-12:
        raise ValueError(
            f"Reference signal {k} lies outside the kept subspace: it is uncorrelated with "
            "every component. Raise n_components, or check the signal."
        )
    return weights.T
