"""Seeded generators of mixtures whose sources are known."""

from .instantaneous import (
    make_array_signals,
    make_fm_mixture,
    make_noncircular_mixture,
    steering_vectors,
)
from .rooms import make_convolutive_mixture

__all__ = [
    "make_array_signals",
    "make_convolutive_mixture",
    "make_fm_mixture",
    "make_noncircular_mixture",
    "steering_vectors",
]
