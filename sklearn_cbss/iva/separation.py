"""The steps of an AuxIVA fit, from spectra and their principal axes to the final filters."""

from functools import partial
from typing import NamedTuple

import numpy as np

from .._arrays import Array, move_like, to_host
from .._linalg import bins_first, bins_last, identity
from .._matching import best_matches
from .._progress import Report
from ..preprocessing.eigenaxes import PrincipalAxes
from ..preprocessing.principal_axes import whiten_bins
from ..spatial.microphones import choose_microphones
from ..spatial.steering import spectral_resemblance
from .alignment import align as align_bins
from .mixture import WhiteMixture, importance_of
from .selection import choose_sources, count_unclaimed, echo_returns
from .solver import minimize
from .source_models import SourceModel, SubBand
from .start import aligned_start, envelope_start, given_start
from .updates import UpdateRule, quickest_rule

#: With spare microphones, this many principal components beyond the sources are separated, and
#: at least `MIN_OUTPUTS` in all. The weaker ones are background, and more of them only overfit.
N_SPARE, MIN_OUTPUTS = 2, 4
#: With fewer frames for each output, filters fit chance: they take far longer, and separate worse.
ALWAYS_SEPARABLE, FRAMES_PER_SOURCE = 16, 8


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
    n_unclaimed: int
    converged: bool


def n_separated(n_sources: int) -> int:
    return max(n_sources + N_SPARE, MIN_OUTPUTS)


def n_separable(n_frames: int) -> int:
    return max(ALWAYS_SEPARABLE, n_frames // FRAMES_PER_SOURCE)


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
    references: Array | None,
    report_start: Report,
    report: Report,
) -> Separation:
    """The filters and the mixing matrices of all bins."""
    axes, model, align = axes.leading(n_separated(n_sources)), method.model, method.align
    rule = method.rule or quickest_rule(axes.whitener.shape[1])
    bins = np.flatnonzero(axes.live.any(1))  # empty bins take no part, and stay empty
    live = slice(None) if len(bins) == X.shape[1] else bins  # a slice copies nothing
    whitener, dewhitener = axes.whitener[live], axes.dewhitener[live]
    signals = whiten_bins(X, bins, axes.whitener, method.single)
    energies = (abs(dewhitener) ** 2).sum((1, 2))
    importance = importance_of(energies)
    mixture = WhiteMixture(signals, SubBand().band_width if align else model.band_width, importance)
    signals = mixture.signals
    aligned = partial(
        align_bins,
        signals=signals,
        dewhitener=dewhitener,
        bins=bins,
        by_delays=has_delays,
        n_spare=whitener.shape[1] - n_sources,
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
    demixing = aligned(last.demixing) if align and _drifts(model) else last.demixing

    demixing = to_host(bins_first(demixing)).astype(np.complex128)
    demixing /= np.linalg.norm(demixing, axis=2, keepdims=True)
    images = dewhitener @ np.linalg.inv(demixing)
    microphones = np.full(demixing.shape[1], microphone)
    if may_choose_microphones:
        microphones = choose_microphones((abs(images) ** 2).sum(0), microphone)
    # Projection back: outputs at one microphone then add up to it.
    demixing *= images[:, microphones, np.arange(len(microphones)), None]
    wanted = np.zeros(0, int)
    if references is not None:
        wanted = best_matches(spectral_resemblance(references[bins], images))
    filters, chosen, n_unclaimed = _sources(demixing, mixture, n_sources, wanted)
    components = np.zeros((X.shape[1], n_sources, X.shape[2]), complex)
    mixing = np.zeros_like(components).mT.copy()
    components[live] = filters @ whitener
    mixing[live] = dewhitener @ least_squares_inverse(filters)
    return Separation(components, mixing, microphones[chosen], n_unclaimed, converged)


def _drifts(model: SourceModel) -> bool:
    """A full-band model drifts back to swapped bands, which cost it nothing."""
    return model.band_width is None


def with_background(result: Separation, axes: PrincipalAxes, microphone: int) -> Separation:
    """Followed by the other principal components, as `microphone` hears them. Overwrites `axes`."""
    count, components, mixing = len(result.microphones), axes.whitener, axes.dewhitener
    gains = mixing[:, microphone, count:].copy()
    components[:, count:] *= gains[..., None]
    mixing[..., count:] *= np.divide(1, gains, out=np.zeros_like(gains), where=gains != 0)[:, None]
    components[:, :count], mixing[..., :count] = result.components, result.mixing
    microphones = np.pad(result.microphones, (0, gains.shape[1]), constant_values=microphone)
    return result._replace(components=components, mixing=mixing, microphones=microphones)


def _sources(
    filters: Array, mixture: WhiteMixture, n_sources: int, wanted: Array
) -> tuple[Array, Array, int]:
    """The sources' filters with their echo, their outputs, and how many more sources there are.

    The `wanted` outputs come first, and then the loudest.
    """
    energies = (abs(filters) ** 2).sum((0, 2))
    order = np.argsort(-energies, kind="stable")
    order = np.concatenate([wanted, order[~np.isin(order, wanted)]])
    if n_sources == len(order):
        return filters[:, order], order, 0
    power = band_powers(filters[:, order], mixture)
    is_spare = ~np.isin(np.arange(len(order)), choose_sources(power, n_sources, len(wanted)))
    sources_first = np.argsort(is_spare, kind="stable")
    power, order = power[:, sources_first], order[sources_first]
    filters = with_echo(filters[:, order], power, n_sources, mixture.band_width)
    return filters, order[:n_sources], count_unclaimed(power, n_sources)


def band_powers(filters: Array, mixture: WhiteMixture) -> Array:
    """Those of the outputs of ``(n_bins, n_outputs, n_channels)``, on one arbitrary scale."""
    scaled = move_like(filters / np.linalg.norm(filters), mixture.signals)
    return to_host(mixture.sweep(bins_last(scaled))[1]).astype(np.float64) + 1e-30


def with_echo(filters: Array, power: Array, n_sources: int, band_width: int) -> Array:
    """The first filters, each with its share of the others."""
    return np.repeat(echo_returns(power, n_sources), band_width, axis=0)[: len(filters)] @ filters


def least_squares_inverse(filters: Array) -> Array:
    """From outputs back to white channels. An output that is silent in a bin gets nothing."""
    norms = np.linalg.norm(filters, axis=2, keepdims=True)
    gains = np.divide(1, norms, out=np.zeros_like(norms), where=norms > 0)
    rows = filters * gains
    gram = rows @ rows.conj().mT + 1e-15 * np.eye(rows.shape[1])
    return (gains * np.linalg.solve(gram, rows)).conj().mT
