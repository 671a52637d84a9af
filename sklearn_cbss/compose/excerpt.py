"""The part of a recording that is fitted on: bounded in size, in step, and free of faults."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from .._arrays import Array
from .._parallel import memory_budget
from ..preprocessing import STFT
from ..preprocessing.framing import frame_length
from ..preprocessing.health import assess
from ..preprocessing.synchronization import Clocks, find_drifts, find_offsets
from ..spatial.onsets import Onsets, choose_few
from ..spatial.talkers import newcomer
from .tape import Tape

#: A piece is many frames long, so that few of them straddle a joint.
PIECE_SECONDS = 4
#: The most pieces; or fewer, down to the second figure, if ``working_memory`` is short.
MAX_PIECES, MIN_PIECES = 32, 8
#: The clocks are first compared on this many pieces in a row.
N_HEAD_PIECES = 16
#: A talker who is heard for the first time gets this many pieces in a row, beside the others.
PIECES_OF_NEWCOMER = 2
SPLICE_SECONDS = 0.01
#: Health is judged on a hundred bins, so the spectra of many channels need not hold them all.
CHANNELS_PER_BIN_STEP = 16


class Excerpt(NamedTuple):
    samples: Array  # (n_samples, n_channels)
    channels: Array  # the indices of the healthy ones


def take_excerpt(blocks: Iterable[Array], head: Array, rate: float) -> tuple[Array, Clocks]:
    """Pieces from all over a recording, joined; and the clocks that put its channels in step."""
    size = max(1, round(PIECE_SECONDS * rate))
    affordable = memory_budget(head) // (size * head[0].nbytes)
    limit = min(MAX_PIECES, max(MIN_PIECES, affordable // 4 * 2))
    tape, start = Tape(blocks, Clocks.in_step(head.shape[1])), 0
    while not tape.read(start, start + size).any():
        start += size
        tape.forget(start)

    stop = start + min(limit, N_HEAD_PIECES) * size
    tape.clocks = find_offsets(tape.read(start, stop), rate)
    tape.clocks = tape.clocks.then(find_drifts({start: tape.read(start, stop)}, rate, tape.clocks))
    pieces = _sample_pieces(tape, start, size, limit, _Watch(head, rate))
    clocks = tape.clocks
    if tape.reach(stop + 1) > stop:
        rest = find_drifts(pieces, rate, clocks)
        pieces = {at: Tape([piece], rest.at(at)).read(0, size) for at, piece in pieces.items()}
        clocks = clocks.then(rest)
    return _spliced(pieces, rate), clocks


class _Watch:
    """Notices new talkers, who could speak too briefly to be in evenly spread pieces."""

    def __init__(self, head: Array, rate: float) -> None:
        levels = head.std(0)
        self.rate = rate
        self.microphones = choose_few(np.flatnonzero(levels >= 0.01 * levels.max()))
        self.known = np.zeros((0, len(self.microphones)))

    def hears_newcomer(self, piece: Array) -> bool:
        if len(self.microphones) < 2:
            return False
        found = newcomer(Onsets.of_waveforms(piece[:, self.microphones], self.rate), self.known)
        if found is not None:
            self.known = np.vstack([self.known, found])
        return found is not None


def _sample_pieces(
    tape: Tape, start: int, size: int, limit: int, watch: _Watch
) -> dict[int, Array]:
    """Pieces with sound, by their starts: up to `limit`, and as many more for newcomers.

    Every piece is kept until there are too many; then every second one, and so on.
    """
    spread: dict[int, Array] = {}
    novel: dict[int, Array] = {}
    n_seen, stride, n_owed = 0, 1, 0
    while tape.reach(start + 1) > start:
        tape.forget(start)
        if (piece := tape.read(start, start + size)).any():
            is_watched = n_seen % 2 and not n_owed and len(novel) < limit
            if is_watched and watch.hears_newcomer(piece):
                n_owed = PIECES_OF_NEWCOMER
            if n_owed:
                novel[start], n_owed = piece, n_owed - 1
            if n_seen % stride == 0:
                spread[start] = piece
            if len(spread) > limit:
                spread, stride = dict(list(spread.items())[::2]), 2 * stride
            n_seen += 1
        start += size
    return dict(sorted((spread | novel).items()))


def without_faults(samples: Array, rate: float) -> Excerpt:
    framing = STFT(frame_length(rate)).fit(samples).framing_
    health = assess(
        framing.analyse(samples, bin_step=-(-samples.shape[1] // CHANNELS_PER_BIN_STEP))
    )
    starts = health.frames * framing.hop - framing.lead + (framing.n_fft - framing.hop) // 2
    if 0 < len(starts) < framing.n_frames(len(samples)):
        hops = {at: samples[max(0, at) : max(0, at + framing.hop)] for at in starts}
        samples = _spliced(hops, rate)
    is_live = health.channels & (samples != samples[0]).any(0)
    return Excerpt(samples, np.flatnonzero(is_live))


def _spliced(pieces: dict[int, Array], rate: float) -> Array:
    """Joined, from where each starts. A click at a gap would sound like one more talker."""
    starts, lengths = np.array(list(pieces)), np.array([len(piece) for piece in pieces.values()])
    samples = np.concatenate(list(pieces.values()))
    has_gap = np.diff(starts.clip(0)) > lengths[:-1]
    for joint in lengths.cumsum()[:-1][has_gap]:
        width = min(round(SPLICE_SECONDS * rate), joint, len(samples) - joint)
        after, mirrored = samples[joint : joint + width], samples[joint - width : joint][::-1]
        after += (mirrored - after) * np.linspace(1, 0, width)[:, None]
    return samples
