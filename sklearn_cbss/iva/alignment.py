"""Putting the sources in the same order in every bin.

Two kinds of evidence lead. A source's share of the power rises and falls together in nearby
bins and in harmonics; and its phase differences between microphones are nearly linear in
frequency. Matching single bins against their surroundings cannot undo a swap of everything above
some frequency, since each side then agrees with itself, so those swaps are searched for directly.

An order is an array ``(n_bins, n_sources)``: the output that holds each source in each bin.
"""

import numpy as np
import scipy.fft
import scipy.ndimage
from scipy.optimize import linear_sum_assignment

from .._arrays import Array, contiguous, move_like, namespace, squared, to_host, zeros
from .._linalg import bins_first, right_inverse
from .._parallel import map_blocks, split, sum_blocks

MAX_BAND_WIDTH = 8
#: Nearness is measured in ``log(band + KNEE)``: linear at the bottom and in octaves above.
KNEE = 8.5
#: On that scale: the width of a group of bands, and how far evidence reaches for a bin and
#: across a cut. A cut looks closely, since distant bands of one voice can be unlike.
GROUP_WIDTH, BIN_REACH, CUT_REACH = 0.04, 0.6, 0.15
SPATIAL_WEIGHT = 0.35
#: With spare outputs, loud ones go to loud sources. Else a source can lose bands to its own echo.
LOUDNESS_WEIGHT = 0.2
MAX_MICROPHONES = 5
N_ROUNDS = 2


def align(
    demixing: Array,
    signals: Array,
    dewhitener: Array,
    bins: Array,
    by_delays: bool = True,
    n_spare: int = 0,
) -> Array:
    """Reorder the rows of `demixing` in each bin; `bins` gives each one's frequency."""
    return reordered(demixing, find_order(demixing, signals, dewhitener, bins, by_delays, n_spare))


def reordered(stack: Array, order: Array) -> Array:
    """An array ``(n_outputs, ..., n_bins)`` with the sources on its first axis."""
    rows = order.T.reshape(len(stack), *[1] * (stack.ndim - 2), -1).copy()
    xp = namespace(stack)
    return xp.take_along_axis(stack, xp.asarray(rows, device=stack.device), axis=0)


