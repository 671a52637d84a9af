"""Two talkers who take turns from one seat, as those who mirror each other about a pair do.

They have the same delays, but other echoes. So a seat's speech is halved by its echoes. Poses halve
a lone talker's too, but the voice, which had no say in it, is then the same in both halves.
"""

from typing import NamedTuple

import numpy as np

from .._arrays import Array
from ..masking.cacg import traces
from ..spatial.tdoa import Onsets
from .activity import margins
from .voices import N_FEATURES, same_voice_odds, whitener_of

#: In Hz. Higher up, an echo changes with every lean. It follows an onset for so many frames.
ECHO_BAND, ECHO_FRAMES = (100, 1000), 5
#: In seconds: a piece is mostly one talker's, and a seat is judged on this much clear speech.
PIECE_SECONDS, MIN_SECONDS, MAX_PIECES = 0.5, 7.0, 240
#: The log odds against a second talker in a seat; and what a frame counts beside a change of turn.
SECOND_TALKER, FRAME_WEIGHT = 0.5, 0.7


class Pair(NamedTuple):
    talkers: Array  # (2,)
    weights: Array  # of voice features, which give about 1 for the first and -1 for the second
    offset: float

    def rename(self, talkers: Array, frames: Array, seats: Array, features: Array) -> None:
        """In `talkers`, ``(n_frames, n_seats)``, by the voices in the clear frames."""
        are_theirs, evidence = np.isin(talkers, self.talkers), np.zeros((len(talkers), 1))
        evidence[frames, 0] = (features @ self.weights - self.offset) * are_theirs[frames, seats]
        names = np.where(margins(FRAME_WEIGHT * evidence) > 0, *self.talkers)
        np.copyto(talkers, names, where=are_theirs)


class Halves(NamedTuple):
    fractions: Array  # (2,), of the seat's speech
    moments: Array  # (2,): a time at which each is clearly heard
    weights: Array
    offset: float


class Pieces:
    """The first minutes of speech from one seat."""

    def __init__(self) -> None:
        self._rows: list[tuple[float, int, Array, Array]] = []
        self._scatter = np.zeros((N_FEATURES, N_FEATURES))

    def add(self, onsets: Onsets, frames: Array, times: Array, features: Array) -> None:
        if len(self._rows) >= MAX_PIECES:
            return
        bins = slice(*np.rint(np.divide(ECHO_BAND, onsets.spacing)).astype(int))
        cells = (frames + np.c_[:ECHO_FRAMES]).clip(max=len(onsets.power) - 1), ..., bins
        # Every cell above the noise counts, and not only onsets.
        clarity = onsets.power[cells] / (onsets.power[cells] + 4 * onsets.noise[bins] + 1e-20)
        echoes = (onsets.products[cells] * (clarity / onsets.weights[cells])[:, :, None]).sum(0)
        _, starts, counts = np.unique(times // PIECE_SECONDS, return_index=True, return_counts=True)
        sums = (np.add.reduceat(part, starts) for part in (features, echoes))
        self._rows += zip(times[starts], counts, *sums)
        self._scatter += features.T @ features

    def halves(self, hop_seconds: float) -> Halves | None:
        """If they are two talkers' halves."""
        times, counts, features, echoes = map(np.array, zip(*self._rows))
        if counts.sum() * hop_seconds < MIN_SECONDS:
            return None
        echoes -= traces(echoes) * (echoes.sum(0) / (traces(echoes.sum(0)) + 1e-9))
        echoes = (echoes / (echoes.std((0, 1)) + 1e-9)).reshape(len(echoes), -1)
        echoes /= np.linalg.norm(echoes, axis=1, keepdims=True) + 1e-9
        sides = np.linalg.eigh(echoes @ echoes.T)[1][:, -1]
        members = np.array([sides > 0, sides <= 0])
        totals = members @ counts + 1e-9
        voices = members @ features / totals[:, None]
        whitener = whitener_of((self._scatter - voices.T * totals @ voices) / totals.sum())
        difference = (voices[0] - voices[1]) @ whitener
        if same_voice_odds(difference, *totals * hop_seconds) > -SECOND_TALKER:
            return None
        weights = whitener @ difference * 2 / (difference @ difference)
        moments = times[[sides.argmax(), sides.argmin()]]
        return Halves(totals / totals.sum(), moments, weights, weights @ voices.mean(0))
