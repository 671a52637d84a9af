"""Looking into a fitted separator, or a pipeline or search around one."""

from typing import Any

from ._arrays import Array, to_host
from ._tags import declared, steps_of
from ._validation import as_array


def is_convolutive(estimator: Any) -> bool:
    return any(declared(step, "convolutive") for step in steps_of(estimator))


def separated(estimator: Any, X: Any) -> Array:
    """The estimator's outputs; as waveforms if it turned waveforms into spectra."""
    outputs = as_array(estimator.transform(X), ndim=[2, 3], name="the estimator's output")
    framings = [step for step in steps_of(estimator) if declared(step, "makes_spectra")]
    if outputs.ndim == 3 and framings:
        outputs = framings[-1].inverse_transform(outputs, n_samples=len(X))
    return to_host(outputs)
