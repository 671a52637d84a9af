"""Second-order statistics of white spectra: all that update rules and source models see.

The outer products ``x xᴴ`` never change, so they are computed once. A Hermitian matrix is kept as
one real matrix, its real (symmetric) part plus its imaginary (antisymmetric) part. That keeps
inner products, so covariances and powers are each one real matrix product with them.
"""

from collections.abc import Sequence
from functools import cached_property

from .._arrays import Array, contiguous, empty, epsilon, is_single, namespace, permuted, squared
from .._linalg import (
    BLAS_SIZE,
    Factors,
    apply,
    bins_first,
    bins_last,
    factorize,
    multiply,
    pack,
    take_rows,
    unpack,
)
from .._parallel import MIB, map_blocks, split

#: From this many channels on, steering the signals is cheaper than forming every covariance.
MANY_CHANNELS = 12
#: White noise added to every frame, in rounding errors, so that covariances stay definite.
LOADING = 4
PART_BYTES = 6 * MIB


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
            columns = (weights if len(weights) == 1 else weights[bands]).mT
            # BLAS prefers contiguous columns, but for single bins the copy costs more.
            columns = columns if self.band_width == 1 else contiguous(columns)
            packed = self._outer_products(bands) @ columns
            packed = packed.reshape(-1, n_channels, n_channels, len(result))
            packed = contiguous(permuted(packed, (3, 1, 2, 0)))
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
                filters = W.conj()[:, :, None] * W[:, None]
                packed = (filters.real + filters.imag).reshape(
                    n_sources, -1, shape[0], len(counted.T)
                )
                packed = contiguous(permuted(packed, (2, 0, 3, 1))).reshape(*shape[:2], -1)
                xp.abs(
                    packed @ self._kept[bands.start], out=power[bands]
                )  # rounding may go below 0
            else:
                outputs = bins_first(W) @ self.signals[self._bins(bands)]
                power[bands] = squared(outputs).reshape(shape[0], -1, *shape[1:]).sum(1)

        # Backwards, since the last products that `covariances` read are still in cache.
        map_blocks(fill, self._parts[::-1], power)


class Statistics:
    """The weighted moments of a block of bins, computed when an update rule asks for them.

    Attributes
    ----------
    covariances : array of shape (n_sources, n_channels, n_channels, n_bins)
        ``V_k``, the mean over frames of ``x xᴴ`` times the weight of source k.
    iteration : int
        The number of sweeps made so far, for rules that follow a schedule.

    Examples
    --------
    See :class:`UpdateRule`, whose ``update`` receives one.
    """

    def __init__(self, block: BinBlock, weights: Array, iteration: int = 0) -> None:
        self._block = block
        self._weights = weights  # (n_bands or 1, n_sources, n_frames)
        self.iteration = iteration

    @cached_property
    def covariances(self) -> Array:
        """``V_k`` for every source k, shape (n_sources, n_channels, n_channels, n_bins)."""
        return self._block.covariances(self._weights)

    @cached_property
    def _factors(self) -> list[Factors]:
        if len(self.covariances) >= BLAS_SIZE:  # all at once would overflow the cache
            return [factorize(V) for V in self.covariances]
        return [Factors(*parts) for parts in zip(*factorize(self.covariances))]

    def outputs(self, demixing: Array) -> "Outputs":
        """Follow the outputs ``y = W x`` through source-steering steps.

        Parameters
        ----------
        demixing : array of shape (n_sources, n_channels, n_bins)
            The matrices W to start from.

        Returns
        -------
        outputs : Outputs
            Cheap with many channels too, where it works on signals and forms no covariance.
        """
        if len(demixing) < MANY_CHANNELS or "covariances" in vars(self):
            return Outputs(demixing, self)
        return _SignalOutputs(demixing, self)


class RecursiveStatistics(Statistics):
    """Those of some recent frames, plus what is remembered of the earlier ones."""

    def __init__(self, block: BinBlock, weights: Array, past: Array, share: float) -> None:
        super().__init__(block, weights)
        self.covariances = share * block.covariances(weights) + past


class Outputs:
    """The outputs of a demixing matrix, as :meth:`Statistics.outputs` returns them.

    Below, ``Ṽ_k = W V_k Wᴴ`` is the covariance of the outputs under the weights of source k.

    Attributes
    ----------
    demixing : array of shape (n_sources, n_channels, n_bins)
        The current W.

    Examples
    --------
    See :ref:`sphx_glr_gallery_plot_6_own_rule.py`.
    """

    def __init__(self, demixing: Array, statistics: Statistics) -> None:
        self.demixing = demixing
        self._statistics = statistics

    def moments(self, pivots: Sequence[int]) -> tuple[Array, Array]:
        """Measure how some outputs, the pivots, leak into each output.

        Parameters
        ----------
        pivots : sequence of int
            Indices of outputs.

        Returns
        -------
        cross : array of shape (n_sources, n_pivots, n_bins)
            ``Ṽ_k[k, pivots]``.
        gram : array of shape (n_sources, n_pivots, n_pivots, n_bins)
            ``Ṽ_k[pivots, pivots]``.
        """
        rows = take_rows(self.demixing, pivots)
        # (n_sources, n_pivots, n_channels, n_bins)
        weighted = apply(self._statistics.covariances[:, None], rows.conj())
        gram = apply(rows, weighted).swapaxes(1, 2)
        return (weighted * self.demixing[:, None]).sum(2), gram

    def steer(self, pivots: Sequence[int], amounts: Array) -> None:
        """Subtract multiples of the pivots from every output.

        Parameters
        ----------
        pivots : sequence of int
            Indices of outputs.
        amounts : array of shape (n_sources, n_pivots, n_bins)
            ``y_k`` loses ``amounts[k] @ y[pivots]``.
        """
        self.demixing = self.demixing - multiply(amounts, take_rows(self.demixing, pivots))


class _SignalOutputs(Outputs):
    """The same from the signals themselves, at O(n_channels n_frames) for a step."""

    def __init__(self, demixing: Array, statistics: Statistics) -> None:
        super().__init__(demixing, statistics)
        block = statistics._block
        self._signals = bins_first(demixing) @ block.signals
        self._scratch = empty(self._signals.shape, self._signals)
        self._bands = (block.n_bands, block.band_width, *self._signals.shape[1:])
        self._weights = statistics._weights * (1 / self._signals.shape[2])
        self._complex_weights = contiguous(self._weights[:, None], self._signals.dtype)

    def moments(self, pivots: Sequence[int]) -> tuple[Array, Array]:
        xp, (n_bins, n_sources, n_frames) = namespace(self._signals), self._signals.shape
        chosen, size = take_rows(self._signals.swapaxes(0, 1), pivots), len(pivots)
        weighted = self._scratch.reshape(self._bands)
        xp.multiply(self._signals.reshape(self._bands), self._complex_weights, out=weighted)
        conjugates = chosen.conj()
        cross = self._scratch @ permuted(conjugates, (1, 2, 0))
        products = pack(chosen[:, None] * conjugates).reshape(size**2, *self._bands[:2], n_frames)
        gram = permuted(products @ self._weights.mT, (3, 0, 1, 2))
        gram = unpack(contiguous(gram).reshape(n_sources, size, size, n_bins))
        return bins_last(cross), gram

    def steer(self, pivots: Sequence[int], amounts: Array) -> None:
        super().steer(pivots, amounts)
        chosen = take_rows(self._signals.swapaxes(0, 1), pivots).swapaxes(0, 1)
        amounts = bins_first(amounts)
        self._signals -= amounts * chosen if len(pivots) == 1 else amounts @ chosen
