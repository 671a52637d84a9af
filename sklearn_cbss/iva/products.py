"""The outer products ``x xᴴ`` of white spectra, which never change and so are computed once.

They are kept as real matrices (see `pack`), so covariances and powers are each one real matrix
product with them.
"""

from .._arrays import (
    Array,
    contiguous,
    empty,
    epsilon,
    is_single,
    namespace,
    on_host,
    permuted,
    squared,
)
from .._linalg import BLAS_SIZE, bins_first, pack
from .._parallel import MIB, map_blocks, split
from .._threads import blas_packs_small_products

#: White noise added to every frame, in rounding errors, so that covariances stay definite.
LOADING = 4
PART_BYTES = 4 * MIB
#: Up to this many vectors, a product with each is up to twice as quick as packing for one with all.
FEW_WEIGHTS, FEW_FILTERS = 6, 3


def _one_by_one(rows: Array, few: int) -> bool:
    return rows.shape[1] <= few and on_host(rows) and blas_packs_small_products()


class BinBlock:
    """Some bands of the white mixture, which an update rule handles in one call.

    The products with the frames are cut again, into parts that threads share.
    """

    def __init__(self, signals: Array, counted: Array, band_width: int, budget: float) -> None:
        self.signals = signals  # (n_bins, n_channels, n_frames)
        self.counted = counted  # (n_bins,): each bin's weight in the mean of its band
        self.band_width = band_width
        n_bins, n_channels, n_frames = signals.shape
        self.n_bands = n_bins // band_width
        band_bytes = (4 if is_single(signals) else 8) * band_width * n_channels**2 * n_frames
        self._parts = split(self.n_bands, band_bytes, signals, block_bytes=PART_BYTES)
        self._n_bands_to_keep = budget / band_bytes
        self._kept: dict[int, Array] = {}

    def _bins(self, bands: slice) -> slice:
        return slice(bands.start * self.band_width, bands.stop * self.band_width)

    def _outer_products(self, bands: slice) -> Array:
        """``(n_bands, band_width * n_channels², n_frames)``, kept if memory allows."""
        if bands.start in self._kept:
            return self._kept[bands.start]
        signals = self.signals[self._bins(bands)]
        n_bins, n_channels, n_frames = signals.shape
        products = empty((n_bins, n_channels, n_channels, n_frames), signals.real)
        for bins in split(n_bins, 12 * n_channels**2 * n_frames, products):
            a, b = contiguous(signals[bins].real), contiguous(signals[bins].imag)
            packed = products[bins]
            namespace(a).multiply((a + b)[:, :, None], a[:, None], out=packed)
            packed += (b - a)[:, :, None] * b[:, None]
            powers = packed.reshape(len(a), -1, n_frames)[:, :: n_channels + 1]
            powers += LOADING * epsilon(a) * powers.sum(1)[:, None]
        products = products.reshape(bands.stop - bands.start, -1, n_frames)
        if bands.stop <= self._n_bands_to_keep:
            self._kept[bands.start] = products
        return products

    def covariances(self, weights: Array) -> Array:
        """``V_k``, from weights of shape ``(n_bands or 1, n_sources, n_frames)``."""
        n_bins, n_channels, n_frames = self.signals.shape
        result = empty((weights.shape[1], n_channels, n_channels, n_bins), self.signals)

        def fill(bands: slice) -> None:
            rows = weights if len(weights) == 1 else weights[bands]
            products = self._outer_products(bands)
            if _one_by_one(rows, FEW_WEIGHTS):
                packed = (products[:, None] @ rows[..., None])[..., 0].mT
            else:  # BLAS prefers contiguous columns, but for single bins the copy costs more
                packed = products @ (rows.mT if self.band_width == 1 else contiguous(rows.mT))
            packed = packed.reshape(len(packed), -1, n_channels, n_channels, len(result))
            packed = contiguous(permuted(packed, (4, 2, 3, 0, 1))).reshape(*result.shape[:3], -1)
            packed *= 0.5 / n_frames
            xp, part = namespace(packed), result[..., self._bins(bands)]
            xp.add(packed, packed.swapaxes(1, 2), out=part.real)
            xp.subtract(packed, packed.swapaxes(1, 2), out=part.imag)

        map_blocks(fill, self._parts, result)
        return result

    def measure_power(self, demixing: Array, power: Array) -> None:
        """Fill `power`, ``(n_bands, n_sources, n_frames)``, with each band's mean ``|y|²``."""
        xp, n_sources = namespace(demixing), len(demixing)
        counted = self.counted.reshape(self.n_bands, -1)
        demixing = demixing * xp.sqrt(counted / counted.sum(1)[:, None]).reshape(-1)

        def fill(bands: slice) -> None:
            W, shape = demixing[..., self._bins(bands)], power[bands].shape
            if bands.start in self._kept and n_sources < BLAS_SIZE:
                packed = pack(W.conj()[:, :, None] * W[:, None])
                packed = packed.reshape(n_sources, -1, shape[0], self.band_width)
                packed = contiguous(permuted(packed, (2, 0, 3, 1))).reshape(*shape[:2], -1)
                products = self._kept[bands.start]
                if _one_by_one(packed, FEW_FILTERS):
                    packed, products = packed[:, :, None], products[:, None]
                signed = (packed @ products).reshape(shape)  # rounding may go below 0
                xp.abs(signed, out=power[bands])
            else:
                outputs = bins_first(W) @ self.signals[self._bins(bands)]
                power[bands] = squared(outputs).reshape(shape[0], -1, *shape[1:]).sum(1)

        # Backwards, since the last products that `covariances` read are still in cache.
        map_blocks(fill, self._parts[::-1], power)
