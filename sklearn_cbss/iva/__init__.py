"""Independent vector analysis of convolutive mixtures, with its update rules and source models."""

from .estimator import AuxIVA
from .lqpqm import solve_lqpqm
from .source_models import NMF, Gauss, Laplace, SourceModel, SubBand
from .statistics import Outputs, Statistics
from .updates import IP, IP2, IPA, ISS, ISS2, UpdateRule

__all__ = [
    "IP",
    "IP2",
    "IPA",
    "ISS",
    "ISS2",
    "NMF",
    "AuxIVA",
    "Gauss",
    "Laplace",
    "Outputs",
    "SourceModel",
    "Statistics",
    "SubBand",
    "UpdateRule",
    "solve_lqpqm",
]
