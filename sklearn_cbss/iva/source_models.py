"""Source models: from the power of the outputs to a cost, and to the weights that bound it."""

from abc import ABC, abstractmethod
from typing import Any

from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state

from .._arrays import (
    Array,
    contiguous,
    empty,
    move_like,
    namespace,
    permuted,
    row_means,
    weighted_sum,
)
from .._defaults import SOURCE_MODEL_NAMES
from .._parallel import map_blocks
from .._parameters import check_integer, check_number

#: Added to every variance, as a fraction of its mean, so that silence cannot get infinite weight.
VARIANCE_FLOOR = 1e-4


class SourceModel(BaseEstimator, ABC):
    """Base class of the models that say how a source's power varies over time and frequency.

    A model knows nothing of update rules. If its cost is concave in the power, and its weights
    are the cost's derivatives, then every rule lowers the cost.

    Attributes
    ----------
    band_width : int or None
        The number of neighbouring bins that share a weight. None, the default, means all.

    Examples
    --------
    A Student's t model:

    >>> import numpy as np
    >>> from sklearn_cbss.iva import SourceModel
    >>> class Student(SourceModel):
    ...     def evaluate(self, power, shares):
    ...         return 2 * np.log1p(power).mean(-1).sum(), 2 / (1 + power)
    """

    band_width: int | None = None

    @abstractmethod
    def evaluate(self, power: Array, shares: Array) -> tuple[Any, Array]:
        """Compute the cost and the weights of the current outputs.

        State kept between calls must be rebound, not changed in place: a step that is taken
        back restores a shallow copy of the model.

        Parameters
        ----------
        power : array of shape (n_bands, n_sources, n_frames)
            The mean of ``|y|²`` over the bins of each band.
        shares : array of shape (n_bands,)
            Each band's weight in a mean over bins; they add up to one.

        Returns
        -------
        cost : float
            Summed over sources, and averaged over bins and frames.
        weights : array of shape (n_bands, n_sources, n_frames)
            Positive: the derivative of the cost in one bin and frame by the power there.
        """


class Laplace(SourceModel):
    """The spherical Laplace model of textbook AuxIVA: ``G(r) = 2√r`` for a frame's power r.

    Examples
    --------
    >>> from sklearn_cbss.iva import AuxIVA, Laplace
    >>> AuxIVA(source_model=Laplace())
    AuxIVA(source_model=Laplace())
    """

    def evaluate(self, power: Array, shares: Array) -> tuple[Array, Array]:
        # The weights go as the inverse amplitude, so the square of the floor bounds them alike.
        amplitude = namespace(power).sqrt(_floored(power, VARIANCE_FLOOR**2))
        return 2 * _total(amplitude, shares), _floored(1 / amplitude, VARIANCE_FLOOR**2)


class Gauss(SourceModel):
    """A Gaussian whose variance changes from frame to frame: ``G(r) = log r``.

    It separates speech better than `Laplace`, because it trusts quiet frames more.

    Examples
    --------
    >>> from sklearn_cbss.iva import AuxIVA, Gauss
    >>> AuxIVA(source_model=Gauss())
    AuxIVA(source_model=Gauss())
    """

    def evaluate(self, power: Array, shares: Array) -> tuple[Array, Array]:
        variance = _floored(power)
        return _total(namespace(power).log(variance), shares), _floored(1 / variance)


class SubBand(SourceModel):
    """A Gaussian whose variance changes from frame to frame and from band to band.

    Each band forms a clique with its two neighbours, and the cost is the `Gauss` cost of every
    clique. It follows harmonics and formants, which a single envelope misses, but it ties
    distant bands only loosely, so it gains most from ``AuxIVA(align=True)``.

    Parameters
    ----------
    band_width : int, default=8
        Bins in a band. With frames of a quarter of a second, 8 bins resolve a voice's harmonics
        and still give a steady variance.
    full_band : float, default=0.05
        The fraction of the full band's power in each clique, from 0 to 1.

    Examples
    --------
    >>> from sklearn_cbss.iva import AuxIVA, SubBand
    >>> AuxIVA(source_model=SubBand(band_width=16))
    AuxIVA(source_model=SubBand(band_width=16))
    """

    def __init__(self, band_width: int = 8, *, full_band: float = 0.05) -> None:
        self.band_width = band_width
        self.full_band = full_band

    def evaluate(self, power: Array, shares: Array) -> tuple[Array, Array]:
        check_number(self.full_band, "full_band", 0, 1)
        sizes = shares[:, None, None]
        local = (1 - self.full_band) / _with_neighbours(sizes)
        variance = _with_neighbours(sizes * power) * local
        variance += self.full_band * mean_over_bands(power, shares)
        variance = _floored(variance)
        precision = _floored(1 / variance)
        weights = _with_neighbours(precision * (sizes * local))
        weights += self.full_band * mean_over_bands(precision, shares)
        return _total(namespace(power).log(variance), shares), weights


