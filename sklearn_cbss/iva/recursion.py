"""AuxIVA on a stream, in memory that does not grow.

The weights of recent frames are estimated again at every iteration. A frame that leaves this window
is added, with its last weights, to covariances that fade. The work is spread over the frames in a
fixed rota, so no frame takes long, and the result does not depend on how they are grouped.
"""

from typing import NamedTuple

import numpy as np

from .._arrays import Array, squared
from .._linalg import bins_first, congruence, identity, multiply, right_inverse
from .._matching import best_matches
from .._progress import Report
from ..preprocessing.stream import RecentFrames
from ..spatial.microphones import choose_microphones
from ..spatial.steering import spectral_resemblance, unit
from .alignment import find_order, reordered
from .mixture import WhiteMixture, importance_of
from .selection import (
    band_powers,
    choose_sources,
    count_unclaimed,
    least_squares_inverse,
    with_echo,
)
from .separation import Method, n_separated
from .solver import evaluate
from .source_models import Gauss, SubBand
from .start import given_start
from .updates import quickest_rule

#: In frames: the window, and how often there is an iteration and an alignment.
WINDOW, ITERATION_PERIOD, ALIGNMENT_PERIOD = 96, 6, 18
#: Iterations begin after this many frames, and have a full-band model until the second figure.
FIRST_FRAMES, FULL_BAND_FRAMES = 12, 36
#: Each source's place is remembered for this many frames, which is longer than a move upsets.
SEAT_FRAMES = 400
#: Filters that are given count as a past in which the other outputs were this much stronger under
#: a source's weights than its own.
GIVEN_CONTRAST = 20.0


class Filters(NamedTuple):
    components: Array  # (n_bins, n_sources, n_channels)
    mixing: Array  # (n_bins, n_channels, n_sources)
    microphone: int  # the common one
    microphones: Array  # (n_sources,)


