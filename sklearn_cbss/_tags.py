"""What a stage on spectra declares about itself, so that no caller needs to know its type."""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from typing import Any, NamedTuple, Self

from sklearn.utils import Tags, get_tags


class Context(NamedTuple):
    """How many frames before and after a frame decide its output."""

    past: int = 0
    future: int = 0


@dataclass
class StageTags(Tags):
    """scikit-learn's tags, and what this package needs to know of a stage.

    A stage without them is given the whole spectrogram at once.

    Parameters
    ----------
    context : tuple (past, future) or None, default=(0, 0)
        How many frames before and after a frame decide its output; None if any may. A stage with
        context is fitted on consecutive frames, and the others on frames from all over.
    convolutive : bool, default=True
        Whether its filter changes with frequency.
    makes_spectra : bool, default=False
        Whether it is a short-time Fourier transform, with the methods of `STFT`.
    batch_frames : int, default=0
        How many frames it should be given at a time, to run at full speed.
    takes_microphones : bool, default=True
        Whether its channels are microphones, so that one which falls silent has dropped out.

    Examples
    --------
    >>> from sklearn.base import BaseEstimator, TransformerMixin
    >>> from sklearn_cbss.compose import StageTags
    >>> class Smoother(TransformerMixin, BaseEstimator):
    ...     def __sklearn_tags__(self):
    ...         return StageTags.extending(super().__sklearn_tags__(), context=(2, 0))
    """

    context: tuple[int, int] | None = (0, 0)
    convolutive: bool = True
    makes_spectra: bool = False
    batch_frames: int = 0
    takes_microphones: bool = True

    @classmethod
    def extending(cls, tags: Tags, **declared: Any) -> Self:
        """Add declarations to an estimator's tags.

        Parameters
        ----------
        tags : Tags
            Those of the base class.
        **declared : dict
            Parameters of this class.

        Returns
        -------
        tags : StageTags
            For ``__sklearn_tags__`` to return.
        """
        return cls(**{field.name: getattr(tags, field.name) for field in fields(tags)} | declared)


def spectral_tags(tags: Tags, **declared: Any) -> StageTags:
    """Those of a stage that takes spectra and gives spectra."""
    tags.input_tags.two_d_array, tags.input_tags.three_d_array = False, True
    return StageTags.extending(transformer_tags(tags, preserves_dtype=False), **declared)


def transformer_tags(tags: Tags, *, preserves_dtype: bool = True) -> Tags:
    """What holds for all of our transformers."""
    tags.array_api_support = True
    tags.transformer_tags.preserves_dtype = ["float64", "float32"] if preserves_dtype else []
    return tags


def steps_of(estimator: Any) -> Iterator[Any]:
    """The steps within pipelines and fitted searches, frozen ones too."""
    estimator = getattr(estimator, "best_estimator_", estimator)
    if hasattr(estimator, "named_steps"):
        for _, step in estimator.steps:
            if step not in (None, "passthrough"):
                yield from steps_of(step)
    else:
        yield estimator


def declared(step: Any, name: str) -> Any:
    """One of the `StageTags`, or None if the step has none."""
    return getattr(get_tags(step), name, None) if hasattr(step, "__sklearn_tags__") else None


def context_of(estimator: Any) -> Context | None:
    """That of all steps together, or None if it has no bound."""
    contexts = [declared(step, "context") for step in steps_of(estimator)]
    return None if None in contexts else Context(*map(sum, zip(*contexts)))


class SpectraOutMixin:
    """For transformers whose output has three axes, and so fits no data frame."""

    def set_output(self, *, transform: str | None = None) -> Self:
        """Do nothing, so that ``Pipeline.set_output`` can pass: spectra stay arrays.

        Parameters
        ----------
        transform : str, optional
            Ignored.

        Returns
        -------
        self : object
            The transformer.
        """
        return self
