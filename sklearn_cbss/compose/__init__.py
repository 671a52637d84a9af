"""Separators from waveform to waveform, composed of stages on spectra."""

from .._tags import StageTags
from .spectral import SpectralSeparator

__all__ = ["SpectralSeparator", "StageTags"]
