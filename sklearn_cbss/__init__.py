"""Blind source separation as scikit-learn estimators."""

from . import datasets, metrics, plot
from .compose import SpectralSeparator
from .ica import ConstrainedNcFastICA, NcFastICA, fastica
from .iva import IP, IP2, IPA, ISS, ISS2, AuxIVA
from .preprocessing import STFT, Whitening
from .spatial import beamform

__version__ = "0.1.0"

__all__ = [
    "IP",
    "IP2",
    "IPA",
    "ISS",
    "ISS2",
    "STFT",
    "AuxIVA",
    "ConstrainedNcFastICA",
    "NcFastICA",
    "SpectralSeparator",
    "Whitening",
    "beamform",
    "datasets",
    "fastica",
    "metrics",
    "plot",
]
