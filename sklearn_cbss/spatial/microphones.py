"""The microphone at which each source is rendered."""

import numpy as np

from .._arrays import Array

#: A source is rendered at another microphone than the common one if it stands this much higher
#: above all else there, and is at least this share of what that microphone hears.
FAR_BETTER, MIN_SHARE = 10.0, 0.25


def choose_microphones(power: Array, common: int) -> Array:
    """For each source, from the power that each channel hears of it, ``(n_channels, n_sources)``.

    Shares of a microphone's power do not depend on its gain, and differ little in a compact array.
    """
    shares = power / np.maximum(power.sum(1, keepdims=True), np.finfo(float).tiny)
    odds = shares / (1 - shares + 1e-3)
    is_better = (odds.max(0) > FAR_BETTER * odds[common]) & (shares.max(0) > MIN_SHARE)
    return np.where(is_better, odds.argmax(0), common)
