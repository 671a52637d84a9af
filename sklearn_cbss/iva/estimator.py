"""`AuxIVA`: independent vector analysis of spectra, as a scikit-learn transformer."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._arrays import Array, move_like, to_host
from .._entropy import spectral_independence
from .._filtering import filter_spectra
from .._parallel import own_threads
from .._progress import Callback, monitor, warn_unconverged
from .._validation import (
    check_bins,
    check_input,
    check_integer,
    check_number,
    check_option,
    check_outputs,
    check_size,
    check_unweighted,
    resolve,
)
from ..preprocessing.mono import is_mono
from ..preprocessing.principal_axes import choose_reference, count_components, spectral_axes
from .separation import separate
from .source_models import SOURCE_MODELS, SourceModel
from .updates import UPDATE_RULES, UpdateRule

#: Twice the frames that overlap one sample by default; fewer cannot show a change in power.
MIN_FRAMES = 8


class AuxIVA(TransformerMixin, BaseEstimator):
    """Separate a convolutive mixture, given as spectra, by independent vector analysis.

    Each output is one source as the reference channel hears it, loudest first. The result is
    deterministic. For waveforms, use :class:`SpectralSeparator`.

    Parameters
    ----------
    n_components : int, optional
        Number of sources; by default the rank of the channels. With fewer, the spare channels
        take away noise and echo, and the loudest sources are returned.
    update : {"ipa", "ip", "ip2", "iss", "iss2"} or UpdateRule, default="ipa"
        The update rule. IPA needs several times fewer iterations than IP or ISS.
    source_model : {"subband", "gauss", "laplace", "nmf"} or SourceModel, default="subband"
        How a source's power varies. The sub-band model separates speech best; "nmf" is ILRMA.
    accelerate : bool, default=True
        Momentum on the weights. A step that would raise the cost is taken again without it.
    align : bool, default=True
        Start from a short separation whose sources are put in the same order in every bin, by
        their envelopes and their directions. Swapped bands are the main fault of plain
        AuxIVA. Without it, full-band models start from the principal components, and the
        others from a short full-band separation.
    reference_channel : int or "auto", default="auto"
        The channel whose scale and colour the sources get; "auto" is the first live one.
    max_iter : int, default=200
        The most iterations, not counting the start, which chooses its own rule.
    tol : float or "auto", default="auto"
        Stop when an iteration lowers the cost by less than this for each source; with 0, run
        `max_iter`. From an aligned start "auto" is ``0.2 (n_components - 1) / n_frames`` but
        at least 1e-3, since smaller gains only fit chance. Otherwise it is 5e-5.
    precision : {"single", "double"}, default="single"
        Of the iteration, which follows whitening in double precision. Single is twice as fast
        and separates as well. Outputs have the precision of X either way.
    verbose : bool, default=False
        Whether to show a progress bar.
    callback : callable, optional
        Called as ``callback(iteration, loss)`` after each iteration.

    Attributes
    ----------
    components_ : array of shape (n_bins, n_components, n_channels)
        The sources in bin f are ``X[:, f] @ components_[f].T``.
    mixing_ : array of shape (n_bins, n_channels, n_components)
        Takes sources back to channels.
    reference_channel_ : int
        The reference channel used.
    loss_curve_ : ndarray of shape (n_iter,)
        The cost after each iteration.
    n_iter_ : int
        Iterations run.
    converged_ : bool
        Whether `tol` was met.
    n_features_in_ : int
        Number of channels.

    Notes
    -----
    Textbook AuxIVA is ``source_model="laplace", accelerate=False, align=False``.

    Examples
    --------
    >>> from sklearn_cbss import STFT, AuxIVA
    >>> from sklearn_cbss.datasets import make_convolutive_mixture
    >>> scene = make_convolutive_mixture(2, duration=4, random_state=0)
    >>> spectra = STFT().fit_transform(scene.data)
    >>> AuxIVA().fit_transform(spectra).shape
    (66, 2049, 2)
    """

    def __init__(
        self,
        n_components: int | None = None,
        *,
        update: str | UpdateRule = "ipa",
        source_model: str | SourceModel = "subband",
        accelerate: bool = True,
        align: bool = True,
        reference_channel: int | str = "auto",
        max_iter: int = 200,
        tol: float | str = "auto",
        precision: str = "single",
        verbose: bool = False,
        callback: Callback | None = None,
    ) -> None:
        self.n_components = n_components
        self.update = update
        self.source_model = source_model
        self.accelerate = accelerate
        self.align = align
        self.reference_channel = reference_channel
        self.max_iter = max_iter
        self.tol = tol
        self.precision = precision
        self.verbose = verbose
        self.callback = callback

    @own_threads()
    def fit(self, X: Any, y: Any = None) -> Self:
        """Estimate the separating filters.

        Parameters
        ----------
        X : array-like of shape (n_frames, n_bins, n_channels)
            Spectra of the mixture.
        y : None
            Ignored.

        Returns
        -------
        self : AuxIVA
            The fitted estimator.
        """
        rule, model = self._check_parameters()
        X = check_input(self, X, ndim=[3], reset=True)
        check_size(X, min_channels=2)
        check_integer(self.n_components, "n_components", 1, X.shape[2], optional=True)
        X = _without_silence(X)
        axes = spectral_axes(X)
        if axes.rank < 2 or is_mono(X):
            raise ValueError(
                "The channels are identical up to gain and faint noise, or all but one are silent, "
                "so there is nothing to separate by. Record with two or more microphones."
            )
        reference = choose_reference(axes, self.reference_channel)
        n_sources = count_components(axes, self.n_components)
        with monitor(self) as (report, losses):
            components, mixing, converged = separate(
                X,
                axes,
                n_sources,
                reference,
                rule,
                model,
                align=self.align,
                single=self.precision == "single",
                accelerate=self.accelerate,
                max_iter=self.max_iter,
                tol=self._tolerance(n_sources, len(X)),
                report=report,
            )
        self.components_, self.mixing_ = move_like(components, X), move_like(mixing, X)
        self.reference_channel_, self.converged_ = reference, converged
        self.loss_curve_, self.n_iter_ = np.array(losses), len(losses)
        if self.tol != 0 and not converged:
            warn_unconverged(self)
        return self

    def _check_parameters(self) -> tuple[UpdateRule, SourceModel]:
        rule = resolve(self.update, "update", UPDATE_RULES, UpdateRule)
        model = resolve(self.source_model, "source_model", SOURCE_MODELS, SourceModel)
        check_integer(rule.n_sweeps, "n_sweeps", 1)
        check_integer(model.band_width, "band_width", 1, optional=True)
        check_option(self.accelerate, "accelerate", [True, False])
        check_option(self.align, "align", [True, False])
        check_option(self.precision, "precision", ["single", "double"])
        check_integer(self.max_iter, "max_iter", 1)
        if self.tol != "auto":
            check_number(self.tol, 'tol, if not "auto",', 0)
        return rule, model

    def _tolerance(self, n_sources: int, n_frames: int) -> float:
        if self.tol != "auto":
            return float(self.tol)
        return max(1e-3, 0.2 * (n_sources - 1) / n_frames) if self.align else 5e-5

    def transform(self, X: Any) -> Array:
        """Apply the separating filters.

        Parameters
        ----------
        X : array-like of shape (n_frames, n_bins, n_channels)
            Spectra, of any number of frames.

        Returns
        -------
        sources : array of shape (n_frames, n_bins, n_components)
            In the precision of X.
        """
        check_is_fitted(self)
        X = check_input(self, X, ndim=[3], reset=False)
        check_bins(X, self.components_)
        return filter_spectra(X, self.components_)

    def inverse_transform(self, X: Any) -> Array:
        """Mix sources back into channels. Zero a source first to remove it.

        Parameters
        ----------
        X : array-like of shape (n_frames, n_bins, n_components)
            Spectra of the sources.

        Returns
        -------
        channels : array of shape (n_frames, n_bins, n_channels)
            What each channel hears of these sources. With fewer sources than channels, that is
            the recording less its background.
        """
        check_is_fitted(self)
        return filter_spectra(check_outputs(X, self.mixing_), self.mixing_)

    def score(self, X: Any, y: Any = None, sample_weight: None = None) -> float:
        """Judge the separation without ground truth, by the independence of the outputs.

        Parameters
        ----------
        X : array-like of shape (n_frames, n_bins, n_channels)
            Spectra of the mixture.
        y : None
            Ignored.
        sample_weight : None
            Not supported; present because ``Pipeline.score`` passes it on.

        Returns
        -------
        score : float
            At most 0, which says that the outputs' envelopes are unrelated. Compare scores on
            the same recording and the same number of components.
        """
        check_unweighted(sample_weight)
        return spectral_independence(to_host(self.transform(X)))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        tags.input_tags.three_d_array = True
        tags.transformer_tags.preserves_dtype = []
        return tags


def _without_silence(X: Array) -> Array:
    """Drop frames of digital silence: they say nothing, and would get the largest weights."""
    # Nearly always a few bins show that every frame has sound.
    if not (X[:, :: max(1, X.shape[1] // 8)] != 0).any((1, 2)).all():
        sounding = (X != 0).any((1, 2))
        X = X[sounding] if sounding.any() else X
    if len(X) < (needed := max(MIN_FRAMES, X.shape[2] + 1)):
        raise ValueError(
            f"The recording is too short: {len(X)} frames with sound, where {X.shape[2]} channels "
            f"need at least {needed}. Use a longer recording, or a smaller n_fft."
        )
    return X
