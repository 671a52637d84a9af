"""Pictures of signals: waveforms, spectrograms and constellations."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from .._arrays import Array, to_host
from .._inspection import separated
from .._parameters import check_option
from .._validation import as_array, check_size
from ..preprocessing import STFT
from ._axes import new_axes

MAX_PANELS = 128
MAX_POINTS = 5000
DYNAMIC_RANGE_DB = 70


class SourcesDisplay:
    """Signals in one panel each.

    Parameters
    ----------
    sources : array-like of shape (n_samples,) or (n_samples, n_sources)
        Real or complex signals.
    sample_rate : float, optional
        Gives axes in seconds and hertz.
    names : sequence of str, optional
        A label for each signal.

    Attributes
    ----------
    axes_ : ndarray of matplotlib Axes
        One for each signal.
    figure_ : matplotlib Figure
        The figure that holds them.

    Examples
    --------
    >>> from sklearn_cbss import NcFastICA
    >>> from sklearn_cbss.datasets import make_array_signals
    >>> from sklearn_cbss.plot import SourcesDisplay
    >>> X = make_array_signals(random_state=0).data
    >>> ica = NcFastICA(3, random_state=0).fit(X)
    >>> len(SourcesDisplay.from_estimator(ica, X, kind="constellation").axes_)
    3
    """

    def __init__(
        self, sources: Any, *, sample_rate: float | None = None, names: Sequence[str] | None = None
    ) -> None:
        self.sources = sources
        self.sample_rate = sample_rate
        self.names = names

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        *,
        kind: str = "waveform",
        sample_rate: float | None = None,
        names: Sequence[str] | None = None,
        ax: Any = None,
    ) -> Self:
        """Plot the outputs of a fitted separator.

        Parameters
        ----------
        estimator : fitted transformer
            A separator, or a pipeline around one.
        X : array-like of shape (n_samples, n_channels)
            Its input.
        kind, ax : see plot
            What to draw, and where.
        sample_rate, names : see SourcesDisplay
            For the labels.

        Returns
        -------
        display : SourcesDisplay
            The plotted display.
        """
        return cls(separated(estimator, X), sample_rate=sample_rate, names=names).plot(
            ax, kind=kind
        )

    def plot(self, ax: Any = None, *, kind: str = "waveform") -> Self:
        """Draw the signals.

        Parameters
        ----------
        ax : sequence of matplotlib Axes, optional
            One for each signal; by default a new figure.
        kind : {"waveform", "spectrogram", "constellation"}, default="waveform"
            What to draw.

        Returns
        -------
        display : SourcesDisplay
            This display.
        """
        check_option(kind, "kind", ["waveform", "spectrogram", "constellation"])
        signals = to_host(as_array(self.sources, ndim=[1, 2], name="sources"))
        signals = signals.reshape(len(signals), -1)
        check_size(signals, max_channels=MAX_PANELS)
        count = signals.shape[1]
        if ax is None and kind == "constellation":
            ax = new_axes(1, count, figsize=(2.8 * count, 3))
        elif ax is None:
            ax = new_axes(count, sharex=True, figsize=(8, 0.8 + 1.3 * count))
        self.axes_ = np.ravel(ax)
        names = [f"source {k}" for k in range(count)] if self.names is None else self.names
        if not len(self.axes_) == len(names) == count:
            raise ValueError(f"Give one Axes and one name for each of the {count} signals.")
        self.figure_ = self.axes_[0].figure
        getattr(self, f"_draw_{kind}s")(signals, names)
        if kind != "constellation":
            self.axes_[-1].set_xlabel("time (s)" if self.sample_rate else "sample")
        return self

    def _draw_waveforms(self, signals: Array, names: Sequence[str]) -> None:
        time = np.arange(len(signals)) / (self.sample_rate or 1)
        for ax, signal, name in zip(self.axes_, signals.T, names):
            ax.plot(time, signal.real, linewidth=0.6, label="real")
            if np.iscomplexobj(signal):
                ax.plot(time, signal.imag, linewidth=0.6, label="imaginary")
            ax.set(ylabel=name, xlim=(0, time[-1]))
        if np.iscomplexobj(signals):
            self.axes_[0].legend(loc="upper right", ncols=2)

    def _draw_spectrograms(self, signals: Array, names: Sequence[str]) -> None:
        rate, n_fft = self.sample_rate or 1, max(4, 2 * int(np.sqrt(len(signals))))
        spectra = STFT(n_fft, hop_length=n_fft // 2, window="hann").fit_transform(signals)
        levels = 20 * np.log10(abs(spectra) / (abs(spectra).max() or 1) + 1e-12)
        two_sided = np.iscomplexobj(signals)
        levels = np.fft.fftshift(levels, axes=1) if two_sided else levels
        extent = (0, len(signals) / rate, -rate / 2 * two_sided, rate / 2)
        for ax, level, name in zip(self.axes_, levels.T, names):
            image = ax.imshow(
                level, "magma", vmin=-DYNAMIC_RANGE_DB, vmax=0, origin="lower", extent=extent
            )
            unit = "Hz" if self.sample_rate else "cycles/sample"
            ax.set(ylabel=f"{name}\n({unit})", aspect="auto")
        self.figure_.colorbar(image, ax=self.axes_, label="level (dB)")

    def _draw_constellations(self, signals: Array, names: Sequence[str]) -> None:
        for ax, signal, name in zip(self.axes_, signals[:MAX_POINTS].T, names):
            reach = 1.1 * abs(signal).max() or 1
            ax.scatter(signal.real, signal.imag, s=4, alpha=0.5, linewidths=0)
            ax.set(title=name, xlabel="in-phase", xlim=(-reach, reach), ylim=(-reach, reach))
            ax.set_aspect("equal")
        self.axes_[0].set_ylabel("quadrature")
