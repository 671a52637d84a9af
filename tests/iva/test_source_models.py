import numpy as np
import pytest
from numpy.testing import assert_allclose

from sklearn_cbss import STFT, AuxIVA
from sklearn_cbss.iva import Gauss, Laplace, SourceModel, SubBand
from sklearn_cbss.metrics import amari_index

from ..scenes import MODELS, RULES, TEXTBOOK, on_average, room, vector_mixture


@pytest.mark.parametrize(("model", "n_bands"), [(Laplace(), 1), (Gauss(), 1), (SubBand(), 5)])
def test_weights_are_the_derivatives_of_the_cost(model, n_bands):
    rng = np.random.default_rng(0)
    power, change = rng.exponential(size=(2, n_bands, 3, 20))
    shares = rng.dirichlet(np.ones(n_bands))
    weights = model.evaluate(power, shares)[1]
    above, below = (model.evaluate(power + h * change, shares)[0] for h in (1e-8, -1e-8))
    assert_allclose((above - below) / 2e-8, shares @ (weights * change).mean(2).sum(1), rtol=1e-5)


@pytest.mark.parametrize("accelerate", [False, True])
@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("rule", RULES)
def test_the_cost_falls_for_every_rule_and_model(rule, model, accelerate):
    X = STFT(256).fit_transform(room(3).data[:16000])
    iva = AuxIVA(
        update=rule, source_model=model, accelerate=accelerate, align=False, max_iter=15, tol=0
    )
    costs = iva.fit(X).loss_curve_
    assert np.diff(costs).max() < 1e-5
    assert costs[-1] < costs[0]


def test_momentum_gets_further_in_as_many_iterations():
    X = STFT(1024).fit_transform(room(3).data)
    plain = AuxIVA(max_iter=6, **TEXTBOOK).fit(X)
    accelerated = AuxIVA(max_iter=6, **{**TEXTBOOK, "accelerate": True}).fit(X)
    assert accelerated.loss_curve_[-1] < plain.loss_curve_[-1]


class Student(SourceModel):
    def evaluate(self, power, shares):
        return 2 * np.log1p(power).mean(-1).sum(), 2 / (1 + power)


@on_average(above=0.6)
def test_a_model_of_ones_own_plugs_in(seed):
    scene = vector_mixture(3, seed=seed)
    iva = AuxIVA(source_model=Student(), align=False, tol=1e-5).fit(scene.data)
    assert np.diff(iva.loss_curve_).max() < 1e-5
    return amari_index(iva.components_ @ scene.mixing) < 0.03
