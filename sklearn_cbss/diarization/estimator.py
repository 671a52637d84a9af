"""`Diarizer`: who is there, and who speaks when."""

from collections.abc import Iterable, Iterator
from typing import Any, Self

import numpy as np
from scipy.special import expit
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._arrays import Array, to_host
from .._base import applying
from .._parameters import MAX_TALKERS, check_count, check_number, check_option
from .._progress import warn
from .._streams import Window, gathered, map_stream, window_size, windows
from .._validation import as_array
from ..compose.blocks import peek
from ..compose.waveforms import check_seconds, sample_rate_of
from ..preprocessing.health import NOTHING_TO_SEPARATE_BY
from ..spatial.geometry import azimuths_of, check_delays, check_microphones
from .base import TurnEstimator
from .decoding import Settings, decode
from .enrollment import Enrollment
from .front_end import FrontEnd
from .guide import Guide
from .mirror import with_mirror_image
from .turns import Timeline

#: The log odds for each unit of a margin.
CONFIDENCE = 3.0
#: Frames on either side of a window that it is judged with.
MARGIN = 40


class Diarizer(TurnEstimator):
    """Find who is in a multi-microphone recording, and who speaks when.

    It goes by place, and by the voices that it learns from the recording itself, so a talker in a
    new seat stays the same talker. It needs no pretrained model. Beside speech, noises are
    nobody's. Recordings of any length are handled half a minute at a time.

    Parameters
    ----------
    n_components : int or "auto", default="auto"
        Number of talkers. With fewer than there are, the loudest are reported.
    sample_rate : float, optional
        In Hz. Without it, 16 kHz is assumed unless the sound is clearly too slow for that.
    threshold : float, default=0.11
        From 0 to 1: how clearly a talker must be heard in a turn. Less misses fewer faint words.
    min_pause : float, default=0.8
        In seconds. A shorter pause is part of a turn.
    track : bool, default=True
        Whether to listen for seats that the fit did not hear.
    directions : array-like of shape (n_directions,), optional
        Rough azimuths, in degrees anticlockwise from the x axis. Direction k gives talker k, and
        the others follow. It needs `microphones`.
    microphones : array-like of shape (n_channels, 3), optional
        Their positions in metres.

    Attributes
    ----------
    n_components_ : int
        Number of talkers, loudest first. An empty room has none.
    talkers_ : list of int or str
        Their numbers, or their names if `fit` was given turns with names.
    delays_ : ndarray of shape (n_components, n_microphones)
        In seconds: how much later than the first microphone each hears each talker's first seat.
        Of more than 8 channels, these are the 8 in `channels_`.
    channels_ : ndarray of shape (n_microphones,)
        The channels that places are told by.
    directions_ : ndarray of shape (n_components,)
        With `microphones`: each talker's first azimuth, from 0 to 360 degrees.
    sample_rate_ : float
        The rate that was given or assumed.
    n_features_in_ : int
        Number of channels.

    Examples
    --------
    >>> from sklearn_cbss import Diarizer
    >>> from sklearn_cbss.datasets import make_conversation
    >>> from sklearn_cbss.metrics import diarization_error
    >>> talk = make_conversation(3, duration=20, random_state=0)
    >>> diarizer = Diarizer(sample_rate=talk.sample_rate).fit(talk.data)
    >>> diarizer.n_components_, diarization_error(talk.turns, diarizer.turns(talk.data)) < 0.15
    (3, True)
    """

    def __init__(
        self,
        n_components: int | str = "auto",
        *,
        sample_rate: float | None = None,
        threshold: float = 0.11,
        min_pause: float = 0.8,
        track: bool = True,
        directions: Any = None,
        microphones: Any = None,
    ) -> None:
        self.n_components = n_components
        self.sample_rate = sample_rate
        self.threshold = threshold
        self.min_pause = min_pause
        self.track = track
        self.directions = directions
        self.microphones = microphones

    def _fit(self, recording: Iterable[Array], n_samples: int | None, turns: Any = None) -> Self:
        count = check_count(self.n_components)
        told = turns if isinstance(turns, Timeline | None) else Timeline(turns)
        check_number(self.threshold, "threshold", 0, 1)
        check_number(self.min_pause, "min_pause", 0, 10)
        check_option(self.track, "track", [True, False])
        head, blocks = peek(recording)
        directions, microphones = self._checked_geometry(count)
        if told is not None and count not in (None, len(told.names)):
            raise ValueError(
                f"The turns are of {len(told.names)} talkers, and n_components is {count}. "
                'Leave it at "auto".'
            )
        self._front_end = FrontEnd.of(
            to_host(head), sample_rate_of(head, self.sample_rate, self.microphones)
        )
        self.sample_rate_, self.channels_ = self._front_end.rate, self._front_end.microphones
        head = to_host(head)[:, self.channels_]
        enrollment = self._enroll(blocks, count)
        if told is not None:
            check_seconds(self.sample_rate_, self.sample_rate)
            told.check_within(enrollment.n_samples / self.sample_rate_)
        profiles = enrollment.profiles(told)
        if told is None and count is None and directions is None:
            profiles = with_mirror_image(profiles, head, self._front_end)
        if directions is not None and microphones is not None and told is None:
            profiles = profiles.facing(directions, microphones[self.channels_])
        n_found = len(profiles.talkers.stays) - 1
        if not n_found and self.n_features_in_ > 1:
            warn("No talker was found. Check that the microphones heard anybody, and sample_rate.")
        self.talkers_ = told.names if told else list(range(count or n_found))
        self.n_components_ = len(self.talkers_)
        order = [*range(n_found), *[-1] * (self.n_components_ - n_found)]
        self.profiles_ = profiles.in_order(order)
        self.delays_ = self.profiles_.talkers.delays[: self.n_components_]
        self.__dict__.pop("directions_", None)
        if microphones is not None:
            used = enrollment.works[self.channels_]
            delays, microphones = self.delays_[:, used], microphones[self.channels_[used]]
            self.directions_ = azimuths_of(delays, microphones, directions)
            check_delays(delays, microphones)
        return self

    def _enroll(self, blocks: Iterable[Array], count: int | None) -> Enrollment:
        front_end, is_spatial = self._front_end, self.n_features_in_ == 1
        enrollment, cut = Enrollment(front_end, count), self.windows(blocks, margin=0)
        for window, heard in map_stream(lambda w: (w, front_end.listen(w.samples)), cut):
            enrollment.add(window, heard)
            is_spatial = is_spatial or front_end.is_spatial(window.samples, heard.channels)
            self._monitor.step("window")
        if not is_spatial:
            raise ValueError(NOTHING_TO_SEPARATE_BY)
        if faulty := np.flatnonzero(~enrollment.works).tolist():
            warn(f"The channels {faulty} are dead or faulty, and are left out.")
        return enrollment

    def _checked_geometry(self, count: int | None) -> tuple[Array | None, Array | None]:
        if self.microphones is None:
            if self.directions is not None:
                raise ValueError("directions need microphones: give their positions in metres.")
            return None, None
        microphones = check_microphones(self.microphones, self.n_features_in_)
        if self.directions is None:
            return None, microphones
        directions = as_array(np.atleast_1d(to_host(self.directions)), ndim=[1], name="directions")
        if len(directions) > (count or MAX_TALKERS):
            raise ValueError(
                f"There are {len(directions)} directions for at most {count or MAX_TALKERS} "
                "tracks. Raise n_components, or give fewer."
            )
        return directions, microphones

    @applying
    def predict(self, X: Any) -> Array:
        """Say who speaks at each sample.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_channels)
            The recording, or a later one of the same people.

        Returns
        -------
        is_speaking : array of shape (n_samples, n_components), dtype bool
            Several talkers may speak at once.
        """
        return gathered(self._activity(self._blocks_of(X)), len(X))

    def predict_blocks(self, blocks: Iterable[Any]) -> Iterator[Array]:
        """Do as `predict` does, for a recording that is read piece by piece.

        Parameters
        ----------
        blocks : iterable of array-like of shape (n_samples, n_channels)
            Consecutive pieces of any lengths.

        Yields
        ------
        is_speaking : ndarray of shape (n_samples, n_components), dtype bool
            Consecutive pieces, cut at other places than the input.
        """
        check_is_fitted(self)
        return self._activity(self._checked(blocks))

    @applying
    def predict_proba(self, X: Any) -> Array:
        """Say how likely each talker is to speak at each sample.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_channels)
            The recording, or a later one of the same people.

        Returns
        -------
        probabilities : array of shape (n_samples, n_components)
            Above one half where `predict` is true. Each talker's stands alone.
        """
        pieces = (
            guide.spread(expit(CONFIDENCE * guide.odds, dtype=np.float32), w.own)
            for w, guide in self._guides(self._blocks_of(X))
        )
        return gathered(pieces, len(X))[:, : self.n_components_]

    def _activity(self, blocks: Iterable[Array]) -> Iterator[Array]:
        for window, guide in self._guides(blocks):
            yield guide.spread(guide.odds[:, : self.n_components_] > 0, window.own)

    def _guides(self, blocks: Iterable[Array]) -> Iterator[tuple[Window, Guide]]:
        return map_stream(lambda window: (window, self.guide(window)), self.windows(blocks))

    def windows(self, blocks: Iterable[Array], margin: int = MARGIN) -> Iterator[Window]:
        """Cut a recording as `guide` takes it.

        :meta private:
        """
        hop = self._front_end.framing.hop
        size = window_size(self.sample_rate_, self.n_features_in_, hop)
        return windows(blocks, size, margin * hop)

    def guide(self, window: Window, told: Timeline | None = None) -> Guide:
        """Say what separation needs to know of a window.

        :meta private:
        """
        front_end, heard = self._front_end, self._front_end.listen(window.samples)
        times = front_end.times(window.start, np.arange(len(heard.spectra)))
        settings = Settings(self.threshold, self.min_pause, self.track)
        return decode(self.profiles_, front_end, heard, settings, told and told.at(times))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.array_api_support = True
        return tags
