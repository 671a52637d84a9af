"""The white mixture, cut into blocks of bins, and one pass of an update rule over it."""

import numpy as np

from .._arrays import (
    Array,
    cast,
    empty,
    move_like,
    namespace,
    weighted_sum,
)
from .._linalg import log_determinant
from .._parallel import MIB, SMALL_PRODUCT, map_blocks, memory_budget, split
from .products import BinBlock
from .statistics import MANY_CHANNELS, RecursiveStatistics, Statistics
from .updates import UpdateRule

#: Covariances per block. Their algebra is in NumPy calls along the bins. With fewer bins to a block
#: those are so short that threads only contend for the interpreter.
BLOCK_BYTES = 48 * MIB
#: Bins this far below the mean energy, as above a low-pass filter, hold only leakage. They are
#: separated like the others, but count for less the fainter they are.
FAINT = 1e-4


def importance_of(energies: Array) -> Array:
    return np.clip(energies / (FAINT * energies.mean()), 1e-6, 1)


class WhiteMixture:
    """White signals, ``(n_bins, n_channels, n_frames)``, in bands that share their weights.

    `importance` weighs each bin in every mean over bins, and so in the cost.
    """

    def __init__(self, signals: Array, band_width: int | None, importance: Array) -> None:
        self.signals, self.importance = signals, importance / importance.sum()
        self.n_bins, n_channels, n_frames = signals.shape
        # Where all bins share their weights, bands only set the size of the matrix products.
        band_width = band_width or min(32, max(2, SMALL_PRODUCT // (n_channels**3 * n_frames)))
        self.band_width = width = min(band_width, self.n_bins)
        n_padded = -(-self.n_bins // width) * width
        # The last band is filled up with copies of the last bin, which count for nothing.
        counted = np.pad(self.importance, (0, n_padded - self.n_bins))
        self.shares = move_like(counted.reshape(-1, width).sum(1), signals)
        if n_padded > self.n_bins:
            padding = [signals[-1:]] * (n_padded - self.n_bins)
            signals = namespace(signals).concat([signals, *padding])
            self.signals = signals[: self.n_bins]

        is_many = n_channels >= MANY_CHANNELS
        bin_bytes = 8 * n_channels * max(n_channels**2, 3 * n_frames * is_many)
        self._slices = split(n_padded, bin_bytes, signals, block_bytes=BLOCK_BYTES, multiple=width)
        budget = memory_budget(signals) / len(self._slices)
        self._blocks = [
            BinBlock(signals[bins], move_like(counted[bins], signals), width, budget)
            for bins in self._slices
        ]

    def covariances(self, weights: Array) -> Array:
        """``V_k``, as ``(n_sources, n_channels, n_channels, n_bins)``."""
        parts = [
            block.covariances(self._weights_of(bins, weights))
            for bins, block in zip(self._slices, self._blocks)
        ]
        return namespace(weights).concat(parts, axis=-1)[..., : self.n_bins]

    def _bands(self, bins: slice) -> slice:
        return slice(bins.start // self.band_width, bins.stop // self.band_width)

    def _weights_of(self, bins: slice, weights: Array) -> Array:
        return weights if len(weights) == 1 else weights[self._bands(bins)]

    def sweep(
        self,
        demixing: Array,
        rule: UpdateRule | None = None,
        weights: Array = None,
        iteration: int = 0,
        past: tuple[Array, float] | None = None,
    ) -> tuple[Array, Array, Array]:
        """Apply a rule, if any, and measure the result.

        `past` holds the covariances of earlier frames, and the fraction that is left for these.
        Returns the demixing matrices, the mean power ``(n_bands, n_sources, n_frames)`` of
        their outputs, and the mean of ``2 log |det W|``.
        """
        updated = empty(demixing.shape, demixing)
        power = empty((len(self.shares), len(demixing), self.signals.shape[2]), self.shares)

        def visit(index: int) -> Array:
            bins, block = self._slices[index], self._blocks[index]
            n_real = min(bins.stop, self.n_bins) - bins.start
            W = _padded(demixing, bins)
            if rule is not None:
                own = self._weights_of(bins, weights)
                statistics = (
                    Statistics(block, own)
                    if past is None
                    else RecursiveStatistics(block, own, _padded(past[0], bins), past[1])
                )
                for sweep in range(rule.n_sweeps):
                    statistics.iteration = iteration * rule.n_sweeps + sweep
                    W = cast(rule.update(W, statistics), demixing.dtype)
            updated[..., bins] = W[..., :n_real]
            block.measure_power(W, power[self._bands(bins)])
            return weighted_sum(log_determinant(W), block.counted)

        log_determinants = map_blocks(visit, range(len(self._blocks)), demixing)
        return updated, power, sum(log_determinants)


def _padded(stack: Array, bins: slice) -> Array:
    """A copy of some bins, in which the last one stands for any beyond it."""
    part = stack[..., bins]
    padded = empty((*stack.shape[:-1], bins.stop - bins.start), stack)
    padded[..., : part.shape[-1]], padded[..., part.shape[-1] :] = part, stack[..., -1:]
    return padded
