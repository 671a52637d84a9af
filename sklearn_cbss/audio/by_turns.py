"""Separation among those who speak in each stretch, with a spatial model for each turn."""

from collections.abc import Iterator

import numpy as np

from .._arrays import Array
from ..compose.conditioning import find_offset, unless_zero
from ..diarization.guide import Guide
from ..diarization.turns import runs
from ..masking.model import N_SPARE, Turn, filter_turns
from ..preprocessing.framing import Framing, half_overlapping

#: Frames cover most of the echo, as far as there are this many of them end to end.
N_FRAMES, FRAME_SECONDS = 60, (0.128, 0.256)
#: The little of another talker that a class learns is what its filter lets through. So a cell that
#: others speak over counts this much at most, and by the fourth power of the diarizer's mask.
OVERLAPPED = 0.005
MAX_COMPONENTS = 8


def separate_by_turns(
    samples: Array, guide: Guide, channels: Array, rate: float, n_iter: int
) -> Array:
    """A track for each talker, as the microphone in `channels` hears them."""
    tracks = np.zeros((len(channels), len(samples)), np.float32).T
    talkers = np.unique(guide.talkers[guide.talkers >= 0])
    framing = half_overlapping(rate, np.clip(len(samples) / rate / N_FRAMES, *FRAME_SECONDS))
    spectra = framing.analyse(samples, unless_zero(find_offset(samples), samples))
    if not (len(talkers) and spectra[:, ::16, guide.channels].any()):
        return tracks
    outputs = filter_turns(
        spectra,
        guide.channels,
        lambda cells: list(_turns(guide, talkers, framing, *cells.signals.shape[::2])),
        channels[talkers],
        n_components=min(MAX_COMPONENTS, len(talkers) + N_SPARE),
        n_iter=n_iter,
    )
    tracks[:, talkers] = framing.synthesise(outputs.__getitem__, tracks[:, talkers])
    return tracks


def _turns(
    guide: Guide, talkers: Array, framing: Framing, n_frames: int, n_bins: int
) -> Iterator[Turn]:
    """Each turn of some talkers, in the longer frames."""
    centres = np.arange(len(guide.power), dtype=np.float32) * (guide.hop / framing.hop)
    lags = centres - np.arange(n_frames, dtype=np.float32)[:, None]
    windows = np.cos(np.pi / 2 * lags) ** 2 * (abs(lags) < 1)
    covers = (lags > -1.4) & (lags < 0.8)  # an echo follows the sound
    totals = windows @ guide.power + 1e-20
    bins = np.rint(np.arange(n_bins) * (guide.hop / framing.hop)).astype(int)
    bins = np.minimum(bins, totals.shape[1] - 1)
    sources = [
        (column, track, covers[:, guide.talkers[:, column] == talkers[track]].any(1))
        for column, track in np.argwhere((guide.talkers[..., None] == talkers).any(0))
    ]
    is_shared = np.sum([speaks for *_, speaks in sources], 0)[:, None] > 1
    for source, (column, track, speaks) in enumerate(sources):
        own = guide.talkers[:, column] == talkers[track]
        guess = windows[:, own] @ (guide.masks[own, column] * guide.power[own]) / totals
        doubted = OVERLAPPED * np.square(np.square(guess + 1e-4))
        trust = np.where(is_shared, doubted, np.float32(1))
        for _, frames in runs(speaks[:, None]):
            guessed, trusted = (values[frames].take(bins, 1) for values in (guess, trust))
            yield Turn(int(track), source, frames, guessed, trusted)
