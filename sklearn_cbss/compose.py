"""`SpectralSeparator`: a separator of spectra, applied from waveform to waveform."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin, clone
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from ._arrays import Array, dtype_like, empty, is_single, move_like, to_host
from ._entropy import spectral_independence
from ._parallel import MIB, memory_budget, own_threads, split
from ._validation import (
    MAX_SPECTRAL_CHANNELS,
    as_array,
    check_input,
    check_integer,
    check_real_if,
    check_size,
    check_unweighted,
    check_width,
)
from .iva import AuxIVA
from .preprocessing import STFT
from .preprocessing.balancing import balanced
from .preprocessing.streaming import margin_of, peek, sample_frames, with_context

#: However small ``working_memory`` is, a fit may use this many frames.
MIN_FRAME_LIMIT = 256
SCORING_N_FFT = 4096
#: A channel has an offset if the mean of its first samples is beyond this part of their spread.
OFFSET_SAMPLES, MIN_OFFSET = 2**16, 0.25


class SpectralSeparator(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Separate a multi-microphone recording, from waveforms to waveforms.

    It runs an STFT, a separator and the inverse STFT. Outputs have the length of the input and
    no delay. Recordings of any length are handled in blocks, and may be memory-mapped. In a long
    one, periods with sound from a new direction weigh more, so that a talker who speaks only
    briefly is separated too.

    Parameters
    ----------
    separator : transformer, optional
        Takes and gives spectra, frame by frame; by default ``AuxIVA()``.
    stft : STFT, optional
        By default ``STFT()``, which suits 16 kHz.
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
        The offsets that are taken off first; exactly zero for channels that have none.
    components_, mixing_, loss_curve_, n_iter_, converged_ : see AuxIVA
        Those of `separator_`.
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
        self, separator: Any = None, *, stft: STFT | None = None, max_frames: int = 2048
    ) -> None:
        self.separator = separator
        self.stft = stft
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
        for name, default in {"separator": AuxIVA, "stft": STFT}.items():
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
        if not isinstance(self.stft, STFT | None):
            raise ValueError(f"stft must be an STFT or None, got {self.stft!r}.")
        first, blocks = peek(blocks, OFFSET_SAMPLES)
        offset = _offset(first)
        stft = (STFT() if self.stft is None else clone(self.stft)).fit(first)
        frame_bytes = (8 if is_single(first) else 16) * stft.framing_.n_bins * first.shape[1]
        limit = min(self.max_frames, max(MIN_FRAME_LIMIT, memory_budget(first) // frame_bytes))
        limit = limit if n_samples is None else min(limit, stft.framing_.n_frames(n_samples))
        spectra = sample_frames(blocks, stft.framing_, limit, _unless_zero(offset, first))
        spectra = balanced(spectra)
        separator = (AuxIVA() if self.separator is None else clone(self.separator)).fit(spectra)
        self.stft_, self.separator_, self.mean_ = stft, separator, move_like(offset, first)
        self._n_features_out = separator.transform(spectra[:1]).shape[2]
        return self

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
        framing = self.stft_.framing_
        for segment, own in with_context(self._checked(blocks), margin_of(framing), framing.hop):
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
        offset = _unless_zero(self.mean_, X)
        return self._filter(X, self.separator_.transform, self._n_features_out, offset)

    def _mix(self, Y: Array) -> Array:
        return self._filter(Y, self.separator_.inverse_transform, self.n_features_in_, None)

    def _filter(
        self, X: Array, of_spectra: Callable[[Array], Array], n_outputs: int, offset: Array | None
    ) -> Array:
        framing = self.stft_.framing_
        check_real_if(framing.onesided, X)
        result = empty((n_outputs, len(X)), X, dtype_like(X, complex=not framing.onesided)).T
        return framing.synthesise(
            lambda frames: of_spectra(framing.spectra(framing.hops(X, frames, offset))), result
        )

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
    def components_(self) -> Array:
        return self.separator_.components_

    @property
    def mixing_(self) -> Array:
        return self.separator_.mixing_

    @property
    def loss_curve_(self) -> Array:
        return self.separator_.loss_curve_

    @property
    def n_iter_(self) -> int:
        return self.separator_.n_iter_

    @property
    def converged_(self) -> bool:
        return self.separator_.converged_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _offset(signals: Array) -> Array:
    """Left in, an offset would act as one more source, with a click at either end."""
    channels = np.ascontiguousarray(to_host(signals).T)
    deviations = channels - channels[:, :1]  # exactly zero for a constant
    mean = channels[:, 0] + deviations.mean(1)
    scale = abs(channels - mean[:, None]).mean(1)
    return np.where(abs(mean) > MIN_OFFSET * scale, mean, 0)


def _unless_zero(offset: Array, like: Array) -> Array | None:
    return move_like(offset, like) if offset.any() else None


def scoring_spectra(signals: Array, n_fft: int | None = None) -> Array:
    """Spectra for judging waveforms, in frames that depend on nothing but their length."""
    n_fft = n_fft or max(8, min(SCORING_N_FFT, len(signals) // 8))
    return STFT(n_fft, hop_length=n_fft // 2, window="hann").fit_transform(signals)
