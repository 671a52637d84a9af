"""Independent component analysis of instantaneous mixtures."""

from .constrained import ConstrainedNcFastICA
from .contrasts import Contrast
from .drop_in import NcFastICA, fastica

__all__ = ["ConstrainedNcFastICA", "Contrast", "NcFastICA", "fastica"]
