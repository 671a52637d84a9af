"""Separation by a filter that changes with every frame."""

from .estimator import SpatialMixture

__all__ = ["SpatialMixture"]
