"""Looking into a fitted separator, or a pipeline or search around one."""

from collections.abc import Iterator
from typing import Any

from sklearn.pipeline import Pipeline

from ._arrays import Array, to_host
from ._validation import as_array
from .compose import SpectralSeparator
from .preprocessing import STFT


def steps_of(estimator: Any) -> Iterator[Any]:
    estimator = getattr(estimator, "best_estimator_", estimator)
    if isinstance(estimator, Pipeline):
        for _, step in estimator.steps:
            if step not in (None, "passthrough"):
                yield from steps_of(step)
    else:
        yield estimator


def is_convolutive(estimator: Any) -> bool:
    return any(isinstance(step, STFT | SpectralSeparator) for step in steps_of(estimator))


def separated(estimator: Any, X: Any) -> Array:
    """The estimator's outputs; as waveforms if it turned waveforms into spectra."""
    outputs = as_array(estimator.transform(X), ndim=[2, 3], name="the estimator's output")
    framings = [step for step in steps_of(estimator) if isinstance(step, STFT)]
    if outputs.ndim == 3 and framings:
        outputs = framings[-1].inverse_transform(outputs, n_samples=len(X))
    return to_host(outputs)
