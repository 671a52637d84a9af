"""
The race of the update rules
============================

Textbook AuxIVA on four talkers. The rules lower the same cost; those that change more of the
demixing matrix at once need fewer iterations.
"""

import matplotlib.pyplot as plt

from sklearn_cbss import STFT, AuxIVA
from sklearn_cbss.datasets import make_convolutive_mixture
from sklearn_cbss.plot import ConvergenceDisplay

spectra = STFT().fit_transform(make_convolutive_mixture(4, random_state=0).data)
textbook = AuxIVA(source_model="laplace", accelerate=False, align=False, max_iter=40, tol=0)

_, ax = plt.subplots(layout="constrained")
for rule in ["ip", "iss", "ip2", "iss2", "ipa"]:
    textbook.set_params(update=rule).fit(spectra)
    ConvergenceDisplay.from_estimator(textbook, name=rule.upper(), ax=ax)
plt.show()
