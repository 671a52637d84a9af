"""What is put right in a recording before any stage sees it: offsets, and dropouts."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .._arrays import Array, move_like, namespace, to_host
from .._parallel import map_blocks, split
from ..preprocessing.health import assess
from ..preprocessing.spectral_axes import bin_signals, covariances_of

#: A channel has an offset if its mean, over stretches this long, exceeds this part of its spread.
OFFSET_SAMPLES, MIN_OFFSET = 2**14, 0.25
#: A channel has dropped out while its power, beside its usual one, is this far below the others'.
DROPPED = 1e-3
#: The shortest dropout that shows is about two of this many pieces of a hop.
PIECES_PER_HOP = 4
#: A silence is a fault if it makes a frame this many times less likely than the others' sound does.
IMPLAUSIBLE = 2.0
#: With more channels the model would be large, and one channel matters little.
MAX_REPAIRED_CHANNELS = 32
N_MODEL_FRAMES = 128


def find_offset(head: Array) -> Array:
    """Left in, an offset would act as one more source, with a click at either end."""
    head = to_host(head)
    means, spreads = [], []
    for stretch in np.array_split(head, max(1, len(head) // OFFSET_SAMPLES)):
        deviations = np.ascontiguousarray(stretch.T) - head[0, :, None]  # exactly 0 for a constant
        means.append(deviations.mean(1) + head[0])
        spreads.append(abs(deviations - deviations.mean(1, keepdims=True)).mean(1))
    return np.where(np.abs(means).mean(0) > MIN_OFFSET * np.mean(spreads, 0), np.mean(means, 0), 0)


def unless_zero(offset: Array, like: Array) -> Array | None:
    """As `Framing` takes it."""
    return move_like(offset, like) if to_host(offset).any() else None


class Repair(NamedTuple):
    """Stands in for a channel that drops out, with what the other channels predict of it.

    A separating filter cancels loud terms against each other, and would blare without one of them.
    """

    channels: Array  # the indices of the healthy ones
    covariances: Array  # (n_bins, n_healthy, n_healthy), of channels scaled by `gains`
    gains: Array  # (n_healthy,), which bring them to equal power

    @classmethod
    def fitted(cls, spectra: Array, separator: Any) -> Self | None:
        """A separator that was fitted on these spectra may have judged them already."""
        if spectra.shape[2] > MAX_REPAIRED_CHANNELS:
            return None
        health = getattr(separator, "health_", None) or assess(spectra)
        if not health.is_room:
            return None
        frames = health.frames[:: 1 + len(health.frames) // N_MODEL_FRAMES].tolist()

        def covariance_of(bins: slice) -> Array:
            return covariances_of(bin_signals(spectra[frames, bins], slice(None)))

        blocks = split(spectra.shape[1], 16 * len(frames) * spectra.shape[2], spectra)
        covariances = np.concatenate(map_blocks(covariance_of, blocks, spectra))
        powers = covariances.diagonal(axis1=1, axis2=2).real.sum(0)
        channels = np.flatnonzero(health.channels & (powers > 0))
        if len(channels) < 2:
            return None
        gains = powers[channels] ** -0.5
        covariances = covariances[:, channels[:, None], channels] * gains * gains[:, None]
        return cls(channels, covariances.astype(np.complex64), gains)

    def apply(self, spectra: Array, hops: Array) -> Array:
        """Repair, in place, the spectra that were made from `hops`."""
        lost = self._lost(hops, len(spectra))
        for pattern in np.unique(lost[lost.any(1)], axis=0) if lost.any() else ():
            frames = np.flatnonzero((lost == pattern).all(1)).tolist()
            repaired = to_host(spectra[frames]).astype(complex)
            repaired[..., self.channels] = self._filled(repaired[..., self.channels], pattern)
            spectra[frames] = move_like(repaired, spectra)
        return spectra

    def _lost(self, hops: Array, n_frames: int) -> Array:
        """Which channels drop out at some time within each frame, ``(n_frames, n_healthy)``."""
        n_channels, n_hops, hop = hops.shape
        if hop < 16 * PIECES_PER_HOP:  # a few samples can be faint by chance
            return np.zeros((n_frames, len(self.channels)), bool)
        pieces = hops[..., : hop - hop % PIECES_PER_HOP].reshape(
            n_channels, n_hops, PIECES_PER_HOP, -1
        )
        powers = to_host(namespace(pieces).vecdot(pieces, pieces).real)[self.channels]
        powers = powers * self.gains[:, None, None] ** 2
        is_lost = (powers < DROPPED * powers.max(0)).any(2)
        lost: Array = sliding_window_view(is_lost, n_hops - n_frames + 1, axis=1).any(2).T
        return lost & ~lost.all(1, keepdims=True)

    def _filled(self, spectra: Array, lost: Array) -> Array:
        observed = (spectra * self.gains).transpose(1, 2, 0)
        powers = self.covariances.trace(axis1=1, axis2=2).real.astype(float)
        load = (1e-6 * powers + 1e-10 * powers.mean())[:, None, None] * np.eye(len(lost))
        covariances = self.covariances + load
        kept = np.linalg.solve(covariances[:, ~lost][..., ~lost], observed[:, ~lost])
        # A gated track is silent by right, and the other channels do not contradict it.
        surprise = (observed.conj() * np.linalg.solve(covariances, observed)).real.sum((0, 1))
        is_fault = surprise > IMPLAUSIBLE * (observed[:, ~lost].conj() * kept).real.sum((0, 1))
        filled = (covariances[..., ~lost] @ kept).transpose(2, 0, 1) / self.gains
        return np.where(is_fault[:, None, None] & lost, filled, spectra)
