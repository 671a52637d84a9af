"""Entropy of an output beyond the Gaussian's, as a function of ``q``, its normalised power.

`d` is 1 for complex data and 1/2 for real data. A density gives sums over a block of samples,
and then turns their means into each output's term of the likelihood.
"""

from typing import NamedTuple, Protocol

import numpy as np
from scipy.special import digamma, expit

from .._arrays import Array, namespace
from .._entropy import MAX_SHAPE, MIN_SHAPE, generalized_gaussian_entropy
from .contrasts import Contrast, row_products


class Entropy(NamedTuple):
    value: Array  # (n_components,), as are the others
    weight: Array  # its derivative by the mean of G
    curvature: Array  # E[g + g' q / d]
    shape_gradient: Array
    shape_curvature: Array


class Density(Protocol):
    d: float

    def sums(self, q: Array, shapes: Array) -> tuple[Array, list[Array]]:
        """``g(q)``, and the sums whose means `entropy` takes."""

    def entropy(self, mean_g: Array, means: list[Array], shapes: Array) -> Entropy: ...


class ContrastDensity:
    """``-log(1 + c D²)``, where D is the mean of G less that of a Gaussian."""

    def __init__(self, contrast: Contrast, d: float) -> None:
        self.contrast, self.d = contrast, d
        # |v|² of a unit Gaussian v is a Gamma variable; it is integrated over |v|.
        modulus = (np.arange(2000) + 0.5) * (12 / 2000)
        u = modulus**2
        weights = modulus ** (2 * d - 1) * np.exp(-d * u)
        weights /= weights.sum()
        G = contrast.value(u[None])[0]
        self.gaussian_mean = weights @ G
        explained = d * (weights @ (G * (u - 1))) ** 2
        residual = weights @ (G - self.gaussian_mean) ** 2 - explained
        if not residual > 1e-12 * explained:
            raise ValueError("fun is linear in |y|², so it cannot tell sources apart.")
        self.c = 0.5 / residual

    def sums(self, q: Array, shapes: Array) -> tuple[Array, list[Array]]:
        g, g_prime = self.contrast.derivatives(q)
        return g, [self.contrast.value(q).sum(1), row_products(g_prime, q)]

    def entropy(self, mean_g: Array, means: list[Array], shapes: Array) -> Entropy:
        distance = means[0] - self.gaussian_mean
        fit = 1 + self.c * distance**2
        weight = -2 * self.c * distance / fit
        return Entropy(-np.log(fit), weight, mean_g + means[1] / self.d, 0 * fit, fit)


class AdaptiveDensity:
    """A generalised Gaussian, ``G = q^p``, whose shape p is learnt for each output.

    `shapes` is unbounded: a logistic curve takes it to ``log p``.
    """

    _RANGE = float(np.log(MAX_SHAPE / MIN_SHAPE))

    def __init__(self, d: float) -> None:
        self.d = d

    def sums(self, q: Array, shapes: Array) -> tuple[Array, list[Array]]:
        xp = namespace(q)
        p = MIN_SHAPE * xp.exp(self._RANGE / (1 + xp.exp(-shapes)))[:, None]
        log_q = xp.log(q)
        g = xp.exp((p - 1) * log_q)
        G = g * q
        g *= p
        return g, [G.sum(1), row_products(G, log_q)]

    def entropy(self, mean_g: Array, means: list[Array], shapes: Array) -> Entropy:
        d, (moment, log_moment) = self.d, means
        position = expit(shapes)
        p = MIN_SHAPE * np.exp(self._RANGE * position)
        by_log_p = d * log_moment / moment - d / p * (digamma(1 + d / p) + np.log(p * moment / d))
        slope = self._RANGE * position * (1 - position)
        return Entropy(
            generalized_gaussian_entropy(moment, p, d),
            d / (p * moment),
            mean_g * (1 + (p - 1) / d),
            by_log_p * slope,
            0.3 * d * slope**2 + abs(by_log_p * slope) + 1e-9,
        )
