"""Seats: places that are as close together as one head leans and turns."""

from typing import NamedTuple, Self

import numpy as np

from .._arrays import Array
from .tdoa import CHANCE, Onsets, Places, evidence_of, find_places

#: A lean changes a delay by about this fraction of the largest, and by between these seconds.
LEAN, LEAN_SECONDS = 0.15, (20e-6, 300e-6)
#: Places are of one seat from this likeness on, and have nothing in common below the second.
SAME_SEAT, UNRELATED = 0.7, 0.45


class Seats(NamedTuple):
    places: Places
    labels: Array  # (n_places,), each one's seat
    tolerance: float  # in seconds: how far a lean changes a delay

    @classmethod
    def none(cls, n_microphones: int) -> Self:
        return cls(Places.none(n_microphones), np.zeros(0, int), LEAN_SECONDS[0])

    @property
    def n_seats(self) -> int:
        return self.labels.max(initial=-1) + 1

    def listening_to(self, onsets: Onsets, at_least: int = 0) -> tuple[Self, Array]:
        """With the places that are new in these frames; and the fits of all places."""
        places, fits = find_places(onsets, self.places, at_least)
        tolerance = self.tolerance if self.n_seats or not len(fits) else _tolerance(places, fits)
        return self._replace(tolerance=tolerance).with_places(places), fits

    def with_places(self, places: Places) -> Self:
        """Each new place joins the seat whose first whole place is most like it, or opens one."""
        labels, n_missing = self.labels.tolist(), (places.weights == 0).sum(1)
        for place in range(len(labels), len(places.weights)):
            order = np.argsort(n_missing[:place], kind="stable")
            leaders = order[np.unique(np.take(labels, order), return_index=True)[1]]
            likeness = places.chosen([place]).likeness(places.chosen(leaders), self.tolerance)[0]
            labels.append(np.append(likeness, SAME_SEAT).argmax())
        return self._replace(places=places, labels=np.array(labels, int))

    def with_seats(self, places: Places) -> Self:
        labels = np.r_[self.labels, self.n_seats + np.arange(len(places.weights))]
        return type(self)(self.places.followed_by(places), labels, self.tolerance)

    def moves(self) -> Array:
        """From 0 to 1, how far each seat is from each."""
        nearest = np.eye(self.n_seats)
        likeness = self.places.likeness(self.places, self.tolerance)
        n_missing = (self.places.weights == 0).sum(1)
        # A place that some microphones missed may be like two seats.
        is_whole = ~((n_missing[:, None] > n_missing) & (self.labels[:, None] == self.labels)).any(
            1
        )
        likeness *= np.outer(is_whole, is_whole)
        np.maximum.at(nearest, np.ix_(self.labels, self.labels), likeness)
        return np.clip((SAME_SEAT + 0.05 - nearest) / (SAME_SEAT + 0.05 - UNRELATED), 0, 1)

    def clear_frames(self, fits: Array) -> tuple[Array, Array]:
        """The frames that one seat fits clearly better than any other, and the place of each."""
        if not len(fits):
            return np.zeros(0, int), np.zeros(0, int)
        winners = fits.argmax(0)
        rivals = np.where(self.labels[:, None] == self.labels[winners], CHANCE, fits)
        frames = np.flatnonzero(evidence_of(fits.max(0), rivals.max(0)) > 1)
        return frames, winners[frames]


def _tolerance(places: Places, fits: Array) -> float:
    """The largest clear delay shows the size of the array."""
    evidence = np.bincount(fits.argmax(0), evidence_of(fits.max(0), CHANCE), len(fits))
    weights, delays = places.chosen(evidence >= 0.1 * evidence.max())
    weights = abs(weights) * (delays != 0)
    largest = (abs(delays) * (weights >= 0.5 * weights.max(1, keepdims=True))).max()
    return np.clip(LEAN * largest, *LEAN_SECONDS)
