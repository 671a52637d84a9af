"""The steps of an AuxIVA fit, from spectra and their principal axes to the final filters."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from .._arrays import Array, to_host
from .._linalg import bins_first, identity
from .._matching import best_matches
from .._progress import Report
from ..preprocessing.principal_axes import PrincipalAxes
from ..preprocessing.spectral_axes import whiten_bins
from ..spatial.microphones import choose_microphones
from ..spatial.steering import spectral_resemblance
from .alignment import align as align_bins
from .mixture import WhiteMixture, importance_of
from .selection import band_powers, count_voices, least_squares_inverse, select_sources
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
    leaves_out_echo: bool,
    microphone: int,
    may_choose_microphones: bool,
    has_delays: bool,
    init: Array | None,
    steering: Array | None,
    report_start: Report,
    report: Report,
) -> Callable[[], Separation]:
    """Iterate. The result, like each iterate that is reported, makes the filters of all bins."""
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

    def finish(demixing: Array, converged: bool = False) -> Separation:
        demixing = aligned(demixing) if align and _drifts(model) else demixing
        demixing = to_host(bins_first(demixing)).astype(np.complex128)
        demixing /= np.linalg.norm(demixing, axis=2, keepdims=True)  # outputs of unit power
        images = dewhitener @ least_squares_inverse(demixing)
        microphones = np.full(demixing.shape[1], microphone)
        if may_choose_microphones:
            microphones = choose_microphones((abs(images) ** 2).sum(0), microphone)
        # Projection back: outputs at one microphone then add up to it.
        demixing *= images[:, microphones, np.arange(len(microphones)), None]
        wanted = np.zeros(0, int)
        if steering is not None:
            wanted = best_matches(spectral_resemblance(steering[bins], images))
        count = n_sources
        if leaves_out_echo:
            count = max(len(wanted), count_voices(band_powers(demixing, mixture)))
        filters, chosen, n_unclaimed = select_sources(demixing, mixture, count, wanted)
        components = np.zeros((X.shape[1], count, X.shape[2]), whitener.dtype)
        mixing = np.zeros_like(components).mT.copy()
        components[live] = filters.astype(whitener.dtype) @ whitener
        mixing[live] = dewhitener @ least_squares_inverse(filters).astype(whitener.dtype)
        return Separation(components, mixing, microphones[chosen], n_unclaimed, converged)

    last, converged = minimize(
        mixture,
        demixing,
        rule,
        model,
        accelerate=method.accelerate,
        max_iter=method.max_iter,
        tol=method.tol,
        report=lambda cost, demixing: report(cost, partial(finish, demixing)),
    )
    return partial(finish, last.demixing, converged)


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
