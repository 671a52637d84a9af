import numpy as np
import pytest
from numpy.testing import assert_allclose

from sklearn_cbss import IPA, STFT, AuxIVA
from sklearn_cbss.iva import UpdateRule, mixture, products
from sklearn_cbss.iva.mixture import WhiteMixture
from sklearn_cbss.iva.statistics import MANY_CHANNELS
from sklearn_cbss.metrics import amari_index

from ..scenes import RULES, TEXTBOOK, complex_normal, room, vector_mixture
from . import naive


@pytest.mark.parametrize("n_channels", range(2, 9))
@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize(("precision", "slack"), [("double", 1e-11), ("single", 1e-5)])
def test_no_rule_raises_the_textbook_cost(rule, n_channels, precision, slack):
    X = vector_mixture(n_channels, seed=n_channels).data
    costs = AuxIVA(update=rule, max_iter=25, precision=precision, **TEXTBOOK).fit(X).loss_curve_
    assert np.diff(costs).max() < slack
    assert costs[-1] < costs[0] - 0.01


@pytest.mark.parametrize("n_channels", [2, 3, 4, 5, 8, MANY_CHANNELS])
@pytest.mark.parametrize("rule", RULES)
def test_each_rule_equals_its_naive_version(rule, n_channels):
    X = vector_mixture(n_channels, n_bins=35 if n_channels < 5 else 5).data
    expected, costs = naive.auxiva(X, getattr(naive, rule), n_iter=4)
    for precision, tolerance in [("double", 1e-5), ("single", 1e-2)]:
        iva = AuxIVA(update=rule, max_iter=4, precision=precision, **TEXTBOOK)
        assert np.linalg.norm(iva.fit_transform(X) - expected) < tolerance * np.linalg.norm(
            expected
        )
        assert_allclose(iva.loss_curve_, costs, rtol=tolerance / 10)


@pytest.mark.parametrize("n_channels", [4, 5, 6])
@pytest.mark.parametrize("rule", ["ip2", "iss2"])
def test_pair_schedules_reach_every_source(rule, n_channels):
    scene = vector_mixture(n_channels, n_frames=1000)
    iva = AuxIVA(update=rule, max_iter=30, **TEXTBOOK).fit(scene.data)
    assert max(map(amari_index, iva.components_ @ scene.mixing)) < 0.05


def test_ipa_needs_12_iterations_for_the_cost_of_40_of_ip():
    X = STFT(1024).fit_transform(room(4).data)
    ip = AuxIVA(update="ip", max_iter=40, **TEXTBOOK).fit(X)
    ipa = AuxIVA(update="ipa", max_iter=12, **TEXTBOOK).fit(X)
    assert ipa.loss_curve_[-1] <= ip.loss_curve_[-1]


def test_more_sweeps_get_further_in_an_iteration():
    X = vector_mixture(5).data
    one, three = (AuxIVA(update=IPA(n), max_iter=3, **TEXTBOOK).fit(X) for n in (1, 3))
    assert three.loss_curve_[-1] < one.loss_curve_[-1]


class BinByBinIP(UpdateRule):
    def update(self, demixing, statistics):
        for f in range(demixing.shape[-1]):
            demixing[..., f] = naive.ip(demixing[..., f], statistics.covariances[..., f], 0)
        return demixing


@pytest.mark.parametrize("model", ["laplace", "subband", "nmf"])
def test_a_rule_of_ones_own_plugs_in(model):
    X = vector_mixture(3).data
    options = {"source_model": model, "max_iter": 5, "tol": 0, "precision": "double"}
    own = AuxIVA(update=BinByBinIP(), **options).fit_transform(X)
    assert_allclose(own, AuxIVA(update="ip", **options).fit_transform(X), atol=1e-8)


def test_covariances_stay_definite_when_one_frame_has_nearly_all_the_weight():
    signals = complex_normal(np.random.default_rng(0), 64, 3, 50).astype("F")
    weights = np.ones((1, 3, 50), "f")
    weights[..., 0] = 1e12
    covariances = WhiteMixture(signals, None, np.ones(64)).covariances(weights)
    assert np.linalg.eigvalsh(covariances[0].T.astype(complex)).min() > 0


@pytest.mark.parametrize("model", ["laplace", "subband", "nmf"])
def test_products_one_by_one_equal_those_all_at_once(model, monkeypatch):
    X, filters = vector_mixture(3, 40).data, []
    for packs in (False, True):
        monkeypatch.setattr(products, "blas_packs_small_products", lambda packs=packs: packs)
        iva = AuxIVA(source_model=model, precision="double", max_iter=3, tol=0)
        filters.append(iva.fit(X).components_)
    assert_allclose(*filters, atol=1e-8)


@pytest.mark.parametrize("model", ["laplace", "subband"])
@pytest.mark.parametrize("rule", ["ip2", "iss"])
@pytest.mark.parametrize("n_channels", [3, MANY_CHANNELS])
def test_bins_in_many_blocks_give_what_one_block_does(n_channels, rule, model, monkeypatch):
    X = vector_mixture(n_channels, n_bins=35).data
    iva = AuxIVA(update=rule, source_model=model, align=False, precision="double")
    whole = iva.set_params(max_iter=3, tol=0).fit(X).components_
    monkeypatch.setattr(mixture, "BLOCK_BYTES", 1)
    assert_allclose(iva.fit(X).components_, whole, atol=1e-8)


@pytest.mark.parametrize("rule", ["ip", "ip2", "ipa"])
def test_factorising_source_by_source_changes_nothing(rule, monkeypatch):
    iva, X = AuxIVA(update=rule, max_iter=3, **TEXTBOOK), vector_mixture(4).data
    together = iva.fit(X).components_
    monkeypatch.setattr("sklearn_cbss.iva.statistics.CACHED_VALUES", 0)
    assert_allclose(iva.fit(X).components_, together, atol=1e-4)
