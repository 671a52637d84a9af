"""Which class each cell belongs to, by its direction: a mixture of angular Gaussians.

Class k has the density ``1 / (det B (xᴴ B⁻¹ x)^M)``. Its prior in a frame is how much of that
frame it holds, nearby and over all bins, which keeps the classes in one order in every bin.
"""

from typing import NamedTuple, Self

import numpy as np

from .._arrays import Array, move_like, namespace
from .cells import as_matrices, as_rows, band_means, loaded, times_bands

#: No class is narrower than this, or ever ruled out by more.
LOAD, LEAST_PRIOR = 1e-4, 1e-4


class Classes(NamedTuple):
    shapes: Array  # B, packed, with a mean eigenvalue of one
    precisions: Array  # B⁻¹ / M, packed
    log_determinants: Array  # (n_bins, n_classes, 1)

    @classmethod
    def from_sums(cls, sums: Array) -> Self:
        """From each class's weighted sum of outer products, as a NumPy array."""
        matrices = as_matrices(loaded(sums, LOAD))
        size = matrices.shape[-1]
        matrices *= size / matrices.trace(axis1=-2, axis2=-1).real[..., None, None]
        precisions = as_rows(np.linalg.inv(matrices)) / size
        return cls(as_rows(matrices), precisions, np.linalg.slogdet(matrices)[1][..., None])

    def placed(self, like: Array) -> Self:
        return type(self)(*(move_like(part, like) for part in self))

    def evaluate(self, products: Array, size: int) -> tuple[Array, Array]:
        """Each class's likelihood, up to a factor for each cell, and its power if it were alone."""
        xp = namespace(products)
        powers = xp.abs(self.precisions @ products)
        powers += 1e-12
        logs = xp.log(powers)
        logs *= -size
        logs -= self.log_determinants
        logs -= xp.max(logs, axis=1, keepdims=True)
        return xp.exp(logs, out=logs), powers


def posteriors(likelihoods: Array, previous: Array | None) -> Array:
    """Each cell's membership of each class, with the priors that `previous` ones imply."""
    if previous is None:
        joint = likelihoods * 1
    else:
        bands = band_means(previous)
        joint = times_bands(likelihoods, bands + bands.mean(0) + LEAST_PRIOR)
    joint *= 1 / joint.sum(1)[:, None]
    return joint
