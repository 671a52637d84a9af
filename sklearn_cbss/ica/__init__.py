"""Independent component analysis of instantaneous mixtures."""

from .blind import NcFastICA, fastica
from .constrained import ConstrainedNcFastICA
from .contrasts import Contrast

__all__ = ["ConstrainedNcFastICA", "Contrast", "NcFastICA", "fastica"]
