"""Signs of a faulty microphone, in a probe of shape ``(n_bins, n_channels, n_frames)``.

Healthy microphones hear one room, so each is much like a fixed filter of the others, and never
exactly so. A new talker changes that filter differently in every bin. A fault changes it by one
gain in all bins, breaks it, or makes it exact.
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from .._arrays import Array, squared
from .._linalg import real_diagonals
from .spectral_axes import covariances_of

#: The others explain less than this fraction of a channel that hears nothing of the room.
MIN_COHERENCE = 0.1
#: A channel is steady if nine frames in ten are within this factor of the median in power.
MAX_STEADY_RANGE = 1.5
#: A gain can be measured where the prediction is this many times its usual error.
CLEAR_PREDICTION = 3.0
#: A gain has changed if allowing for that divides the error by this much. It wanders if that holds
#: for half of all frames with the second figure, where a sound microphone has 1.01.
GAIN_CHANGE, WANDERING = 2.5, 1.2
#: Interruptions are sought in windows of two or three steps, each of at least this many frames.
STEP = 4
#: Chance gives a window about half this coherence, and a compact array in a room about twice.
LOST_COHERENCE = 0.45
#: Sound in a room never leaves a direction this much weaker than the strongest.
COLLAPSED = 3e-5
#: Chance puts under 1 in quadrature, in the units of `has_delays`, and microphones 4 or more.
BEYOND_CHANCE = 2.0


class Prediction:
    """Each channel as the others predict it, by one filter for all frames."""

    def __init__(self, probe: Array) -> None:
        self.probe = probe
        covariances = _loaded(covariances_of(probe))
        precisions = np.linalg.inv(covariances)
        self.weights = real_diagonals(precisions)  # one over the error's power
        self.coherence = 1 - 1 / (self.weights * real_diagonals(covariances))
        self.errors = (precisions / self.weights[..., None]) @ probe

    def deaf_channels(self) -> Array:
        """Those that hold steady noise which no other channel hears."""
        _, n_channels, n_frames = self.probe.shape
        chance = 3 * (n_channels - 1) / n_frames
        coherence = np.quantile(self.coherence, 0.75, axis=0)
        # In heavy noise all are nearly alone, and none is to blame.
        is_alone = coherence < min(MIN_COHERENCE + chance, coherence.max() / 2)
        powers = squared(self.probe[:, is_alone])
        levels = (powers / (powers.mean(2, keepdims=True) + 1e-300)).mean(0)
        median, high = np.quantile(levels, [0.5, 0.9], axis=1)
        return np.flatnonzero(is_alone)[high < MAX_STEADY_RANGE * median]

    def wandering_channel(self) -> Array:
        """The one whose gain changes all the time, as that of a levelled mix does; or none."""
        excess = _medians(self.gain_evidence) - 1
        second, first = np.sort(excess)[-2:]
        return np.flatnonzero((excess == first) & (first > max(WANDERING - 1, 10 * second)))

    @cached_property
    def gain_evidence(self) -> Array:
        """The factor by which a gain of its own cuts the error, ``(n_channels, n_frames)``.

        It is NaN where the prediction is too poor to tell, as in a pause or of a close microphone.
        """
        estimates = self.probe - self.errors
        predicted, observed, shared = (
            np.einsum("fm,fmt->mt", self.weights / len(self.probe), values)
            for values in (
                squared(estimates),
                squared(self.probe),
                (self.probe * estimates.conj()).real,
            )
        )
        is_clear = predicted > CLEAR_PREDICTION
        is_clear &= is_clear.mean(1, keepdims=True) > 0.5
        gains = shared / (predicted + 1e-300)
        least_error = np.maximum(observed - gains * shared, 0) + 0.01
        usual = _medians(np.where(is_clear, gains, np.nan))[:, None]
        return np.where(is_clear, 1 + (gains - usual) ** 2 * predicted / least_error, np.nan)


def gain_changes(probe: Array) -> Array:
    """The frames in which a channel is louder or fainter than the others imply."""
    return (Prediction(probe).gain_evidence > GAIN_CHANGE).any(0)


def collapses(probe: Array) -> Array:
    """The frames in which a channel is silent or copies others, which is alike in all bins."""
    frames = probe.transpose(2, 1, 0)
    is_odd = _are_collapsed((frames @ frames.conj().mT)[:, None])
    # Without noise or echo, so does a talker who is as far from one microphone as from the next.
    is_clean = is_odd.any() and _in_windows(_are_clean, probe[:: len(probe) // 8], 2).mean() > 0.9
    return is_odd & (not is_clean)


def white_collapses(probe: Array) -> Array:
    """The same after whitening, which turns the empty direction another way in each bin.

    A lone talker with no noise or echo looks like this too, so it is no sign for raw channels.
    """
    return _in_windows(_are_collapsed, probe[:: len(probe) // 8], 2)


def interruptions(probe: Array) -> Array:
    """The frames in which a channel stops hearing what the others do."""
    return _in_windows(_are_incoherent, probe[::2], 3)


def has_delays(probe: Array) -> bool:
    """Whether the channels differ in phase. In a mix made by panning, they differ only in gain."""
    _, n_channels, n_frames = probe.shape
    levelled = probe * (1 / np.sqrt(np.sqrt(squared(probe).sum(1, keepdims=True) + 1e-300)))
    covariances = _loaded(covariances_of(levelled))
    whitener = np.linalg.inv(np.linalg.cholesky(covariances.real))
    quadrature = squared(whitener @ covariances.imag @ whitener.mT).sum((1, 2))
    return np.quantile(quadrature, 0.75) * n_frames > BEYOND_CHANCE * n_channels * (n_channels - 1)


def _in_windows(test: Callable[[Array], Array], probe: Array, n_steps: int) -> Array:
    """The frames of the windows that fail a test of their ``(n_windows, n_bins)`` covariances."""
    n_bins, n_channels, n_frames = probe.shape
    step = max(STEP, n_channels + 1)
    steps = np.pad(probe, [(0, 0), (0, 0), (0, -n_frames % step)])
    steps = steps.reshape(n_bins, n_channels, -1, step).transpose(2, 0, 1, 3)
    products = steps @ steps.conj().mT
    is_odd = test(sum(products[k : len(products) + 1 - n_steps + k] for k in range(n_steps)))
    # The fault may fill most of one more step on either side.
    return np.repeat(np.convolve(is_odd, np.ones(n_steps + 2))[1:-1] > 0, step)[:n_frames]


def _are_incoherent(windows: Array) -> Array:
    powers = real_diagonals(windows)  # (n_windows, n_bins, n_channels)
    explained = (squared(windows) / (powers[:, :, None] + 1e-300)).sum(1)
    totals = powers.sum(1)
    coherence = (explained * (1 - np.eye(totals.shape[1]))).max(2) / (totals + 1e-300)
    is_usually_high = np.quantile(coherence, 0.8, axis=0) > 0.75
    # In a pause every channel holds its own noise, and rightly so.
    is_loud = totals.max(1) > 0.1 * np.median(totals.max(1))
    return ((coherence < LOST_COHERENCE) & is_usually_high).any(1) & is_loud


def _weakest(windows: Array) -> Array:
    """In each window, the power of the weakest direction over that of the strongest."""
    whitener = np.linalg.inv(np.linalg.cholesky(_loaded(windows.mean(0))))
    powers = np.linalg.eigvalsh(whitener @ windows @ whitener.conj().mT)
    return np.median(powers[..., 0] / (powers[..., -1] + 1e-300), axis=1)


def _are_clean(windows: Array) -> Array:
    return _weakest(windows) < 10 * COLLAPSED


def _are_collapsed(windows: Array) -> Array:
    ratios = _weakest(windows)
    usual = np.quantile(ratios, 0.8)  # where even that is collapsed, there is simply no noise
    return (ratios < min(COLLAPSED, 0.01 * usual)) & (usual > COLLAPSED)


def _loaded(covariances: Array) -> Array:
    """The load keeps exact copies invertible, and their rounding errors from counting."""
    load = 1e-6 * real_diagonals(covariances).mean(1) + 1e-30
    return covariances + load[:, None, None] * np.eye(covariances.shape[1])


def _medians(rows: Array) -> Array:
    """Without the NaNs, and one for a row of nothing else."""
    return np.array([np.median(known) if len(known := row[~np.isnan(row)]) else 1 for row in rows])
