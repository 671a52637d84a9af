"""Who speaks when, from the loudness of the separated tracks."""

import numpy as np
from scipy.ndimage import maximum_filter1d, minimum_filter1d, uniform_filter1d

from .._arrays import Array

STEP_SECONDS = 0.05
#: A talker speaks while their power is at least this fraction of their own usual one, this fraction
#: of the loudest talker's just then, and this fraction of the mean in the fit.
OWN_FRACTION, RIVAL_FRACTION, FITTED_FRACTION = 0.005, 0.05, 1e-3
#: In steps: a shorter sound is no speech, and a shorter pause does not end a turn.
MIN_SOUND, MIN_PAUSE = 3, 25
#: In steps: a turn starts and ends with sounds too faint to tell.
LEAD = 2


class Loudness:
    """Takes tracks block by block, and keeps their power in steps of a twentieth of a second."""

    def __init__(self, rate: float, fitted_power: float) -> None:
        self.step, self.floor = max(1, round(STEP_SECONDS * rate)), FITTED_FRACTION * fitted_power
        self.n_samples = 0
        self._parts: list[tuple[int, Array]] = []

    def add(self, block: Array) -> Array:
        """Give the block back, so that it can be measured on its way."""
        starts = np.arange(-(self.n_samples % self.step), len(block), self.step).clip(0)
        energies = np.add.reduceat(np.square(block, dtype=float), starts)
        self._parts.append((self.n_samples // self.step, energies))
        self.n_samples += len(block)
        return block

    def active(self) -> Array:
        """``(n_steps, n_talkers)``."""
        powers = np.zeros((-(-self.n_samples // self.step), self._parts[0][1].shape[1]))
        for first, energies in self._parts:
            powers[first : first + len(energies)] += energies / self.step
        powers = uniform_filter1d(powers, 3, axis=0)
        loudest = powers.max(1, keepdims=True)
        leading = powers * (powers == loudest)
        usual = (leading**1.5).sum(0) / (np.sqrt(leading).sum(0) + 1e-300)
        floors = np.maximum(np.maximum(OWN_FRACTION * usual, RIVAL_FRACTION * loudest), self.floor)
        lasting = minimum_filter1d(powers > floors, MIN_SOUND, axis=0)
        padded = np.pad(lasting, [(MIN_PAUSE, MIN_PAUSE), (0, 0)])
        bridged = maximum_filter1d(padded, MIN_PAUSE + MIN_SOUND - 1, axis=0)
        return minimum_filter1d(bridged, MIN_PAUSE - 2 * LEAD, axis=0)[MIN_PAUSE:-MIN_PAUSE]

    def turns(self) -> list[tuple[int, int, int]]:
        """Each one's first sample, the sample after its last, and its talker; in order of time."""
        talkers, steps = np.nonzero(np.diff(self.active().T, prepend=False, append=False))
        samples = np.minimum(steps * self.step, self.n_samples)
        return sorted(zip(samples[::2].tolist(), samples[1::2].tolist(), talkers[::2].tolist()))
