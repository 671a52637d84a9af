"""Following talkers who walk or change seats: the best path of each through a set of places.

A path earns the evidence of the frames that it explains better than the other talkers do. It may
step to a place nearby, or jump to any, but only to where somebody is clearly heard. A jump needs a
place that falls silent and one that was silent, so that it cannot lead to another talker.
Evidence is in units of what the clearest talker usually has in one step of time.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .._arrays import Array
from .onsets import CHANCE_FIT, Onsets
from .talkers import evidence_of, find_talkers, is_talker

STEP_SECONDS, PROPOSALS_PER_STEP, MAX_PROPOSALS = 0.5, 8, 480
#: Places are near if their phases are at least this alike.
NEAR = 0.4
#: What a step and a jump cost, and what either costs more for each unit of unlikeness.
STEP_COST, JUMP_COST, DISTANCE_COST = 0.05, 1.5, 0.5
#: Chance gives this much evidence. A path moves only to a place that has as much again, and this
#: fraction of the best that any has.
BY_CHANCE, CLEAREST = 0.07, 0.7
#: Within this time of a jump, its places have at most this fraction of their evidence on the wrong
#: side of it, and this much more.
SILENT_SECONDS, SILENT_FRACTION, SILENT_SLACK = 10.0, 0.3, 0.6


class Tracks(NamedTuple):
    delays: Array  # (n_steps, n_talkers, n_microphones)
    evidence: Array  # (n_steps, n_talkers)
    fits: Array  # of each of the onsets' frames, to the talker who fits it best


def survey(onsets: Onsets, n_steps: int, expected: int | None) -> tuple[slice, Array]:
    """The first steps in which nobody moves, and the delays of all who are clearly heard.

    A new seat is a new talker, which is the lesser fault, unless fewer are `expected`.
    """
    seats = find_talkers(onsets, None)
    fits = onsets.fits(seats)
    margins = np.maximum(fits - CHANCE_FIT, 0)
    leading, seated = evidence_of(onsets, margins[0]), evidence_of(onsets, margins.max(0))
    if expected or np.triu(onsets.likeness(seats, seats), 1).max() > NEAR:
        for n_talkers in range(expected or 1, len(seats)):
            places = _Places(onsets, seats[:n_talkers], n_steps, may_jump=n_talkers == expected)
            tracks = places.tracks_from_anywhere()
            if any(is_talker(onsets, np.maximum(fit - tracks.fits, 0), leading) for fit in fits):
                continue
            # A walk passes between the seats, and so explains more than they do.
            if n_talkers == expected or evidence_of(onsets, tracks.fits - CHANCE_FIT) > seated:
                return next(_sittings(onsets, tracks))
    return slice(0, n_steps), seats


def follow(onsets: Onsets, n_steps: int, delays: Array) -> Iterator[tuple[slice, Array]]:
    """Each run of steps in which nobody moves, and the delays of talkers who began at `delays`."""
    return _sittings(onsets, _Places(onsets, delays, n_steps, may_jump=True).tracks_from_seats())


def _sittings(onsets: Onsets, tracks: Tracks) -> Iterator[tuple[slice, Array]]:
    start, (n_steps, n_talkers) = 0, tracks.evidence.shape
    for stop in range(1, n_steps + 1):
        if stop == n_steps or not onsets.are_same(tracks.delays[start], tracks.delays[stop]):
            clearest = start + tracks.evidence[start:stop].argmax(0)
            yield slice(start, stop), tracks.delays[clearest, range(n_talkers)]
            start = stop


class _Places:
    """The seats and the places that the frames propose. A path holds an index for each step."""

    def __init__(self, onsets: Onsets, seats: Array, n_steps: int, may_jump: bool) -> None:
        self.steps = np.minimum(onsets.times // STEP_SECONDS, n_steps - 1).astype(int)
        self.delays = np.vstack([seats, _proposals(onsets, self.steps)])
        self.seated = {talker: np.full(n_steps, talker) for talker in range(len(seats))}
        self.fits = onsets.fits(self.delays)
        self.sizes = (self.steps[:, None] == np.arange(n_steps)) * onsets.sizes[:, None]
        peaks = (np.maximum(self.fits - CHANCE_FIT, 0) ** 2 @ self.sizes).max(0)
        self.sizes /= np.average(peaks, weights=np.sqrt(peaks) + 1e-9) + 1e-9
        distances = 1 - onsets.likeness(self.delays, self.delays)
        self.step_costs = DISTANCE_COST * distances + np.where(
            distances < 1 - NEAR, STEP_COST, np.inf
        )
        self.jump_costs = DISTANCE_COST * distances + (JUMP_COST if may_jump else np.inf)

    def tracks_from_seats(self) -> Tracks:
        """Whoever chooses first may take another's new seat, so each gets to be the first."""
        trials = [self._settled(self.seated, first, is_free=False) for first in self.seated]
        return max(trials, key=lambda trial: trial[0])[1]

    def tracks_from_anywhere(self) -> Tracks:
        """Two of the seats may be one talker's, so the last two are also chosen afresh."""
        first = max(0, len(self.seated) - 2)
        starts = [self.seated, {talker: self.seated[talker] for talker in range(first)}]
        trials = [self._settled(paths, first, is_free=True) for paths in starts]
        return max(trials, key=lambda trial: trial[0])[1]

    def _settled(self, paths: dict[int, Array], first: int, is_free: bool) -> tuple[float, Tracks]:
        """Each path in turn given the others, twice over; and the score of all."""
        paths, talkers, costs = dict(paths), list(self.seated), {}
        for talker in np.roll(2 * talkers, -first):
            scores = np.where(is_free | (np.arange(len(self.delays)) == talker), 0, -np.inf)
            paths[talker], costs[talker] = self._best_path(self._evidence(paths, talker), scores)
        ordered = np.column_stack([paths[talker] for talker in talkers])
        evidence = np.hstack(
            [np.take_along_axis(self._evidence(paths, k), ordered[:, [k]], 1) for k in talkers]
        )
        tracks = Tracks(self.delays[ordered], evidence, self._best_fits(list(paths.values())))
        return evidence.sum() - sum(costs.values()), tracks

    def _best_fits(self, paths: list[Array]) -> Array:
        frames = np.arange(len(self.steps))
        return np.max(
            [self.fits[path[self.steps], frames] for path in paths], 0, initial=CHANCE_FIT
        )

    def _evidence(self, paths: dict[int, Array], talker: int) -> Array:
        """``(n_steps, n_places)``. The root gives a faint talker a say beside a loud one."""
        others = self._best_fits([path for other, path in paths.items() if other != talker])
        evidence = np.maximum(self.fits - others, 0) ** 2 @ self.sizes
        return np.maximum(np.sqrt(evidence.T) - BY_CHANCE, 0)

    def _best_path(self, evidence: Array, scores: Array) -> tuple[Array, float]:
        """Viterbi's algorithm, from the `scores` at the start; and what the path's moves cost."""
        n_steps, n_places = evidence.shape
        steps, reach = np.arange(n_steps), round(SILENT_SECONDS / STEP_SECONDS)
        totals = np.pad(evidence.cumsum(0), [(1, 0), (0, 0)])
        past = totals[steps] - totals[np.maximum(steps - reach, 0)]
        future = totals[np.minimum(steps + reach, n_steps)] - totals[steps]
        may_leave = future < SILENT_FRACTION * past + SILENT_SLACK
        may_enter = past < SILENT_FRACTION * future
        is_clear = evidence > np.maximum(BY_CHANCE, CLEAREST * evidence.max(1, keepdims=True))

        origins = np.tile(np.arange(n_places), (n_steps, 1))
        for step in steps:
            targets = np.flatnonzero(is_clear[step])
            is_open = may_enter[step, targets, None] & may_leave[step]
            jumps = np.where(is_open, self.jump_costs[targets], np.inf)
            costs = np.minimum(self.step_costs[targets], jumps)
            costs[range(len(targets)), targets] = 0
            origins[step, targets] = (scores - costs).argmax(1)
            scores[targets] = (scores - costs).max(1)
            scores += evidence[step]
        path = np.full(n_steps, scores.argmax())
        for step in steps[:0:-1]:
            path[step - 1] = origins[step, path[step]]
        return path, evidence[steps, path].sum() - scores.max()


def _proposals(onsets: Onsets, steps: Array) -> Array:
    """The delays of each step's clearest frames, with the help of the frames around them."""
    ranks = np.tril(steps[:, None] == steps).sum(1)
    count = min(MAX_PROPOSALS, (ranks <= PROPOSALS_PER_STEP).sum())
    chosen = np.argsort(ranks, kind="stable")[:count]
    margins = np.maximum(onsets.fits(onsets.best_delays(onsets.phases[chosen])) - CHANCE_FIT, 0)
    is_close = abs(onsets.times[chosen, None] - onsets.times) < STEP_SECONDS
    return np.unique(onsets.pooled_delays(margins**2 * is_close), axis=0)
