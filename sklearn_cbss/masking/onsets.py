"""Sharing the onsets out among places, by a cACG mixture whose priors change with each frame."""

from collections.abc import Iterator
from functools import cache
from itertools import pairwise

import numpy as np

from .._arrays import Array
from .._linalg import multiply, pack
from .._parallel import map_blocks, split
from ..spatial.seats import Seats
from ..spatial.tdoa import CHANCE, MAX_EVIDENCE, MIN_EVIDENCE, Onsets, Places, evidence_of
from .cacg import Classes, as_matrices, traces

#: A place's class is drawn toward its direct path, with this part of echo, as by so many frames.
PRIOR_ECHO, PRIOR_FRAMES, LOAD = 0.3, 4.0, 3e-3
N_ROUNDS = 5


def separate_seats(
    onsets: Onsets, seats: Seats, fits: Array, chosen: Array = slice(None)
) -> tuple[Array, Array]:
    """Masks ``(n_chosen, n_seats, n_bins)``; and the onsets of each seat, and last of none."""
    # Of each seat, the places that are heard here; or else one, for a word thrown in.
    won = evidence_of(fits * (fits == fits.max(0, initial=0)), CHANCE).sum(1)
    is_used = won > MIN_EVIDENCE
    for seat in range(seats.n_seats):
        is_used[np.where(seats.labels == seat, won, -1).argmax()] = True
    masks, counts = separate_onsets(onsets, seats.places.chosen(is_used), fits[is_used], chosen)
    grouping = np.eye(seats.n_seats, dtype=np.float32)[:, seats.labels[is_used]]
    return grouping @ masks[:, :-1], np.c_[counts[:, :-1] @ grouping.T, counts[:, -1]]


def separate_onsets(
    onsets: Onsets, places: Places, fits: Array, chosen: Array = slice(None)
) -> tuple[Array, Array]:
    """Masks ``(n_chosen, n_places + 1, n_bins)``, the diffuse field's last; and their onsets."""
    size, is_best = onsets.size, fits == fits.max(0, initial=0)
    sums, _ = onsets.sums(is_best * evidence_of(fits, np.float32(CHANCE)) / MAX_EVIDENCE)
    direct = onsets.signatures(places)
    direct[:, :: size + 1] += 1 / size
    direct = as_matrices(direct)
    direct = pack(multiply(direct, direct)).reshape(sums.shape)  # which is definite
    priors = (1 - PRIOR_ECHO) * direct / traces(direct) + PRIOR_ECHO * onsets.diffuse
    sums = np.vstack([sums + PRIOR_FRAMES * priors, onsets.diffuse[None]])
    products, weights = onsets.products[chosen], onsets.weights[chosen] * onsets.tilt**2
    masks = np.empty((len(weights), len(fits) + 1, len(onsets.tilt)), np.float32)
    counts = np.empty(masks.shape[:2], np.float32)

    def fill(block: tuple[slice, Array, Classes]) -> None:
        frames, pairs, classes = block
        likelihoods = classes.evaluate(products[frames, pairs])[1]
        priors = np.ones_like(counts[frames])
        for _ in range(N_ROUNDS):
            counts[frames] = priors * np.matvec(
                likelihoods, weights[frames] / np.vecmat(priors, likelihoods)
            )
            priors = counts[frames] / counts[frames].sum(1, keepdims=True) + 1e-4
        likelihoods *= priors[..., None]
        np.divide(likelihoods, likelihoods.sum(1, keepdims=True), out=masks[frames])

    map_blocks(fill, list(_blocks(onsets.is_off.T[chosen], sums, masks[0].nbytes)), masks)
    return masks, counts


def _blocks(is_off: Array, sums: Array, frame_bytes: int) -> Iterator[tuple[slice, Array, Classes]]:
    """Frames, the pairs of microphones that were on in them, and the classes as those hear them."""

    @cache
    def heard_by(*is_on: bool) -> tuple[Array, Classes]:
        pairs = slice(None) if all(is_on) else np.outer(is_on, is_on).ravel()
        return pairs, Classes.from_sums(sums[:, pairs], LOAD)

    changes = np.flatnonzero(np.diff(is_off, axis=0).any(1)) + 1
    for start, stop in pairwise(sorted({0, *changes, len(is_off)})):
        for part in split(stop - start, frame_bytes, sums):
            yield slice(start + part.start, start + part.stop), *heard_by(*~is_off[start])
