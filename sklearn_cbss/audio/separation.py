"""`GuidedSeparator`: the stage that makes tracks, once it is known who speaks when."""

from itertools import pairwise
from typing import Any, Self

import numpy as np
from scipy.ndimage import grey_opening
from sklearn.base import clone

from .._arrays import Array
from .._base import Estimator
from .._parameters import check_number, check_reference_channel
from .._streams import FADE_SECONDS, Crossfade
from ..compose.waveforms import MIN_SECONDS, checked_separator
from ..diarization.guide import Guide
from ..diarization.profiles import Talkers
from ..iva import AuxIVA
from ..spatial.microphones import choose_microphones
from .by_turns import separate_by_turns
from .overlap import match_talkers, refine, separate_linearly

#: Talk is crowded if this fraction of it is overlap, for these seconds with nobody changing seats.
CROWDED, MIN_SPAN = 0.45, 5
#: Iterations of the mixture. Where talkers are often alone, more only fit chance.
N_ITER, N_CROWDED_ITER = 1, 8
#: A talker is not rendered at a microphone whose recorder ran for less of what they said.
MIN_COVERAGE = 0.95
#: AuxIVA gets about this many microphones at most, since whitening them has a cubic cost.
MAX_LINEAR = 32


class GuidedSeparator(Estimator):
    """Filter each stretch among those who speak in it, with models learnt from the sound nearby.

    Parameters
    ----------
    sample_rate, separator, frame_seconds, reference_channel : see AudioSeparator
        The rate, AuxIVA and its frames for crowded talk, and where the tracks are rendered.

    Attributes
    ----------
    reference_channels_ : ndarray of shape (n_talkers + 1,)
        The microphone at which each talker is rendered, and last the common one.
    """

    def __init__(
        self,
        *,
        sample_rate: float = 16000,
        separator: AuxIVA | None = None,
        frame_seconds: float | None = None,
        reference_channel: int | str = "auto",
    ) -> None:
        self.sample_rate = sample_rate
        self.separator = separator
        self.frame_seconds = frame_seconds
        self.reference_channel = reference_channel

    def checked(self, n_channels: int) -> Self:
        checked_separator(self.separator)
        check_reference_channel(self.reference_channel, n_channels)
        if self.frame_seconds is not None:
            check_number(self.frame_seconds, "frame_seconds", 0.001, 10)
        return self

    def fit(self, talkers: Talkers, y: Any = None) -> Self:
        """Choose microphones, by what each hears of each talker."""
        powers = talkers.powers[:-1].T
        #: Tracks that were asked for, and whose talkers no place set apart.
        self._unheard = np.flatnonzero(~talkers.stays[:-1].any(1))
        is_live = powers.any(1) | ~powers.any()
        common = check_reference_channel(self.reference_channel, len(powers))
        if common is not None and not is_live[common]:
            raise ValueError(
                f'reference_channel={common} is dead or faulty. Choose another, or "auto".'
            )
        self.reference_channels_ = np.full(powers.shape[1] + 1, common or is_live.argmax())
        if common is None:
            chosen = choose_microphones(powers, is_live.argmax())
            was_on = np.flatnonzero(talkers.coverage[range(len(chosen)), chosen] > MIN_COVERAGE)
            self.reference_channels_[was_on] = chosen[was_on]
        return self

    def separate(self, samples: Array, guide: Guide) -> Array:
        """From one window ``(n_samples, n_channels)`` to ``(n_samples, n_talkers + 1)``."""
        if samples.shape[1] == 1:
            return np.tile(samples, 2)
        scale = abs(samples).max() or 1
        units = np.multiply(samples, 1 / scale, dtype=np.float32)
        margin = -(-round(2 * FADE_SECONDS * self.sample_rate) // guide.hop)
        is_on = _recording_channels(units, guide, self.sample_rate)

        fade, pieces = Crossfade(self.sample_rate), []
        for frames, is_crowded in _spans(guide, is_on, self.sample_rate):
            first = max(0, frames.start - margin)
            part = units[first * guide.hop : (frames.stop + margin) * guide.hop]
            near = guide.part(slice(first, frames.stop + margin + 1))
            near = near._replace(channels=guide.channels & (is_on[frames].mean(0) > 0.5))
            tracks = self._crowded(part, near) if is_crowded else self._by_turns(part, near, N_ITER)
            own = slice((frames.start - first) * guide.hop, (frames.stop - first) * guide.hop)
            pieces.append(fade.join(tracks, own))
        tracks = np.vstack(pieces) if pieces[1:] else pieces[0]
        return np.multiply(tracks, scale, dtype=samples.dtype)

    def _by_turns(self, samples: Array, guide: Guide, n_iter: int) -> Array:
        return separate_by_turns(samples, guide, self._listeners(guide), self.sample_rate, n_iter)

    def _listeners(self, guide: Guide) -> Array:
        """While a talker's microphone is off, another stands in."""
        channels = self.reference_channels_[guide.owners]
        return np.where(guide.channels[channels], channels, guide.channels.argmax())

    def _crowded(self, samples: Array, guide: Guide) -> Array:
        """Everybody counts as speaking throughout, since a faint talker hides behind the others."""
        talkers, sitters = _regulars(guide), guide.talkers.max(0)
        unheard = np.setdiff1d(self._unheard, talkers)
        talkers = np.r_[talkers, unheard[: max(0, guide.channels.sum() - len(talkers))]]
        if guide.channels.sum() < max(2, len(talkers)) or _walks(guide, self.sample_rate):
            throughout = np.where(np.isin(sitters, talkers), sitters, guide.talkers)
            return self._by_turns(samples, guide._replace(talkers=throughout), N_CROWDED_ITER)
        channels = np.unique(self._listeners(guide)[talkers])
        used = guide.channels & (
            guide.channels.cumsum() % -(-guide.channels.sum() // MAX_LINEAR) == 0
        )
        used[channels] = True
        common = int(used[: channels[0]].sum()) if len(channels) == 1 else "auto"
        separator = clone(checked_separator(self.separator))
        separator.set_params(n_components=len(talkers), reference_channel=common)
        rough = separate_linearly(samples[:, used], separator, self.sample_rate, self.frame_seconds)
        is_common = (separator.reference_channels_ == separator.reference_channel_).all()
        outputs = refine(rough, is_common, self.sample_rate)
        tracks = np.zeros((len(samples), len(self.reference_channels_)), np.float32)
        tracks[:, talkers] = outputs[:, match_talkers(outputs, guide, talkers)]
        return tracks


def _regulars(guide: Guide) -> Array:
    return np.intersect1d(guide.talkers, range(len(guide.owners) - 1))


def _walks(guide: Guide, rate: float) -> bool:
    """Whether somebody passes more seats than a fixed filter has time to learn."""
    least = MIN_SPAN * rate / guide.hop
    n_seats = ((guide.talkers[..., None] == _regulars(guide)).sum(0) > least / 4).sum(0)
    return bool((n_seats >= max(3, len(guide.talkers) // least)).any())


def _recording_channels(samples: Array, guide: Guide, rate: float) -> Array:
    """``(n_frames, n_channels)``. Zeros that are brief, or that all share, are only silence."""
    starts = guide.hop * np.arange(len(guide.talkers))
    is_zero = ~samples[np.minimum(starts + np.arange(16)[:, None], len(samples) - 1)].any(0)
    is_zero &= guide.channels & ((~is_zero).sum(1, keepdims=True) > min(1, samples.shape[1] - 2))
    return ~grey_opening(is_zero, (round(MIN_SPAN * rate / guide.hop), 1))


def _spans(guide: Guide, is_on: Array, rate: float) -> list[tuple[slice, bool]]:
    """Cut where a recorder starts or stops; and say which parts between those are crowded."""
    edges = [0, *np.flatnonzero(np.diff(is_on, axis=0).any(1)) + 1, len(is_on)]
    return [
        (slice(start + frames.start, start + frames.stop), is_crowded)
        for start, stop in pairwise(edges)
        for frames, is_crowded in _seated_spans(guide.part(slice(start, stop)), rate)
    ]


def _seated_spans(guide: Guide, rate: float) -> list[tuple[slice, bool]]:
    """Cut where somebody takes or leaves one of their seats, and say which parts are crowded."""
    n_frames, least = len(guide.talkers), MIN_SPAN * rate / guide.hop
    sits = guide.talkers[..., None] == _regulars(guide)  # (n_frames, n_columns, n_talkers)
    # A strong echo has a seat too, but is never heard without the talker's true one.
    is_only = sits & (sits.sum(1, keepdims=True) == 1)
    stays = (is_only.sum(0) > least / 4) & (not _walks(guide, rate))
    cuts = {
        int(cut)
        for seat, talker in np.argwhere(stays & (stays.sum(0) > 1))
        for cut in np.quantile(np.flatnonzero(is_only[:, seat, talker]), [0.03, 0.97])
        if least / 4 < cut < n_frames - least / 4
    }
    n_speaking = sits.any(1).sum(1)
    spans: list[tuple[slice, bool]] = []
    for start, stop in pairwise(sorted({0, n_frames, *cuts})):
        part = n_speaking[start:stop]
        is_long = (part > 0).sum() >= (least if cuts else MIN_SECONDS * rate / guide.hop)
        is_crowded = is_long and (guide.is_vague or (part > 1).sum() > CROWDED * (part > 0).sum())
        if spans and not is_crowded and not spans[-1][1]:
            start = spans.pop()[0].start
        spans.append((slice(start, stop), bool(is_crowded)))
    return spans
