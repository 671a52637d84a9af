"""Who speaks when in one window, given who is there."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.ndimage import grey_closing, maximum_filter1d

from .._arrays import Array
from .._matching import viterbi
from ..masking.onsets import separate_seats
from ..spatial.seats import Seats
from ..spatial.tdoa import Onsets
from .activity import NEARBY_FRAMES, margins, presence
from .front_end import FrontEnd, Heard
from .guide import Guide
from .profiles import Profiles
from .speech import HIDDEN, is_voiced, traits_of
from .turns import runs
from .voices import same_voice_odds, voice_features

#: The log odds against a change of talker at a seat.
CHANGE = 8.0
#: In seconds. A seat stays active through such a pause, in which another talker may take it over.
HANDOVER = 0.3
#: A word that is lost harms more than one that leaks, so separation takes in turns this unlikely.
DOUBT = -0.5
#: How sharply a seat goes to the talker in whose given turns it is heard.
AFFINITY = 8.0
#: Whoever is heard from a seat for this fraction of their solo turns has a full share in it.
OWN_SEAT = 0.5


class Settings(NamedTuple):
    threshold: float
    min_pause: float
    track: bool


def decode(
    profiles: Profiles, front_end: FrontEnd, heard: Heard, settings: Settings, told: Array | None
) -> Guide:
    """`told` says who speaks in each frame, roughly."""
    onsets, seats = heard.onsets, profiles.seats
    if settings.track:
        seats, fits = seats.listening_to(onsets)
    else:
        fits = onsets.fits(seats.places)
    masks, counts = separate_seats(onsets, seats, fits)
    shares = presence(counts[:, :-1], counts.sum(1))
    odds = margins(shares - settings.threshold)
    # A note is heard to begin, and may then sound at any time.
    notes = np.flatnonzero(profiles.are_notes)
    odds[:, notes[shares.max(0)[notes] > 0.5]] = 1
    frames, places = seats.clear_frames(fits)
    is_vague = told is None and _is_vague(profiles, onsets, frames)
    if told is None:
        may_speak = odds > DOUBT
        may_speak[:, seats.labels[places]] |= is_vague
        talkers = _name_turns(profiles, front_end, onsets, seats, fits, may_speak)
        owners = np.arange(len(profiles.talkers.stays))
        if not is_vague:
            _drop_claps(talkers, onsets, noise=len(owners) - 1)
        odds = np.where(talkers[..., None] == owners[:-1], odds[..., None], -2).max(1, initial=-2)
        if profiles.are_together:
            odds[:] = odds.max(1, keepdims=True)
        odds = _without_pauses(odds, max(1, round(settings.min_pause / front_end.hop_seconds)))
    else:
        talkers, masks, owners = _follow_turns(profiles, told, masks, shares, odds > 0)
        odds = np.where(told, np.inf, -np.inf)
    used = (talkers >= 0).any(0)
    by_frame = talkers[:, used], masks[:, used], onsets.power, odds
    return Guide(*by_frame, front_end.framing.hop, heard.channels, owners, is_vague)


def _is_vague(profiles: Profiles, onsets: Onsets, frames: Array) -> bool:
    """Several talkers seem to be in one place, or noise hides much of the talk.

    Among more than two, even poor turns are a better guide than none.
    """
    were_heard = profiles.talkers.stays[:-1].any(1)
    is_hidden = len(were_heard) <= 2 and len(frames) > 0 and onsets.rise(frames) < HIDDEN
    return is_hidden or were_heard.sum() == 1 < len(were_heard)


def _without_pauses(odds: Array, n_frames: int) -> Array:
    padded = np.pad(odds, [(n_frames, n_frames), (0, 0)], constant_values=-2)
    return grey_closing(padded, (n_frames, 1))[n_frames:-n_frames]


def _name_turns(
    profiles: Profiles,
    front_end: FrontEnd,
    onsets: Onsets,
    seats: Seats,
    fits: Array,
    active: Array,
) -> Array:
    """At each seat, the likeliest series of talkers: who sat there, unless the voice differs."""
    frames, places = seats.clear_frames(fits)
    features, clear_seats = voice_features(onsets, frames), seats.labels[places]
    stays, voices = profiles.talkers.stays, profiles.talkers.voices[:-1]
    has_sat, known = stays > 0, stays[:-1].sum(1) + 1e-3
    distances = np.where(has_sat, seats.moves()[:, None, : stays.shape[1]], 1).min(2, initial=1)
    are_new = distances.min(1) > 0
    traits = traits_of(onsets, seats, fits, features) if are_new[clear_seats].any() else {}
    talkers, turns = np.full(active.shape, -1), runs(active)
    for seat in sorted({seat for seat, _ in turns}):
        is_own, is_new = clear_seats == seat, are_new[seat]
        is_noise = distances[seat, -1] == 0 < distances[seat, :-1].min(initial=1)
        if is_new and is_own.any():
            is_noise = not traits[seat].is_speech
        if is_noise or not len(voices):
            talkers[active[:, seat], seat] = len(voices)
            continue
        spans = [span for at, span in turns if at == seat]
        if (distances[seat, :-1] == 0).sum() > 1:
            spans = _cut_at_pauses(spans, frames[is_own], HANDOVER / front_end.hop_seconds)
        scores = np.zeros((len(spans), len(voices)))
        for row, span in zip(scores, spans):
            if len(own := features[is_own & (frames >= span.start) & (frames < span.stop)]):
                differences = own.mean(0) @ profiles.whitener - voices
                row += same_voice_odds(differences, len(own) * front_end.hop_seconds, known)
            if is_new:  # nobody speaks from two seats at once
                busy = (talkers[span, :, None] == np.arange(len(voices))).any(1).sum(0)
                row -= CHANGE * front_end.hop_seconds * busy * distances[seat, :-1]
        for span, talker in zip(spans, viterbi(scores, -CHANGE * distances[seat, :-1], CHANGE)):
            talkers[span, seat] = talker
    for pair in profiles.pairs:
        pair.rename(talkers, frames, clear_seats, features)
    return talkers


def _cut_at_pauses(spans: list[slice], heard: Array, least: float) -> list[slice]:
    """Just before each frame that is `heard` after a pause of at `least` so many."""
    cuts = heard[1:][np.diff(heard) > least] - 2
    return [
        slice(*edges)
        for span in spans
        for edges in pairwise(
            [span.start, *cuts[(cuts > span.start + least) & (cuts < span.stop)], span.stop]
        )
    ]


def _drop_claps(talkers: Array, onsets: Onsets, noise: int) -> None:
    """Amid a noise, a turn needs a vowel: some claps come from a talker's seat too."""
    is_noisy = maximum_filter1d((talkers == noise).any(1), NEARBY_FRAMES)
    for seat, span in runs(talkers >= 0):
        if is_noisy[span].mean() > 0.5 and not is_voiced(onsets, span):
            talkers[span, seat] = noise


