"""`AudioSeparator`: any recording in, one track for each talker out."""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import takewhile
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import clone
from sklearn.utils import Bunch

from .._arrays import Array, move_like, move_to, to_host
from .._base import applying, fitting
from .._parameters import check_option
from .._streams import Crossfade, Replay, Window, gathered, map_stream, replayable
from ..compose.blocks import peek
from ..compose.waveforms import (
    WaveformTransformer,
    check_seconds,
    in_blocks,
    sample_rate_of,
    with_default,
)
from ..diarization import Diarizer
from ..diarization.base import TurnEstimator, Turns
from ..diarization.turns import Timeline
from ..iva import AuxIVA
from ..synchronization import Synchronizer
from ..synchronization.clocks import as_heard, in_step
from .dereverberation import dereverberator_for
from .mixing import mixed, mixed_like
from .quality import energies, judge
from .separation import GuidedSeparator


class _Separated(NamedTuple):
    """Of one window."""

    tracks: Array
    own: slice
    active: Array  # of its own samples
    stop: int
    energies: Array


class AudioSeparator(TurnEstimator, WaveformTransformer):
    """Separate a recording into one track for each talker, with nothing to set.

    It puts the recorders in step with :class:`Synchronizer`, finds who speaks when with
    :class:`Diarizer`, and filters each stretch among those who speak in it. Where talkers are
    seldom alone, :class:`AuxIVA` parts them first. There may be more talkers than microphones.
    Tracks have the length and the timing of the first channel, and come loudest first. Recordings
    of any length are handled half a minute at a time.

    Parameters
    ----------
    n_components : int or "auto", default="auto"
        Number of tracks. With fewer than there are talkers, the loudest are returned.
    sample_rate : float, optional
        In Hz. Without it, 16 kHz is assumed unless the sound is clearly too slow for that.
    dereverberate : bool, default=False
        Whether to take away late echo first, with :class:`WPE`. This works on one channel too.
    directions : array-like of shape (n_directions,), optional
        Rough azimuths of talkers, in degrees anticlockwise from the x axis. Direction k gives track
        k, and other talkers follow. It needs `microphones`.
    microphones : array-like of shape (n_channels, 3), optional
        Their positions in metres. Give `sample_rate` too, unless it is 16 kHz.
    track : bool, default=True
        Whether to listen for seats that the fit did not hear.
    reference_channel : int or "auto", default="auto"
        The microphone whose sound the tracks get. "auto" is the first healthy one, except for a
        talker whom another hears far better.
    separator : AuxIVA, optional
        The filter for crowded talk, whose `n_components` and `reference_channel` are set here.
    frame_seconds : float, optional
        The length of that filter's frames; by default from 0.2 to 0.5, as the talk allows.
    diarizer : Diarizer, optional
        To tune or replace that stage. Parameters above that are not at their defaults override its
        own. Any estimator will do whose ``predict`` gives booleans as :meth:`activity` does.
    synchronize : bool, default=True
        Whether the channels may come from several recorders.

    Attributes
    ----------
    n_components_ : int
        Number of tracks. An empty room has none.
    talkers_ : list of int or str
        The tracks' numbers, or their names if `fit` was given turns with names.
    quality_ : ndarray of shape (n_components,)
        An estimate of each track's ratio of talker to everything else, in dB.
    stages_ : Bunch
        The fitted stages, in order: ``synchronizer`` and ``dereverberator`` if they were asked
        for, ``diarizer`` and ``separator``.
    directions_ : ndarray of shape (n_components,)
        With `microphones`: each talker's azimuth at the start, from 0 to 360 degrees. Microphones
        in a line cannot tell its sides apart. They give the side of larger y, or of `directions`.
    reference_channels_ : ndarray of shape (n_components,)
        The microphone at which each talker is rendered.
    offsets_ : ndarray of shape (n_channels,)
        How many seconds later than the first channel's recorder each one started.
    drifts_ : ndarray of shape (n_channels,)
        How much faster each channel's clock runs, in parts per million.
    sample_rate_ : float
        The rate that was given or assumed.
    n_features_in_ : int
        Number of channels.

    Examples
    --------
    >>> from sklearn_cbss import AudioSeparator
    >>> from sklearn_cbss.datasets import make_conversation
    >>> from sklearn_cbss.metrics import si_sdr
    >>> talk = make_conversation(3, duration=20, random_state=0)
    >>> tracks = AudioSeparator(sample_rate=talk.sample_rate).fit_transform(talk.data)
    >>> tracks.shape, si_sdr(talk.sources, tracks) > 15
    ((320000, 3), True)
    """

    def __init__(
        self,
        n_components: int | str = "auto",
        *,
        sample_rate: float | None = None,
        dereverberate: bool = False,
        directions: Any = None,
        microphones: Any = None,
        track: bool = True,
        reference_channel: int | str = "auto",
        separator: AuxIVA | None = None,
        frame_seconds: float | None = None,
        diarizer: Any = None,
        synchronize: bool = True,
    ) -> None:
        self.n_components = n_components
        self.sample_rate = sample_rate
        self.dereverberate = dereverberate
        self.directions = directions
        self.microphones = microphones
        self.track = track
        self.reference_channel = reference_channel
        self.separator = separator
        self.frame_seconds = frame_seconds
        self.diarizer = diarizer
        self.synchronize = synchronize

    def set_params(self, **params: Any) -> Self:
        """Set parameters; those of the default separator and diarizer too.

        Parameters
        ----------
        **params : dict
            Such as ``separator__source_model="nmf"`` or ``diarizer__threshold=0.05``.

        Returns
        -------
        self : AudioSeparator
            The estimator.
        """
        params = with_default(self, params, "diarizer", Diarizer)
        return super().set_params(**with_default(self, params, "separator", AuxIVA))

    @fitting
    def fit_transform(self, X: Any, y: Any = None, turns: Turns = None) -> Array:
        """Fit and separate, in less time than the two calls take.

        Parameters
        ----------
        X, y, turns : see fit
            The recording, and perhaps who speaks when.

        Returns
        -------
        tracks : array of shape (n_samples, n_components)
            In the precision of X.
        """
        blocks, n_samples = self._whole(X)
        told, sums = self._fit_stages(blocks, turns), list[Array]()
        tracks = gathered((piece[0] for piece in self._pieces(blocks, told, sums)), n_samples)
        self.quality_ = judge(sum(sums), self.talkers_)
        return self._placed(tracks, blocks[0])

    def _fit(self, recording: Iterable[Array], n_samples: int | None, turns: Turns = None) -> Self:
        with replayable(recording) as recording:
            told = self._fit_stages(recording, turns)
            cut = self._diarizer.windows(self._prepared(recording))
            early = takewhile(lambda window: window.start <= self._moments.max(), cut)
            separated = map_stream(
                partial(self._separated, told=told), filter(self._is_judged, early)
            )
            self.quality_ = judge(sum(part.energies for part in separated), self.talkers_)
        return self

    def _fit_stages(self, recording: Iterable[Array], turns: Turns) -> Timeline | None:
        told = None if turns is None else Timeline(turns)
        check_option(self.dereverberate, "dereverberate", [True, False])
        check_option(self.synchronize, "synchronize", [True, False])
        head = peek(recording)[0]
        self.sample_rate_ = rate = sample_rate_of(head, self.sample_rate, self.microphones)
        if told is not None:
            check_seconds(rate, self.sample_rate)
        if head.shape[1] == 1 and not (self.dereverberate and self.n_components in ("auto", 1)):
            raise ValueError(
                "X has one channel (n_features=1), and separation needs at least two. With "
                "dereverberate=True, one channel gives one drier track."
            )
        separator = GuidedSeparator(**self._given(GuidedSeparator())).checked(head.shape[1])
        self.stages_, filters = Bunch(), dict[str, Any]()
        if self.synchronize:
            filters["synchronizer"] = Synchronizer(sample_rate=rate)
        if self.dereverberate:
            filters["dereverberator"] = dereverberator_for(head, rate)
        del head
        for name, stage in filters.items():
            with self._monitor.stage(name, stage):
                self.stages_[name] = stage.fit_blocks(self._prepared(recording))

        diarizer = Diarizer() if self.diarizer is None else clone(self.diarizer)
        self._diarizer = diarizer.set_params(**self._given(diarizer))
        if type(diarizer) is not Diarizer:  # its turns are taken as if they had been given
            self._diarizer = Diarizer(**self._given(Diarizer()))
            X = np.vstack(list(self._prepared(recording)))
            told = told or Timeline.from_activity(diarizer.fit(X).predict(X), rate)
        with self._monitor.stage("diarizer", self._diarizer):
            self._diarizer.fit_blocks(self._prepared(recording), told)
        talkers = self._diarizer.profiles_.talkers
        self.stages_.update(diarizer=diarizer, separator=separator.fit(talkers))

        self.talkers_, self._moments = self._diarizer.talkers_, rate * talkers.moments
        self.n_components_ = self._n_features_out = len(self.talkers_)
        self.reference_channels_ = separator.reference_channels_[: self.n_components_]
        clocks, zeros = filters.get("synchronizer"), np.zeros(self.n_features_in_)
        self.offsets_ = clocks.offsets_ if clocks else zeros
        self.drifts_ = clocks.drifts_ if clocks else zeros
        return told

    def _given(self, stage: Any) -> dict[str, Any]:
        """The parameters that a stage shares with this estimator, and that the caller has set."""
        values = self.get_params(deep=False) | {"sample_rate": self.sample_rate_}
        if self.n_features_in_ == 1:
            values["n_components"] = 1
        defaults = type(self)().get_params(deep=False)
        shared = stage.get_params(deep=False).keys() & values.keys()
        return {name: values[name] for name in shared if repr(values[name]) != repr(defaults[name])}

    @property
    def directions_(self) -> Array:
        return self._diarizer.directions_

    @applying
    def transform(self, X: Any, turns: Turns = None) -> Array:
        """Separate.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_channels)
            The recording, or a later one of the same people on the same microphones.
        turns : iterable of (start, end, talker), optional
            Who speaks when in X; by default it is found.

        Returns
        -------
        tracks : array of shape (n_samples, n_components)
            In the precision of X.
        """
        return self._separate(next(self._checked([X])), turns)

    def transform_blocks(self, blocks: Iterable[Any], turns: Turns = None) -> Iterator[Array]:
        """Separate a recording that is read piece by piece, with the same result as `transform`.

        Parameters
        ----------
        blocks : iterable of array-like of shape (n_samples, n_channels)
            Consecutive pieces of any lengths.
        turns : iterable of (start, end, talker), optional
            As in `transform`.

        Yields
        ------
        tracks : array of shape (n_samples, n_components)
            Consecutive pieces, cut at other places than the input.
        """
        return (tracks for tracks, _ in self.separate_blocks(blocks, turns))

    def separate_blocks(
        self, blocks: Iterable[Any], turns: Turns = None
    ) -> Iterator[tuple[Array, Array]]:
        """Give tracks and activity together, from one pass over a recording.

        Parameters
        ----------
        blocks, turns : see transform_blocks
            The recording, and perhaps who speaks when.

        Yields
        ------
        tracks, is_speaking : arrays of shape (n_samples, n_components)
            Consecutive pieces of what `transform` and `activity` return.
        """
        for like, checked in self._later_blocks(blocks):
            for tracks, active in self._pieces(*self._with_turns(checked, turns)):
                yield move_to(tracks, like), move_to(active, like)

    @applying
    def activity(self, X: Any) -> Array:
        """Find who speaks when. It needs no separation.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_channels)
            The recording.

        Returns
        -------
        is_speaking : ndarray of shape (n_samples, n_components), dtype bool
            Several talkers may be active at once. A short pause is part of a turn.
        """
        return gathered(self._activity(self._blocks_of(X)), len(X))

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Name the tracks.

        Parameters
        ----------
        input_features : array-like of str, optional
            Only checked against the names seen in `fit`.

        Returns
        -------
        names : ndarray of shape (n_components,)
            The talkers' names, or else ``audioseparator0``, ``audioseparator1`` and so on.
        """
        numbered = super().get_feature_names_out(input_features)
        return np.array(
            [n if isinstance(n, str) else k for n, k in zip(self.talkers_, numbered)], object
        )

    def _prepared(self, blocks: Iterable[Array]) -> Iterable[Array]:
        """On the host, and through the fitted stages that come before the diarizer."""
        filters = [s for s in self.stages_.values() if isinstance(s, WaveformTransformer)]

        def read() -> Iterator[Array]:
            prepared: Iterator[Array] = map(to_host, blocks)
            for stage in filters:
                prepared = stage.transform_blocks(prepared)
            return prepared

        return Replay(read)

    def _with_turns(
        self, blocks: Iterable[Array], turns: Turns
    ) -> tuple[Iterable[Array], Timeline | None]:
        if turns is not None:
            check_seconds(self.sample_rate_, self.sample_rate)
            return blocks, Timeline(turns, self.talkers_)
        if self.stages_.diarizer is self._diarizer:
            return blocks, None
        blocks = [np.array(to_host(block)) for block in blocks]
        active = self.stages_.diarizer.predict(np.vstack(list(self._prepared(blocks))))
        return blocks, Timeline.from_activity(active, self.sample_rate_, self.talkers_)

    def _activity(self, blocks: Iterable[Array]) -> Iterable[Array]:
        blocks = self._prepared(blocks)
        if self.stages_.diarizer is self._diarizer:
            return self._diarizer.predict_blocks(blocks)
        return [self.stages_.diarizer.predict(np.vstack(list(blocks)))]

    def _is_judged(self, window: Window) -> bool:
        """For `quality_`: the first window, and those in which somebody is first heard."""
        moments = self._moments - window.start
        return bool(((moments >= window.own.start) & (moments < window.own.stop)).any())

    def _separated(self, window: Window, told: Timeline | None) -> _Separated:
        guide, count = self._diarizer.guide(window, told), self.n_components_
        channels = self.stages_.separator.reference_channels_[guide.owners[:count]]
        tracks = self.stages_.separator.separate(window.samples, guide)[:, :count]
        sums = energies(tracks, window.samples[:, channels]) if self._is_judged(window) else 0
        if self.synchronize:
            clocks = self.stages_.synchronizer.clocks_
            tracks = as_heard(tracks, window.start, clocks, channels, self.sample_rate_)
        active = guide.spread(guide.odds[:, :count] > 0, window.own)
        return _Separated(tracks, window.own, active, window.start + len(tracks), sums)

    def _pieces(
        self, blocks: Iterable[Array], told: Timeline | None, sums: list[Array] | None = None
    ) -> Iterator[tuple[Array, Array]]:
        """Tracks and activity; and for each window an entry in `sums`."""
        cut, fade = self._diarizer.windows(self._prepared(blocks)), Crossfade(self.sample_rate_)
        for part in map_stream(partial(self._separated, told=told), cut):
            if sums is not None:
                sums.append(part.energies)
            yield fade.join(part.tracks, part.own), part.active
        if told is not None:
            told.check_within(part.stop / self.sample_rate_)

    def _separate(self, X: Array, turns: Turns = None) -> Array:
        blocks, told = self._with_turns(in_blocks(X), turns)
        if told is not None:
            told.check_within(len(X) / self.sample_rate_)
        return move_like(gathered((piece[0] for piece in self._pieces(blocks, told)), len(X)), X)

    def _separate_blocks(self, blocks: Iterable[Array]) -> Iterator[Array]:
        return (piece[0] for piece in self._pieces(*self._with_turns(blocks, None)))

    def _mix(self, sources: Array, original: tuple[Array, Array] | None) -> Array:
        clocks, tracks = self.stages_.get("synchronizer"), to_host(sources)
        if original is None:
            responses = self._diarizer.profiles_.talkers.responses[: self.n_components_]
            channels = mixed(tracks, responses, self.reference_channels_)
        else:
            recording, separated = map(to_host, original)
            if clocks:
                recording = gathered(in_step(in_blocks(recording), clocks.clocks_), len(tracks))
            channels = mixed_like(tracks, separated, recording, self.sample_rate_)
        if clocks:
            channels = gathered(in_step(in_blocks(channels), clocks.clocks_.inverse()), len(tracks))
        return move_like(channels, sources)
