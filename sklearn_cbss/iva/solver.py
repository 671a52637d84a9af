"""Majorization-minimization: weights from the source model, then a sweep of the update rule."""

from copy import copy
from typing import NamedTuple

from .._arrays import Array, namespace, row_means
from .._progress import Report, unreported
from .mixture import WhiteMixture
from .source_models import SourceModel, mean_over_bands
from .updates import UpdateRule

MAX_MOMENTUM = 0.9
#: Momentum never scales a weight by more than e to this power.
MAX_LOG_LEAP = 3.0


class Iterate(NamedTuple):
    demixing: Array  # (n_sources, n_channels, n_bins)
    model: SourceModel
    weights: Array  # (n_bands, n_sources, n_frames)
    cost: float


def evaluate(
    mixture: WhiteMixture, model: SourceModel, demixing: Array, power: Array, log_det: Array
) -> Iterate:
    """Ask a copy of the model about the outputs that a sweep has measured."""
    model, shares = copy(model), mixture.shares
    if model.band_width is None:
        power = mean_over_bands(power, shares)
        shares = namespace(shares).ones_like(shares[:1])
    cost, weights = model.evaluate(power, shares)
    return Iterate(demixing, model, weights, float(cost - log_det))


def minimize(
    mixture: WhiteMixture,
    demixing: Array,
    rule: UpdateRule,
    model: SourceModel,
    *,
    max_iter: int,
    tol: float = 0.0,
    accelerate: bool = True,
    report: Report = unreported,
) -> tuple[Iterate, bool]:
    """Iterate until the cost per source falls by less than `tol`; say whether it did."""

    def step(weights: Array) -> Iterate:
        swept = mixture.sweep(current.demixing, rule, weights, iteration)
        return evaluate(mixture, current.model, *swept)

    current = previous = evaluate(mixture, model, *mixture.sweep(demixing))
    streak = 0
    for iteration in range(max_iter):  # noqa: B007
        momentum = min(MAX_MOMENTUM, streak / (streak + 1)) if accelerate else 0
        candidate = step(_extrapolated(current.weights, previous.weights, momentum))
        streak += 1
        if momentum and not candidate.cost <= current.cost:
            candidate, streak = step(current.weights), 1
        previous, current = current, candidate
        converged = abs(previous.cost - current.cost) < tol * len(demixing)
        if report(current.cost, current.demixing) or converged:
            return current, converged
    return current, False


def _extrapolated(weights: Array, previous: Array, momentum: float) -> Array:
    """Momentum on the logarithm, which keeps the weights positive."""
    if not momentum:
        return weights
    xp = namespace(weights)
    leap = xp.log(weights / previous)
    # The scale of the outputs costs most models nothing, so momentum would run away with it.
    leap -= row_means(leap)
    leap *= momentum
    return weights * xp.exp(xp.clip(leap, -MAX_LOG_LEAP, MAX_LOG_LEAP))
