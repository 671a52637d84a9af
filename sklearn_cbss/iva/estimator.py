"""`AuxIVA`: independent vector analysis of spectra, as a scikit-learn transformer."""

from collections.abc import Callable
from copy import deepcopy
from typing import Any, Self

import numpy as np

from .._arrays import Array, to_host
from .._base import applying, fitting
from .._defaults import MAX_ITER, SOURCE_MODEL, UPDATE
from .._filtering import filter_spectra
from .._parameters import (
    check_components,
    check_integer,
    check_number,
    check_option,
    check_reference_channel,
    is_auto,
    resolve,
)
from .._progress import Callback
from .._spectral import SpectralEstimator
from .._validation import MAX_SPECTRAL_CHANNELS, as_array, check_bins, check_input
from ..preprocessing.counting import count_signals
from ..preprocessing.health import assess, usable_axes
from ..preprocessing.principal_axes import common_microphone, count_components
from ..spatial.steering import check_spectral_vectors
from .recursion import Recursion
from .separation import Method, Separation, n_separable, n_separated, separate, with_background
from .source_models import SOURCE_MODELS, SourceModel
from .updates import UpdateRule, resolve_rule


class AuxIVA(SpectralEstimator):
    """Separate a convolutive mixture, given as spectra, by independent vector analysis.

    Each output is one source as the reference channel hears it, loudest first. The result is
    deterministic. For waveforms, use :class:`SpectralSeparator`. Silent frames, frames in which a
    microphone fails, and channels that are faulty throughout take no part in the fit.

    Parameters
    ----------
    n_components : int or "auto", optional
        Number of sources; by default the rank of the channels. With fewer, the spare channels
        take away noise and echo, and the outputs with the most sound of their own are returned.
        The aligned default separates up to 16, or one for every 8 frames if that is more. Any
        further outputs are the background's principal components. "auto" separates what is above
        the noise floor, and returns the outputs that are more than the echo of the others.
    update : {"auto", "ipa", "ip", "ip2", "iss", "iss2"} or UpdateRule, default="auto"
        The update rule, of the start too. "auto" is the quickest to a good result: IP2, with
        two sweeps for four channels or more.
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
    references : array-like of shape (n_bins, n_channels, n_references), optional
        Rough steering vectors. Reference k gives output k, and the other sources follow. They
        choose among the outputs and bend no filter, so an error in them costs no separation.
    warm_start : bool, default=False
        Whether `fit` starts from the last filters, and keeps each source on its output.
    memory : float, default=50
        `partial_fit` works on the last 96 frames. The weight of earlier ones falls by a factor e in
        this many frames. More averages out noise, and less follows a move sooner.

    Attributes
    ----------
    components_ : array of shape (n_bins, n_components, n_channels)
        The sources in bin f are ``X[:, f] @ components_[f].T``.
    mixing_ : array of shape (n_bins, n_channels, n_components)
        Takes sources back to channels.
    n_components_ : int
        Number of outputs.
    reference_channel_ : int
        The common reference channel.
    reference_channels_ : ndarray of shape (n_components,)
        The channel at which each source is rendered.
    n_unclaimed_ : int
        How many more sources the spare channels revealed. Raise `n_components` to get them.
    health_ : object
        What `fit` learnt from: the indices of the ``frames``, and a mask of the ``channels``.
        Those in which a microphone was faulty are left out.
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
        n_components: int | str | None = None,
        *,
        update: str | UpdateRule = UPDATE,
        source_model: str | SourceModel = SOURCE_MODEL,
        accelerate: bool = True,
        align: bool = True,
        reference_channel: int | str = "auto",
        max_iter: int = MAX_ITER,
        tol: float | str = "auto",
        precision: str = "single",
        verbose: bool = False,
        callback: Callback | None = None,
        init: Any = None,
        references: Any = None,
        warm_start: bool = False,
        memory: float = 50,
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
        self.references = references
        self.warm_start = warm_start
        self.memory = memory

    @fitting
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
        method = self._method()
        X = self._check_spectra(X)
        count = check_components(self.n_components, X.shape[2])
        health = assess(X, n_needed=count or 2, balance=self.align)
        if health.was_white and self.references is not None:
            raise ValueError(
                "X is white, and references are steering vectors of the microphones. Drop the "
                "Whitening step: AuxIVA whitens for itself."
            )
        if health.was_white and count is not None:
            # Their powers tell nothing, but `Whitening` has put the strongest first.
            channels = np.arange(X.shape[2])
            is_used = (channels < n_separated(count)) | (channels == self.reference_channel)
            health = health._replace(channels=health.channels & is_used)
        self.health_ = health
        X, axes = usable_axes(X, health, count and n_separated(count))
        microphone = common_microphone(axes, self.reference_channel)
        if is_auto(self.n_components):
            count = min(count_signals(X, None, axes), n_separable(len(X)))
        n_outputs = n_sources = count_components(axes, count)
        if count is None and self.align:
            n_sources = min(n_outputs, n_separable(len(X)))
        method = method._replace(tol=self._tolerance(n_sources, len(X)))
        init, steering = self._start(X, n_sources, is_warm=self.warm_start)
        if steering is None and self.warm_start and hasattr(self, "mixing_"):
            steering = to_host(self.mixing_)[..., :n_sources]

        def store(estimator: Self, finish: Callable[[], Separation]) -> None:
            result = finish()
            if n_sources < n_outputs:  # which overwrites the axes
                spare = axes if estimator is self else deepcopy(axes)
                result = with_background(result, spare, microphone)
            estimator._store(result, microphone, X)

        store(
            self,
            separate(
                X,
                axes.leading(n_sources) if n_sources < n_outputs else axes,
                n_sources,
                method,
                leaves_out_echo=is_auto(self.n_components),
                microphone=microphone,
                may_choose_microphones=self.reference_channel == "auto" and not health.was_white,
                has_delays=not health.was_white or n_outputs == X.shape[2],
                init=init,
                steering=steering,
                report_start=self._monitor.report_start,
                report=self._monitor.reporter(store),
            ),
        )
        if self.tol != 0:
            self._monitor.check_convergence()
        return self

    def _count_subtasks(self) -> int:
        check_integer(self.max_iter, "max_iter", 1)
        return self.max_iter + 1  # with the start

    def _store(self, result: Separation, microphone: int, X: Array) -> None:
        self.components_ = self._placed(result.components, X)
        self.mixing_ = self._placed(result.mixing, X)
        self.reference_channel_, self.reference_channels_ = microphone, result.microphones
        self.loss_curve_, self.n_iter_ = np.array(self._monitor.losses), len(self._monitor.losses)
        self.n_components_ = len(result.microphones)
        self.n_unclaimed_, self.converged_ = result.n_unclaimed, result.converged
        self._stream: Recursion | None = None

    @fitting
    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Learn from the next frames of a stream, and follow sources that move.

        It goes on from an earlier `fit` or from `init`, or else starts cold, which takes about 100
        frames with sound. Sources stay on their outputs, in no special order. The result does not
        depend on how the frames are grouped. `max_iter`, `tol` and `accelerate` play no part.

        Parameters
        ----------
        X : array-like of shape (n_frames, n_bins, n_channels)
            One frame or more. Silence and steady noise are passed over.
        y : None
            Ignored.

        Returns
        -------
        self : AuxIVA
            With the filters for the newest frames, and in `loss_curve_` this call's iterations.
        """
        is_fitted = hasattr(self, "components_")
        X = check_input(self, X, ndim=[3], reset=not is_fitted)
        if is_fitted:
            check_bins(X, self.components_)
        stream = self._stream = getattr(self, "_stream", None) or self._new_stream(X)
        check_number(self.memory, "memory", 8, 1e6)
        monitor, stream.memory = self._monitor, self.memory
        for frame in to_host(X):
            stream.push(frame, monitor.reporter())
        self.components_, self.mixing_ = (self._placed(part, X) for part in stream.filters[:2])
        self.reference_channel_, self.reference_channels_ = stream.filters[2:]
        self.n_components_ = len(self.reference_channels_)
        self.loss_curve_, self.converged_ = np.array(monitor.losses), False
        self.n_iter_ = getattr(self, "n_iter_", 0) + len(monitor.losses)
        return self

    def _new_stream(self, X: Array) -> Recursion:
        method, n_channels = self._method(), X.shape[2]
        check_integer(n_channels, "The number of channels", 2, MAX_SPECTRAL_CHANNELS)
        if is_auto(self.n_components):
            raise ValueError("A stream cannot be counted in advance. Give n_components a number.")
        count = check_components(self.n_components, n_channels)
        microphone = check_reference_channel(self.reference_channel, n_channels)
        n_sources = count or n_channels
        init, steering = self._start(X, n_sources, is_warm=True)
        return Recursion(
            X.shape[1:],
            n_sources if count or init is None else init.shape[1],
            method,
            microphone=microphone,
            init=init,
            steering=steering,
        )

    def _start(self, X: Array, n_sources: int, is_warm: bool) -> tuple[Array | None, Array | None]:
        """The filters to start from and the steering vectors, where there are any."""
        is_warm = is_warm and hasattr(self, "components_")
        init = self.components_ if is_warm else self.init
        if init is not None:
            init = to_host(as_array(init, ndim=[3], name="init"))
            if init.shape[::2] != X.shape[1:]:
                raise ValueError(
                    f"{'The last fit' if is_warm else 'init'} has shape {init.shape}. Expected "
                    f"({X.shape[1]}, n_filters, {X.shape[2]}), like the components_ of a fit on X."
                )
        if self.references is None:
            return init, None
        return init, check_spectral_vectors(self.references, X, n_sources)

    def _method(self) -> Method:
        rule = resolve_rule(self.update)
        model = resolve(self.source_model, "source_model", SOURCE_MODELS, SourceModel)
        check_integer(model.band_width, "band_width", 1, optional=True)
        check_option(self.accelerate, "accelerate", [True, False])
        check_option(self.align, "align", [True, False])
        check_option(self.precision, "precision", ["single", "double"])
        check_integer(self.max_iter, "max_iter", 1)
        if self.tol != "auto":
            check_number(self.tol, 'tol (unless "auto")', 0)
        check_option(self.warm_start, "warm_start", [True, False])
        single = self.precision == "single"
        return Method(rule, model, self.align, single, self.accelerate, self.max_iter, tol=0.0)

    def _tolerance(self, n_sources: int, n_frames: int) -> float:
        if self.tol != "auto":
            return float(self.tol)
        return max(1e-3, 0.2 * (n_sources - 1) / n_frames) if self.align else 5e-5

    @applying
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
        X = check_input(self, X, ndim=[3], reset=False)
        check_bins(X, self.components_)
        return filter_spectra(X, self.components_)
