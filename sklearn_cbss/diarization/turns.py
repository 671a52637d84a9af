"""Turns, and the boolean columns that say the same."""

import operator
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from .._arrays import Array
from .._parameters import MAX_TALKERS

#: In seconds. A rough turn may reach this far beyond either end of the recording.
OVERRUN = 1.0


class Turn(NamedTuple):
    """One talker's stretch of speech.

    Parameters
    ----------
    start, end : float
        In seconds from the start of the recording.
    talker : int or str
        Talker k has track k. In turns that you give, it may be a name.

    Examples
    --------
    >>> from sklearn_cbss.diarization import Turn
    >>> Turn(0.5, 4.0, "host").talker
    'host'
    """

    start: float
    end: float
    talker: int | str


def runs(active: Array) -> list[tuple[int, slice]]:
    """Each run of true rows in ``(n_rows, n_columns)``, with its column; column by column."""
    changes = np.flatnonzero(np.diff(active, axis=0, prepend=False, append=False))
    rows, columns = np.divmod(changes, max(1, active.shape[1]))
    rows, columns = rows[np.argsort(columns, kind="stable")].tolist(), np.sort(columns)
    return [(k, slice(*span)) for k, *span in zip(columns[::2].tolist(), rows[::2], rows[1::2])]


class Timeline:
    """Turns that a caller gives, checked, and with a track for each talker."""

    def __init__(self, turns: Iterable[Any], names: Sequence[int | str] | None = None) -> None:
        """`names` are those of a fit's tracks."""
        given = list(turns)
        self.turns, self._labels = checked_turns(given), _labels(given, "turns")
        heard = list(dict.fromkeys(turn.talker for turn in sorted(self.turns, key=lambda t: t[:2])))
        if not heard and names is None:
            raise ValueError("turns is empty. Give (start, end, talker), or None to find them.")
        if names is None:
            numbers = [talker for talker in heard if isinstance(talker, int)]
            names = (range(max(numbers) + 1) if numbers == heard else heard)[:MAX_TALKERS]
        elif int not in map(type, heard) and str not in map(type, names):
            names = [*heard, *names[len(heard) :]][: len(names)]  # names, for numbered tracks
        self.names = list(names)
        for (_, _, talker), label in zip(self.turns, self._labels):
            if talker not in self.names:
                raise ValueError(
                    f"{label}: there is no track for the talker {talker!r}, only for {self.names}. "
                    f"Fit with these turns, of at most {MAX_TALKERS} talkers."
                )

    @classmethod
    def from_activity(
        cls, active: Array, rate: float, names: Sequence[int | str] | None = None
    ) -> Self:
        """From booleans ``(n_samples, n_talkers)``."""
        names = range(active.shape[1]) if names is None else names
        return cls(TurnList(rate, names, [active]).turns(), names)

    def at(self, times: Array) -> Array:
        """Who speaks at each of some ascending times, ``(n_times, n_talkers)``."""
        active = np.zeros((len(times), len(self.names)), bool)
        spans = np.searchsorted(times, np.reshape([turn[:2] for turn in self.turns], (-1, 2)))
        for (start, stop), turn in zip(spans.tolist(), self.turns):
            active[start:stop, self.names.index(turn.talker)] = True
        return active

    def check_within(self, seconds: float) -> None:
        for (start, end, _), label in zip(self.turns, self._labels):
            if start >= seconds or end > seconds + OVERRUN:
                raise ValueError(
                    f"{label}: the turn from {start:g} to {end:g} s is beyond the recording, which "
                    f"ends at {seconds:.2f} s. Check that the turns are its own, and in seconds."
                )


class TurnList:
    """Gathers turns from consecutive booleans ``(n_samples, n_talkers)``."""

    def __init__(self, rate: float, names: Sequence[int | str], blocks: Iterable[Array] = ()):
        self._rate, self._names, self._n_samples = rate, names, 0
        self._spans: list[list[list[int]]] = [[] for _ in names]
        for block in blocks:
            self.add(block)

    def add(self, active: Array) -> None:
        for talker, run in runs(active):
            spans, start = self._spans[talker], self._n_samples + run.start
            if spans and spans[-1][1] == start:
                start = spans.pop()[0]
            spans.append([start, self._n_samples + run.stop])
        self._n_samples += len(active)

    def turns(self) -> list[Turn]:
        """In order of their starts."""
        rows = sorted((*span, k) for k, spans in enumerate(self._spans) for span in spans)
        return [
            Turn(start / self._rate, end / self._rate, self._names[k]) for start, end, k in rows
        ]


def checked_turns(turns: Iterable[Any], name: str = "turns") -> list[Turn]:
    given = list(turns)
    return [_checked(turn, label) for turn, label in zip(given, _labels(given, name))]


def _labels(turns: list[Any], name: str) -> list[str]:
    """For errors. A turn from a file knows its line."""
    return [getattr(turn, "label", f"{name}[{k}]") for k, turn in enumerate(turns)]


def _checked(turn: Any, label: str) -> Turn:
    try:
        start, end, talker = turn
        start, end = float(start), float(end)
        talker = str(talker) if isinstance(talker, str) else operator.index(talker)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"{label}: expected (start, end, talker), with a name or a number; got {turn!r}."
        ) from error
    if not -OVERRUN <= start <= end < np.inf:
        raise ValueError(
            f"{label}: the turn from {start:g} to {end:g} s is reversed, or outside the recording. "
            "Give its start and then its end, in seconds."
        )
    return Turn(start, end, talker)
