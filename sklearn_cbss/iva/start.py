"""A start from which the iteration reaches a good minimum, with every bin in the same order."""

from collections.abc import Callable
from copy import copy

import numpy as np

from .._arrays import Array, move_like
from .._linalg import bins_last, identity
from .._progress import Report
from .mixture import WhiteMixture
from .solver import minimize
from .source_models import Gauss, Laplace, SubBand
from .updates import UpdateRule

#: The sources' envelopes are first learnt from every other one of this many strongest bins.
N_STRONG_BINS = 640
N_ENVELOPE_ITERATIONS = 8
#: Iterations of the sub-band model between the two alignments.
N_SHARPENING_ITERATIONS = 3
#: With fewer bins a frame's variance is too uncertain for the Gauss model.
MIN_GAUSS_BINS = 4
#: The least singular value of given filters. No rule could part those that are dependent in a bin.
MIN_INDEPENDENCE = 1e-3


def envelope_start(
    mixture: WhiteMixture, energies: Array, rule: UpdateRule, report: Report
) -> Array:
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
        _settling(rule),
        Gauss() if is_broad else Laplace(),
        max_iter=N_ENVELOPE_ITERATIONS * (1 if is_broad else 4),
        report=report,
    )
    rule = _settling(rule, min(2, n_channels - 1))
    return mixture.sweep(identity(n_channels, n_bins, mixture.signals), rule, first.weights)[0]


def aligned_start(
    mixture: WhiteMixture,
    energies: Array,
    rule: UpdateRule,
    report: Report,
    align: Callable[[Array], Array],
) -> Array:
    """Align; then sharpen the envelopes with a few sub-band iterations, and align again."""
    demixing = align(envelope_start(mixture, energies, rule, report))
    sharpened, _ = minimize(
        mixture,
        demixing,
        _settling(rule),
        SubBand(),
        max_iter=N_SHARPENING_ITERATIONS,
        report=report,
    )
    return align(sharpened.demixing)


def given_start(filters: Array, mixture: WhiteMixture) -> Array:
    """From filters on white channels, ``(n_bins, n_given, n_channels)``, and their complement."""
    n_given = filters.shape[1]
    norms = np.linalg.norm(filters, axis=2, keepdims=True)
    left, values, right = np.linalg.svd(filters / np.where(norms > 0, norms, 1))
    right[:, :n_given] = left * np.maximum(values, MIN_INDEPENDENCE)[:, None] @ right[:, :n_given]
    return bins_last(move_like(right.astype(complex), mixture.signals))


def _settling(rule: UpdateRule, times: int = 1) -> UpdateRule:
    """The rule with enough sweeps that every rule leaves the start at about the same place."""
    rule = copy(rule)
    rule.n_sweeps = times * max(rule.n_sweeps, rule.sweeps_to_settle)
    return rule
