"""What references add to the likelihood: a hard floor on similarity, and a bounded pull."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from .._arrays import Array
from .references import References


class Prior(NamedTuple):
    loss: float  # infinite if a similarity is not above its floor
    similarity: Array  # (n_references,)
    gradient: Array = 0.0  # by the relative step E, as is the diagonal of the Hessian
    curvature: Array = 0.0


class _Cosines(NamedTuple):
    """Squared cosines of vectors with references; vector n moves by ``Σ_j ε_nj basis_j``."""

    value: Array  # (n_references,)
    gradient: Array  # (n_references, n_components), by ε
    concavity: Array  # likewise: minus the second derivative, where the cosine is near one


def _cosines(basis: Array, references: Array) -> _Cosines:
    """Compare the first rows of `basis` with the unit rows of `references`."""
    count = len(references)
    gram = basis[:count] @ basis.conj().T
    overlaps = references @ basis.conj().T
    own, power = overlaps.diagonal()[:, None], gram.diagonal().real[:, None]
    value = abs(own) ** 2 / power
    gradient = 2 * (own.conj() * overlaps - value * gram) / power
    across = np.vecdot(basis, basis).real - abs(gram) ** 2 / power
    return _Cosines(value[:, 0], gradient, 2 * value * across / power)


def best_matches(B: Array, references: References) -> Array:
    """An order of the outputs that gives each reference the one most like it."""
    vectors = B.conj() if references.dewhitener is None else np.linalg.inv(B).T
    cosines = abs(references.white @ vectors.conj().T) / np.linalg.norm(vectors, axis=1)
    chosen = linear_sum_assignment(cosines, maximize=True)[1]
    return np.concatenate([chosen, np.setdiff1d(np.arange(len(B)), chosen)])


def reference_prior(B: Array, references: References, d: float, n_samples: int) -> Prior:
    """``ν log(1 + gamma (1 - e_s) / ν) - log(e - rho) / n_samples``, summed over references.

    A steering vector is compared with its column of B⁻¹: e in white space, and e_s at the
    sensors. A reference signal is compared with its row of B, and ``e_s = e``. The first term
    is a heavy-tailed prior, so the data can overrule a reference that is slightly wrong.
    """
    count = len(references.white)
    if not count:
        return Prior(0.0, np.empty(0))
    if references.dewhitener is None:
        white = sensor = _cosines(B, references.white.conj())
    else:
        columns = np.linalg.inv(B).T
        white = _cosines(columns, references.white)
        sensor = _cosines(columns @ references.dewhitener.T, references.sensor)
    slack = white.value - references.rho
    if not (slack > 0).all():
        return Prior(np.inf, white.value)

    nu = d * max(len(B) - 1, 1) / n_samples
    doubt = 1 + references.gamma * np.maximum(0, 1 - sensor.value) / nu
    loss = nu * np.log(doubt).sum() - np.log(slack).sum() / n_samples
    pull, push = (references.gamma / doubt)[:, None], (1 / (n_samples * slack))[:, None]
    gradient, curvature = np.zeros_like(B), np.zeros(B.shape)
    gradient[:count] = -pull * sensor.gradient - push * white.gradient
    curvature[:count] = pull * sensor.concavity + push * white.concavity
    curvature[:count] += push / slack[:, None] * abs(white.gradient) ** 2 / 2
    if references.dewhitener is None:
        return Prior(float(loss), white.value, gradient, curvature)
    return Prior(float(loss), white.value, -gradient.T, curvature.T)  # B⁻¹ moves by -B⁻¹ E
