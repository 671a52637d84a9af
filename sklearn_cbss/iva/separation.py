"""The steps of an AuxIVA fit, from spectra and their principal axes to the final filters."""

from functools import partial
from typing import NamedTuple

import numpy as np

from .._arrays import Array, move_like, to_host
from .._linalg import bins_first, bins_last, identity
from .._progress import Report
from ..preprocessing.principal_axes import PrincipalAxes
from .alignment import align as align_bins
from .mixture import WhiteMixture, whiten_bins
from .scaling import choose_microphones, project_back
from .selection import choose_sources, echo_returns
from .solver import minimize
from .source_models import SourceModel, SubBand
from .start import aligned_start, envelope_start, given_start
from .updates import UpdateRule, quickest_rule

#: With spare microphones, this many principal components beyond the sources are separated, and
#: at least `MIN_OUTPUTS` in all. The weaker ones are background, and more of them only overfit.
N_SPARE, MIN_OUTPUTS = 2, 4
#: Bins this far below the mean energy, as above a low-pass filter, hold only leakage. They are
#: separated like the others, but count for less the fainter they are.
FAINT = 1e-4


class Method(NamedTuple):
    rule: UpdateRule | None  # None for the quickest
    model: SourceModel
    align: bool
    single: bool
    accelerate: bool
    max_iter: int
    tol: float


class Separation(NamedTuple):
    components: Array  # (n_bins, n_sources, n_channels)
    mixing: Array  # (n_bins, n_channels, n_sources)
    microphones: Array  # (n_sources,)
    converged: bool


def n_separated(n_sources: int) -> int:
    return max(n_sources + N_SPARE, MIN_OUTPUTS)


def separate(
    X: Array,
    axes: PrincipalAxes,
    n_sources: int,
    method: Method,
    *,
    microphone: int,
    may_choose_microphones: bool,
    has_delays: bool,
    init: Array | None,
    report_start: Report,
    report: Report,
) -> Separation:
    """The filters and the mixing matrices of all bins."""
    axes, model, align = axes.leading(n_separated(n_sources)), method.model, method.align
    rule = method.rule or quickest_rule(axes.whitener.shape[1])
    bins = np.flatnonzero(axes.live.any(1))  # empty bins take no part, and stay empty
    whitener, dewhitener = axes.whitener[bins], axes.dewhitener[bins]
    signals = whiten_bins(X, bins, axes.whitener, method.single)
    energies = (abs(dewhitener) ** 2).sum((1, 2))
    importance = np.clip(energies / (FAINT * energies.mean()), 1e-6, 1)
    mixture = WhiteMixture(signals, SubBand().band_width if align else model.band_width, importance)
    signals = mixture.signals
    aligned = partial(
        align_bins, signals=signals, dewhitener=dewhitener, bins=bins, by_delays=has_delays
    )

    if init is not None:
        demixing = given_start(init[bins, : whitener.shape[1]] @ dewhitener, mixture)
    elif align:
        demixing = aligned_start(mixture, energies, rule, report_start, aligned)
    elif model.band_width is not None:  # on their own, its bands would each pick another order
        demixing = envelope_start(mixture, energies, rule, report_start)
    else:
        demixing = identity(whitener.shape[1], len(bins), signals)
    if model.band_width not in (None, mixture.band_width):
        mixture = WhiteMixture(signals, model.band_width, importance)
    last, converged = minimize(
        mixture,
        demixing,
        rule,
        model,
        accelerate=method.accelerate,
        max_iter=method.max_iter,
        tol=method.tol,
        report=report,
    )
    # A full-band model drifts back to swapped bands, which cost it nothing.
    demixing = aligned(last.demixing) if align and model.band_width is None else last.demixing

    demixing = to_host(bins_first(demixing)).astype(np.complex128)
    demixing /= np.linalg.norm(demixing, axis=2, keepdims=True)
    images = dewhitener @ np.linalg.inv(demixing)
    microphones = np.full(demixing.shape[1], microphone)
    if may_choose_microphones:
        microphones = choose_microphones(images, microphone)
    filters, chosen = _sources(project_back(demixing, images, microphones), mixture, n_sources)
    components = np.zeros((X.shape[1], n_sources, X.shape[2]), complex)
    mixing = np.zeros_like(components).mT.copy()
    components[bins], mixing[bins] = (
        filters @ whitener,
        dewhitener @ _least_squares_inverse(filters),
    )
    return Separation(components, mixing, microphones[chosen], converged)


def _sources(filters: Array, mixture: WhiteMixture, n_sources: int) -> tuple[Array, Array]:
    """The sources' filters, loudest first and each with its echo; and which outputs they were."""
    energies = (abs(filters) ** 2).sum((0, 2))
    order = np.argsort(-energies, kind="stable")
    if n_sources == len(order):
        return filters[:, order], order
    scaled = move_like(filters[:, order] / np.sqrt(energies.max()), mixture.signals)
    power = to_host(mixture.sweep(bins_last(scaled))[1]).astype(np.float64) + 1e-30
    is_spare = ~np.isin(np.arange(len(order)), choose_sources(power, n_sources))
    sources_first = np.argsort(is_spare, kind="stable")
    returns = echo_returns(power[:, sources_first], n_sources)
    returns = np.repeat(returns, mixture.band_width, axis=0)[: len(filters)]
    order = order[sources_first]
    return returns @ filters[:, order], order[:n_sources]


def _least_squares_inverse(filters: Array) -> Array:
    """From outputs back to white channels. An output that is silent in a bin gets nothing."""
    norms = np.linalg.norm(filters, axis=2, keepdims=True)
    gains = np.divide(1, norms, out=np.zeros_like(norms), where=norms > 0)
    rows = filters * gains
    gram = rows @ rows.conj().mT + 1e-15 * np.eye(rows.shape[1])
    return (gains * np.linalg.solve(gram, rows)).conj().mT
