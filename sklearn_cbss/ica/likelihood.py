"""ICA by minimising one objective: the likelihood of noncircular sources, plus priors.

Outputs are ``y = B x``, with unit rows that need not be orthogonal. ``z = c y + k y*``, with
``c² = 1 + |k|²``, takes the noncircularity out of an output at no change of volume. A step is
``B ← (I + E) B``; the diagonal of E is zero, since it would only change scale and phase.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._arrays import Array
from .densities import Density
from .priors import Prior, reference_prior
from .references import References
from .samples import WhiteSamples, complex_moments, real_form

#: White noise added to each output, which keeps the likelihood of real signals finite.
DELTA = 1e-3
MIN_CURVATURE = 0.05


class Problem(NamedTuple):
    samples: WhiteSamples
    density: Density
    references: References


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
        (gz_x_conj, gz_x), mean_g, self.means = self._pass(alpha, beta, np.sqrt(m), floor)
        mean_gq = (np.vecdot(alpha, gz_x_conj) + np.vecdot(beta, gz_x)).real / m + floor * mean_g
        entropy = problem.density.entropy(mean_g, self.means, shapes, floor)
        self.negentropy = -d * np.log(m) - entropy.value
        self.loss -= float(self.negentropy.sum())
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
        rows = samples.place(real_form(alpha, beta) if samples.is_complex else alpha)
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
        gz_x, gz_conj_x = complex_moments(moments) if samples.is_complex else (moments, moments)
        return (amplitude[:, None] * gz_conj_x.conj(), amplitude[:, None] * gz_x), mean_g, means

    def reordered(self, order: Array, problem: Problem) -> "Likelihood":
        return Likelihood(problem, self.B[order], self.k[order], self.shapes[order])

    def moved(self, step: Array) -> "Likelihood":
        E, shape_step = _unflat(step, self.B)
        k = self.k + E.diagonal()
        np.fill_diagonal(E, 1)
        B = E @ self.B
        B /= np.sqrt(np.vecdot(B, B).real)[:, None]
        return Likelihood(self.problem, B, k, self.shapes + shape_step)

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

        walls = [_flat(wall, 0 * self.shapes) for wall in self.prior.walls]
        return _with_walls(precondition, np.array(walls)) if walls else precondition


def _with_walls(solve: Callable[[Array], Array], walls: Array) -> Callable[[Array], Array]:
    """From a solver for H, one for ``H + wallsᵀ walls``, by Woodbury's identity."""
    solved = np.array([solve(wall) for wall in walls])
    correction = np.linalg.solve(np.eye(len(walls)) + walls @ solved.T, solved)
    return lambda vector: solve(vector) - solved @ vector @ correction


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
