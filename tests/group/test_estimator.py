import tracemalloc
from functools import cache
from itertools import count

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV

from sklearn_cbss import IP, GroupIVA
from sklearn_cbss.datasets import make_group
from sklearn_cbss.group import Adaptive, Gaussian, GroupModel, Laplace
from sklearn_cbss.group.likelihood import Likelihood, Problem
from sklearn_cbss.group.subjects import subject_axes, whitened
from sklearn_cbss.iva import UpdateRule
from sklearn_cbss.metrics import joint_isi, make_joint_isi_scorer

from ..scenes import RULES

pytestmark = pytest.mark.filterwarnings("error")


@cache
def group(seed=0, **options):
    return make_group(random_state=seed, **options)


def isi(scene, *count, **options):
    return joint_isi(GroupIVA(*count, **options).fit(scene.data).components_ @ scene.mixing)


def mean_isi(options, **scene):
    return np.mean([isi(group(seed, **scene), **options) for seed in range(4)])


@pytest.mark.parametrize("complex_valued", [False, True])
@pytest.mark.parametrize("kinds", ["gaussian", "sparse", "evoked"])
def test_the_default_is_as_good_as_the_model_that_suits(kinds, complex_valued):
    scene = {"kinds": kinds, "complex_valued": complex_valued}
    best = min(mean_isi({"source_model": name}, **scene) for name in ("gaussian", "laplace"))
    assert mean_isi({}, **scene) < min(1.05 * best, 0.04)


def test_sources_with_one_covariance_are_told_apart_by_what_is_shared():
    scene = {"kinds": "evoked", "shares": 0.5}
    assert mean_isi({}, **scene) < 0.04 < 0.1 < mean_isi({"source_model": "gaussian"}, **scene)


@pytest.mark.parametrize(
    "options", [{"n_subjects": 2}, {"shares": 1, "kinds": "sparse", "noise": 0}]
)
def test_two_subjects_and_subjects_who_agree_exactly(options):
    assert mean_isi({}, **options) < 0.04


@pytest.mark.parametrize("complex_valued", [False, True])
@pytest.mark.parametrize("rule", RULES)
def test_every_rule_descends_to_the_same_minimum(rule, complex_valued):
    X = group(complex_valued=complex_valued).data
    ours, other = GroupIVA().fit(X), GroupIVA(update=rule).fit(X)
    assert (np.diff(other.loss_curve_) < 0).all()
    assert_allclose(other.loss_curve_[-1], ours.loss_curve_[-1], atol=1e-3)


def test_a_rule_and_a_model_of_ones_own():
    class Counted(UpdateRule):
        def update(self, demixing, statistics):
            shapes.append(statistics.covariances.shape)
            return IP().update(demixing, statistics)

    class Student(GroupModel):
        def evaluate(self, powers, d):
            exponent, radii = 2 + d * powers.shape[1], 2 + powers.sum(1, keepdims=True)
            return exponent * np.log(radii).mean((1, 2)), exponent / radii

    shapes = []
    assert isi(group(kinds="sparse"), update=Counted(), source_model=Student()) < 0.04
    assert set(shapes) == {(5, 5, 5, 8)}


@pytest.mark.parametrize("complex_valued", [False, True])
@pytest.mark.parametrize("model", [Gaussian(), Laplace(), Adaptive()], ids=repr)
def test_the_gradient_by_finite_differences(model, complex_valued):
    scene, rng = group(kinds="sparse", complex_valued=complex_valued), np.random.default_rng(0)
    means, axes = subject_axes(scene.data, None)
    problem = Problem(whitened(scene.data, means, axes.whitener, False), model, IP(), count())
    demixing = np.linalg.inv(axes.whitener @ scene.mixing)
    point = Likelihood(problem, demixing + 0.1 * rng.standard_normal(demixing.shape))
    step = rng.standard_normal(len(point.gradient)) * (point.gradient != 0)
    slope = (point.moved(1e-6 * step).loss - point.moved(-1e-6 * step).loss) / 2e-6
    assert_allclose(point.gradient @ step, slope, atol=1e-3 * np.linalg.norm(point.gradient))


@pytest.mark.parametrize("kinds", ["sparse", "evoked"])
def test_the_adaptive_weights_are_the_slopes_of_its_cost(kinds):
    sources = group(kinds=kinds).sources[..., 0]
    axes = np.linalg.svd(sources - sources.mean(0), full_matrices=False)[0]
    powers = len(axes) * axes.T[None] ** 2
    step = powers * np.random.default_rng(0).standard_normal(powers.shape)
    step -= powers * step.mean(2, keepdims=True)  # the means stay one
    above, below = (Adaptive().evaluate(powers + h * step, 0.5)[0] for h in (1e-6, -1e-6))
    slope = (Adaptive().evaluate(powers, 0.5)[1] * step).mean(2).sum()
    assert_allclose(slope, (above - below) / 2e-6, rtol=1e-4)


