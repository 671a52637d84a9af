"""The likelihood solver: where it starts, and which of its minima it keeps."""

from operator import attrgetter

import numpy as np

from .._arrays import Array
from .._progress import Report
from ..spatial.steering import unit
from . import lbfgs
from .contrasts import Contrast, Sqrt
from .densities import AdaptiveDensity, ContrastDensity
from .fixed_point import Solution, newton_step, orthonormalized, start_at_references
from .likelihood import DELTA, Likelihood, Problem
from .references import References
from .samples import WhiteSamples

N_WARM_UP_STEPS = 10
#: The weight of a floor while a start is on trial, beside that of the whole likelihood.
SOFT_BARRIER = 0.02
#: Rival starts descend until their gradients are this share of the sampling error, or this long.
TRIAL_TOLERANCE, N_TRIAL_STEPS = 0.1, 100
#: Nats, over all samples, that one parameter might gain by chance; and that it seldom exceeds.
POSSIBLE_GAIN, LIKELY_GAIN = 6.0, 1.5
#: Below this squared cosine, most of a steering vector lies outside its output.
POOR_MATCH = 0.5


def solve_likelihood(
    samples: WhiteSamples,
    contrast: Contrast | None,
    start: Array,
    references: References,
    *,
    warm: bool,
    max_iter: int,
    tol: float,
    report: Report,
) -> Solution:
    """Minimise the objective. With no `contrast`, each source's density is learnt.

    The first start is blind, since a rough reference can lie nearer to a jammer than to its own
    source. A second one, at the references, is tried if the data alone cannot settle the matter.
    """
    d = 1.0 if samples.is_complex else 0.5
    density = (
        AdaptiveDensity(d) if contrast is None else ContrastDensity(contrast, d, samples.place)
    )
    problem = Problem(samples, density, references)
    blind = problem._replace(references=References.none(len(start)))
    point = _point(blind, _warmed_up(samples, contrast or Sqrt(), start, 0))
    if warm:
        point = min(point, _point(blind, start), key=attrgetter("loss"))
    if len(references.white):
        point = _tried(point, problem, max_iter)
        if point.loss == np.inf or _is_doubtful(point):
            B = _guided(samples, contrast or Sqrt(), start, references)
            # From afar, the descent would creep along a sharp floor. A soft one keeps it clear.
            barrier = SOFT_BARRIER * samples.n_samples if point.loss == np.inf else 1.0
            guided = _point(problem._replace(references=references._replace(barrier=barrier)), B)
            point = min(point, _tried(guided, problem, max_iter), key=attrgetter("loss"))
            point = _trusting(point)
    point, n_iter, converged = lbfgs.minimize(point, max_iter=max_iter, tol=tol, report=report)
    if references.to_sensors is not None:
        point = _without_chance(point)
    return Solution(point.B, n_iter, converged, point.prior.similarity)


def _are_gaussian(point: Likelihood, gain: float = POSSIBLE_GAIN) -> Array:
    """Which outputs are no further from Gaussian than fitting noise would take them."""
    samples, density, _ = point.problem
    chance = gain * (len(point.B) + 2) / samples.n_samples
    return point.negentropy + density.d * DELTA < chance


def _trusting(point: Likelihood) -> Likelihood:
    """Give their full pull to the references of Gaussian outputs, which have nothing else."""
    references = point.problem.references
    is_gaussian = _are_gaussian(point)[: len(references.aims), None]
    aims = np.where(is_gaussian, unit(references.aims), references.aims)
    problem = point.problem._replace(references=references._replace(aims=aims))
    return Likelihood(problem, point.B, point.k, point.shapes)


def _without_chance(point: Likelihood) -> Likelihood:
    """Give each steered Gaussian output its least variance, since all else would fit chance."""
    rows = np.flatnonzero(_are_gaussian(point, LIKELY_GAIN)[: len(point.prior.similarity)])
    if not len(rows):
        return point
    B = point.B.copy()
    B[rows] = unit(np.linalg.inv(B)[:, rows].conj().T)
    tidied = Likelihood(point.problem, B, point.k, point.shapes)
    return tidied if tidied.loss < np.inf else point


def _is_doubtful(point: Likelihood) -> bool:
    """Whether the data cannot part two outputs, or a steering vector has found no source."""
    is_steered = point.problem.references.to_sensors is not None
    is_lost = is_steered and point.prior.similarity.min() < POOR_MATCH
    return is_lost or _are_gaussian(point).sum() > 1


def _guided(
    samples: WhiteSamples, contrast: Contrast, start: Array, references: References
) -> Array:
    """A start that meets the references exactly."""
    count = len(references.white)
    B = _warmed_up(samples, contrast, start_at_references(start, references), count)
    if references.to_sensors is not None:
        B[:count] = np.linalg.pinv(references.white.T)  # so that they are columns of B⁻¹
    return B


def _warmed_up(samples: WhiteSamples, contrast: Contrast, start: Array, n_fixed: int) -> Array:
    """Take a few fixed-point steps in what the first rows leave free."""
    B = start.copy()
    if n_fixed < len(B):
        free = basis = orthonormalized(B[n_fixed:])
        for _ in range(N_WARM_UP_STEPS):
            free = orthonormalized(newton_step(samples, contrast, free) @ basis.conj().T) @ basis
        B[n_fixed:] = free
    return B


def _point(problem: Problem, B: Array) -> Likelihood:
    B = B / np.linalg.norm(B, axis=1, keepdims=True)
    k = np.zeros(len(B))
    if problem.samples.is_complex:
        zeta = (B @ problem.samples.pseudo_covariance * B).sum(1) / (1 + DELTA)
        k = -np.exp(1j * np.angle(zeta)) * np.sinh(np.arctanh(abs(zeta)) / 2)
    density, shapes = problem.density, np.zeros(len(B))
    if isinstance(density, AdaptiveDensity):
        blind = problem._replace(references=References.none(len(B)))
        shapes = density.shapes_for(Likelihood(blind, B, k, shapes + density.PROBE).means[0])
    return Likelihood(problem, B, k, shapes)


def _tried(point: Likelihood, problem: Problem, max_iter: int) -> Likelihood:
    """Descend most of the way, and then give each reference the output that is most like it."""
    tol = TRIAL_TOLERANCE / np.sqrt(problem.samples.n_samples)
    max_iter = min(max_iter, N_TRIAL_STEPS)
    point = lbfgs.minimize(point, max_iter=max_iter, tol=tol, report=lambda loss: None)[0]
    reordered = point.reordered(problem.references.order_of(point.B), problem)
    if reordered.loss == np.inf and len(point.prior.similarity):  # not at the cost of a floor
        return point.reordered(np.arange(len(point.B)), problem)
    return reordered
