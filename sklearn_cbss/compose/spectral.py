"""`SpectralSeparator`: a separator of spectra, applied from waveform to waveform."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, Self

import numpy as np
from sklearn.base import clone

from .._arrays import (
    Array,
    contiguous,
    dtype_like,
    empty,
    is_single,
    move_like,
    move_to,
    namespace,
)
from .._parallel import memory_budget
from .._parameters import check_integer, check_sample_rate
from .._tags import context_of, declared, steps_of
from .._validation import check_real_if
from ..iva import AuxIVA
from ..preprocessing import STFT
from ..preprocessing.framing import FRAME_SECONDS, frame_length
from .blocks import peek, with_context
from .conditioning import Repair, find_offset, unless_zero
from .frames import margin_of, sample_frames
from .rate import USUAL_RATE, guess_rate
from .waveforms import WaveformTransformer, with_default

#: However small ``working_memory`` is, a fit may use this many frames.
MIN_FRAME_LIMIT = 256
#: If even those take more, as from 64 channels on, they and the filters are in single precision.
MAX_DOUBLE_BYTES = 2**29
#: A stage with context is fitted on runs of frames that are at least this many times as long.
RUN_PER_CONTEXT = 16
#: A short clip gets shorter frames: this many end to end for each channel, up to the fourth.
CLIP_FRAMES = 3.5


class SpectralSeparator(WaveformTransformer):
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
        By default its frames last a quarter of a second. For `AuxIVA` on a clip of under about
        a second for each channel, they are shorter, which separates better.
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
        rate = params.get("sample_rate", self.sample_rate)
        params = with_default(self, params, "stft", lambda: STFT(frame_length(rate or USUAL_RATE)))
        return super().set_params(**with_default(self, params, "separator", AuxIVA))

    def _count_subtasks(self) -> int:
        return 1

    def _fit(self, recording: Iterable[Array], n_samples: int | None) -> Self:
        head, blocks = peek(recording)
        check_integer(self.max_frames, "max_frames", 16)
        stft = self._unfitted_stft(head).fit(head, None)
        separator = AuxIVA() if self.separator is None else clone(self.separator)
        framing, context, mean = stft.framing_, context_of(separator), find_offset(head)
        if context is None:
            X = _joined(blocks)
            blocks, limit = iter([X]), framing.n_frames(len(X))
            run, single = limit, is_single(head)
        else:
            frame_bytes = (8 if is_single(head) else 16) * framing.n_bins * head.shape[1]
            limit = min(self.max_frames, max(MIN_FRAME_LIMIT, memory_budget(head) // frame_bytes))
            run = max(1, RUN_PER_CONTEXT * sum(context))
            limit = max(1, limit // run) * run
            limit = limit if n_samples is None else min(limit, framing.n_frames(n_samples))
            single = is_single(head) or MIN_FRAME_LIMIT * frame_bytes > MAX_DOUBLE_BYTES
        head = contiguous(head[:1])
        spectra = sample_frames(blocks, framing, limit, unless_zero(mean, head), run, single)
        with self._monitor.stage("separation", separator):
            self.separator_ = separator.fit(spectra, None)
        are_microphones = declared(next(steps_of(separator)), "takes_microphones") is not False
        self._repair = Repair.fitted(spectra, separator) if are_microphones else None
        self.stft_, self.mean_ = stft, self._placed(mean, head)
        self._n_features_out = separator.transform(spectra[: 2 * run - 1]).shape[2]
        return self

    def _unfitted_stft(self, head: Array) -> STFT:
        check_sample_rate(self.sample_rate)
        if self.stft is None:
            rate, seconds = self.sample_rate or guess_rate(head), FRAME_SECONDS
            if len(head) >= 2 * seconds * rate and _takes_any_bins(self.separator):
                longest = len(head) / rate / (CLIP_FRAMES * min(head.shape[1], 4))
                seconds = np.clip(longest, FRAME_SECONDS / 4, FRAME_SECONDS)
            return STFT(frame_length(rate, seconds))
        if not declared(self.stft, "makes_spectra"):
            raise ValueError(f"stft must be an STFT or None, got {self.stft!r}.")
        return clone(self.stft)

    def _separate_blocks(self, blocks: Iterable[Array]) -> Iterator[Array]:
        framing, context = self.stft_.framing_, context_of(self.separator_)
        if context is None:
            yield self._separate(_joined(blocks))
            return
        for segment, own in with_context(blocks, margin_of(framing, max(context)), framing.hop):
            yield self._separate(segment)[own]

    def _separate(self, X: Array) -> Array:
        framing, offset = self.stft_.framing_, unless_zero(self.mean_, X)

        def spectra_of(frames: slice) -> Array:
            hops = framing.hops(X, frames)
            spectra = framing.spectra(hops, offset=offset)
            return spectra if self._repair is None else self._repair.apply(spectra, hops)

        return self._filter(X, spectra_of, self.separator_.transform, self._n_features_out)

    def _mix(self, sources: Array, original: tuple[Array, Array] | None) -> Array:
        framing = self.stft_.framing_
        channels = self._filter(
            sources,
            lambda frames: framing.spectra(framing.hops(sources, frames)),
            self.separator_.inverse_transform,
            self.n_features_in_,
        )
        return channels + move_like(self.mean_, sources) if original is None else channels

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

        batches = [declared(step, "batch_frames") for step in steps_of(self.separator_)]

        def filtered(frames: slice) -> Array:
            start = max(0, frames.start - context.past)
            spectra = stage(spectra_of(slice(start, min(n_frames, frames.stop + context.future))))
            return spectra[frames.start - start : frames.stop - start]

        return framing.synthesise(filtered, result, min_frames=max(4 * sum(context), *batches))

    @property
    def _last_step(self) -> Any:
        return list(steps_of(self.separator_))[-1]

    @property
    def components_(self) -> Array:
        return move_to(self._last_step.components_, self._placement)

    @property
    def mixing_(self) -> Array:
        return move_to(self._last_step.mixing_, self._placement)

    @property
    def loss_curve_(self) -> Array:
        return self._last_step.loss_curve_

    @property
    def n_iter_(self) -> int:
        return self._last_step.n_iter_

    @property
    def converged_(self) -> bool:
        return self._last_step.converged_


def _takes_any_bins(separator: Any) -> bool:
    if type(separator) is AuxIVA:
        return separator.init is None and separator.references is None
    return separator is None


def _joined(blocks: Iterable[Array]) -> Array:
    copies = [contiguous(block) for block in blocks]
    return namespace(copies[0]).concat(copies)
