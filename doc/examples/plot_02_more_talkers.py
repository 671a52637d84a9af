"""
Three talkers on two microphones
================================

A fixed filter on two microphones can cancel only one talker. But voices seldom share a frequency at
the same moment, so a filter that changes with every frame can still part three.
"""

import matplotlib.pyplot as plt
import numpy as np
from IPython.display import Audio

from sklearn_cbss import AudioSeparator
from sklearn_cbss.datasets import make_convolutive_mixture
from sklearn_cbss.metrics import si_sdr
from sklearn_cbss.plot import SourcesDisplay

RATE = 16000
scene = make_convolutive_mixture(n_sources=3, n_channels=2, duration=8, random_state=0)
Audio(scene.data[:, 0], rate=RATE)

# %%
# The separator counts the talkers by their delays between the microphones.
tracks = AudioSeparator(sample_rate=RATE).fit_transform(scene.data)
print(f"SI-SDR at microphone 0: {si_sdr(scene.sources, scene.data[:, 0]):.1f} dB")
print(f"SI-SDR of the {tracks.shape[1]} tracks: {si_sdr(scene.sources, tracks):.1f} dB")

names = ["microphone", "track 0", "track 1", "track 2"]
signals = np.column_stack([scene.data[:, 0], tracks])
SourcesDisplay(signals, sample_rate=RATE, names=names).plot(kind="spectrogram")
plt.show()

# %%
# Track 0:
Audio(tracks[:, 0], rate=RATE)

# %%
# Track 1:
Audio(tracks[:, 1], rate=RATE)

# %%
# Track 2:
Audio(tracks[:, 2], rate=RATE)