class NMF(SourceModel):
    """A low-rank spectrogram for each source, which turns AuxIVA into ILRMA.

    The variance is a sum of spectra, each with its own loudness over time (Kitamura et al.,
    2016). It suits music, where a few notes recur.

    Parameters
    ----------
    n_basis : int, default=2
        Spectra per source. More of them fit the mixture too, and tend to separate worse.
    random_state : int, RandomState or None, default=0
        Seeds the starting factors.

    Examples
    --------
    >>> from sklearn_cbss.iva import NMF, AuxIVA
    >>> AuxIVA(source_model=NMF(n_basis=4))
    AuxIVA(source_model=NMF(n_basis=4))
    """

    band_width = 1
    spectra_: Array  # (n_sources, n_bins, n_basis)
    activations_: Array  # (n_sources, n_basis, n_frames)

    def __init__(self, n_basis: int = 2, *, random_state: Any = 0) -> None:
        self.n_basis = n_basis
        self.random_state = random_state

    def evaluate(self, power: Array, shares: Array) -> tuple[Array, Array]:
        xp = namespace(power)
        n_bins, n_sources, n_frames = power.shape
        if not hasattr(self, "spectra_"):
            self._start(power, shares)
        spectra, activations = contiguous(self.spectra_), contiguous(self.activations_)
        weights = empty((n_sources, n_bins, n_frames), power)

        def refine(k: int) -> Array:
            # One multiplicative step on each factor; both lower the Itakura-Saito divergence.
            T, H, precision = spectra[k], activations[k], weights[k]
            observed = _floored(power[:, k], VARIANCE_FLOOR)
            xp.divide(1, T @ H, out=precision)
            T *= xp.sqrt(((observed * precision * precision) @ H.T) / (precision @ H.T))
            xp.divide(1, T @ H, out=precision)
            counted = T.T * shares
            H *= xp.sqrt((counted @ (observed * precision * precision)) / (counted @ precision))
            xp.divide(1, T @ H, out=precision)
            observed *= precision
            observed -= xp.log(precision)
            precision[...] = _floored(precision)
            return _total(observed[:, None], shares) - 1

        cost = sum(map_blocks(refine, range(n_sources), power))
        self.spectra_, self.activations_ = spectra, activations
        return cost, permuted(weights, (1, 0, 2))

    def _start(self, power: Array, shares: Array) -> None:
        """Begin near the `Gauss` model: flat spectra that follow the power of each frame."""
        check_integer(self.n_basis, "n_basis", 1, 1024)
        n_bins, n_sources, n_frames = power.shape
        random = check_random_state(self.random_state)
        spectra = random.uniform(0.5, 1.5, (n_sources, n_bins, self.n_basis)) / self.n_basis
        activations = random.uniform(0.5, 1.5, (n_sources, self.n_basis, n_frames))
        self.spectra_ = move_like(spectra, power)
        self.activations_ = (
            move_like(activations, power) * _floored(mean_over_bands(power, shares)[0])[:, None]
        )


def _floored(values: Array, floor: float = VARIANCE_FLOOR) -> Array:
    """Add a fraction of the mean over frames.

    This is linear and its own adjoint, so the same call carries derivatives back through it,
    and the weights stay exact where clipping would make the cost rise.
    """
    return values + floor * row_means(values)


def _with_neighbours(bands: Array) -> Array:
    """Twice each band plus the two beside it."""
    total = bands + bands
    total[1:] += bands[:-1]
    total[:-1] += bands[1:]
    return total


def mean_over_bands(bands: Array, shares: Array) -> Array:
    return (shares @ bands.reshape(len(bands), -1)).reshape(1, *bands.shape[1:])


def _total(costs: Array, shares: Array) -> Array:
    """Sum over sources, and average over bins and frames."""
    return weighted_sum(row_means(costs), shares[:, None, None])


SOURCE_MODELS = dict(zip(SOURCE_MODEL_NAMES, [Laplace, Gauss, SubBand, NMF], strict=True))
