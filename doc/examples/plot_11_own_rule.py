"""
A rule of one's own
===================

Source steering that overshoots. Along each steering direction the cost is a parabola, so any step
below 2 still lowers it.
"""

import matplotlib.pyplot as plt

from sklearn_cbss import STFT, AuxIVA
from sklearn_cbss.datasets import make_convolutive_mixture
from sklearn_cbss.iva import UpdateRule
from sklearn_cbss.plot import ConvergenceDisplay


class RelaxedISS(UpdateRule):
    def __init__(self, step=1.0):
        self.step = step

    def update(self, demixing, statistics):
        outputs = statistics.outputs(demixing)
        for m in range(len(demixing)):
            cross, gram = outputs.moments([m])
            power = gram[:, 0].real
            amounts = self.step * cross / power
            amounts[m] = 1 - power[m] ** -0.5
            outputs.steer([m], amounts)
        return outputs.demixing


spectra = STFT().fit_transform(make_convolutive_mixture(3, random_state=0).data)
iva = AuxIVA(
    update=RelaxedISS(), source_model="laplace", accelerate=False, align=False, max_iter=30, tol=0
)

_, ax = plt.subplots(layout="constrained")
for step in [0.5, 1.0, 1.5]:
    iva.set_params(update__step=step).fit(spectra)
    ConvergenceDisplay.from_estimator(iva, name=f"step {step}", ax=ax)
plt.show()
