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
from .._progress import Callback, Monitor, warn_unconverged
from .._tags import SpectraOutMixin, StageTags
from .._validation import (
    as_array,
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
from ..preprocessing.health import assess
from ..preprocessing.mono import is_mono
from ..preprocessing.principal_axes import choose_reference, count_components, spectral_axes
from .separation import Method, n_separated, separate
from .source_models import SOURCE_MODELS, SourceModel
from .updates import UPDATE_RULES, UpdateRule

#: Twice the frames that overlap one sample by default; fewer cannot show a change in power.
MIN_FRAMES = 8


class AuxIVA(SpectraOutMixin, TransformerMixin, BaseEstimator):
    """Separate a convolutive mixture, given as spectra, by independent vector analysis.

    Each output is one source as the reference channel hears it, loudest first. The result is
    deterministic. For waveforms, use :class:`SpectralSeparator`. Silent frames, frames in which a
    microphone fails, and channels that are faulty throughout take no part in the fit.

    Parameters
    ----------
    n_components : int, optional
        Number of sources; by default the rank of the channels. With fewer, the spare channels
        take away noise and echo, and the outputs with the most sound of their own are returned.
    update : {"auto", "ipa", "ip", "ip2", "iss", "iss2"} or UpdateRule, default="auto"
        The update rule, of the start too. "auto" is the quickest: IP2 for two channels, IPA for
        up to eight, and ISS2 for more.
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
        The channel whose scale and colour the sources get. "auto" is the first healthy one,
        except for a source that another microphone hears far better.
    max_iter : int, default=200
        The most iterations, not counting the start.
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
    init : array-like of shape (n_bins, n_filters, n_channels), optional
        Filters that replace the start, such as the ``components_`` of an earlier fit.

    Attributes
    ----------
    components_ : array of shape (n_bins, n_components, n_channels)
        The sources in bin f are ``X[:, f] @ components_[f].T``.
    mixing_ : array of shape (n_bins, n_channels, n_components)
        Takes sources back to channels.
    reference_channel_ : int
        The common reference channel.
    reference_channels_ : ndarray of shape (n_components,)
        The channel at which each source is rendered.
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
        update: str | UpdateRule = "auto",
        source_model: str | SourceModel = "subband",
        accelerate: bool = True,
        align: bool = True,
        reference_channel: int | str = "auto",
        max_iter: int = 200,
        tol: float | str = "auto",
        precision: str = "single",
        verbose: bool = False,
        callback: Callback | None = None,
        init: Any = None,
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
        self.init = init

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
        health = assess(X, n_needed=self.n_components or 2, balance=self.align)
        X = _counted_frames(X, health.frames)
        channels = health.channels
        if health.was_white and self.n_components is not None:
            # Their powers tell nothing, but `Whitening` has put the strongest first.
            is_early = np.arange(X.shape[2]) < n_separated(self.n_components)
            channels = channels & (is_early | (np.arange(X.shape[2]) == self.reference_channel))
        axes = spectral_axes(X, channels, health.was_white)
        if axes.rank < 2 or is_mono(X):
            raise ValueError(
                "The channels are identical up to gain and faint noise, or all but one are silent, "
                "so there is nothing to separate by. Record with two or more microphones."
            )
        microphone = choose_reference(axes, self.reference_channel)
        n_sources = count_components(axes, self.n_components)
        method = Method(
            rule,
            model,
            align=self.align,
            single=self.precision == "single",
            accelerate=self.accelerate,
            max_iter=self.max_iter,
            tol=self._tolerance(n_sources, len(X)),
        )
        with Monitor(self) as monitor:
            result = separate(
                X,
                axes,
                n_sources,
                method,
                microphone=microphone,
                may_choose_microphones=self.reference_channel == "auto" and not health.was_white,
                has_delays=not health.was_white or n_sources == X.shape[2],
                init=self._checked_init(X),
                report_start=monitor.report_start,
                report=monitor.report,
            )
        self.components_ = move_like(result.components, X)
        self.mixing_ = move_like(result.mixing, X)
        self.reference_channel_, self.reference_channels_ = microphone, result.microphones
        self.loss_curve_, self.n_iter_ = np.array(monitor.losses), len(monitor.losses)
        self.converged_ = result.converged
        if self.tol != 0 and not self.converged_:
            warn_unconverged(self)
        return self

    def _checked_init(self, X: Array) -> Array | None:
        if self.init is None:
            return None
        init = to_host(as_array(self.init, ndim=[3], name="init"))
        if init.shape[::2] != X.shape[1:]:
            raise ValueError(
                f"init has shape {init.shape}. Expected ({X.shape[1]}, n_filters, {X.shape[2]}), "
                "like the components_ of a fit on such spectra."
            )
        return init

    def _check_parameters(self) -> tuple[UpdateRule | None, SourceModel]:
        rule = None
        if self.update != "auto":
            rule = resolve(self.update, 'update, if not "auto",', UPDATE_RULES, UpdateRule)
            check_integer(rule.n_sweeps, "n_sweeps", 1)
        model = resolve(self.source_model, "source_model", SOURCE_MODELS, SourceModel)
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
        return StageTags.extending(tags)


def _counted_frames(X: Array, frames: Array) -> Array:
    X = X[frames.tolist()] if 0 < len(frames) < len(X) else X
    if len(X) < (needed := max(MIN_FRAMES, X.shape[2] + 1)):
        raise ValueError(
            f"The recording is too short: {len(X)} frames with sound, where {X.shape[2]} channels "
            f"need at least {needed}. Use a longer recording, or a smaller n_fft."
        )
    return X
