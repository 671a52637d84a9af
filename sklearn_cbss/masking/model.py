"""A cACG mixture with a class for each turn, as in guided source separation (Boeddeker, 2018).

Each stretch of frames is shared among the turns that cover it and the steady noise. A class's prior
in a cell is how much of that frame it holds, nearby and over all bins, which keeps the classes in
one order in every bin.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from .._arrays import Array, namespace, permuted, squared, zeros
from .._parallel import map_blocks
from ..preprocessing.health import sounding
from ..preprocessing.spectral_axes import spectral_axes
from .bands import band_means, in_bands, smoothed
from .cacg import Classes, traces
from .cells import BLOCK_FRAMES, Cells
from .wiener import rows_of, wiener

#: Principal components that are kept beyond the sources. More gain little, at a cubic cost.
N_SPARE = 2
#: No class is narrower than this, or ever ruled out by more.
LOAD, LEAST_PRIOR = 1e-4, 3e-3
#: A cell teaches a class as far as it exceeds this multiple of the noise.
ABOVE_NOISE = 1.0
#: A turn is drawn toward its source's other turns, which count as this many frames.
PRIOR_FRAMES = 2.0
#: Rounds in which the priors of a frame settle, when there is no guess at them.
N_PRIOR_ROUNDS = 4


class Turn(NamedTuple):
    track: int
    source: int  # a talker in one seat
    frames: slice
    guess: Array  # (n_frames, n_bins): its part of each cell
    trust: Array  # likewise: how far each cell is its own beyond doubt


class Mixture:
    """Expectation-maximisation, from a guess of each turn's masks."""

    def __init__(self, cells: Cells, turns: Sequence[Turn]) -> None:
        self.cells, self.turns = cells, turns
        xp, noise = namespace(cells.products), cells.steady_noise()[None]
        self.noise = Classes.from_sums(noise, LOAD)
        self.noise_level = traces(noise)[0] / cells.signals.shape[1] + 1e-9
        levels = abs(xp.einsum("cf,tcf->tf", self.noise.precisions[0], cells.products)) + 1e-20
        self._clarity = xp.clip(1 - ABOVE_NOISE * self.noise_level / levels, min=1e-3)
        weights = self._clarity / (traces(cells.products)[:, 0] + 1e-20)
        self._shares = [band_means(turn.guess) for turn in turns]
        self._stretches: list[tuple[slice, list[int]]] = []
        edges = {edge for turn in turns for edge in (turn.frames.start, turn.frames.stop)}
        for start, stop in pairwise(sorted(edges)):
            present = [k for k, t in enumerate(turns) if t.frames.start <= start < t.frames.stop]
            firsts = range(start, stop, BLOCK_FRAMES) if present else []
            self._stretches += [(slice(*pair), present) for pair in pairwise([*firsts, stop])]

        def sum_of(turn: Turn) -> Array:
            return _sum(cells.products[turn.frames], turn.trust * weights[turn.frames])

        self._maximise(map_blocks(sum_of, turns, weights))

    def iterate(self) -> float:
        """Learn each class anew. The result is the mean negative log-likelihood before."""
        signals, sums, total = self.cells.signals, [0 * self.noise.shapes] * len(self.turns), 0
        results = map_blocks(self._expect, self._stretches, signals)
        for (_, present), (own_sums, loss) in zip(self._stretches, results):
            total += loss
            for k, own in zip(present, own_sums):
                sums[k] = sums[k] + own
        self._maximise(sums)
        return float(total) / len(signals)

    def _maximise(self, sums: list[Array]) -> None:
        usual: dict[int, Array] = {}
        for turn, own in zip(self.turns, sums):
            usual[turn.source] = usual.get(turn.source, 1e-9 * self.noise.shapes) + own
        priors = {source: total * (PRIOR_FRAMES / traces(total)) for source, total in usual.items()}
        self.classes = map_blocks(
            lambda k: Classes.from_sums(sums[k] + priors[self.turns[k].source], LOAD),
            range(len(sums)),
            self.noise_level,
        )

    def _expect(self, stretch: tuple[slice, list[int]]) -> tuple[list[Array], Array]:
        """Each turn's weighted sum of outer products, and the loss."""
        frames, present = stretch
        products = self.cells.products[frames]
        _, powers, masks, loss = self._masks(frames, present)
        shares = band_means(masks)
        for index, k in enumerate(present):
            self._shares[k][self._within(k, frames)] = shares[:, index]
        weights = (
            masks * self._clarity[frames, None] / (products.shape[1] ** 0.5 * len(present) * powers)
        )
        return [_sum(products, weights[:, k]) for k in range(len(present))], loss * len(masks)

    def separate(self, listeners: Array) -> Array:
        """Track k as the white row ``listeners[k]`` hears it."""
        signals, tracks = self.cells.signals, [turn.track for turn in self.turns]
        outputs = zeros((len(listeners), len(signals), signals.shape[2]), signals)
        rows = [rows_of(own.shapes, listeners[[k]]) for k, own in zip(tracks, self.classes)]

        def fill(stretch: tuple[slice, list[int]]) -> None:
            frames, present = stretch
            classes, powers, masks, _ = self._masks(frames, present)
            variances, whitened = wiener(
                classes.shapes, masks * powers, self.noise_level, signals[frames]
            )
            for index, k in enumerate(present):
                outputs[tracks[k], frames] += (rows[k] * whitened).sum(1) * variances[:, index]

        map_blocks(fill, self._stretches, signals)
        return permuted(outputs[..., : self.cells.n_bins], (1, 2, 0))

    def _within(self, k: int, frames: slice) -> slice:
        start = self.turns[k].frames.start
        return slice(frames.start - start, frames.stop - start)

    def _masks(self, frames: slice, present: list[int]) -> tuple[Array, ...]:
        xp = namespace(self._clarity)
        classes = Classes.joined([*(self.classes[k] for k in present), self.noise])
        shares = [self._shares[k][self._within(k, frames)] for k in present]
        shares.append(xp.clip(1 - sum(shares), min=0))
        return classes, *masks_of(classes, self.cells.products[frames], xp.stack(shares, axis=1))


