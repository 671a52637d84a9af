"""The white mixture, cut into blocks of bins, and one pass of an update rule over it."""

import numpy as np

from .._arrays import (
    Array,
    cast,
    dtype_like,
    empty,
    move_like,
    namespace,
    to_host,
)
from .._linalg import log_determinant
from .._parallel import MIB, SMALL_PRODUCT, map_blocks, memory_budget, split
from ..preprocessing.principal_axes import bin_signals
from .statistics import MANY_CHANNELS, BinBlock, Statistics
from .updates import UpdateRule

#: Covariances per block. Few channels make one block: their algebra is all in short NumPy calls,
#: over which threads would only contend for the interpreter.
BLOCK_BYTES = 6 * MIB


def whiten_bins(X: Array, bins: Array, whitener: Array, single: bool) -> Array:
    """Some bins of X, whitened in double precision: ``(n_bins, n_components, n_frames)``.

    Where a bin has fewer live components than the others, steady noise stands in for the rest,
    so that every matrix is invertible. The final filters ignore it.
    """
    n_frames, n_components = len(X), whitener.shape[1]
    dtype = dtype_like(X, single=single, complex=True)
    signals = empty((len(bins), n_components, n_frames), X, dtype)
    noise = np.exp(2j * np.pi * np.random.default_rng(0).random((n_components, n_frames)))

    def fill(rows: slice) -> None:
        chosen = bins[rows]
        in_a_row = chosen[-1] - chosen[0] == len(chosen) - 1
        block = bin_signals(X, slice(chosen[0], chosen[-1] + 1) if in_a_row else chosen.tolist())
        block = move_like(whitener[chosen], block) @ block
        if (dead := ~whitener[chosen].any(-1)).any():
            block += move_like(dead[:, :, None] * noise, block)
        signals[rows] = block

    map_blocks(fill, split(len(bins), 16 * n_frames * X.shape[2], X), X)
    return signals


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
        bin_bytes = 8 * n_channels * max(n_channels**2, n_frames * is_many)
        self._slices = split(n_padded, bin_bytes, signals, block_bytes=BLOCK_BYTES, multiple=width)
        budget = memory_budget(signals) / len(self._slices)
        self._blocks = [
            BinBlock(signals[bins], move_like(counted[bins], signals), width, budget)
            for bins in self._slices
        ]

    def sweep(
        self,
        demixing: Array,
        rule: UpdateRule | None = None,
        weights: Array = None,
        iteration: int = 0,
    ) -> tuple[Array, Array, float]:
        """Apply a rule, if any, and measure the result.

        Returns the demixing matrices, the mean power ``(n_bands, n_sources, n_frames)`` of
        their outputs, and the mean of ``2 log |det W|``.
        """
        updated = empty(demixing.shape, demixing)
        power = empty((len(self.shares), len(demixing), self.signals.shape[2]), self.shares)

        def visit(index: int) -> float:
            bins, block = self._slices[index], self._blocks[index]
            bands = slice(bins.start // self.band_width, bins.stop // self.band_width)
            n_real = min(bins.stop, self.n_bins) - bins.start
            W = empty((*demixing.shape[:2], len(block.signals)), demixing)
            W[..., :n_real], W[..., n_real:] = demixing[..., bins], demixing[..., -1:]
            if rule is not None:
                statistics = Statistics(block, weights if len(weights) == 1 else weights[bands])
                for sweep in range(rule.n_sweeps):
                    statistics.iteration = iteration * rule.n_sweeps + sweep
                    W = cast(rule.update(W, statistics), demixing.dtype)
            updated[..., bins] = W[..., :n_real]
            block.measure_power(W, power[bands])
            return float(to_host(log_determinant(W[..., :n_real])) @ self.importance[bins])

        log_determinants = map_blocks(visit, range(len(self._blocks)), demixing)
        return updated, power, sum(log_determinants)
