"""The microphone at which each source is rendered."""

import numpy as np

from .._arrays import Array

#: A source is rendered at another microphone than the common one if it stands this much higher
#: above all else there, and is at least this fraction of what that microphone hears.
FAR_BETTER, MIN_FRACTION = 10.0, 0.25


def choose_microphones(power: Array, common: int) -> Array:
    """For each source, from the power that each channel hears of it, ``(n_channels, n_sources)``.

    Fractions of a microphone's power ignore its gain, and differ little in a compact array.
    """
    fractions = power / np.maximum(power.sum(1, keepdims=True), np.finfo(float).tiny)
    odds = fractions / (1 - fractions + 1e-3)
    is_better = (odds.max(0) > FAR_BETTER * odds[common]) & (fractions.max(0) > MIN_FRACTION)
    return np.where(is_better, odds.argmax(0), common)
