"""
An artefact removed by its reference lead
=========================================

Blinks leak into simulated EEG. An EOG lead as reference puts them at output 0, so the component
need not be picked by eye.
"""

import matplotlib.pyplot as plt
import numpy as np

from sklearn_cbss import ConstrainedNcFastICA
from sklearn_cbss.plot import SourcesDisplay

rng, rate = np.random.default_rng(0), 128
time = np.arange(30 * rate) / rate
blinks = 8 * np.exp(-(((time[:, None] - rng.uniform(0, 30, 12)) / 0.1) ** 2)).sum(1)
alpha = np.sin(2 * np.pi * 10 * time) * (1 + np.sin(2 * np.pi * 0.2 * time))
brain = np.column_stack([alpha, 0.4 * rng.laplace(size=(len(time), 6))])
eeg = brain @ rng.normal(0, 0.5, (7, 8)) + np.outer(blinks, np.geomspace(1, 0.1, 8))
eog = blinks + 0.3 * eeg[:, 0] + rng.normal(0, 0.3, len(time))

ica = ConstrainedNcFastICA()
sources = ica.fit_transform(eeg, reference_signals=eog)
print(f"Similarity of output 0 to the lead: {ica.similarity_[0]:.2f}")
cleaned = ica.inverse_transform(sources * (np.arange(8) != 0))

SourcesDisplay(
    np.column_stack([eeg[:, 0], eog, sources[:, 0], cleaned[:, 0]]),
    sample_rate=rate,
    names=["frontal EEG", "EOG lead", "output 0", "cleaned EEG"],
).plot()
plt.show()
