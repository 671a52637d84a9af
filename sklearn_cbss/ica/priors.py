"""What constraints add to the likelihood: a hard floor on similarity, and a bounded pull."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._arrays import Array
from .constraints import Constraints


class Prior(NamedTuple):
    loss: float  # infinite if a similarity is not above its floor
    similarity: Array  # (n_constraints,)
    gradient: Array = 0.0  # by the relative step E, as is the diagonal of the Hessian
    curvature: Array = 0.0
    #: Each floor adds ``wall wallᵀ`` to the Hessian, which is far from diagonal.
    walls: Sequence[Array] = ()


class _Cosines(NamedTuple):
    """Squared cosines of vectors with constraints; vector n moves by ``Σ_j ε_nj basis_j``."""

    value: Array  # (n_constraints,)
    gradient: Array  # (n_constraints, n_components), by ε
    concavity: Array  # likewise: minus the second derivative, where the cosine is near one


def _cosines(basis: Array, rows: Array) -> _Cosines:
    """Compare the first rows of `basis` with `rows`."""
    count = len(rows)
    gram = basis[:count] @ basis.conj().T
    overlaps = rows @ basis.conj().T
    own, power = overlaps.diagonal()[:, None], gram.diagonal().real[:, None]
    value = abs(own) ** 2 / power
    gradient = 2 * (own.conj() * overlaps - value * gram) / power
    across = np.vecdot(basis, basis).real - abs(gram) ** 2 / power
    return _Cosines(value[:, 0], gradient, 2 * value * across / power)


def constraint_prior(B: Array, constraints: Constraints, d: float, n_samples: int) -> Prior:
    """``ν log(1 + gamma (1 - a) / ν) - log(e - rho) / n_samples``, summed over constraints.

    e is the squared cosine with the target, and a that with the aim. The first term is a
    heavy-tailed prior, so the data can overrule a constraint that is wrong.
    """
    count = len(constraints.white)
    if not count:
        return Prior(0.0, np.empty(0))
    vectors = constraints.vectors_of(B)
    e, aim = _cosines(vectors, constraints.targets), _cosines(vectors, constraints.aims)
    slack = e.value - constraints.rho
    if not (slack > 0).all():
        return Prior(np.inf, e.value)

    nu = d * max(constraints.targets.shape[1] - 1, 1) / n_samples
    weight = constraints.barrier / n_samples
    doubt = 1 + constraints.gamma * np.maximum(0, 1 - aim.value) / nu
    loss = nu * np.log(doubt).sum() - weight * np.log(slack).sum()
    pull, push = (constraints.gamma / doubt)[:, None], (weight / slack)[:, None]
    gradient, curvature = np.zeros_like(B), np.zeros(B.shape)
    gradient[:count] = -pull * aim.gradient - push * e.gradient
    curvature[:count] = pull * aim.concavity + push * e.concavity
    walls = np.zeros((count, *B.shape), B.dtype)
    walls[range(count), range(count)] = push / np.sqrt(weight) * e.gradient
    if constraints.to_sensors is not None:  # B⁻¹ moves by -B⁻¹ E
        gradient, curvature, walls = -gradient.T, curvature.T, walls.mT
    return Prior(float(loss), e.value, gradient, curvature, list(walls))
