"""From tracks back to what the microphones hear of them."""

import numpy as np

from .._arrays import Array, contiguous
from .._filtering import filter_spectra
from .._streams import Crossfade, gathered, windows
from ..preprocessing.framing import Framing, half_overlapping

#: A head keeps its pose for about this long, and its echo lasts about the second figure.
POSE_SECONDS, FRAME_SECONDS = 6.0, 0.256


def mixed(tracks: Array, responses: Array, channels: Array) -> Array:
    """By transfer functions ``(n_tracks, n_channels, n_bins)``, from track k at ``channels[k]``."""
    own, n_fft = responses[range(len(channels)), channels, None], 2 * (responses.shape[2] - 1)
    floor = 1e-4 * (abs(responses) ** 2).mean(1, keepdims=True) + 1e-30
    relative = responses * own.conj() / (abs(own) ** 2 + floor)
    relative[range(len(channels)), channels] = 1
    window = np.sin(np.pi * (np.arange(n_fft) + 0.5) / n_fft)
    return _filtered(tracks, relative.T, Framing(window, n_fft // 2, True))


def mixed_like(changes: Array, tracks: Array, recording: Array, rate: float) -> Array:
    """By the filters that best take `tracks` to their `recording`, a few seconds at a time."""
    framing, count = half_overlapping(rate, FRAME_SECONDS), tracks.shape[1]

    def mix(samples: Array) -> Array:
        spectra = contiguous(framing.analyse(samples[:, count:]).transpose(1, 2, 0), complex)
        moments = spectra[:, :count].conj() @ spectra.mT
        gram, scale = moments[..., :count], moments[..., :count].trace(axis1=1, axis2=2).real
        gains = np.linalg.solve(
            gram + (1e-4 * scale + 1e-300)[:, None, None] * np.eye(count), moments[..., count:]
        )
        return _filtered(samples[:, :count], gains.mT, framing)

    blocks = (
        np.hstack([part[at : at + 2**16] for part in (changes, tracks, recording)])
        for at in range(0, len(tracks), 2**16)
    )
    cut, fade = windows(blocks, round(POSE_SECONDS * rate), 2 * framing.n_fft), Crossfade(rate)
    return gathered((fade.join(mix(window.samples), window.own) for window in cut), len(tracks))


def _filtered(tracks: Array, gains: Array, framing: Framing) -> Array:
    result = np.empty((gains.shape[1], len(tracks)), tracks.dtype).T
    return framing.synthesise(
        lambda frames: filter_spectra(framing.spectra(framing.hops(tracks, frames)), gains), result
    )
