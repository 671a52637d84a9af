"""Pairing outputs with sources, references or earlier outputs."""

import numpy as np
from scipy.optimize import linear_sum_assignment

from ._arrays import Array


def best_matches(fits: Array) -> Array:
    """A column for each row of `fits`: the best in total, and different if there are enough."""
    matches = fits.argmax(1) if fits.size else np.zeros(0, int)
    rows, columns = linear_sum_assignment(fits, maximize=True)
    matches[rows] = columns
    return matches
