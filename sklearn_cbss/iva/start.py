"""A start from which the iteration reaches a good minimum, with every bin in the same order."""

from collections.abc import Callable

import numpy as np

from .._arrays import Array
from .._linalg import identity
from .mixture import WhiteMixture
from .solver import minimize
from .source_models import Gauss, SubBand
from .updates import UpdateRule

#: The sources' envelopes are first learnt from every other one of this many strongest bins.
N_STRONG_BINS = 640
N_ENVELOPE_ITERATIONS = 12
N_SPREADING_SWEEPS = 2
ROUNDS = (3, 3)


def aligned_start(
    mixture: WhiteMixture, energies: Array, rule: UpdateRule, align: Callable[[Array], Array]
) -> Array:
    """Separate the strong bins, pass their weights to all bins, then align and refine in turn.

    Weak bins are mostly noise, and after whitening they would blur the envelopes.
    """
    n_bins, n_channels, _ = mixture.signals.shape
    strong = np.sort(np.argsort(-energies, kind="stable")[:N_STRONG_BINS])
    strong = strong[:: 2 if n_bins > N_STRONG_BINS else 1].tolist()
    first, _ = minimize(
        WhiteMixture(mixture.signals[strong], None),
        identity(n_channels, len(strong), mixture.signals),
        rule,
        Gauss(),
        max_iter=N_ENVELOPE_ITERATIONS,
        tol=1e-4,
    )
    demixing = identity(n_channels, n_bins, mixture.signals)
    for sweep in range(N_SPREADING_SWEEPS):
        demixing = mixture.sweep(demixing, rule, first.weights, sweep)[0]
    for n_iter in ROUNDS:
        demixing = minimize(mixture, align(demixing), rule, SubBand(), max_iter=n_iter)[0].demixing
    return align(demixing)
