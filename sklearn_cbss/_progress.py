"""What an iterative fit tells its user: a progress bar, a callback and a warning."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from inspect import currentframe
from itertools import takewhile
from traceback import walk_stack
from typing import Any, TypeAlias

from sklearn.exceptions import ConvergenceWarning
from tqdm import tqdm

#: Called by a solver after each iteration, with its loss.
Report: TypeAlias = Callable[[float], None]
#: Called for the user after each iteration, with its number (from 1) and its loss.
Callback: TypeAlias = Callable[[int, float], object]

_collected: ContextVar[list[str]] = ContextVar("collected_warnings")
_OWN_MODULES = (__package__, "contextlib")  # whose decorators stand between our frames


@contextmanager
def monitor(estimator: Any) -> Iterator[tuple[Report, list[float]]]:
    """Give a solver's `Report`, serving ``verbose`` and ``callback``, and the losses so far."""
    callback = getattr(estimator, "callback", None)
    if callback is not None and not callable(callback):
        raise ValueError(f"callback must be a function (iteration, loss), got {callback!r}.")
    bar = tqdm(desc=type(estimator).__name__) if getattr(estimator, "verbose", False) else None
    losses: list[float] = []

    def report(loss: float) -> None:
        losses.append(loss)
        if bar is not None:
            bar.set_postfix(loss=loss, refresh=False)
            bar.update()
        if callback is not None:
            callback(len(losses), loss)

    try:
        yield report, losses
    finally:
        if bar is not None:
            bar.close()


@contextmanager
def collected_warnings() -> Iterator[list[str]]:
    """Gather this thread's calls of `warn`. ``catch_warnings`` would mix up several threads."""
    messages: list[str] = []
    token = _collected.set(messages)
    try:
        yield messages
    finally:
        _collected.reset(token)


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the line of the nearest caller outside this package."""
    if (messages := _collected.get(None)) is not None:
        messages.append(message)
        return
    modules = (frame.f_globals.get("__name__", "") for frame, _ in walk_stack(currentframe()))
    depth = len(list(takewhile(lambda name: name.startswith(_OWN_MODULES), modules)))
    warnings.warn(message, category, stacklevel=depth + 1)


def warn_unconverged(estimator: Any, advice: str = "") -> None:
    warn(
        f"{type(estimator).__name__} did not converge. Consider increasing tolerance or the "
        f"maximum number of iterations (tol={estimator.tol}, max_iter={estimator.max_iter})."
        f"{advice}",
        ConvergenceWarning,
    )
