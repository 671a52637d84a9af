"""Short-time Fourier transform and whitening."""

from .stft import STFT
from .whitening import Whitening

__all__ = ["STFT", "Whitening"]