def filter_turns(
    spectra: Array,
    channels: Array,
    turns: Callable[[Cells], Sequence[Turn]],
    microphones: Array,
    *,
    n_components: int,
    n_iter: int,
) -> Array:
    """Fit a mixture on some `channels`, and give track k as ``microphones[k]`` hears it."""
    frames = np.flatnonzero(sounding(spectra))
    axes = spectral_axes(spectra[frames[:: 1 + len(frames) // 128]], channels, count=n_components)
    cells = Cells(spectra, axes)
    mixture = Mixture(cells, turns(cells))
    for _ in range(n_iter):
        mixture.iterate()
    return mixture.separate(cells.padded(axes.dewhitener[:, microphones].transpose(1, 2, 0)))


def whole_turns(guess: Array) -> list[Turn]:
    """One for each source, from its part of each cell, ``(n_sources, n_frames, n_bins)``."""
    return [Turn(k, k, slice(0, len(own)), own, own) for k, own in enumerate(guess)]


def guess_from(rough: Array) -> Array:
    """Each source's part of each cell, from NumPy spectra that a first separation gave."""
    powers = smoothed(squared(rough.transpose(2, 0, 1) / (abs(rough).max() or 1)))
    # Squared, since a rough separation leaks more than it should.
    fractions = (powers / (powers.max(0) + 1e-30)) ** 2 + 1e-6
    return fractions / fractions.sum(0)


def masks_of(classes: Classes, products: Array, shares: Array | None = None) -> tuple[Array, ...]:
    """Each class's power if it were alone, its posterior, and the mean negative log-likelihood.

    `shares` are the band means of earlier posteriors.
    """
    xp = namespace(products)
    powers, likelihoods, least = classes.evaluate(products)
    masks = likelihoods / likelihoods.sum(1)[:, None] if shares is None else xp.empty_like(powers)
    for _ in range(N_PRIOR_ROUNDS if shares is None else 1):
        bands = band_means(masks) if shares is None else shares
        priors = 0.5 * (bands + bands.mean(2)[..., None]) + LEAST_PRIOR
        xp.multiply(in_bands(likelihoods), priors[..., None], out=in_bands(masks))
        totals = masks.sum(1)[:, None]
        masks *= 1 / totals
    some = ..., slice(None, None, 7)  # which is plenty for a mean
    lacking = products.shape[1] ** 0.5 * xp.log((traces(products[some]) + 1e-20) / least[some])
    return powers, masks, -(xp.log(totals[some]) + lacking).mean()


def _sum(products: Array, weights: Array) -> Array:
    return namespace(products).einsum("tcf,tf->cf", products, weights)[None]
