"""
A grid search over rho, gamma and G
===================================

The references are slightly wrong, so a high floor ``rho`` forces their error on the result.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.model_selection import GridSearchCV

from sklearn_cbss import ConstrainedNcFastICA
from sklearn_cbss.datasets import make_noncircular_mixture
from sklearn_cbss.metrics import make_amari_scorer

scene = make_noncircular_mixture(2000, random_state=0)
references = scene.references + np.random.default_rng(0).normal(0, 0.05, (8, 2))
grid = {"fun": ["log", "sqrt", "cube"], "gamma": [0.03, 3], "rho": [0.9, 0.99, 0.999, 0.9999]}
search = GridSearchCV(
    ConstrainedNcFastICA(references=references),
    grid,
    scoring=make_amari_scorer(scene.mixing),
    cv=3,
    error_score="raise",
).fit(scene.data)
print(search.best_params_)

indices = -search.cv_results_["mean_test_score"].reshape(3, 2, 4)
_, axes = plt.subplots(1, 3, figsize=(10.5, 3), sharey=True, layout="constrained")
for ax, fun, curves in zip(axes, grid["fun"], indices):
    ax.plot(
        list(map(str, grid["rho"])), curves.T, "o-", label=[f"gamma={g}" for g in grid["gamma"]]
    )
    ax.set(title=f'fun="{fun}"', xlabel="rho")
axes[0].set_ylabel("Amari index")
axes[0].legend()
plt.show()
