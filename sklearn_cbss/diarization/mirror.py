"""Two talkers who speak at once from one seat: they mirror each other about the microphones.

They have the same delays, but other echoes, by which AuxIVA parts them. It also parts the poses of
one talker, but those are never heard together.
"""

import numpy as np

from .._arrays import Array, squared
from ..iva import AuxIVA
from ..iva.selection import own_sound
from ..preprocessing import STFT
from ..preprocessing.framing import frame_length
from ..preprocessing.mono import MIN_FRAMES
from .front_end import FrontEnd, channels_differ
from .profiles import Profiles

FRAME_SECONDS, N_ITER = 0.256, 5
#: Bands resolve harmonics, up to 8 kHz.
BAND_WIDTH, N_BANDS = 2, 1024
#: In most periods of so many frames, two talkers share bands for this fraction of their sound. The
#: outputs of a lone talker, whose bands may be in any order, seldom reach half of that.
PERIOD, TOGETHER = 10, 0.008
#: If noises are heard for more than this fraction of the talker's time, they are the second output.
MAX_NOISE = 0.1


def with_mirror_image(profiles: Profiles, head: Array, front_end: FrontEnd) -> Profiles:
    """With a second talker, if the only one turns out to be two in the `head` of the recording."""
    seconds = profiles.talkers.stays.sum(1)
    if len(seconds) != 2 or seconds[1] > MAX_NOISE * seconds[0]:
        return profiles
    live = profiles.talkers.powers[0, front_end.microphones] > 0
    if live.sum() < 2 or not _speak_together(head[:, live], front_end.rate):
        return profiles
    talkers = profiles.talkers.in_order([0, 0])
    talkers.stays[1] = 0  # no place sets them apart
    return profiles._replace(talkers=talkers, are_together=True)


def _speak_together(samples: Array, rate: float) -> bool:
    n_fft = frame_length(rate, FRAME_SECONDS)
    spectra = STFT(n_fft, hop_length=n_fft // 2).fit_transform(samples)[:, : BAND_WIDTH * N_BANDS]
    if len(spectra) < MIN_FRAMES or not channels_differ(spectra):
        return False
    power = squared(AuxIVA(2, max_iter=N_ITER, tol=0).fit_transform(spectra)).transpose(1, 2, 0)
    own = own_sound(np.add.reduceat(power, range(0, len(power), BAND_WIDTH)))
    periods = np.add.reduceat(own, range(0, own.shape[2], PERIOD), 2)
    return bool(np.median(periods.min(1).sum(0) / (periods.max(1).sum(0) + 1e-30)) > TOGETHER)
