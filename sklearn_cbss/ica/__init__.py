"""Independent component analysis of instantaneous mixtures."""

from .blind import NcFastICA, fastica
from .constrained import ConstrainedNcFastICA
from .contrasts import Contrast
from .references import beamform

__all__ = ["ConstrainedNcFastICA", "Contrast", "NcFastICA", "beamform", "fastica"]
