"""Separators from waveform to waveform, composed of stages on spectra."""

from .._tags import StageTags
from .audio import AudioSeparator
from .live import LiveSeparator
from .spectral import SpectralSeparator

__all__ = ["AudioSeparator", "LiveSeparator", "SpectralSeparator", "StageTags"]
