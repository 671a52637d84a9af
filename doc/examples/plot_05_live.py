"""
Live, from a sound card
=======================

``LiveSeparator`` answers each block as it comes. Here a loop plays the part of the sound card.
"""

import matplotlib.pyplot as plt
import numpy as np

from sklearn_cbss import LiveSeparator
from sklearn_cbss.datasets import make_convolutive_mixture
from sklearn_cbss.metrics import si_sdr

RATE, BLOCK = 16000, 1024
live = LiveSeparator(n_components=2, sample_rate=RATE)


def callback(microphones, speakers, n_samples, time, status):
    """One talker in each ear."""
    speakers[:] = live.process(microphones)


# %%
# That is the signature which the ``sounddevice`` package calls. With two microphones and
# headphones, this is all that is missing::
#
#     with sounddevice.Stream(RATE, BLOCK, channels=2, callback=callback):
#         input("Press Enter to stop.")
#
# In its place, this loop feeds the callback a simulated room.

scene = make_convolutive_mixture(2, duration=16, random_state=0)
played = np.empty_like(scene.data)
for start in range(0, len(played), BLOCK):
    block = slice(start, start + BLOCK)
    callback(scene.data[block], played[block], BLOCK, None, None)

# %%
# The talkers part within a few seconds of a cold start.
talkers, seconds = played[live.latency_ :], np.arange(15)
ratios = [si_sdr(scene.sources[s * RATE :][:RATE], talkers[s * RATE :][:RATE]) for s in seconds]
plt.figure(figsize=(7, 3), layout="constrained")
plt.stairs(ratios, np.arange(16), baseline=None)
plt.xlabel("seconds")
plt.ylabel("SI-SDR, dB")
plt.show()
