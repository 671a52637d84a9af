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
from .tape import Tape, sample_pieces

#: A piece is many frames long, so that few of them straddle a joint.
PIECE_SECONDS = 4
#: The most pieces; or fewer, down to the second figure, if ``working_memory`` is short.
MAX_PIECES, MIN_PIECES = 48, 8
#: The clocks are first compared on this many pieces in a row.
N_HEAD_PIECES = 16
SPLICE_SECONDS = 0.01


class Excerpt(NamedTuple):
    samples: Array  # (n_samples, n_channels)
    channels: Array  # the indices of the healthy ones


def take_excerpt(blocks: Iterable[Array], head: Array, rate: float) -> tuple[Array, Clocks]:
    """Pieces from all over a recording, joined; and the clocks that put its channels in step."""
    size = max(1, round(PIECE_SECONDS * rate))
    affordable = memory_budget(head) // (size * head[0].nbytes)
    limit = min(MAX_PIECES, max(MIN_PIECES, affordable // 2 * 2))
    tape, start = Tape(blocks, Clocks.in_step(head.shape[1])), 0
    while not tape.read(start, start + size).any():
        start += size
        tape.forget(start)

    stop = start + min(limit, N_HEAD_PIECES) * size
    tape.clocks = find_offsets(tape.read(start, stop), rate)
    tape.clocks = tape.clocks.then(find_drifts({start: tape.read(start, stop)}, rate, tape.clocks))
    pieces = sample_pieces(tape, start, size, limit)
    clocks = tape.clocks
    if tape.reach(stop + 1) > stop:
        rest = find_drifts(pieces, rate, clocks)
        pieces = {at: Tape([piece], rest.at(at)).read(0, size) for at, piece in pieces.items()}
        clocks = clocks.then(rest)
    return _spliced(pieces, rate), clocks


def without_faults(samples: Array, rate: float) -> Excerpt:
    stft = STFT(frame_length(rate)).fit(samples)
    health, framing = assess(stft.transform(samples)), stft.framing_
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
