"""Where talkers are seldom alone: AuxIVA parts them, and a spatial mixture refines its outputs.

AuxIVA has long frames, which cover the echo. The mixture has shorter ones, in which talkers seldom
share a cell.
"""

import numpy as np

from .._arrays import Array
from .._matching import best_matches
from ..compose.conditioning import Repair, find_offset, unless_zero
from ..diarization.guide import Guide
from ..iva import AuxIVA
from ..iva.separation import n_separated
from ..masking.model import filter_turns, guess_from, whole_turns
from ..masking.shrinkage import N_TRIAL_FRAMES, shrinkage
from ..preprocessing.framing import Framing, flat_topped, frame_length, half_overlapping
from ..preprocessing.principal_axes import FaultyReferenceError

#: Frames are as long as these seconds allow, while there are enough of them end to end: for AuxIVA
#: so many for each channel that it separates and for two more, and for the mixture.
FRAMES_PER_CHANNEL, LINEAR_SECONDS = 6, (0.2, 0.512)
MIXTURE_FRAMES, MIXTURE_SECONDS = 50, (0.128, 0.192)
N_MIXTURE_ITER = 6


def separate_linearly(
    samples: Array, separator: AuxIVA, rate: float, frame_seconds: float | None
) -> Array:
    """Fit the separator, and give its reference channel and then its outputs."""
    seconds, count = len(samples) / rate, separator.get_params()["n_components"]
    n_frames = FRAMES_PER_CHANNEL * (2 + min(samples.shape[1], n_separated(count)))
    n_fft = frame_length(rate, frame_seconds or np.clip(seconds / n_frames, *LINEAR_SECONDS))
    framing = Framing(flat_topped(n_fft), n_fft // 4, True)
    spectra = framing.analyse(samples, unless_zero(find_offset(samples), samples))
    try:
        separator.fit(spectra)
    except FaultyReferenceError:  # long frames show more faults, and another microphone stands in
        separator.set_params(reference_channel="auto").fit(spectra)
    if repair := Repair.fitted(spectra, separator):
        repair.apply(spectra, framing.hops(samples, slice(0, len(spectra))))

    def outputs(frames: slice) -> Array:
        mixture = spectra[frames, :, separator.reference_channel_, None]
        return np.concat([mixture.mT, separator.transform(spectra[frames]).mT], axis=1).mT

    return framing.synthesise(outputs, np.empty((1 + separator.n_components_, len(samples)), "f").T)


def refine(signals: Array, share_a_microphone: bool, rate: float) -> Array:
    """From what `separate_linearly` gives to tracks, in no special order."""
    seconds = np.clip(len(signals) / rate / MIXTURE_FRAMES, *MIXTURE_SECONDS)
    framing = half_overlapping(rate, seconds)
    spectra, tracks = framing.analyse(signals), signals[:, 1:]
    rough, count = spectra[..., 1:], tracks.shape[1]
    refined = filter_turns(
        spectra,
        True,
        lambda cells: whole_turns(cells.padded(guess_from(rough))),
        np.zeros(count, int) if share_a_microphone else 1 + np.arange(count),
        n_components=1 + count,
        n_iter=N_MIXTURE_ITER,
    )
    some = slice(None, None, -(-len(spectra) // N_TRIAL_FRAMES))
    trial = (part[some].transpose(1, 2, 0) for part in (spectra[..., :1], rough, refined))
    kept = shrinkage(*trial).astype(np.float32)
    return framing.synthesise(lambda t: rough[t] + kept * (refined[t] - rough[t]), tracks)


def match_talkers(tracks: Array, guide: Guide, talkers: Array) -> Array:
    """For each of some talkers, the track whose loudness follows theirs."""
    n_frames = min(len(guide.power), len(tracks) // guide.hop) - 1
    hops = np.diff(tracks, axis=0, prepend=0)[guide.hop // 2 :][: n_frames * guide.hop]
    heard = (hops.reshape(n_frames, guide.hop, -1) ** 2).sum(1)
    seats = np.matvec(guide.masks, guide.power * np.arange(guide.power.shape[1]) ** 2)
    expected = np.column_stack([(seats * (guide.talkers == k)).sum(1) for k in talkers])
    heard, expected = (
        p / (p.sum(1, keepdims=True) + 1e-30) for p in (heard, expected[1 : n_frames + 1])
    )
    return best_matches((expected - expected.mean(0)).T @ heard)
