"""ICA by minimising one objective: the likelihood of noncircular sources, plus priors.

Outputs are ``y = B x``, with unit rows that need not be orthogonal. ``z = c y + k y*``, with
``c² = 1 + |k|²``, takes the noncircularity out of an output at no change of volume. A step is
``B ← (I + E) B``; the diagonal of E is zero, since it would only change scale and phase.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._arrays import Array
from .._progress import Report
from . import lbfgs
from .contrasts import Contrast, Sqrt
from .densities import AdaptiveDensity, ContrastDensity, Density
from .fixed_point import Solution, newton_step, orthonormalized
from .priors import Prior, best_matches, reference_prior
from .references import References
from .samples import WhiteSamples, complex_moments, stacked

#: White noise added to each output, which keeps the likelihood of real signals finite.
DELTA = 1e-3
N_WARM_UP_STEPS = 10
MIN_CURVATURE = 0.05


class Problem(NamedTuple):
    samples: WhiteSamples
    density: Density
    references: References


def solve_likelihood(
    samples: WhiteSamples,
    contrast: Contrast | None,
    start: Array,
    references: References,
    *,
    max_iter: int,
    tol: float,
    report: Report,
) -> Solution:
    """Minimise the objective. With no `contrast`, each source's density is learnt."""
    d = 1.0 if samples.is_complex else 0.5
    density = AdaptiveDensity(d) if contrast is None else ContrastDensity(contrast, d)
    B = _warmed_up(samples, contrast or Sqrt(), start, references)
    k = np.zeros(len(B))
    if samples.is_complex:
        zeta = (B @ samples.pseudo_covariance * B).sum(1) / (1 + DELTA)
        k = -np.exp(1j * np.angle(zeta)) * np.sinh(np.arctanh(abs(zeta)) / 2)
    point = Likelihood(Problem(samples, density, references), B, k, np.zeros(len(B)))
    n_iter = 0
    while True:
        point, n_run, converged = lbfgs.minimize(
            point, max_iter=max_iter - n_iter, tol=tol, report=report
        )
        n_iter += n_run
        # From a rough reference the descent can slide to another source, as far as rho lets it.
        order = best_matches(point.B, references)
        if n_iter == max_iter or (np.diff(order) > 0).all():
            break
        reordered = Likelihood(point.problem, point.B[order], point.k[order], point.shapes[order])
        if reordered.loss >= point.loss:
            break
        point = reordered
    return Solution(point.B, n_iter, converged, point.prior.similarity)


def _warmed_up(
    samples: WhiteSamples, contrast: Contrast, start: Array, references: References
) -> Array:
    """Meet the references exactly, and take a few fixed-point steps in what they leave free."""
    count = len(references.white)
    B = start.copy()
    if count < len(B):
        free = B[count:] = basis = orthonormalized(B[count:])
        for _ in range(N_WARM_UP_STEPS):
            free = orthonormalized(newton_step(samples, contrast, free) @ basis.conj().T) @ basis
        B[count:] = free
    if references.sensor is not None:
        B[:count] = np.linalg.pinv(references.white.T)  # so that they are columns of B⁻¹
    return B / np.linalg.norm(B, axis=1, keepdims=True)


