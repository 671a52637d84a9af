"""The steps of an AuxIVA fit, from spectra and their principal axes to the final filters."""

from functools import partial

import numpy as np

from .._arrays import Array, to_host
from .._linalg import bins_first, identity
from .._progress import Report
from ..preprocessing.principal_axes import PrincipalAxes
from .alignment import align as align_bins
from .mixture import WhiteMixture, whiten_bins
from .scaling import choose_sources, project_back
from .solver import minimize
from .source_models import SourceModel, SubBand
from .start import aligned_start, envelope_start
from .updates import UpdateRule

#: With spare microphones, this many principal components beyond the sources are separated, and
#: at least `MIN_OUTPUTS` in all. The weaker ones are background, and more of them only overfit.
N_SPARE, MIN_OUTPUTS = 2, 4
#: Bins this far below the mean energy, as above a low-pass filter, hold only leakage. They are
#: separated like the others, but count for less the fainter they are.
FAINT = 1e-4


def separate(
    X: Array,
    axes: PrincipalAxes,
    n_sources: int,
    reference: int,
    rule: UpdateRule,
    model: SourceModel,
    *,
    align: bool,
    single: bool,
    accelerate: bool,
    max_iter: int,
    tol: float,
    report: Report,
) -> tuple[Array, Array, bool]:
    """The filters and the mixing matrices of all bins, and whether the iteration converged."""
    axes = axes.leading(max(n_sources + N_SPARE, MIN_OUTPUTS))
    bins = np.flatnonzero(axes.live.any(1))  # empty bins take no part, and stay empty
    whitener, dewhitener = axes.whitener[bins], axes.dewhitener[bins]
    signals = whiten_bins(X, bins, axes.whitener, single)
    energies = (abs(dewhitener) ** 2).sum((1, 2))
    importance = np.clip(energies / (FAINT * energies.mean()), 1e-6, 1)
    mixture = WhiteMixture(signals, SubBand().band_width if align else model.band_width, importance)
    signals = mixture.signals
    aligned = partial(align_bins, signals=signals, dewhitener=dewhitener, bins=bins)

    if align:
        demixing = aligned_start(mixture, energies, aligned)
    elif model.band_width is not None:  # on their own, its bands would each pick another order
        demixing = envelope_start(mixture, energies)
    else:
        demixing = identity(whitener.shape[1], len(bins), signals)
    if model.band_width not in (None, mixture.band_width):
        mixture = WhiteMixture(signals, model.band_width, importance)
    last, converged = minimize(
        mixture,
        demixing,
        rule,
        model,
        accelerate=accelerate,
        max_iter=max_iter,
        tol=tol,
        report=report,
    )
    # A full-band model drifts back to swapped bands, which cost it nothing.
    demixing = aligned(last.demixing) if align and model.band_width is None else last.demixing

    demixing = to_host(bins_first(demixing)).astype(np.complex128)
    filters = choose_sources(project_back(demixing, dewhitener[:, reference]), mixture, n_sources)
    components = np.zeros((X.shape[1], n_sources, X.shape[2]), complex)
    mixing = np.zeros_like(components).mT.copy()
    components[bins], mixing[bins] = (
        filters @ whitener,
        dewhitener @ _least_squares_inverse(filters),
    )
    return components, mixing, converged


def _least_squares_inverse(filters: Array) -> Array:
    """From outputs back to white channels. An output that is silent in a bin gets nothing."""
    norms = np.linalg.norm(filters, axis=2, keepdims=True)
    gains = np.divide(1, norms, out=np.zeros_like(norms), where=norms > 0)
    rows = filters * gains
    gram = rows @ rows.conj().mT + 1e-15 * np.eye(rows.shape[1])
    return (gains * np.linalg.solve(gram, rows)).conj().mT
