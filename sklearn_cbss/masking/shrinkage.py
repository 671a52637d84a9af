"""How much of the Wiener filter's change to a rough separation is kept.

A change cannot be a correction if it is larger than the error. The error shows in the cells where a
source pauses: what is left there is leakage from the rest of the mixture, and steady noise. So a
separation that is already clean, as of music or in a dry room, is left nearly as it is.
"""

from itertools import pairwise

import numpy as np

from .._arrays import Array, squared
from .bands import smoothed

#: A source pauses in this fraction of the cells. Noise is this many times its level there.
PAUSES, NOISE_BIAS = 0.1, 2.5
#: The bands are octaves, as fractions of the spectrum.
EDGES = [0, 1 / 48, 1 / 24, 1 / 12, 1 / 6, 1 / 3, 2 / 3, 1]
N_TRIAL_FRAMES = 200


def shrinkage(mixture: Array, rough: Array, refined: Array) -> Array:
    """``(n_bins, n_sources)``, from NumPy arrays ``(n_bins, 1 or n_sources, n_frames)``."""
    peak = float(abs(mixture).max()) or 1.0
    own, rest = (smoothed(squared(part / peak).T).T + 1e-30 for part in (rough, mixture - rough))
    noise = NOISE_BIAS * np.quantile(own, PAUSES, axis=2)
    change = squared((refined - rough) / peak).mean(2)
    kept, edges = [], np.unique(np.round(np.multiply(EDGES, len(own))).astype(int))
    for start, stop in pairwise(edges):
        some = slice(start, stop, 1 + (stop - start) // 48)
        owns, rests = (np.hstack(power[some]) for power in (own, rest))
        leakage = np.quantile(
            owns / rests, PAUSES, 1, weights=np.sqrt(rests), method="inverted_cdf"
        )
        error = leakage * rest[start:stop].mean(2).sum(0) + noise[start:stop].sum(0)
        kept.append(np.minimum(1, error / (change[start:stop].sum(0) + 1e-30)))
    return np.repeat(_with_doubtful_top(kept), np.diff(edges), axis=0)


def _with_doubtful_top(kept: list[Array]) -> list[Array]:
    """Resampling leaves errors there that come and go, and so do not show in the best pauses."""
    return [*kept[:-1], np.maximum(kept[-1], np.median(kept, 0))]