def find_order(
    demixing: Array,
    signals: Array,
    dewhitener: Array,
    bins: Array,
    by_delays: bool = True,
    n_spare: int = 0,
) -> Array:
    n_bins, n_sources = len(bins), len(demixing)
    width = min(MAX_BAND_WIDTH, max(1, n_bins // 32))
    mixing = dewhitener @ to_host(bins_first(right_inverse(demixing)))
    loudness = np.linalg.norm(mixing, axis=1)
    loudness /= loudness.max(1, keepdims=True)
    envelopes = _envelopes(
        bins_first(demixing) * move_like(loudness, signals)[..., None], signals, width
    )
    phases = _phase_differences(mixing)
    levels = np.log(loudness + 0.05)

    band_position = np.log(bins[::width] / width + KNEE)
    steps, group_of_band = np.unique(band_position // GROUP_WIDTH, return_inverse=True)
    group_of_bin = np.repeat(group_of_band, width)[:n_bins]
    distances = (GROUP_WIDTH * abs(steps[:, None] - steps)).astype(np.float32)
    kinship = _harmonic_kinship(group_of_band)

    order = np.tile(np.arange(n_sources), (n_bins, 1))
    for _ in range(N_ROUNDS):
        groups = _group_envelopes(envelopes, order, group_of_band)
        swaps = _undo_swaps(groups, np.exp(-distances / CUT_REACH))
        order = _taken(order, swaps[group_of_bin])
        groups = _taken(groups, swaps)
        templates = _unit(_smoothed(np.exp(-distances / BIN_REACH), groups))[group_of_band]
        low = templates[: len(kinship)]
        low[...] = _unit(low + _unit(_smoothed(kinship, _unit(groups))))
        scores = envelopes @ move_like(templates, envelopes).mT
        scores = to_host(scores).reshape(-1, n_sources, n_sources)[:n_bins].mT
        if by_delays:
            scores = scores + SPATIAL_WEIGHT * _spatial_scores(phases, order, bins)
        if n_spare:
            usual = _taken(levels, order).mean(0)
            usual = np.minimum(usual, np.sort(usual)[n_spare])  # it must not choose among talkers
            scores = scores + LOUDNESS_WEIGHT * (usual - usual.mean())[:, None] * levels[:, None]
        order = _best_orders(scores)
    return order


def _harmonic_kinship(group_of_band: Array) -> Array:
    """Which groups hold other harmonics of each low band's sound: ``(n_low_bands, n_groups)``."""
    bands = np.arange(len(group_of_band) // 4)
    kinship = np.zeros((len(bands), group_of_band[-1] + 1), np.float32)
    for ratio, position in [(0.5, 0.5), (2, 0.25), (2, 0.75), (3, 0.25), (3, 0.75)]:
        kinship[bands, group_of_band[(ratio * (bands + position)).astype(int)]] += 1
    return kinship


def _envelopes(demixing: Array, signals: Array, width: int) -> Array:
    """What sets each output's course in time apart: ``(n_bands, width * n_sources, n_frames)``.

    It is the output's share of the bin's power plus its amplitude, each less what merely follows
    the loudness of the mixture. In heavy noise that would put all speech in one output and all
    noise in the other.
    """
    xp = namespace(signals)
    n_bins, n_sources, n_frames = signals.shape
    n_bands = -(-n_bins // width)
    envelopes = zeros((n_bands * width, n_sources, n_frames), signals.real)

    def measure(bins: slice) -> list[Array]:
        power = squared(demixing[bins] @ signals[bins])
        xp.multiply(power, 1 / power.sum(1).mean(1)[:, None, None], out=envelopes[bins])
        return [envelopes[bins].reshape(-1, n_frames).sum(0)]

    def fill(bins: slice) -> None:
        power = envelopes[bins]
        total = power.sum(1)[:, None] + 1e-20
        shares = _apart_from(power * (1 / total), total / (total + 0.3))
        xp.add(shares, _apart_from(xp.sqrt(power), broadband), out=power)

    blocks = split(n_bins, 8 * n_sources * n_frames, signals)
    broadband = xp.sqrt(sum_blocks(measure, blocks, signals)[0])[None, None]
    map_blocks(fill, blocks, signals)
    return envelopes.reshape(n_bands, -1, n_frames)


def _apart_from(envelopes: Array, common: Array) -> Array:
    """Centre, take out what `common` explains, and scale each bin to a mean norm of 0.6."""
    xp = namespace(envelopes)
    envelopes -= envelopes.mean(2)[..., None]
    common = _unit(common - common.mean(2)[..., None])
    envelopes -= (envelopes @ common.mT) * common
    flat = envelopes.reshape(len(envelopes), -1)
    envelopes *= 0.6 * xp.sqrt(envelopes.shape[1] / (xp.vecdot(flat, flat) + 1e-12))[:, None, None]
    return envelopes


def _group_envelopes(envelopes: Array, order: Array, group_of_band: Array) -> Array:
    """The sources' envelopes, summed over each group: ``(n_groups, n_sources, n_frames)``."""
    n_bands, (n_bins, n_sources) = len(envelopes), order.shape
    selection = np.zeros(
        (n_bands * envelopes.shape[1] // n_sources, n_sources, n_sources), np.float32
    )
    selection[np.arange(n_bins)[:, None], order, np.arange(n_sources)] = 1
    bands = move_like(selection.reshape(n_bands, -1, n_sources), envelopes).mT @ envelopes
    membership = (np.arange(group_of_band[-1] + 1)[:, None] == group_of_band).astype(np.float32)
    return to_host(_smoothed(move_like(membership, bands), bands))


def _undo_swaps(groups: Array, nearness: Array) -> Array:
    """Reorder all that lies above a cut, at the cut where that helps most, until none does."""
    n_groups, n_sources, _ = groups.shape
    order = np.tile(np.arange(n_sources), (n_groups, 1))
    for _ in range(n_groups - 1):
        current = _taken(groups, order)
        below = _unit(_smoothed(np.tril(nearness)[:-1], current))
        above = _unit(_smoothed(np.triu(nearness)[1:], current))
        scores = below @ above.mT
        best = _best_orders(scores)
        matched = np.take_along_axis(scores, best[..., None], 2)
        gains = matched.sum((1, 2)) - np.trace(scores, axis1=1, axis2=2)
        cut = gains.argmax()
        if gains[cut] < 1e-4:
            break
        order[cut + 1 :] = order[cut + 1 :, best[cut]]
    return order


def _phase_differences(mixing: Array) -> Array:
    """Unit phasors between pairs of microphones: ``(n_sources, n_pairs, n_bins)``."""
    live = np.flatnonzero(mixing.any((0, 2)))[:MAX_MICROPHONES]
    phasors = np.sign(contiguous(mixing[:, live].T)).astype(np.complex64)
    first, second = np.triu_indices(len(live), 1)
    return phasors[:, second] * phasors[:, first].conj()


def _spatial_scores(phases: Array, order: Array, bins: Array) -> Array:
    """How well each output fits each source's delays; zero where no delays fit the data."""
    n_sources, n_pairs, n_bins = phases.shape
    n_lags = 2 * scipy.fft.next_fast_len(2 * int(bins[-1]) + 1)
    spectra = np.zeros((n_sources, n_pairs, n_lags // 2 + 1), np.complex64)
    spectra[..., bins] = np.take_along_axis(phases, order.T[:, None], 0)
    correlations = scipy.fft.irfft(spectra, n_lags) * (n_lags / 2 / n_bins)
    trust = np.clip(5 * (correlations.max(-1).mean() - 4 / np.sqrt(n_bins)), 0, 1)
    circle = np.exp(2j * np.pi / n_lags * np.arange(n_lags)).astype(np.complex64)
    unwinding = circle[correlations.argmax(-1)[..., None] * bins % n_lags]
    fit: Array = sum((unwinding[:, None, pair] * phases[:, pair]).real for pair in range(n_pairs))
    fit = (fit - fit.mean(0)) / n_pairs
    fit -= fit.mean(1, keepdims=True)
    # At low frequencies all sources have nearly the same phase, so small differences count.
    spread = scipy.ndimage.uniform_filter1d((fit**2).mean((0, 1)), 48)
    return (fit * (trust / (np.sqrt(abs(spread)) + 0.05))).transpose(2, 0, 1)


def _best_orders(scores: Array) -> Array:
    """The best assignment for each of ``(n, n_sources, n_outputs)``."""
    orders = scores.argmax(2)
    clashes = (np.sort(orders, 1) != np.arange(scores.shape[1])).any(1)
    for index in np.flatnonzero(clashes):
        orders[index] = linear_sum_assignment(scores[index], maximize=True)[1]
    return orders


def _taken(values: Array, order: Array) -> Array:
    return values[np.arange(len(order))[:, None], order]


def _smoothed(weights: Array, envelopes: Array) -> Array:
    return (weights @ envelopes.reshape(len(envelopes), -1)).reshape(
        len(weights), *envelopes.shape[1:]
    )


def _unit(envelopes: Array) -> Array:
    xp = namespace(envelopes)
    return envelopes / xp.sqrt(xp.vecdot(envelopes, envelopes) + 1e-20)[..., None]
