"""The pass over a recording that learns its seats and voices, and whose they are."""

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np

from .._arrays import Array
from .._parameters import MAX_TALKERS
from .._streams import Window
from ..spatial.seats import Seats
from .clustering import Segments, cluster, follow_turns
from .front_end import FrontEnd, Heard
from .pairs import Pieces
from .profiles import Profiles, Talkers
from .speech import CLEAR, Traits, traits_of
from .turns import Timeline
from .voices import N_FEATURES, voice_features, whitener_of

#: A segment has the clear frames of one seat within the first many seconds. How much a voice varies
#: is measured within the second many, in which a seat seldom has two.
SEGMENT_SECONDS, VOICE_SECONDS = 1.0, 6.0
#: A talker has this many seconds of clear frames, or in a short recording this fraction of all.
MIN_SECONDS, MIN_FRACTION = 0.5, 0.08
N_RESPONSE_FRAMES = 32


class _Segment(NamedTuple):
    time: float
    place: int
    n_frames: int
    features: Array
    powers: Array  # (n_channels,)


class Enrollment:
    """It keeps a few hundred bytes for each second of speech, and no sound."""

    def __init__(self, front_end: FrontEnd, count: int | None) -> None:
        self.count = count
        self.front_end, self.seats = front_end, Seats.none(len(front_end.microphones))
        self.n_samples, self.works = 0, np.zeros(len(front_end.gains), bool)
        self._segments: list[_Segment] = []
        self._scatter = np.zeros((N_FEATURES, N_FEATURES))
        #: For each seat: its traits times their frames, its nearest microphone, and its response.
        self._sums: dict[int, list[Any]] = {}
        self._pieces: dict[int, Pieces] = defaultdict(Pieces)

    def add(self, window: Window, heard: Heard) -> None:
        self.n_samples += len(window.samples)
        self.works |= heard.channels
        onsets, front_end = heard.onsets, self.front_end
        self.seats, fits = self.seats.listening_to(
            onsets, at_least=bool(self.count) and onsets.sizes.any()
        )
        frames, places = self.seats.clear_frames(fits)
        seats, features = self.seats.labels[places], voice_features(onsets, frames)
        times = front_end.times(window.start, frames)
        channels = heard.spectra.transpose(2, 0, 1)[:, frames]
        powers = np.vecdot(channels, channels).real * (heard.channels / front_end.gains**2)[:, None]
        for seat, traits in traits_of(onsets, self.seats, fits, features).items():
            own = np.flatnonzero(seats == seat)
            for rows in _periods(own, times, VOICE_SECONDS) if traits.speechiness > 0 else ():
                deviations = features[rows] - features[rows].mean(0)
                self._scatter += deviations.T @ deviations
            for rows in _periods(own, times, SEGMENT_SECONDS):
                place = int(np.bincount(places[rows]).argmax())
                summary = len(rows), features[rows].mean(0), powers[:, rows].sum(1)
                self._segments.append(_Segment(times[rows].mean(), place, *summary))
            self._pieces[seat].add(onsets, frames[own], times[own], features[own])
            sums = self._sums.setdefault(seat, [0, powers[:, own].sum(1).argmax(), 0])
            some = channels[:, own[:: 1 + len(own) // N_RESPONSE_FRAMES]]
            sums[0] += len(own) * np.array(traits)
            sums[2] += (some * some[sums[1]].conj()).sum(1)

    def profiles(self, told: Timeline | None) -> Profiles:
        """Talkers come loudest first, unless their turns are `told`."""
        front_end, n_seats = self.front_end, self.seats.n_seats
        rows = sorted(self._segments, key=lambda segment: segment.time)
        times = np.array([row.time for row in rows])
        places = np.array([row.place for row in rows], int)
        n_frames = np.array([row.n_frames for row in rows], int)
        features = np.reshape([row.features for row in rows], (-1, N_FEATURES))
        powers = np.reshape([row.powers for row in rows], (-1, len(front_end.gains)))
        seats, seconds = self.seats.labels[places], n_frames * front_end.hop_seconds
        traits = np.zeros((len(Traits._fields), n_seats))
        for seat, sums in self._sums.items():
            traits[:, seat] = sums[0] / n_frames[seats == seat].sum()
        kinds = Traits(*traits)
        covariance = self._scatter / max(1, n_frames[kinds.speechiness[seats] > 0].sum())
        whitener = whitener_of(covariance)
        segments = Segments(seats, seconds, features @ whitener)
        if told is None:
            members = _members(segments, self.seats.moves(), kinds, self.count)
        else:
            labels = follow_turns(segments, told.at(times))
            members = labels == np.arange(len(told.names) + 1)[:, None]

        weights = members * seconds
        stays = weights @ (seats[:, None] == np.arange(n_seats))
        means = weights / (weights.sum(1, keepdims=True) + 1e-9)
        voices, coverage = means @ segments.voices, means @ (powers > 0)
        moments = np.zeros(len(members))
        delays = np.zeros((len(members), len(front_end.microphones)))
        responses = np.zeros((len(members), len(self.works), front_end.framing.n_bins), "F")
        levels = front_end.gains.min() / front_end.gains[:, None]
        for talker in np.flatnonzero(members.any(1)):
            clear = np.flatnonzero(weights[talker] >= np.median(seconds[members[talker]]))
            delays[talker] = self.seats.places.microphone_delays(places[clear[0]])
            moments[talker] = times[clear[0]]
            responses[talker] = self._sums[stays[talker].argmax()][2] * levels
        talkers = Talkers(stays, voices, delays, responses, members @ powers, coverage, moments)
        profiles = Profiles(self.seats, kinds.is_note, talkers, whitener)
        return profiles if told else self._with_pairs(profiles)

    def _with_pairs(self, profiles: Profiles) -> Profiles:
        """Part those who turn out to be two, in a seat that no other talker had; and sort all."""
        stays = profiles.talkers.stays[:-1]
        for talker in reversed(range(len(stays))):  # so that a new row moves none of the rest
            seat = stays[talker].argmax()
            has_room = len(profiles.talkers.stays) <= (self.count or MAX_TALKERS)
            if has_room and (stays[:, seat] > 0).sum() == 1 and not profiles.are_notes[seat]:
                halves = self._pieces[seat].halves(self.front_end.hop_seconds)
                profiles = profiles.parted(talker, halves) if halves else profiles
        return profiles.in_order(np.argsort(-profiles.talkers.powers[:-1].max(1), kind="stable"))


def _periods(rows: Array, times: Array, seconds: float) -> list[Array]:
    return np.split(rows, np.flatnonzero(np.diff(times[rows] // seconds)) + 1)


def _members(segments: Segments, moves: Array, kinds: Traits, count: int | None) -> Array:
    """Which segments are each talker's, and in a last row which are noise."""
    stays = np.bincount(segments.seats, segments.seconds, len(moves))
    is_wanted = kinds.is_speech | kinds.is_note
    least = min(MIN_SECONDS, MIN_FRACTION * stays[is_wanted].sum())
    if not (stays[kinds.is_speech] > least).any():  # music, in which drums count too
        is_wanted = ~kinds.is_steady
    # Whoever asks for more tracks than there are voices gets the sounds that are most like one.
    likeliest = np.argsort(is_wanted + 0.5 * kinds.is_steady - stays / (2 + 2 * stays.sum()))
    spare = likeliest[: max(0, (count or 0) - is_wanted.sum())]
    is_wanted[spare] |= ~kinds.is_steady[spare]
    if count and not is_wanted.any() and len(stays):
        is_wanted[kinds.speechiness.argmax()] = True
    labels = np.full(len(segments.seats), -1)
    for kind in kinds.is_note, ~kinds.is_note:  # a note's few onsets show no voice to go by
        rows, n_before = (is_wanted & kind)[segments.seats], labels.max(initial=-1) + 1
        n_left = count and max(1, count - n_before)
        labels[rows] = n_before + cluster(Segments(*(p[rows] for p in segments)), moves, n_left)
    members = labels == np.arange(labels.max(initial=-1) + 1)[:, None]
    totals = members @ segments.seconds
    is_clear = members @ (kinds.speechiness > CLEAR)[segments.seats]
    is_note = members @ kinds.is_note[segments.seats]
    is_talker = totals > least * np.where(is_note, 1 / 3, 2 - is_clear)
    is_talker[np.argsort(-totals)[: count or 0]] = True
    return np.vstack([members[is_talker], ~members[is_talker | is_clear].any(0)])
