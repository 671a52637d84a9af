"""Pictures of a fitted separator: what leaks where, how it converged, and where it listens."""

from typing import Any, Self

import numpy as np

from .._arrays import Array
from .._inspection import is_convolutive, separated
from .._tags import steps_of
from ..datasets import steering_vectors
from ..metrics import amari_index, global_matrix
from ._axes import new_axes

FLOOR_DB = -60


class _Display:
    """A picture on one Axes."""

    def plot(self, ax: Any = None) -> Self:
        """Draw the picture.

        Parameters
        ----------
        ax : matplotlib Axes, optional
            By default a new figure.

        Returns
        -------
        display : object
            This display, with ``ax_`` and ``figure_`` set.
        """
        self.ax_ = new_axes() if ax is None else ax
        self.figure_ = self.ax_.figure
        self._draw(self.ax_)
        return self

    def _draw(self, ax: Any) -> None:
        raise NotImplementedError


def _decibels(gains: Array) -> Array:
    """Levels below the peak of each row."""
    gains = abs(gains)
    peaks = np.maximum(gains.max(1, keepdims=True), np.finfo(float).tiny)
    return 20 * np.log10(np.maximum(gains / peaks, 10 ** (FLOOR_DB / 20)))


class GlobalMatrixDisplay(_Display):
    """The level of each source in each output; a good separator has one bright cell per row.

    Parameters
    ----------
    matrix : array-like of shape (n_outputs, n_sources)
        The global matrix, such as ``components_ @ mixing``.

    Examples
    --------
    >>> from sklearn_cbss.plot import GlobalMatrixDisplay
    >>> GlobalMatrixDisplay([[1, 0.1], [0.1, 1]]).plot().ax_.get_title()
    'Amari index 0.100'
    """

    def __init__(self, matrix: Any) -> None:
        self.matrix = matrix

    @classmethod
    def from_estimator(
        cls, estimator: Any, X: Any, y: Any = None, *, mixing: Any = None, ax: Any = None
    ) -> Self:
        """Measure and plot the global matrix of a fitted separator.

        Parameters
        ----------
        estimator, X, y, mixing : see sklearn_cbss.metrics.global_matrix
            The separator, its input, and the true sources or mixing matrix.
        ax : matplotlib Axes, optional
            By default a new figure.

        Returns
        -------
        display : GlobalMatrixDisplay
            The plotted display.
        """
        return cls(global_matrix(estimator, X, y, mixing=mixing)).plot(ax)

    def _draw(self, ax: Any) -> None:
        levels = _decibels(np.asarray(self.matrix))
        self.figure_.colorbar(ax.imshow(levels, vmin=FLOOR_DB, vmax=0), label="level (dB)")
        ax.set(
            xlabel="source", ylabel="output", title=f"Amari index {amari_index(self.matrix):.3f}"
        )
        ax.locator_params(integer=True)
        if max(levels.shape) <= 10:
            for (row, column), level in np.ndenumerate(levels):
                colour = "black" if level > FLOOR_DB / 3 else "white"
                ax.text(column, row, round(level), ha="center", va="center", color=colour)


class ConvergenceDisplay(_Display):
    """The loss after each iteration. Draw several on one Axes to compare them.

    Parameters
    ----------
    losses : array-like of shape (n_iter,)
        A ``loss_curve_``.
    name : str, optional
        The label in the legend.

    Examples
    --------
    >>> from sklearn_cbss.plot import ConvergenceDisplay
    >>> ConvergenceDisplay([3.0, 2.2, 2.1], name="IPA").plot().line_.get_label()
    'IPA'
    """

    def __init__(self, losses: Any, *, name: str | None = None) -> None:
        self.losses = losses
        self.name = name

    @classmethod
    def from_estimator(cls, estimator: Any, *, name: str | None = None, ax: Any = None) -> Self:
        """Plot the ``loss_curve_`` of a fitted separator.

        Parameters
        ----------
        estimator : fitted transformer
            A separator, or a pipeline around one.
        name : str, optional
            The label in the legend.
        ax : matplotlib Axes, optional
            By default a new figure.

        Returns
        -------
        display : ConvergenceDisplay
            The plotted display.
        """
        curves = [step.loss_curve_ for step in steps_of(estimator) if hasattr(step, "loss_curve_")]
        if not curves:
            raise ValueError(f"{estimator!r} has no loss_curve_. Pass a fitted separator.")
        return cls(curves[-1], name=name).plot(ax)

    def _draw(self, ax: Any) -> None:
        iterations = np.arange(1, len(self.losses) + 1)
        (self.line_,) = ax.plot(iterations, self.losses, marker=".", label=self.name)
        ax.set(xlabel="iteration", ylabel="loss")
        ax.locator_params("x", integer=True)
        if self.name is not None:
            ax.legend()


class BeamPatternDisplay(_Display):
    """The gain of each output by direction, for a uniform linear array.

    Parameters
    ----------
    angles : array-like of shape (n_angles,)
        Degrees from broadside.
    gains : array-like of shape (n_outputs, n_angles)
        Complex or absolute gains.

    Examples
    --------
    >>> from sklearn_cbss import NcFastICA
    >>> from sklearn_cbss.datasets import make_array_signals
    >>> from sklearn_cbss.plot import BeamPatternDisplay
    >>> ica = NcFastICA(3, random_state=0).fit(make_array_signals(random_state=0).data)
    >>> len(BeamPatternDisplay.from_estimator(ica).lines_)
    3
    """

    def __init__(self, angles: Any, gains: Any) -> None:
        self.angles = angles
        self.gains = gains

    @classmethod
    def from_estimator(cls, estimator: Any, *, spacing: float = 0.5, ax: Any = None) -> Self:
        """Probe a fitted separator with plane waves, and plot its response.

        Parameters
        ----------
        estimator : fitted transformer
            An instantaneous separator, or a linear pipeline around one.
        spacing : float, default=0.5
            Distance between neighbouring sensors, in wavelengths.
        ax : matplotlib Axes, optional
            By default a new figure.

        Returns
        -------
        display : BeamPatternDisplay
            The plotted display.
        """
        if is_convolutive(estimator):
            raise ValueError("A convolutive separator has another beam pattern in every bin.")
        angles = np.linspace(-90, 90, 721)
        waves = steering_vectors(angles, estimator.n_features_in_, spacing=spacing).T
        gains = separated(estimator, waves) - separated(estimator, 0 * waves)  # less the centring
        return cls(angles, gains.T).plot(ax)

    def _draw(self, ax: Any) -> None:
        self.lines_ = ax.plot(self.angles, _decibels(np.asarray(self.gains)).T)
        ax.legend(self.lines_, [f"output {k}" for k in range(len(self.lines_))], loc="lower right")
        ax.set(xlabel="direction (degrees from broadside)", ylabel="gain (dB)", ylim=(FLOOR_DB, 3))