def _follow_turns(
    profiles: Profiles, told: Array, masks: Array, shares: Array, is_heard: Array
) -> tuple[Array, Array, Array]:
    """A column for each talker, who also gets what their seat adds to their turns; and one more."""
    n_rows = len(profiles.talkers.stays)
    stays = _widened(profiles.talkers.stays, shares.shape[1])
    within = _widened(shares.T @ told / (shares.sum(0)[:, None] + 1), n_rows, 0.4)
    scores = within + 0.2 * (stays > 0).T
    alone = shares.T @ _widened(told & (told.sum(1, keepdims=True) == 1), n_rows)
    is_theirs = alone > OWN_SEAT * alone.sum(0) + NEARBY_FRAMES / 2
    affinities = np.exp(AFFINITY * np.where(is_theirs, scores.max(1, keepdims=True), scores))
    affinities /= affinities.sum(1, keepdims=True)
    active = _widened(told, n_rows) | is_heard @ (affinities > 0.8)
    weights = active[..., None] * affinities.T
    weights /= weights.sum(1, keepdims=True) + 0.05
    masks = weights.astype(np.float32) @ masks + np.float32(0.02) * active[..., None]
    sitters = (shares.sum(0) * affinities.T) @ (stays > 0).T + 1e-3 * np.eye(len(stays))
    return np.where(active, np.arange(len(stays)), -1), masks, sitters.argmax(1)


def _widened(table: Array, width: int, value: float = 0) -> Array:
    return np.pad(table, [(0, 0), (0, width - table.shape[1])], constant_values=value)
