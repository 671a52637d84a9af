"""
A radio signal beside a jammer
==============================

A QPSK signal arrives ten degrees from a jammer that is 20 dB stronger. Its direction is known only
to within two degrees. A robust beamformer gets part of the way, and ICA the rest.
"""

import matplotlib.pyplot as plt
import numpy as np

from sklearn_cbss import ConstrainedNcFastICA, beamform
from sklearn_cbss.datasets import make_array_signals, steering_vectors
from sklearn_cbss.plot import BeamPatternDisplay, SourcesDisplay

scene = make_array_signals(
    2000,
    modulations=["qpsk", "noise", "bpsk"],
    angles=[10, 20, -35],
    powers=[1, 100, 1],
    noise_variance=0.01,
    random_state=0,
)
guess = steering_vectors(8, n_sensors=6)
ica = ConstrainedNcFastICA("auto", references=guess).fit(scene.data)

signals = [scene.data[:, 0], beamform(scene.data, guess), ica.transform(scene.data)[:, 0]]
names = ["antenna 0", "beamformer", "constrained ICA"]
SourcesDisplay(np.column_stack(signals), names=names).plot(kind="constellation")

# %%
# Each output listens to one source, and puts a null on the two others.
BeamPatternDisplay.from_estimator(ica)
plt.show()
