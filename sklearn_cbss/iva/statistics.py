"""Second-order statistics of white spectra: all that update rules see."""

import math
from collections.abc import Sequence
from functools import cached_property

from .._arrays import Array, contiguous, empty, namespace, permuted
from .._linalg import (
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
from .products import BinBlock

#: From this many channels on, steering the signals is cheaper than forming every covariance.
MANY_CHANNELS = 12
#: Larger stacks of covariances overflow the cache, and are factorised source by source.
CACHED_VALUES = 2**19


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
    def factors(self) -> Factors:
        """Those of each covariance.

        :meta private:
        """
        if math.prod(self.covariances.shape) <= CACHED_VALUES:
            return factorize(self.covariances)
        stack = namespace(self.covariances).stack
        return Factors(*map(stack, zip(*map(factorize, self.covariances))))

    def outputs(self, demixing: Array) -> Outputs:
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

    def __init__(self, block: BinBlock, weights: Array, past: Array, fraction: float) -> None:
        super().__init__(block, weights)
        self.covariances = fraction * block.covariances(weights) + past


class Outputs:
    """The outputs of a demixing matrix, as :meth:`Statistics.outputs` returns them.

    Below, ``Ṽ_k = W V_k Wᴴ`` is the covariance of the outputs under the weights of source k.

    Attributes
    ----------
    demixing : array of shape (n_sources, n_channels, n_bins)
        The current W.

    Examples
    --------
    See :ref:`sphx_glr_gallery_plot_11_own_rule.py`.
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
