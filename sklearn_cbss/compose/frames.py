"""The choice of frames: how long they are, and which of a long recording a fit sees."""

from collections.abc import Iterable

import numpy as np
import scipy.fft

from .._arrays import Array, dtype_like, empty, permuted, squared, to_host
from .._parallel import map_blocks, split
from ..preprocessing.framing import FRAME_SECONDS, Framing
from ..preprocessing.health import sounding
from .blocks import with_context

USUAL_RATE = 16000
#: Speech at the usual rate: two means of its spectrum, in cycles per sample, and the samples in
#: which its loudness loses half its correlation. Each varies by a third from scene to scene.
SPEECH_PITCH, SPEECH_BRIGHTNESS, SPEECH_PACE = 0.0375, 0.11, 960
#: Sound that is not this much slower is taken to be at the usual rate. Noise dulls the
#: spectrum and echo slows the pace, so each cue must agree too.
MIN_SLOWNESS, MIN_CUE = 1.65, 1.3
#: Speech at the usual rate has more than this share above a fifth of that rate.
MAX_TREBLE = 4e-3
#: A frame that is too long costs far less than one that is too short.
MARGIN = 1.3
MIN_FRAMES_IN_A_ROW = 12


def guess_rate(head: Array) -> float:
    """The sample rate at which the start of a recording would sound like speech."""
    head, size = to_host(head[:, :3]), 1024
    if np.iscomplexobj(head) or len(head) < 32 * size:
        return USUAL_RATE
    channels = np.ascontiguousarray(head[: len(head) // size * size].T)
    channels = channels - channels.mean(1, keepdims=True)
    # At equal levels, no single faulty channel decides.
    levels = abs(channels).mean(1, keepdims=True)
    channels = (channels / np.where(levels > 0, levels, 1)).astype(np.float32)

    pieces = channels.reshape(len(channels), -1, size) * np.hanning(size).astype(np.float32)
    power = squared(scipy.fft.rfft(pieces)).sum(0)[:, 1:]
    totals = power.sum(1, keepdims=True) + 1e-30
    power *= np.minimum(1, np.quantile(totals, 0.75) / totals)  # nor does a bump
    varying = np.maximum(power.mean(0) - 4.5 * np.quantile(power, 0.25, axis=0), 0)  # less noise
    if varying.sum() <= 0.2 * power.mean(0).sum():
        return USUAL_RATE
    frequencies = np.arange(1, size // 2 + 1) / size
    pitch, brightness = (
        np.exp(np.average(np.log(frequencies), weights=weights))
        for weights in (np.sqrt(varying / frequencies), np.cbrt(varying))
    )
    cues = SPEECH_PITCH / pitch, SPEECH_BRIGHTNESS / brightness, _pace(channels) / SPEECH_PACE
    slowness = np.cbrt(np.prod(cues))
    is_dull = varying[frequencies > 0.2].sum() < MAX_TREBLE * varying.sum()
    is_slow = is_dull and slowness > MIN_SLOWNESS and min(cues) > MIN_CUE
    longest = len(head) / MIN_FRAMES_IN_A_ROW / FRAME_SECONDS
    rate = min(MARGIN * slowness * USUAL_RATE, longest) if is_slow else 0
    return max(USUAL_RATE, rate)


def _pace(channels: Array, step: int = 256) -> float:
    loudness = np.sqrt(squared(np.diff(channels.reshape(len(channels), -1, step))).mean((0, 2)))
    loudness = np.log(loudness + np.quantile(loudness, 0.3) + 1e-9)
    correlation = scipy.fft.irfft(squared(scipy.fft.rfft(loudness - loudness.mean())))[1:]
    return step * (0.5 + float(np.argmax(correlation < correlation[0] / 2)))


def margin_of(framing: Framing, n_frames: int = 0) -> int:
    """Whole hops, enough to cover every frame that touches a sample, and `n_frames` more."""
    return (len(framing.parts) + n_frames) * framing.hop


def sample_frames(
    blocks: Iterable[Array],
    framing: Framing,
    limit: int,
    offset: Array | None,
    run: int = 1,
) -> Array:
    """Spectra of at most `limit` frames, evenly spread over the whole recording in runs of `run`.

    Every run is kept until there are too many; then every second one, and so on. Digital silence
    uses up none of them, unless runs are wanted.
    """
    kept, n_seen, stride = None, 0, 1
    for segment, own in with_context(blocks, margin_of(framing), framing.hop):
        if kept is None:
            shape = (limit, segment.shape[1], framing.n_bins)  # untouched pages cost nothing
            kept = permuted(empty(shape, segment, dtype_like(segment, complex=True)), (0, 2, 1))
        stop = framing.n_frames(own.stop) if own.stop == len(segment) else own.stop // framing.hop
        hops = framing.hops(segment, slice(own.start // framing.hop, stop))
        has_sound = sounding(permuted(hops, (1, 2, 0))) | (run > 1)
        frames = np.flatnonzero(np.convolve(has_sound, np.ones(len(framing.parts)), "valid"))
        while n_seen + len(frames) > limit * stride:
            stride *= 2
            for at in range(run, _n_kept(n_seen, stride, run), run):
                kept[at : at + run] = kept[2 * at : 2 * at + run]
        chosen = frames[(n_seen + np.arange(len(frames))) // run % stride == 0].tolist()
        _fill(kept[_n_kept(n_seen, stride, run) :], framing, hops, chosen, offset)
        n_seen += len(frames)
    assert kept is not None
    return kept[: _n_kept(n_seen, stride, run)]


def _n_kept(n_seen: int, stride: int, run: int) -> int:
    periods, rest = divmod(n_seen, stride * run)
    return periods * run + min(rest, run)


def _fill(
    spectra: Array, framing: Framing, hops: Array, chosen: list[int], offset: Array | None
) -> None:
    def fill(part: slice) -> None:
        spectra[part] = framing.spectra(hops, chosen[part], offset)

    map_blocks(fill, split(len(chosen), 8 * framing.n_fft * len(hops), hops), hops)
