"""A start from which the iteration reaches a good minimum, with every bin in the same order."""

from collections.abc import Callable

import numpy as np

from .._arrays import Array
from .._linalg import identity
from .mixture import WhiteMixture
from .solver import minimize
from .source_models import Gauss, Laplace, SubBand
from .updates import IP2, IPA, ISS2, UpdateRule

#: The sources' envelopes are first learnt from every other one of this many strongest bins.
N_STRONG_BINS = 640
N_ENVELOPE_ITERATIONS = 8
N_BAND_ITERATIONS = 3
#: With fewer bins a frame's variance is too uncertain for the Gauss model.
MIN_GAUSS_BINS = 4
MAX_IPA_CHANNELS = 8


def envelope_start(mixture: WhiteMixture, energies: Array) -> Array:
    """Separate the strong bins with a full-band model, and pass their weights to all bins.

    Weak bins are mostly noise, and after whitening they would blur the envelopes.
    """
    n_bins, n_channels, _ = mixture.signals.shape
    strong = np.sort(np.argsort(-energies, kind="stable")[:N_STRONG_BINS])
    strong = strong[:: 2 if n_bins > N_STRONG_BINS else 1].tolist()
    is_broad = n_bins >= MIN_GAUSS_BINS
    first, _ = minimize(
        WhiteMixture(mixture.signals[strong], None, mixture.importance[strong]),
        identity(n_channels, len(strong), mixture.signals),
        _starting_rule(n_channels),
        Gauss() if is_broad else Laplace(),
        max_iter=N_ENVELOPE_ITERATIONS * (1 if is_broad else 4),
    )
    rule = _starting_rule(n_channels, n_sweeps=min(2, n_channels - 1))
    return mixture.sweep(identity(n_channels, n_bins, mixture.signals), rule, first.weights)[0]


def aligned_start(mixture: WhiteMixture, energies: Array, align: Callable[[Array], Array]) -> Array:
    """Align, sharpen the envelopes with a few sub-band iterations, and align again."""
    demixing = align(envelope_start(mixture, energies))
    rule = _starting_rule(len(demixing))
    return align(
        minimize(mixture, demixing, rule, SubBand(), max_iter=N_BAND_ITERATIONS)[0].demixing
    )


def _starting_rule(n_channels: int, n_sweeps: int = 1) -> UpdateRule:
    """The rule that gets furthest in a few sweeps, unless many channels make it too slow."""
    rule = IP2 if n_channels == 2 else IPA if n_channels <= MAX_IPA_CHANNELS else ISS2
    return rule(n_sweeps)
