"""The likelihood of IVA across subjects, as a point that L-BFGS descends from.

Subject k has the outputs ``y = W_k x``, and source n the covariance Σ_n across subjects::

    L = Σ_n [log det Σ_n / 2 + cost_n / 2d] - Σ_k log |det W_k|

Steps are relative, ``W ← exp(E) W``. AuxIVA's update rules propose each subject's own part of E,
and Newton's method the part that all have in common.
"""

from collections.abc import Callable
from itertools import count
from typing import NamedTuple

import numpy as np
from scipy.linalg import expm

from .._arrays import Array, is_complex, move_like, squared, to_host
from .._linalg import bins_first, bins_last, identity
from .._parallel import MIB, map_blocks, split
from ..iva import Statistics, UpdateRule
from ..spatial.steering import unit
from .source_models import GroupModel

#: White noise added to each output, which keeps the likelihood finite if subjects agree exactly.
DELTA = 1e-3
#: Two Gaussian outputs that nobody shares would have none.
MIN_CURVATURE = 0.05


class Problem(NamedTuple):
    white: Array  # (n_subjects, n_components, n_samples)
    model: GroupModel
    rule: UpdateRule
    sweeps: count[int]


class Likelihood:
    """At demixing matrices ``(n_subjects, n_components, n_components)``."""

    def __init__(self, problem: Problem, demixing: Array) -> None:
        self.problem, self.demixing = problem, unit(demixing)
        W, white = self.demixing, problem.white
        # Each block reads all the data, and holds a few arrays of its own size.
        source_bytes = 4 * len(W) * white.shape[2]
        block_bytes = max(2 * MIB, source_bytes * W.shape[1] // 8)
        blocks = split(W.shape[1], source_bytes, white, block_bytes=block_bytes)
        parts = zip(*map_blocks(self._of_sources, blocks, white))
        entropies, self.correlations, moments, self._curvatures = map(np.concatenate, parts)
        self.loss = float(entropies.sum() - np.linalg.slogdet(W)[1].sum())
        gradient = moments.swapaxes(0, 1) @ W.conj().mT
        # The rows keep their length.
        gradient += (1 - gradient.diagonal(0, 1, 2).real[..., None]) * (W @ W.conj().mT)
        self.gradient = _flat(gradient)

    def _of_sources(self, sources: slice) -> tuple[Array, ...]:
        """Their entropies and Σ; and of their scores ψ, ``E[ψ xᴴ]`` and ``E[ψ ψᴴ]``."""
        white, d = self.problem.white, 1.0 if is_complex(self.demixing) else 0.5
        size, _, n_samples = white.shape
        outputs = (move_like(self.demixing[:, sources], white) @ white).swapaxes(0, 1)
        correlations = _moments(outputs, outputs)
        variances, axes = np.linalg.eigh(correlations)
        variances = variances[:, ::-1, None].clip(0) + DELTA
        whitener, noise = axes[..., ::-1].conj().mT / np.sqrt(variances), DELTA / variances
        components = move_like(whitener, white) @ outputs
        del outputs
        powers = squared(components)
        powers += move_like(noise, powers)
        costs, weights = self.problem.model.evaluate(powers, d)
        del powers
        scores, mean_weights = weights * components, to_host(weights.mean(-1))[..., None]
        del weights
        # Σ moves with the outputs, which takes from the scores what the components explain.
        explained = np.tril(_moments(scores, components))
        explained += np.tril(explained, -1).conj().mT
        explained += np.eye(size) * (noise * mean_weights - d)
        scores -= move_like(explained, white) @ components
        del components
        # At the minimum, the covariance of the scores is their curvature.
        powers = to_host(squared(scores).mean(2))[..., None] / d**2 + noise
        curvatures = whitener.conj().mT @ (powers * whitener)
        scores = move_like(whitener.conj().mT / d, white) @ scores
        moments = to_host(scores.swapaxes(0, 1).conj() @ white.mT).conj().swapaxes(0, 1)
        entropies = np.log(variances).sum((1, 2)) / 2 + to_host(costs) / (2 * d)
        return entropies, correlations, moments / n_samples, curvatures

    def moved(self, step: Array) -> Likelihood:
        W = self.demixing
        return Likelihood(self.problem, expm(step.view(W.dtype).reshape(W.shape)) @ W)

    def preconditioner(self) -> Callable[[Array], Array]:
        W = self.demixing

        def precondition(descent: Array) -> Array:
            descent = descent.view(W.dtype).reshape(W.shape)
            common = descent.mean(0)
            own = self._own_steps(descent - common)
            return _flat(own - own.mean(0) + self._common_step(common))

        return precondition if W.shape[1] > 1 else np.zeros_like

    def _own_steps(self, descent: Array) -> Array:
        """The step that the update rule takes from the identity, with subjects as its bins."""
        rule, size = self.problem.rule, descent.shape[1]
        curvatures = self._curvatures.diagonal(0, 1, 2).real + MIN_CURVATURE
        rows, steps = np.eye(size) - descent, np.empty_like(descent)
        first = next(self.problem.sweeps) * rule.n_sweeps

        def fill(subjects: slice) -> None:
            statistics = _Quadratics(rows[subjects], curvatures[:, subjects])
            step = identity(size, len(rows[subjects]), steps)
            for statistics.iteration in range(first, first + rule.n_sweeps):
                step = rule.update(step, statistics)
            steps[subjects] = bins_first(step)

        blocks = split(len(steps), size**2 * steps[0, 0].nbytes, steps, block_bytes=16 * MIB)
        map_blocks(fill, blocks, steps)
        return unit(steps) * np.sign(steps.diagonal(0, 1, 2)).conj()[..., None]

    def _common_step(self, descent: Array) -> Array:
        """Newton's step for each pair of sources, if all subjects take it together.

        Gaussian sources then differ only in what is shared, which is one dimension among as many as
        there are subjects. No subject alone sees how flat that valley is.
        """
        size = len(self.demixing)
        curvatures = np.einsum("mij,nji->mn", self._curvatures, self.correlations).real / size
        products = curvatures * curvatures.T
        # Damped by the slope, as by Levenberg, so that a long step does not leave the valley.
        slopes = abs(self.gradient.view(descent.dtype).reshape(self.demixing.shape).mean(0))
        determinants = np.maximum(products - 1, MIN_CURVATURE / size) + slopes + slopes.T
        curvatures *= np.sqrt((1 + determinants) / products)
        return (curvatures.T * descent - descent.conj().T) / determinants


class _Quadratics(Statistics):
    """Covariances of the outputs that give the likelihood's slope and, for independent outputs,
    its curvature. True weighted covariances would cost a pass over all pairs of outputs.
    """

    def __init__(self, rows: Array, curvatures: Array) -> None:
        rows, eye = bins_last(rows), np.eye(rows.shape[1])
        others = (eye * (1 - eye[:, None]))[..., None] * curvatures[:, None, None]
        self.covariances = rows.conj()[:, :, None] * rows[:, None] + others


def _moments(left: Array, right: Array) -> Array:
    sums = to_host(left @ right.conj().mT)
    return sums.astype(np.result_type(sums, float)) / left.shape[2]


def _flat(matrices: Array) -> Array:
    """Off their diagonals, which only scale the outputs."""
    return (matrices * (1 - np.eye(matrices.shape[1]))).ravel().view(float)
