"""
Unmixing with ICA
=================

Each of three sensors records its own blend of three signals. ICA finds them again, knowing nothing
but that they are independent. Their order, sign and scale are lost.
"""

import matplotlib.pyplot as plt
import numpy as np

from sklearn_cbss import NcFastICA

rng, time = np.random.default_rng(0), np.linspace(0, 6, 1500)
pulses = np.exp(-(((time % 0.85 - 0.4) / 0.03) ** 2))
sources = np.column_stack([np.sin(2 * np.pi * 3 * time), 4 * pulses, 3 * (time % 1.3)])
X = sources @ rng.uniform(0.3, 1, (3, 3)) + rng.normal(0, 0.002, sources.shape)
outputs = NcFastICA(random_state=0).fit_transform(X)

_, axes = plt.subplots(3, 2, figsize=(8, 3.2), sharex=True, layout="constrained")
for k, (left, right) in enumerate(axes):
    left.plot(time, X[:, k], color="gray", linewidth=0.8)
    right.plot(time, outputs[:, k], color=f"C{k}", linewidth=0.8)
plt.setp(axes, xticks=[], yticks=[])
axes[0, 0].set_title("What the sensors record")
axes[0, 1].set_title("What ICA returns")
plt.show()