@pytest.mark.parametrize("complex_valued", [False, True])
def test_order_signs_shares_and_the_inverse(complex_valued):
    X = group(complex_valued=complex_valued).data + 1000
    iva = GroupIVA()
    Y = iva.fit_transform(X)
    correlations = np.array([np.corrcoef(y)[np.triu_indices(8, 1)].real for y in Y.T])
    assert correlations.min() > 0.1
    strongest = np.linalg.eigh([np.corrcoef(y) for y in Y.T])[1][..., -1]
    assert_allclose(np.angle(strongest / strongest[:, :1]), 0, atol=1e-4)
    assert_allclose(iva.shares_, correlations.mean(1), atol=1e-4)
    assert_allclose(iva.shares_, np.linspace(0.8, 0.2, 5), atol=0.04)
    assert_allclose(Y.var(0), 1)
    assert_allclose(iva.inverse_transform(Y), X)
    assert_allclose(iva.transform(X[:1]), Y[:1])


@pytest.mark.parametrize(("n_samples", "n_features"), [(2000, 40), (300, 2000)])
def test_subjects_are_reduced_from_many_features(n_samples, n_features):
    scene = make_group(
        n_samples, n_subjects=4, n_sources=3, n_features=n_features, noise=1, random_state=0
    )
    assert isi(scene, 3) < 1.5 / np.sqrt(n_samples)


@pytest.mark.parametrize("rule", RULES)
def test_one_component_is_each_subjects_principal_one(rule):
    X = group(n_sources=1, n_features=4).data
    assert_allclose(GroupIVA(1, update=rule).fit(X).shares_, [0.8], atol=0.03)


def test_units_do_not_matter():
    X = group().data
    units = np.geomspace(1e-13, 1e8, 8)[:, None]
    assert_allclose(GroupIVA().fit_transform(X * units), GroupIVA().fit_transform(X), atol=0.01)


@pytest.mark.parametrize("fault", ["flat", "repeated"])
def test_a_faulty_channel_costs_nothing_if_others_are_spare(fault):
    scene = make_group(n_features=7, random_state=0)
    X, mixing = scene.data, scene.mixing
    X[:, 3, 1], mixing[3, 1] = (5, 0) if fault == "flat" else (X[:, 3, 0], mixing[3, 0])
    assert isi(scene, 5) < 0.03
    with pytest.warns(UserWarning, match="channels of subject 3 have rank 6"):
        assert isi(scene) < 0.03


X = group().data


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (X[:, :1], "one subject.*NcFastICA"),
        (X[:, 0], r"\(n_samples, n_subjects, n_features\)"),
        (X[:30], "too few samples.*lower n_components"),
        (X.swapaxes(0, 1), "axes are swapped"),
        (X.transpose(1, 2, 0), "axes are swapped"),
        (X * (np.arange(8) != 2)[:, None], "Subject 2: X holds no signal"),
    ],
)
def test_what_cannot_be_fitted_names_its_cause(data, message):
    with pytest.raises(ValueError, match=message):
        GroupIVA().fit(data)


def test_other_subjects_and_an_early_stop_are_reported():
    with pytest.warns(ConvergenceWarning):
        iva = GroupIVA(max_iter=1).fit(X)
    with pytest.raises(ValueError, match="7 subjects, but the fit had 8"):
        iva.transform(X[:, 1:])


@pytest.mark.parametrize("truth", ["mixing", "sources", None])
def test_a_search_finds_the_model(truth):
    scene = group(kinds="sparse", shares=0.5)
    scorer = truth and make_joint_isi_scorer(scene.mixing if truth == "mixing" else None)
    grid = {"source_model": ["gaussian", "laplace"]}
    search = GridSearchCV(GroupIVA(), grid, scoring=scorer, cv=2, error_score="raise")
    assert search.fit(scene.data, scene.sources).best_params_ == {"source_model": "laplace"}
    if truth:
        expected = isi(scene, source_model="laplace")
        assert_allclose(-search.score(scene.data, scene.sources), expected, rtol=0.05)


def test_memory_stays_under_twice_the_input():
    X = make_group(20_000, n_subjects=20, n_sources=10, random_state=0).data
    tracemalloc.start()
    GroupIVA().fit(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.5 * X.nbytes


def test_many_subjects_need_few_iterations_although_gaussian_sources_are_shared_alike():
    """Without the step that all subjects take together, they need 27 on average."""
    groups = [
        make_group(
            3000, n_subjects=25, n_sources=6, shares=np.linspace(0.6, 0.4, 6), random_state=k
        )
        for k in range(3)
    ]
    assert np.mean([GroupIVA().fit(group.data).n_iter_ for group in groups]) < 20
