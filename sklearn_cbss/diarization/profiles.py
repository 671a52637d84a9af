"""What a fit has learnt of who is there."""

from typing import NamedTuple, Self

import numpy as np

from .._arrays import Array
from .._matching import best_matches
from ..spatial.geometry import angles_between, azimuths_of, delays_from
from ..spatial.seats import Seats
from ..spatial.tdoa import Places
from .pairs import Halves, Pair

#: In degrees. With nobody this close to a direction, the talker who is expected there is absent.
MAX_POINTING_ERROR = 40


class Talkers(NamedTuple):
    """A row for each talker, and a last one for all other sounds."""

    stays: Array  # (n_rows, n_seats): for how many seconds each was clearly heard from each
    voices: Array  # (n_rows, n_features), white
    delays: Array  # (n_rows, n_microphones), where each was first heard
    responses: Array  # (n_rows, n_channels, n_bins): transfer functions, up to a factor in each bin
    powers: Array  # (n_rows, n_channels): what each channel heard of each in all
    coverage: Array  # (n_rows, n_channels): for what fraction of that time it was on
    moments: Array  # (n_rows,): a time at which each is clearly heard, in seconds

    def in_order(self, order: Array) -> Self:
        """An index of -1 stands for a talker who was never heard."""
        rows = [*order, len(self.stays) - 1]
        return type(self)(*(np.concatenate([part, 0 * part[:1]])[rows] for part in self))


class Profiles(NamedTuple):
    seats: Seats
    are_notes: Array  # (n_seats,): sounds that last, which no onset shows to be on
    talkers: Talkers
    whitener: Array  # of the voices' features
    pairs: tuple[Pair, ...] = ()  # of talkers who take turns from one seat
    are_together: bool = False  # whether all talkers have one seat, and speak at once

    def in_order(self, order: Array) -> Self:
        """As `Talkers.in_order` takes it. A pair goes with the first rows of its talkers."""
        pairs = (p._replace(talkers=(p.talkers[:, None] == order).argmax(1)) for p in self.pairs)
        return self._replace(talkers=self.talkers.in_order(order), pairs=tuple(pairs))

    def parted(self, talker: int, halves: Halves) -> Self:
        """With a talker's second half in the next row."""
        rows = np.array([talker, talker + 1])
        result = self.in_order(np.insert(np.arange(len(self.talkers.stays) - 1), talker, talker))
        for table in result.talkers.stays, result.talkers.powers:
            table[rows] *= halves.fractions[:, None]
        result.talkers.moments[rows] = halves.moments
        return result._replace(pairs=(*result.pairs, Pair(rows, halves.weights, halves.offset)))

    def facing(self, directions: Array, microphones: Array) -> Self:
        """With the talker in each direction first; one who is absent gets a seat there."""
        delays = delays_from(directions, microphones)
        heard = np.flatnonzero(self.talkers.stays[:-1].any(1))
        errors = angles_between(
            azimuths_of(delays, microphones)[:, None],
            azimuths_of(self.talkers.delays[heard], microphones),
        )
        absences = np.where(np.eye(len(delays)), MAX_POINTING_ERROR, 360)
        matches = np.r_[heard, np.full(len(delays), -1)][
            best_matches(-(np.hstack([errors, absences]) ** 2))
        ]
        ordered = self.in_order([*matches, *np.setdiff1d(heard, matches)])
        talkers, absent = ordered.talkers, np.flatnonzero(matches < 0)
        seats = self.seats.with_seats(Places.from_delays(delays[absent]))
        talkers.delays[absent] = delays[absent]
        stays = np.hstack([talkers.stays, 1e-3 * np.eye(len(talkers.stays))[:, absent]])
        are_notes = np.pad(self.are_notes, (0, len(absent)))
        return ordered._replace(
            seats=seats, are_notes=are_notes, talkers=talkers._replace(stays=stays)
        )
