"""Putting the sources in the same order in every bin.

Two kinds of evidence lead. A source's fraction of the power rises and falls together in nearby
bins; and its phase differences between microphones are nearly linear in frequency.
Matching single bins against their surroundings cannot undo a swap of everything above
some frequency, since each side then agrees with itself, so those swaps are searched for directly.

An order is an array ``(n_bins, n_sources)``: the output that holds each source in each bin.
"""

from itertools import permutations

import numpy as np
from scipy.optimize import linear_sum_assignment

from .._arrays import Array, move_like, namespace, squared, to_host
from .._linalg import bins_first, bins_last, right_inverse
from .delays import delay_scores, phase_differences
from .envelopes import envelopes_of, normalized

#: Bins are pooled in bands that still resolve harmonics, of which there are at least so many.
MAX_BAND_WIDTH, MIN_BANDS = 8, 32
#: Nearness is measured in ``log(band + KNEE)``: linear at the bottom and in octaves above.
KNEE = 8.5
#: On that scale: the width of a group of bands, and how far evidence reaches for a bin and
#: across a cut. A cut looks closely, since distant bands of one voice can be unlike.
GROUP_WIDTH, BIN_REACH, CUT_REACH = 0.04, 0.6, 0.15
#: What a fit to the delays counts beside a correlation of the envelopes.
DELAY_WEIGHT = 0.35
#: With spare outputs, loud ones go to loud sources. Else a source can lose bands to its own echo.
#: A stronger pull would confuse that echo with a quiet talker.
#: All that are fainter than the second figure, in amplitude beside the loudest, count as alike.
LOUDNESS_WEIGHT, FAINTEST = 0.1, 0.05
#: A cut that gains less correlation than this gains only rounding errors.
MIN_CUT_GAIN = 1e-4
#: Up to this many sources, trying every order is quicker than solving each assignment.
MAX_ENUMERATED = 5


def align(
    demixing: Array, signals: Array, dewhitener: Array, bins: Array, by_delays: bool = True
) -> Array:
    """Reorder the rows of `demixing` in each bin; `bins` gives each one's frequency."""
    return reordered(demixing, find_order(demixing, signals, dewhitener, bins, by_delays))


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
    width = min(MAX_BAND_WIDTH, max(1, n_bins // MIN_BANDS))
    mixing = bins_last(dewhitener @ to_host(bins_first(right_inverse(demixing))))
    loudness = squared(mixing).sum(0)
    loudness = np.sqrt(loudness / loudness.max(0)).T
    envelopes = envelopes_of(
        bins_first(demixing) * move_like(loudness, signals)[..., None], signals, width
    )

    band_position = np.log(bins[::width] / width + KNEE)
    steps, group_of_band = np.unique(band_position // GROUP_WIDTH, return_inverse=True)
    group_of_bin = np.repeat(group_of_band, width)[:n_bins]
    distances = (GROUP_WIDTH * abs(steps[:, None] - steps)).astype(np.float32)

    bands = envelopes.reshape(len(envelopes), width, n_sources, -1).sum(1)
    membership = (np.arange(len(steps))[:, None] == group_of_band).astype(np.float32)
    groups = to_host(_smoothed(move_like(membership, bands), bands))
    swaps = _undo_swaps(groups, np.exp(-distances / CUT_REACH))
    order = swaps[group_of_bin]

    templates = normalized(_smoothed(np.exp(-distances / BIN_REACH), _taken(groups, swaps)))
    scores = envelopes @ move_like(templates[group_of_band], envelopes).mT
    scores = to_host(scores).reshape(-1, n_sources, n_sources)[:n_bins].mT
    if by_delays:
        scores = scores + DELAY_WEIGHT * delay_scores(phase_differences(mixing), order, bins)
    if n_spare:
        levels = np.log(loudness + FAINTEST)
        usual = _taken(levels, order).mean(0)
        usual = np.minimum(usual, np.sort(usual)[n_spare])  # it must not choose among talkers
        scores = scores + LOUDNESS_WEIGHT * (usual - usual.mean())[:, None] * levels[:, None]
    return _best_orders(scores)


def _undo_swaps(groups: Array, nearness: Array) -> Array:
    """Reorder all that lies above a cut, at the cut where that helps most, until none does."""
    n_groups, n_sources, _ = groups.shape
    order = np.tile(np.arange(n_sources), (n_groups, 1))
    for _ in range(n_groups - 1):
        current = _taken(groups, order)
        below = normalized(_smoothed(np.tril(nearness)[:-1], current))
        above = normalized(_smoothed(np.triu(nearness)[1:], current))
        scores = below @ above.mT
        best = _best_orders(scores)
        matched = np.take_along_axis(scores, best[..., None], 2)
        gains = matched.sum((1, 2)) - np.trace(scores, axis1=1, axis2=2)
        cut = gains.argmax()
        if gains[cut] < MIN_CUT_GAIN:
            break
        order[cut + 1 :] = order[cut + 1 :, best[cut]]
    return order


def _best_orders(scores: Array) -> Array:
    """The best assignment for each of ``(n, n_sources, n_outputs)``."""
    if (size := scores.shape[1]) <= MAX_ENUMERATED:
        orders = np.array(list(permutations(range(size))))
        choices = np.eye(size, dtype=scores.dtype)[orders].reshape(len(orders), -1)
        return orders[(scores.reshape(len(scores), size * size) @ choices.T).argmax(1)]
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
