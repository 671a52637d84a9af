"""`SpectralSeparator`: a separator of spectra, applied from waveform to waveform."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import Any, Self

from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin, clone
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._arrays import Array, contiguous, dtype_like, empty, is_single, move_like, namespace, to_host
from .._entropy import spectral_independence
from .._parallel import MIB, memory_budget, own_threads, split
from .._tags import StageTags, context_of, declared, steps_of
from .._validation import (
    MAX_SPECTRAL_CHANNELS,
    as_array,
    check_input,
    check_integer,
    check_number,
    check_real_if,
    check_size,
    check_unweighted,
    check_width,
)
from ..iva import AuxIVA
from ..preprocessing import STFT
from .blocks import peek, with_context
from .conditioning import Repair, find_offset
from .frames import USUAL_RATE, frame_length, guess_rate, margin_of, sample_frames

#: However small ``working_memory`` is, a fit may use this many frames.
MIN_FRAME_LIMIT = 256
#: A stage with context is fitted on runs of frames that are at least this many times as long.
RUN_PER_CONTEXT = 16
SCORING_N_FFT = 4096
#: Offsets and the pace of the sound are judged from this many samples.
HEAD_SAMPLES = 2**19
MAX_SAMPLE_RATE = 4_000_000


class SpectralSeparator(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Separate a multi-microphone recording, from waveforms to waveforms.

    It runs an STFT, a separator and the inverse STFT. Outputs have the length of the input and
    no delay. Recordings of any length are handled in blocks, and may be memory-mapped. Offsets
    are taken off, and while a microphone drops out, the others stand in for it.

    Parameters
    ----------
    separator : transformer, optional
        Takes and gives spectra; by default ``AuxIVA()``. It may be a pipeline. Unless all its
        steps :class:`declare their context <sklearn_cbss.compose.StageTags>`, it is given the
        whole spectrogram at once.
    stft : STFT, optional
        By default its frames last a quarter of a second.
    sample_rate : float, optional
        In Hz, for the default frames. Without it they have 4096 samples, which suits 16 kHz,
        unless the sound is clearly too slow for that rate.
    max_frames : int, default=2048
        A longer recording is fitted on between half and all of this many frames, evenly spread
        over the parts that have sound. A fixed filter gains nothing from more. Fewer are taken
        if they would fill over a quarter of scikit-learn's ``working_memory``.

    Attributes
    ----------
    separator_ : transformer
        The fitted separator.
    stft_ : STFT
        The fitted transform.
    mean_ : array of shape (n_channels,)
        The offsets, which are taken off as they drift; exactly zero for channels that have none.
    components_, mixing_, loss_curve_, n_iter_, converged_ : see AuxIVA
        Those of `separator_`, or of its last step.
    n_features_in_ : int
        Number of channels.

    Examples
    --------
    >>> from sklearn_cbss import SpectralSeparator
    >>> from sklearn_cbss.datasets import make_convolutive_mixture
    >>> from sklearn_cbss.metrics import si_sdr
    >>> scene = make_convolutive_mixture(2, random_state=0)
    >>> talkers = SpectralSeparator().fit_transform(scene.data)
    >>> talkers.shape, si_sdr(scene.sources, talkers) > 10
    ((160000, 2), True)
    """

    def __init__(
        self,
        separator: Any = None,
        *,
        stft: STFT | None = None,
        sample_rate: float | None = None,
        max_frames: int = 2048,
    ) -> None:
        self.separator = separator
        self.stft = stft
        self.sample_rate = sample_rate
        self.max_frames = max_frames

    def set_params(self, **params: Any) -> Self:
        """Set parameters; those of a default separator or STFT too.

        Parameters
        ----------
        **params : dict
            Such as ``stft__n_fft=2048``.

        Returns
        -------
        self : SpectralSeparator
            The estimator.
        """

        def default_stft() -> STFT:
            return STFT(frame_length(params.get("sample_rate", self.sample_rate) or USUAL_RATE))

        for name, default in {"separator": AuxIVA, "stft": default_stft}.items():
            is_tuned = any(key.startswith(f"{name}__") for key in params)
            if is_tuned and params.get(name, getattr(self, name)) is None:
                params[name] = default()
        return super().set_params(**params)

    def fit(self, X: Any, y: Any = None) -> Self:
        """Estimate the separating filters.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_channels)
            The recording.
        y : None
            Ignored.

        Returns
        -------
        self : SpectralSeparator
            The fitted estimator.
        """
        X = check_input(self, X, ndim=[2], reset=True)
        check_size(X, min_channels=2, max_channels=MAX_SPECTRAL_CHANNELS)
        block_bytes = min(16 * MIB, memory_budget(X) // 4)
        blocks = split(len(X), 8 * X.shape[1], X, block_bytes=block_bytes)
        return self._fit((X[rows] for rows in blocks), len(X))

    def fit_blocks(self, blocks: Iterable[Any]) -> Self:
        """Fit on a recording that is read piece by piece, with the same result as `fit`.

        Parameters
        ----------
        blocks : iterable of array-like of shape (n_samples, n_channels)
            Consecutive pieces of any lengths, as from :class:`~sklearn_cbss.io.AudioReader`.

        Returns
        -------
        self : SpectralSeparator
            The fitted estimator.
        """
        blocks = iter(blocks)
        first = check_input(self, next(blocks, ()), ndim=[2], reset=True)
        check_size(first, min_channels=2, max_channels=MAX_SPECTRAL_CHANNELS)
        return self._fit(chain([first], self._checked(blocks)))

    @own_threads()
    def _fit(self, blocks: Iterable[Array], n_samples: int | None = None) -> Self:
        check_integer(self.max_frames, "max_frames", 16)
        head, blocks = peek(blocks, HEAD_SAMPLES)
        if not len(head):
            raise ValueError("X holds no signal: every channel is all zeros. Check the recording.")
        stft = self._unfitted_stft(head).fit(head, None)
        separator = AuxIVA() if self.separator is None else clone(self.separator)
        framing, context, mean = stft.framing_, context_of(separator), find_offset(head)
        if context is None:
            X = _joined(blocks)
            blocks, limit = [X], framing.n_frames(len(X))
            run = limit
        else:
            frame_bytes = (8 if is_single(head) else 16) * framing.n_bins * head.shape[1]
            limit = min(self.max_frames, max(MIN_FRAME_LIMIT, memory_budget(head) // frame_bytes))
            run = max(1, RUN_PER_CONTEXT * sum(context))
            limit = max(1, limit // run) * run
            limit = limit if n_samples is None else min(limit, framing.n_frames(n_samples))
        spectra = sample_frames(blocks, framing, limit, _unless_zero(mean, head), run)
        self._repair = Repair.fitted(spectra)
        self.separator_ = separator.fit(spectra, None)
        self.stft_, self.mean_ = stft, move_like(mean, head)
        self._n_features_out = separator.transform(spectra[: 2 * run - 1]).shape[2]
        return self

    def _unfitted_stft(self, head: Array) -> STFT:
        if self.sample_rate is not None:
            check_number(self.sample_rate, "sample_rate", 1, MAX_SAMPLE_RATE)
        if self.stft is None:
            return STFT(frame_length(self.sample_rate or guess_rate(head)))
        if not declared(self.stft, "makes_spectra"):
            raise ValueError(f"stft must be an STFT or None, got {self.stft!r}.")
        return clone(self.stft)

    def _checked(self, blocks: Iterable[Any]) -> Iterator[Array]:
        return (check_input(self, block, ndim=[2], reset=False) for block in blocks)

    def transform(self, X: Any) -> Array:
        """Separate.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_channels)
            A recording of the same scene, of any length.

        Returns
        -------
        sources : array of shape (n_samples, n_components)
            In the precision of X.
        """
        check_is_fitted(self)
        return self._separate(check_input(self, X, ndim=[2], reset=False))

    def transform_blocks(self, blocks: Iterable[Any]) -> Iterator[Array]:
        """Separate a recording that is read piece by piece, with the same result as `transform`.

        Parameters
        ----------
        blocks : iterable of array-like of shape (n_samples, n_channels)
            Consecutive pieces of any lengths.

        Yields
        ------
        sources : array of shape (n_samples, n_components)
            Consecutive pieces, cut at other places than the input.
        """
        check_is_fitted(self)
        framing, context = self.stft_.framing_, context_of(self.separator_)
        if context is None:
            yield self._separate(_joined(self._checked(blocks)))
            return
        margin = margin_of(framing, max(context))
        for segment, own in with_context(self._checked(blocks), margin, framing.hop):
            yield self._separate(segment)[own]

    def inverse_transform(self, X: Any, recording: Any = None) -> Array:
        """Mix sources back into channels. Zero a source first to remove it.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_components)
            Sources.
        recording : array-like of shape (n_samples, n_channels), optional
            The recording that they came from. Only the changes made to the sources are then
            mixed into it, so everything else is kept exactly, the background included.

        Returns
        -------
        channels : array of shape (n_samples, n_channels)
            What each microphone hears. Filtering frame by frame is not exactly undone, so
            without `recording` the round trip is close but not exact.
        """
        check_is_fitted(self)
        X = as_array(X, ndim=[2])
        check_width(X, self._n_features_out)
        if recording is None:
            return self._mix(X) + move_like(self.mean_, X)
        recording = check_input(self, recording, ndim=[2], reset=False)
        if len(X) != len(recording):
            raise ValueError(f"X has {len(X)} samples, but recording has {len(recording)}.")
        return recording + self._mix(X - self._separate(recording))

    def _separate(self, X: Array) -> Array:
        framing, offset = self.stft_.framing_, _unless_zero(self.mean_, X)

        def spectra_of(frames: slice) -> Array:
            hops = framing.hops(X, frames)
            spectra = framing.spectra(hops, offset=offset)
            return spectra if self._repair is None else self._repair.apply(spectra, hops)

        return self._filter(X, spectra_of, self.separator_.transform, self._n_features_out)

    def _mix(self, Y: Array) -> Array:
        framing = self.stft_.framing_
        return self._filter(
            Y,
            lambda frames: framing.spectra(framing.hops(Y, frames)),
            self.separator_.inverse_transform,
            self.n_features_in_,
        )

    def _filter(
        self,
        X: Array,
        spectra_of: Callable[[slice], Array],
        stage: Callable[[Array], Array],
        n_outputs: int,
    ) -> Array:
        """Run a stage on the spectra of X, a few frames and their context at a time."""
        framing, context = self.stft_.framing_, context_of(self.separator_)
        check_real_if(framing.onesided, X)
        n_frames = framing.n_frames(len(X))
        result = empty((n_outputs, len(X)), X, dtype_like(X, complex=not framing.onesided)).T
        if context is None:
            return framing.synthesise(stage(spectra_of(slice(0, n_frames))).__getitem__, result)

        def filtered(frames: slice) -> Array:
            start = max(0, frames.start - context.past)
            spectra = stage(spectra_of(slice(start, min(n_frames, frames.stop + context.future))))
            return spectra[frames.start - start : frames.stop - start]

        return framing.synthesise(filtered, result, min_frames=4 * sum(context))

    def score(self, X: Any, y: Any = None, sample_weight: None = None) -> float:
        """Judge the separation without ground truth, by the independence of the outputs.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_channels)
            The recording.
        y : None
            Ignored.
        sample_weight : None
            Not supported; present because ``Pipeline.score`` passes it on.

        Returns
        -------
        score : float
            Higher is better. It is measured in frames of its own, so it compares ``n_fft`` too.
        """
        check_unweighted(sample_weight)
        return spectral_independence(
            scoring_spectra(to_host(as_array(self.transform(X), ndim=[2])))
        )

    @property
    def _last_step(self) -> Any:
        return list(steps_of(self.separator_))[-1]

    @property
    def components_(self) -> Array:
        return self._last_step.components_

    @property
    def mixing_(self) -> Array:
        return self._last_step.mixing_

    @property
    def loss_curve_(self) -> Array:
        return self._last_step.loss_curve_

    @property
    def n_iter_(self) -> int:
        return self._last_step.n_iter_

    @property
    def converged_(self) -> bool:
        return self._last_step.converged_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return StageTags.extending(tags, context=None)


def _joined(blocks: Iterable[Array]) -> Array:
    copies = [contiguous(block) for block in blocks]
    return namespace(copies[0]).concat(copies)


def _unless_zero(offset: Array, like: Array) -> Array | None:
    return move_like(offset, like) if offset.any() else None


def scoring_spectra(signals: Array, n_fft: int | None = None) -> Array:
    """Spectra for judging waveforms, in frames that depend on nothing but their length."""
    n_fft = n_fft or max(8, min(SCORING_N_FFT, len(signals) // 8))
    return STFT(n_fft, hop_length=n_fft // 2, window="hann").fit_transform(signals)
