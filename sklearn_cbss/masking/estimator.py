"""`SpatialMixture`: full-rank spatial models and a Wiener filter, as a scikit-learn transformer."""

from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.utils import Tags

from .._arrays import Array, cast, dtype_like, empty, move_like, permuted, to_host
from .._base import applying, fitting
from .._linalg import apply, real_diagonals
from .._parallel import map_blocks
from .._parameters import check_count, check_integer, check_option
from .._progress import Callback
from .._spectral import SpectralEstimator
from .._tags import StageTags
from .._threads import own_threads
from .._validation import as_array, check_bins, check_input
from ..preprocessing.health import Health, assess, sounding, usable_axes
from ..preprocessing.principal_axes import PrincipalAxes, common_microphone
from ..spatial.microphones import choose_few, choose_microphones
from ..spatial.seats import Seats
from ..spatial.tdoa import Onsets
from .cacg import Classes, as_matrices
from .cells import BLOCK_FRAMES, Cells
from .model import N_SPARE, Mixture, guess_from, masks_of, whole_turns
from .onsets import separate_onsets
from .shrinkage import N_TRIAL_FRAMES, shrinkage
from .wiener import rows_of, wiener


class SpatialMixture(SpectralEstimator):
    """Separate spectra with a filter that changes with every frame, also with too few channels.

    Each source has a spatial covariance of full rank in each bin, which holds its echo too, and
    one more class is steady noise. In every frame it finds how strong each source is in each bin,
    and applies the Wiener filter for that. For waveforms, use :class:`AudioSeparator`.

    Parameters
    ----------
    n_components : int or "auto", default="auto"
        Number of sources, which may exceed the channels. "auto" counts the talkers by their
        delays, or takes as many as an `init` gives.
    init : "delays", "channels" or transformer, default="delays"
        The first guess. "delays" finds the talkers' delays between microphones, and sorts them
        loudest first. A transformer of spectra, such as ``AuxIVA(2)``, is cloned and fitted, and
        its order is kept. "channels" says that the first channel is the mixture, and each of the
        others a rough separation of one source.
    reference_channel : int, array-like of shape (n_components,) or "auto", default="auto"
        The channel at which the sources are rendered. "auto" is the first healthy one, except
        for a source that another microphone hears far better.
    max_iter : int, default=6
        Iterations. They are few by design, since more only fit chance.
    verbose : bool, default=False
        Whether to show a progress bar.
    callback : callable, optional
        Called as ``callback(iteration, loss)`` after each iteration.

    Attributes
    ----------
    n_components_ : int
        Number of sources.
    mixing_ : array of shape (n_bins, n_channels, n_components)
        Takes sources back to channels.
    covariances_ : array of shape (n_components + 1, n_bins, n_channels, n_channels)
        Each source's spatial covariance at its mean power, and last that of the steady noise.
    reference_channels_ : ndarray of shape (n_components,)
        The channel at which each source is rendered.
    powers_ : ndarray of shape (n_components,)
        Each source's mean power there, summed over the bins.
    loss_curve_ : ndarray of shape (n_iter,)
        The cells' mean negative log-likelihood in each iteration.
    n_iter_ : int
        Iterations run.
    n_features_in_ : int
        Number of channels.

    Examples
    --------
    >>> from sklearn_cbss import STFT, SpatialMixture
    >>> from sklearn_cbss.datasets import make_convolutive_mixture
    >>> scene = make_convolutive_mixture(3, 2, duration=4, random_state=0)
    >>> SpatialMixture(3).fit_transform(STFT(2048).fit_transform(scene.data)).shape
    (128, 1025, 3)
    """

    def __init__(
        self,
        n_components: int | str = "auto",
        *,
        init: Any = "delays",
        reference_channel: Any = "auto",
        max_iter: int = 6,
        verbose: bool = False,
        callback: Callback | None = None,
    ) -> None:
        self.n_components = n_components
        self.init = init
        self.reference_channel = reference_channel
        self.max_iter = max_iter
        self.verbose = verbose
        self.callback = callback

    @fitting
    def fit(self, X: Any, y: Any = None) -> Self:
        """Estimate each source's spatial covariances.

        Parameters
        ----------
        X : array-like of shape (n_frames, n_bins, n_channels)
            Spectra of the mixture.
        y : None
            Ignored.

        Returns
        -------
        self : SpatialMixture
            The fitted estimator.
        """
        count = check_count(self.n_components)
        if not hasattr(self.init, "fit_transform"):
            check_option(self.init, "init, if not a transformer,", ["delays", "channels"])
        X = self._check_spectra(X)
        are_microphones = self.init != "channels"
        every_channel = np.ones(X.shape[2], bool)
        health = (
            assess(X)
            if are_microphones
            else Health(np.flatnonzero(sounding(X)), every_channel, False)
        )
        X, axes = usable_axes(X, health, None, are_microphones=are_microphones)
        common = self._common_channel(axes)

        guess = self._first_guess(X, count, np.flatnonzero(axes.whitener.any((0, 1))))
        axes = axes.leading(len(guess) + N_SPARE)
        cells = Cells(X, axes)
        mixture = Mixture(cells, whole_turns(cells.padded(guess)))
        may_choose = are_microphones and not health.was_white
        store = partial(SpatialMixture._store, X=X, axes=axes, common=common, may_choose=may_choose)
        report = self._monitor.reporter(store)
        for _ in range(self.max_iter):
            if report(mixture.iterate(), mixture):
                break
        store(self, mixture)
        return self

    def _count_subtasks(self) -> int:
        check_integer(self.max_iter, "max_iter", 1)
        return self.max_iter

    def _store(
        self, mixture: Mixture, X: Array, axes: PrincipalAxes, common: int, may_choose: bool
    ) -> None:
        n_bins, cells = X.shape[1], mixture.cells
        classes = Classes.joined([*mixture.classes, mixture.noise])
        some = slice(None, None, -(-len(X) // N_TRIAL_FRAMES))
        powers, masks, _ = masks_of(classes, cells.products[some])
        variances = to_host((masks * powers).mean(0))
        variances[-1] = to_host(mixture.noise_level)[0]
        white = to_host(as_matrices(classes.shapes)) * variances[:, None, None]
        heard = axes.dewhitener @ np.moveaxis(white, 3, 1)[:, :n_bins]
        covariances = heard @ axes.dewhitener.conj().mT
        spectra = real_diagonals(covariances)
        channels = self._reference_channels(spectra[:-1].sum(1).T, common, may_choose)
        listeners = axes.dewhitener[:, channels]
        sources = np.arange(len(channels))
        images = (heard[:-1] @ listeners.conj().transpose(1, 0, 2)[..., None])[..., 0]
        own = images[sources, :, channels].real[..., None]
        mixing = (images / np.where(own > 0, own, np.inf)).transpose(1, 2, 0)
        self._classes, self._noise_level = [*map(to_host, classes)], to_host(mixture.noise_level)
        self._axes, self._listeners = axes, listeners.transpose(1, 2, 0)
        self._order, self._shrinkage = sources, None

        inputs, outputs = (
            to_host(part).transpose(1, 2, 0) for part in (X[some], self._separate(X[some]))
        )
        if self.init == "channels":
            self._shrinkage = shrinkage(inputs[:, :1], inputs[:, 1:], outputs)
        source_powers = np.square(abs(outputs), dtype=float).sum(0).mean(1)
        order = np.argsort(-source_powers, kind="stable") if self.init == "delays" else sources
        self._order, self.powers_ = order, source_powers[order]
        self.reference_channels_ = channels[order]
        self.mixing_, self.n_components_ = self._placed(mixing[..., order], X), len(order)
        self.covariances_ = self._placed(covariances[[*order, -1]], X)
        self.loss_curve_, self.n_iter_ = np.array(self._monitor.losses), len(self._monitor.losses)

    def _first_guess(self, X: Array, count: int | None, channels: Array) -> Array:
        """Each source's part of each cell, ``(n_sources, n_frames, n_bins)``."""
        if self.init == "delays":
            return _from_delays(to_host(X)[..., choose_few(channels)], count)
        if self.init == "channels":
            sources = X[..., 1:]
        else:
            sources = as_array(
                clone(self.init).fit_transform(X, None), ndim=[3], name="init's output"
            )
        if count not in (None, sources.shape[2]):
            raise ValueError(
                f"init gives {sources.shape[2]} sources, and n_components is {count}. Make them "
                'agree, or use init="delays", which takes more sources than channels.'
            )
        return guess_from(to_host(sources))

    def _common_channel(self, axes: PrincipalAxes) -> int:
        requested = np.ravel(self.reference_channel).tolist()
        checked = [common_microphone(axes, channel) for channel in requested]
        return checked[0]

    def _reference_channels(self, powers: Array, common: int, may_choose: bool) -> Array:
        n_sources = powers.shape[1]
        if isinstance(self.reference_channel, str):
            return choose_microphones(powers, common) if may_choose else np.full(n_sources, common)
        if np.size(self.reference_channel) not in (1, n_sources):
            raise ValueError(
                f"reference_channel must be one channel, or one for each of {n_sources} sources."
            )
        return np.resize(self.reference_channel, n_sources)

    @applying
    @own_threads()
    def transform(self, X: Any) -> Array:
        """Separate, each frame on its own.

        Parameters
        ----------
        X : array-like of shape (n_frames, n_bins, n_channels)
            Spectra, of any number of frames.

        Returns
        -------
        sources : array of shape (n_frames, n_bins, n_components)
            Without the steady noise, in the precision of X.
        """
        return self._separate(self._checked(X))

    @applying
    def masks(self, X: Any) -> Array:
        """Say whose sound each cell holds.

        Parameters
        ----------
        X : array-like of shape (n_frames, n_bins, n_channels)
            Spectra, of any number of frames.

        Returns
        -------
        masks : array of shape (n_frames, n_bins, n_components + 1)
            Posterior probabilities. The last is that of the steady noise.
        """
        cells = Cells(self._checked(X), self._axes)
        masks = masks_of(self._classes_beside(cells), cells.products)[1]
        return masks[:, [*self._order.tolist(), -1], : cells.n_bins].mT

    def _checked(self, X: Any) -> Array:
        X = check_input(self, X, ndim=[3], reset=False)
        check_bins(X, self.mixing_)
        return cast(X, dtype_like(X, complex=True))

    def _classes_beside(self, cells: Cells) -> Classes:
        return Classes(*(move_like(part, cells.signals) for part in self._classes))

    def _separate(self, X: Array) -> Array:
        result = permuted(empty((len(self._order), *X.shape[:2]), X), (1, 2, 0))
        cells = Cells(X, self._axes)
        classes, scale = self._classes_beside(cells), float(abs(self._listeners).max())
        rows = rows_of(classes.shapes[:-1], cells.padded(self._listeners / scale))
        noise_level = move_like(self._noise_level, cells.signals)

        def fill(frames: slice) -> None:
            powers, masks, _ = masks_of(classes, cells.products[frames])
            variances, solved = wiener(
                classes.shapes, masks * powers, noise_level, cells.signals[frames]
            )
            outputs = (apply(rows, solved) * variances[:, :-1])[..., : cells.n_bins].mT
            outputs = cast(outputs, X.dtype) * scale
            if self._shrinkage is not None:
                outputs += move_like(1 - self._shrinkage, outputs) * (X[frames, :, 1:] - outputs)
            result[frames] = outputs[..., self._order.tolist()]

        map_blocks(fill, cells.blocks, X)
        return result

    def __sklearn_tags__(self) -> Tags:
        return StageTags.extending(
            super().__sklearn_tags__(),
            batch_frames=4 * BLOCK_FRAMES,
            takes_microphones=self.init != "channels",
        )


def _from_delays(spectra: Array, count: int | None) -> Array:
    """Frames are taken to be of sound at 16 kHz, which only sets the band that is heard."""
    spectra = (spectra / abs(spectra).mean((0, 1))).astype(np.complex64)
    onsets = Onsets(spectra, 8000 / max(1, spectra.shape[1] - 1))
    seats, fits = Seats.none(spectra.shape[2]).listening_to(onsets, at_least=count or 1)
    # Each seat's first place stands for it; further places fill up the count.
    leaders = np.unique(seats.labels, return_index=True)[1]
    chosen = np.r_[leaders, np.setdiff1d(range(len(fits)), leaders)][: count or len(leaders)]
    masks = separate_onsets(onsets, seats.places.chosen(chosen), fits[chosen])[0][:, :-1]
    bins = np.minimum(np.arange(spectra.shape[1]), masks.shape[2] - 1)
    return masks.transpose(1, 0, 2)[..., bins] + 1e-4
