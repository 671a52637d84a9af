"""
A fixed filter in a room
========================

Three microphones hear three synthetic talkers, with echo and noise.
"""

import matplotlib.pyplot as plt
import numpy as np

from sklearn_cbss import SpectralSeparator
from sklearn_cbss.datasets import make_convolutive_mixture
from sklearn_cbss.metrics import si_sdr
from sklearn_cbss.plot import GlobalMatrixDisplay, SourcesDisplay

scene = make_convolutive_mixture(3, duration=8, random_state=0)
separator = SpectralSeparator()
talkers = separator.fit_transform(scene.data)
print(f"SI-SDR at microphone 0: {si_sdr(scene.sources, scene.data[:, 0]):.1f} dB")
print(f"SI-SDR of the outputs:  {si_sdr(scene.sources, talkers):.1f} dB")

SourcesDisplay(
    np.column_stack([scene.data[:, 0], talkers]),
    sample_rate=scene.sample_rate,
    names=["mixture", "talker 1", "talker 2", "talker 3"],
).plot(kind="spectrogram")

# %%
# The global matrix shows how much of each talker is left in each output, over all bins.
GlobalMatrixDisplay.from_estimator(separator, scene.data, scene.sources)
plt.show()