class Likelihood:
    """The objective and its relative gradient at one point, from one pass over the samples."""

    def __init__(self, problem: Problem, B: Array, k: Array, shapes: Array) -> None:
        self.problem, self.B, self.k, self.shapes = problem, B, k, shapes
        samples, d = problem.samples, problem.density.d
        self.prior: Prior = reference_prior(B, problem.references, d, samples.n_samples)
        self.loss = self.prior.loss
        if self.loss == np.inf:
            return

        # The samples are white, so the moments of z = alpha x + beta x* need no pass.
        c = np.sqrt(1 + abs(k) ** 2)
        stretch = 2 * c**2 - 1
        alpha, beta = c[:, None] * B, k[:, None] * B.conj()
        pseudo = samples.pseudo_covariance if samples.is_complex else np.eye(len(B))
        z_x_conj, z_x = alpha + beta @ pseudo.conj(), alpha @ pseudo + beta
        m = (np.vecdot(alpha, z_x_conj) + np.vecdot(beta, z_x)).real + DELTA * stretch
        floor = DELTA * stretch / m
        (gz_x_conj, gz_x), mean_g, means = self._pass(alpha, beta, np.sqrt(m), floor)
        mean_gq = (np.vecdot(alpha, gz_x_conj) + np.vecdot(beta, gz_x)).real / m + floor * mean_g
        entropy = problem.density.entropy(mean_g, means, shapes)
        self.loss += float(d * np.log(m).sum() + entropy.value.sum())
        self.loss -= 2 * d * float(np.linalg.slogdet(B)[1])

        # The loss changes by mean(ω du), with ω = plain + weighted g(q) and u = m q.
        plain, weighted = (d - entropy.weight * mean_gq) / m, entropy.weight / m
        wz_x_conj = plain[:, None] * z_x_conj + weighted[:, None] * gz_x_conj
        wz_x = plain[:, None] * z_x + weighted[:, None] * gz_x
        noise = 2 * DELTA * (plain + weighted * mean_g)
        by_B = 2 * (c[:, None] * wz_x_conj + k[:, None] * wz_x.conj())
        by_E = (by_B + (noise * stretch)[:, None] * B) @ B.conj().T + self.prior.gradient
        # The diagonal is free, so it carries the gradient by k.
        by_k = 2 * (np.vecdot(B, wz_x_conj).real / c + noise) * k + 2 * (wz_x * B).sum(1)
        np.fill_diagonal(by_E, by_k if samples.is_complex else 0)
        self.gradient = _flat(by_E, entropy.shape_gradient)

        self._c, self._shape_curvature = c, entropy.shape_curvature
        self._curvature = np.maximum(0.5, stretch * (plain + weighted * entropy.curvature))
        self._zeta = (B @ pseudo * B).sum(1)

    def _pass(
        self, alpha: Array, beta: Array, amplitude: Array, floor: Array
    ) -> tuple[tuple[Array, Array], Array, list[Array]]:
        """``E[g z xᴴ]`` and ``E[g z xᵀ]``, ``E[g]``, and the means that the density wants."""
        samples, density = self.problem.samples, self.problem.density
        alpha, beta = alpha / amplitude[:, None], beta / amplitude[:, None]
        rows = samples.place(stacked(alpha, beta) if samples.is_complex else alpha)
        floor, shapes = samples.place(floor[:, None]), samples.place(self.shapes)

        def sums(x: Array) -> list[Array]:
            z = (rows @ x).reshape(-1, len(alpha), x.shape[1])
            q = z[0] * z[0]
            if samples.is_complex:
                q += z[1] * z[1]
            q += floor
            g, density_sums = density.sums(q, shapes)
            z *= g
            return [z.reshape(len(rows), -1) @ x.T, g.sum(1), *density_sums]

        moments, mean_g, *means = samples.average(sums)
        first, second = complex_moments(moments) if samples.is_complex else (moments, moments)
        return (amplitude[:, None] * first, amplitude[:, None] * second), mean_g, means

    def moved(self, step: Array) -> "Likelihood":
        E, shape_step = _unflat(step, self.B)
        k = self.k + E.diagonal()
        np.fill_diagonal(E, 1)
        B = E @ self.B
        B /= np.sqrt(np.vecdot(B, B).real)[:, None]
        return Likelihood(self.problem, B, k, np.clip(self.shapes + shape_step, -30, 30))

    def preconditioner(self) -> Callable[[Array], Array]:
        """Invert the Hessian as it is for independent outputs: one 2 × 2 block for each pair.

        With every output turned so that its long axis is real, the real and the imaginary
        parts of E decouple, and strong noncircularity makes their curvatures very different.
        """
        d, c, is_complex = self.problem.density.d, self._c, self.problem.samples.is_complex
        h = 2 * self._curvature[:, None]
        skew = h * (2 * c * abs(self.k) / (2 * c**2 - 1))[:, None] * abs(self._zeta)
        h = h + self.prior.curvature
        solve_real = _pair_solver(h - skew, 2 * d)
        if is_complex:
            solve_imaginary = _pair_solver(h + skew, -2 * d)
            phase = np.exp(0.5j * np.angle(self._zeta))
            turn, outward = phase[:, None] * phase.conj(), np.exp(1j * np.angle(self.k))

        def precondition(vector: Array) -> Array:
            E, shapes = _unflat(vector, self.B)
            if is_complex:
                by_k, E = E.diagonal() / outward, E * turn.conj()
                E = (solve_real(E.real) + 1j * solve_imaginary(E.imag)) * turn
                np.fill_diagonal(E, (by_k.real * c**2 + 1j * by_k.imag / c**2) * outward / 4)
            else:
                E = solve_real(E)
            return _flat(E, shapes / self._shape_curvature)

        return precondition


def _pair_solver(h: Array, coupling: float) -> Callable[[Array], Array]:
    """Solve with the blocks ``[[h_ij, coupling], [coupling, h_ji]]``, lifted to be definite."""
    least = (h + h.T - np.sqrt((h - h.T) ** 2 + 4 * coupling**2)) / 2
    h = h + np.maximum(0, MIN_CURVATURE - least)
    determinant = h * h.T - coupling**2
    return lambda E: (h.T * E - coupling * E.T) / determinant


def _flat(E: Array, shapes: Array) -> Array:
    return np.concatenate([E.ravel().view(np.float64), shapes])


def _unflat(vector: Array, B: Array) -> tuple[Array, Array]:
    return vector[: -len(B)].copy().view(B.dtype).reshape(B.shape), vector[-len(B) :]
