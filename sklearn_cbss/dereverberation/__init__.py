"""Taking away late echo."""

from .estimator import WPE

__all__ = ["WPE"]
