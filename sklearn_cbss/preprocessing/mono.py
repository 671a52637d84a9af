"""Recognising one sound that was spread over several channels, with nothing to separate by."""

import numpy as np

from .._arrays import Array, squared, to_host

#: With fewer frames, what is left beside the sound cannot be told from a second source.
MIN_FRAMES = 24
#: What is left is at most this fraction of the sound's power; dither at 8 bits comes close.
MAX_RESIDUE = 0.02
#: A fixed filter of the sound explains at least this much of it if the channels are microphones.
MIN_ACOUSTIC_COHERENCE = 0.3
#: Dither keeps its power within this factor, and a code's error follows the sound this closely.
MAX_DITHER_RANGE, MIN_CODING_CORRELATION = 2.0, 0.55
#: A good code leaves less than this fraction, mostly by rounding the gain, and follows it less.
FAINT_RESIDUE, MIN_FAINT_CORRELATION = 1e-3, 0.3


def is_mono(spectra: Array) -> bool:
    """Whether all channels are one sound times a gain, but for dither or a lossy code's error."""
    n_frames, n_bins, n_channels = spectra.shape
    if n_frames < MIN_FRAMES:
        return False
    probe = to_host(spectra[:: -(-n_frames // 128), :: -(-n_bins // 256)]).astype(complex)
    cells = probe.reshape(-1, n_channels)
    axis = np.linalg.eigh((cells.T @ cells.conj()).real)[1][:, -1]
    sound = (probe @ axis)[..., None]
    residue = probe - sound * axis
    power, left = squared(sound).sum((1, 2)), squared(residue).sum((1, 2))
    if not 0 < left.sum() < MAX_RESIDUE * power.sum():
        return False
    filtered = squared((residue * sound.conj()).sum(0)) / (squared(sound).sum(0) + 1e-300)
    if filtered.sum() > MIN_ACOUSTIC_COHERENCE * left.sum():
        return False
    low, high = np.quantile(left, [0.15, 0.98])
    if high < MAX_DITHER_RANGE * low:
        return True
    # A microphone with a low gain may hear little else than a second talker.
    if (squared(residue).sum((0, 1)) > squared(sound).sum() * axis**2).any():
        return False
    # A second source would be in phase with the sound if panned, and in quadrature if delayed.
    quadrature = squared((residue * np.sign(sound).conj()).imag).sum() / left.sum()
    is_loud = power > np.quantile(power, 0.3)  # pauses that both share would prove nothing
    # A code's error follows the level of the sound from band to band, and from frame to frame.
    levels = np.log([_in_bands(sound)[is_loud], _in_bands(residue)[is_loud]])
    levels -= levels.mean(1, keepdims=True)
    correlation = np.corrcoef(levels.reshape(2, -1))[0, 1]
    if left.sum() < FAINT_RESIDUE * power.sum():
        return bool(correlation > MIN_FAINT_CORRELATION)
    return bool(abs(quadrature - 0.5) < 0.12 and correlation > MIN_CODING_CORRELATION)


def _in_bands(cells: Array) -> Array:
    """Powers in the lower half of the spectrum, which every code keeps."""
    powers = squared(cells[:, : cells.shape[1] // 2 + 1]).sum(2)
    return np.add.reduceat(powers, np.arange(0, powers.shape[1], 8), axis=1) + 1e-300