class Recursion:
    """The state of a stream of NumPy frames ``(n_bins, n_channels)``, and its newest `filters`."""

    memory: float  # in frames; it may change between them

    def __init__(
        self,
        shape: tuple[int, int],
        n_sources: int,
        method: Method,
        *,
        microphone: int | None,
        init: Array | None,
        steering: Array | None,
    ) -> None:
        (n_bins, n_channels), size = shape, min(shape[1], n_separated(n_sources))
        self.n_sources, self.method = n_sources, method
        self.requested, self.init, self.steering = microphone, init, steering
        self.recent = RecentFrames(n_bins, n_channels, size, n_sources)
        self.dtype = np.complex64 if method.single else np.complex128
        self.demixing = identity(size, n_bins, np.empty(0, self.dtype))
        self.past: Array = np.zeros((size, *self.demixing.shape), self.dtype)
        self.n_past = 0.0
        self.seats = np.zeros((n_bins, n_channels, n_sources), complex)  # mean unit images
        self.outputs: Array = np.arange(size)  # those that are the sources come first
        # Until there are enough frames, the outputs share the mixture.
        first = np.zeros((n_bins, n_sources, n_channels), complex)
        first[..., microphone or 0] = 1 / n_sources
        if init is not None:
            first[:, : init.shape[1]] = init[:, :n_sources]
        microphones = np.full(n_sources, microphone or 0)
        self.filters = Filters(first, least_squares_inverse(first), microphone or 0, microphones)

    def push(self, frame: Array, report: Report) -> None:
        if not self.recent.take(frame) or (count := self.recent.n_taken) < FIRST_FRAMES:
            return
        if count % ITERATION_PERIOD == 0:
            self._rewhiten()
        elif count % ITERATION_PERIOD == 1:
            report(self._iterate(), None)
        elif count % ITERATION_PERIOD == 2:
            self._make_filters()
        elif count % ALIGNMENT_PERIOD == 3 and count > FULL_BAND_FRAMES and self.method.align:
            self._align()
        elif count % ALIGNMENT_PERIOD == 4:
            self.recent.check_health()

    def _rewhiten(self) -> None:
        before, is_first = self.recent.whitener, self.recent.n_taken == FIRST_FRAMES
        dewhitener = self.recent.rewhiten(self.memory)
        if not is_first:
            change = multiply(before, dewhitener).astype(self.dtype)
            self.demixing = multiply(self.demixing, change)
            self.past = congruence(right_inverse(change), self.past) if self.n_past else self.past
        self.dewhitener = bins_first(dewhitener)
        self.energies = squared(self.dewhitener).sum((1, 2))
        frames, whitener = self.recent.sound_frames(), bins_first(self.recent.whitener)
        signals = (whitener.astype(frames.dtype) @ frames).astype(self.dtype, copy=False)
        # Weak bins are mostly noise, which would blur the first envelopes.
        importance = self.energies**0.25 if self._is_starting else importance_of(self.energies)
        width = self.method.model.band_width or SubBand().band_width
        self.mixture = WhiteMixture(signals, width, importance)
        if is_first and self.init is not None:
            self._start_from(self.init)

    @property
    def _is_starting(self) -> bool:
        return self.recent.n_taken < FULL_BAND_FRAMES and self.init is None

    def _start_from(self, filters: Array) -> None:
        size = len(self.demixing)
        self.demixing = given_start(filters[:, :size] @ self.dewhitener, self.mixture)
        powers = (
            np.where(np.eye(size), 1, GIVEN_CONTRAST)[:, :, None, None] * np.eye(size)[..., None]
        )
        self.n_past = self.memory
        self.past = self.n_past * congruence(
            right_inverse(self.demixing), powers.astype(self.dtype)
        )

    def _iterate(self) -> float:
        mixture, method = self.mixture, self.method
        model = Gauss() if self._is_starting and method.model.band_width else method.model
        current = evaluate(mixture, model, *mixture.sweep(self.demixing))
        n_recent, total = mixture.signals.shape[2], mixture.signals.shape[2] + self.n_past
        self.demixing = mixture.sweep(
            self.demixing,
            method.rule or quickest_rule(len(self.demixing)),
            current.weights,
            self.recent.n_taken // ITERATION_PERIOD,
            past=(self.past * (1 / total), n_recent / total),
        )[0]
        fading = (1 - 1 / self.memory) ** ITERATION_PERIOD
        self.past, self.n_past = fading * self.past, fading * self.n_past
        if n_left := self.recent.drop(max(0, len(self.recent.frames) - WINDOW)):
            left = WhiteMixture(
                mixture.signals[..., :n_left], mixture.band_width, mixture.importance
            )
            self.past += n_left * left.covariances(current.weights[..., :n_left])
            self.n_past += n_left
        return current.cost

    def _align(self) -> None:
        bins, size = np.arange(self.mixture.n_bins), len(self.demixing)
        order = find_order(
            self.demixing,
            self.mixture.signals,
            self.dewhitener,
            bins,
            n_spare=size - self.n_sources,
        )
        # Each source stays on the output that holds most of its sound.
        order = order[
            :, best_matches(np.tensordot(np.sqrt(self.energies), np.eye(size)[order], 1).T)
        ]
        self.demixing, self.past = reordered(self.demixing, order), reordered(self.past, order)

    def _make_filters(self) -> None:
        size, n_sources = len(self.demixing), self.n_sources
        images = self.dewhitener @ bins_first(right_inverse(self.demixing))
        filters = bins_first(self.demixing)
        common = self.recent.live_channels()[0] if self.requested is None else self.requested
        microphones = np.full(size, common)
        if self.requested is None:
            powers = (squared(images) * squared(filters).sum(2)[:, None]).sum(0)
            microphones = choose_microphones(powers, common)
        filters = filters * images[:, microphones, np.arange(size), None]

        power = band_powers(filters, self.mixture) if n_sources < size else None
        self._choose_outputs(images, power)
        filters = filters[:, self.outputs]
        if power is not None:
            filters = with_echo(filters, power[:, self.outputs], n_sources, self.mixture.band_width)
        self.filters = Filters(
            filters @ bins_first(self.recent.whitener),
            self.dewhitener @ least_squares_inverse(filters),
            int(common),
            microphones[self.outputs[:n_sources]],
        )

    def _choose_outputs(self, images: Array, power: Array | None) -> None:
        """A source keeps its place until a spare output holds another, as after a move."""
        held, wanted = self.outputs[: self.n_sources].tolist(), []
        if self.steering is not None:
            wanted = best_matches(spectral_resemblance(self.steering, images)).tolist()
        chosen = wanted + [k for k in self.outputs.tolist() if k not in wanted]
        if power is not None and (not self.n_past or count_unclaimed(power[:, chosen], len(held))):
            chosen = [chosen[k] for k in choose_sources(power[:, chosen], len(held), len(wanted))]
        free = chosen[len(wanted) : len(held)]
        newcomers = [k for k in free if k not in held[len(wanted) :]]
        held = wanted + [k if k in free else newcomers.pop() for k in held[len(wanted) :]]
        held = held if wanted else self._reseated(images, np.array(held)).tolist()
        self.outputs = np.array(held + [k for k in self.outputs if k not in held])

    def _reseated(self, images: Array, held: Array) -> Array:
        """While one source moves, alignment can hand another's output to it. This hands it back."""
        units = unit(images[..., held].mT).mT
        overlaps = self.seats.conj().mT @ units
        order = best_matches(squared(overlaps).sum(0) + 1e-9 * np.eye(len(held)))
        turns = np.exp(-1j * np.angle(overlaps[:, range(len(held)), order]))[:, None]
        self.seats += ITERATION_PERIOD / SEAT_FRAMES * (turns * units[..., order] - self.seats)
        return held[order]
