"""The one place that decides which frames and channels of a recording count in a fit.

Separation looks for combinations of channels that fall silent. A faulty microphone offers better
ones than any talker does, so even a few such frames would capture an output.
"""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import maximum_filter1d, minimum_filter1d

from .._arrays import Array, squared, to_host
from .balancing import balanced
from .faults import Prediction, collapses, gain_changes, has_delays, interruptions, white_collapses
from .mono import is_mono
from .principal_axes import PrincipalAxes
from .spectral_axes import covariances_of, spectral_axes

#: Twice the frames that overlap one sample by default; fewer cannot show a change in power.
MIN_FRAMES = 8
N_PROBED_BINS = 96
#: With fewer frames for each channel, or fewer bins, faults cannot be told from chance.
MIN_FRAMES_PER_CHANNEL, MIN_BINS = 6, 16
#: The windows' covariances grow as the square of the channels, and one among many matters little.
MAX_WINDOWED_CHANNELS = 16
#: If a larger fraction of the frames were odd, they would be the recording, and not its fault.
MAX_ODD_FRACTION = 0.8
#: Neighbouring frames overlap, so a fault reaches this far beyond the frames in which it shows.
REACH = 3
#: A fault may not show in a pause, so shorter gaps than this many frames are part of it.
PAUSE = 13
NOTHING_TO_SEPARATE_BY = (
    "The channels are identical up to gain and faint noise, or all but one are silent, so there is "
    "nothing to separate by. Record with two or more microphones."
)


class Health(NamedTuple):
    frames: Array  # the indices of those that count
    channels: Array  # (n_channels,), False for those that are faulty throughout
    was_white: bool
    is_room: bool = False  # whether the channels are microphones, and not a mix made by panning


def sounding(values: Array) -> Array:
    """Which rows are not digital silence, which says nothing and would get the largest weights."""
    # Nearly always a few columns show that every row has sound.
    few = to_host((values[:, :: max(1, values.shape[1] // 8)] != 0).any((1, 2)))
    return few if few.all() else to_host((values != 0).any((1, 2)))


def assess(spectra: Array, *, n_needed: int = 2, balance: bool = False) -> Health:
    """Judge spectra ``(n_frames, n_bins, n_channels)``.

    A channel that merely has an unsteady gain is given up only while `n_needed` others remain.
    With `balance`, the frames of a long recording are thinned in favour of brief sources.
    """
    health, probe = _assess_channels(spectra, n_needed)
    if probe is None:
        return health
    frames, channels, was_white, _ = health
    n_live = probe.shape[1]

    # Whitening hides which channel is which. In a panned mix, a source that pauses leaves
    # exactly the signs of a copied or a faded channel.
    is_room, are_few = has_delays(probe), n_live <= MAX_WINDOWED_CHANNELS
    signs = {
        collapses: are_few and is_room,
        white_collapses: are_few and is_room and was_white,
        interruptions: are_few and not was_white,
        gain_changes: is_room and not was_white,
    }
    # The gross faults go first, since they would spoil the prediction that shows the last.
    for find in filter(signs.get, signs):
        is_odd = minimum_filter1d(maximum_filter1d(find(probe), 2 * REACH + PAUSE), PAUSE)
        n_left = len(frames) - is_odd.sum()
        if 0 < is_odd.mean() <= MAX_ODD_FRACTION and n_left >= MIN_FRAMES_PER_CHANNEL * n_live:
            frames, probe = frames[~is_odd], probe.compress(~is_odd, axis=2)
    return Health(frames[balanced(probe)] if balance else frames, channels, was_white, is_room)


def working_channels(spectra: Array) -> Array:
    """Which channels hear the room, and are neither silent nor faulty."""
    return _assess_channels(spectra, 2)[0].channels & to_host((spectra[:, 2::8] != 0).any((0, 1)))


def _assess_channels(spectra: Array, n_needed: int) -> tuple[Health, Array | None]:
    """With a probe of the working channels at equal power, if there is enough to judge by."""
    frames, n_channels = np.flatnonzero(sounding(spectra)), spectra.shape[2]
    probe = _probe(spectra, frames)
    health = Health(frames, np.ones(n_channels, bool), _is_white(probe))
    if len(frames) < MIN_FRAMES_PER_CHANNEL * n_channels or len(probe) < MIN_BINS:
        return health, None
    amplitudes = np.sqrt(squared(probe).mean((0, 2)))
    live = np.flatnonzero(amplitudes)
    probe = probe.take(live, axis=1) * (1 / amplitudes[live, None])
    while not health.was_white and len(live) > 2:
        prediction = Prediction(probe)
        faulty = prediction.deaf_channels()
        if not len(faulty) and len(live) > n_needed:
            faulty = prediction.wandering_channel()
        if not 0 < len(faulty) <= len(live) - 2:
            break
        health.channels[live[faulty]] = False
        live, probe = np.delete(live, faulty), np.delete(probe, faulty, axis=1)
    return health, probe if len(live) > 1 else None


def usable_axes(
    spectra: Array, health: Health, count: int | None, *, are_microphones: bool = True
) -> tuple[Array, PrincipalAxes]:
    """The frames that count and their principal axes, or an error if nothing can be separated."""
    if 0 < len(health.frames) < len(spectra):
        spectra = spectra[health.frames.tolist()]
    n_frames, _, n_channels = spectra.shape
    if n_frames < (needed := max(MIN_FRAMES, n_channels + 1)):
        raise ValueError(
            f"The recording is too short: {n_frames} frames with sound, where {n_channels} "
            f"channels need at least {needed}. Use a longer recording, or a smaller n_fft."
        )
    axes = spectral_axes(spectra, health.channels, health.was_white, count)
    if are_microphones and (axes.rank < 2 or is_mono(spectra)):
        raise ValueError(NOTHING_TO_SEPARATE_BY)
    return spectra, axes


def _probe(spectra: Array, frames: Array) -> Array:
    """Some bins from the band that holds the sound, as ``(n_bins, n_channels, n_frames)``."""
    coarse = abs(to_host(spectra[:: max(1, len(spectra) // 16)])).mean(0).astype(float)
    coarse /= np.maximum(coarse.mean(0), np.finfo(float).tiny)
    # Spread by amplitude, so that an empty or merely noisy upper band gets few of them.
    position = np.cumsum(coarse.sum(1))
    bins = np.searchsorted(
        position, (np.arange(N_PROBED_BINS) + 0.5) / N_PROBED_BINS * position[-1]
    )
    probe = to_host(spectra[:, np.unique(bins).tolist()])[frames]
    return np.ascontiguousarray(probe.transpose(1, 2, 0), complex)


def _is_white(probe: Array) -> bool:
    covariances = covariances_of(probe)
    departures = abs(covariances - covariances[:, :1, :1] * np.eye(probe.shape[1])).max((1, 2))
    return bool(np.median(departures <= 1e-3 * covariances[:, 0, 0].real))
