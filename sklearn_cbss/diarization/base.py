"""What the estimators share that are told turns, and list them."""

from abc import abstractmethod
from collections.abc import Iterable
from typing import Any, Self

from sklearn.utils.validation import check_is_fitted

from .._arrays import Array
from .._base import check_placement, fitting
from ..compose.waveforms import RecordingEstimator, check_seconds, in_blocks
from .turns import Turn, TurnList

type Turns = Iterable[Any] | None


class TurnEstimator(RecordingEstimator):
    sample_rate: float | None
    sample_rate_: float
    talkers_: list[int | str]

    @abstractmethod
    def _fit(
        self, recording: Iterable[Array], n_samples: int | None, turns: Any = None
    ) -> Self: ...

    @abstractmethod
    def _activity(self, blocks: Iterable[Array]) -> Iterable[Array]:
        """From checked blocks to consecutive booleans ``(n_samples, n_talkers)``."""

    @fitting
    def fit(self, X: Any, y: Any = None, turns: Turns = None) -> Self:
        """Learn who is in a recording: their seats and their voices.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_channels)
            The recording.
        y : None
            Ignored.
        turns : iterable of (start, end, talker), optional
            Who speaks when, in seconds; they may be rough. Talker k gets column k. Names get
            columns in the order in which they first speak, and name them.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        return self._fit(*self._whole(X), turns)

    @fitting
    def fit_blocks(self, blocks: Iterable[Any], turns: Turns = None) -> Self:
        """Fit on a recording that is read piece by piece, with the same result as `fit`.

        Parameters
        ----------
        blocks : iterable of array-like of shape (n_samples, n_channels)
            Consecutive pieces of any lengths. Where they are needed several times, those of a
            generator are first copied to a temporary file.
        turns : iterable of (start, end, talker), optional
            As in `fit`.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        return self._fit(self._in_pieces(blocks), None, turns)

    def turns(self, X: Any) -> list[Turn]:
        """List who speaks when. It needs no separation.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_channels)
            The recording, or a later one of the same people.

        Returns
        -------
        turns : list of Turn
            Named tuples ``(start, end, talker)``, in seconds and in order of their starts.
        """
        check_is_fitted(self)
        check_placement(self, X, "turns")
        check_seconds(self.sample_rate_, self.sample_rate)
        activity = self._activity(self._blocks_of(X))
        return TurnList(self.sample_rate_, self.talkers_, activity).turns()

    def _blocks_of(self, X: Any) -> list[Array]:
        return in_blocks(next(self._checked([X])))

    def _count_subtasks(self) -> None:
        return None
