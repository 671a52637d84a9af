import inspect
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import config_context, decomposition

from sklearn_cbss import NcFastICA, Whitening, fastica
from sklearn_cbss.datasets import make_array_signals, make_noncircular_mixture
from sklearn_cbss.metrics import amari_index

from ..scenes import real_mixture
from . import naive


def cubic(x, gain=1):
    return gain * x**3, gain * (3 * x**2).mean(axis=-1)


def test_signatures_are_those_of_scikit_learn():
    for ours, theirs in [(NcFastICA, decomposition.FastICA), (fastica, decomposition.fastica)]:
        ours, theirs = (
            [(p.name, p.kind, p.default) for p in inspect.signature(f).parameters.values()]
            for f in (ours, theirs)
        )
        assert ours == theirs


@pytest.mark.parametrize("solver", ["svd", "eigh"])
@pytest.mark.parametrize("whiten", ["unit-variance", "arbitrary-variance", False])
@pytest.mark.parametrize(
    ("fun", "fun_args"),
    [
        ("logcosh", None),
        ("logcosh", {"alpha": 1.5}),
        ("exp", None),
        ("cube", None),
        (cubic, {"gain": 2}),
    ],
)
@pytest.mark.parametrize("algorithm", ["parallel", "deflation"])
def test_same_result_as_fastica_at_the_same_seed(algorithm, fun, fun_args, whiten, solver):
    X = real_mixture(n_sources=5).data + 3
    X = X if whiten else Whitening().fit_transform(X)
    options = {"algorithm": algorithm, "fun": fun, "fun_args": fun_args, "whiten": whiten}
    options |= {"whiten_solver": solver, "random_state": 1, "n_components": 4 if whiten else None}
    ours, theirs = NcFastICA(**options), decomposition.FastICA(**options)
    assert_allclose(ours.fit_transform(X), theirs.fit_transform(X), atol=1e-8)
    assert ours.n_iter_ == theirs.n_iter_
    for name in ["components_", "mixing_", "mean_", "whitening_"]:
        assert hasattr(ours, name) == hasattr(theirs, name)
        assert_allclose(getattr(ours, name, 0), getattr(theirs, name, 0), rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize("working_memory", [1, 1024])
def test_same_result_in_many_blocks(working_memory):
    X = real_mixture(60_000, n_sources=8).data
    options = {"random_state": 0, "return_X_mean": True, "return_n_iter": True}
    with config_context(working_memory=working_memory):
        ours = fastica(X, **options)
    for our_result, expected in zip(ours, decomposition.fastica(X, **options), strict=True):
        assert_allclose(our_result, expected, atol=1e-7)


def wide_mixture(n_samples, n_features, n_sources=5):
    scene = real_mixture(n_samples, n_sources, n_features)
    return scene.data + 3 + 0.1 * np.random.default_rng(1).standard_normal(scene.data.shape)


def standardized_tanh(x):
    psi = np.tanh(x / np.median(abs(x), axis=-1, keepdims=True))
    return psi, (1 - psi**2).mean(axis=-1) / np.median(abs(x), axis=-1)


@pytest.mark.parametrize(
    ("X", "options"),
    [
        (wide_mixture(60, 20_000), {"n_components": 5}),
        (wide_mixture(400, 4096, 12), {"n_components": 12}),
        (wide_mixture(400, 4096), {"n_components": 5, "algorithm": "deflation"}),
        (real_mixture(60, 3).sources * [1, 1e-3, 1e-6] @ wide_mixture(3, 200), {"n_components": 3}),
        (wide_mixture(100, 100), {"n_components": 5}),
        (wide_mixture(900, 850), {"n_components": 5}),
        (real_mixture(n_sources=1).data, {}),
        (real_mixture(n_sources=1).data, {"whiten": False}),
        (real_mixture(100_000, 4).data, {"fun": standardized_tanh}),
    ],
    ids=[
        "genes",
        "voxels",
        "deflation",
        "ill conditioned",
        "square",
        "Lanczos",
        "one",
        "one white",
        "row statistics",
    ],
)
def test_same_result_as_fastica_on_any_shape(X, options):
    ours, theirs = (make(random_state=0, **options) for make in (NcFastICA, decomposition.FastICA))
    assert_allclose(ours.fit_transform(X), theirs.fit_transform(X), atol=1e-6)
    assert ours.n_iter_ == theirs.n_iter_
    assert_allclose(ours.mixing_, theirs.mixing_, rtol=1e-5, atol=1e-7)


@pytest.mark.parametrize("shape", [(50, 100), (20, 20), (2, 5000)])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_without_a_count_wide_data_has_an_output_for_each_sample(shape):
    X, ica = wide_mixture(*shape), NcFastICA(random_state=0)
    Y = ica.fit_transform(X)
    assert Y.shape == (len(X), len(X))
    assert_allclose(Y.var(0), 1)
    assert_allclose(ica.inverse_transform(Y), X, atol=1e-8)


def test_wide_data_is_not_copied():
    X = wide_mixture(100, 100_000)
    tracemalloc.start()
    NcFastICA(5, random_state=0).fit(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 2


def test_row_statistics_are_refused_where_they_have_no_meaning():
    with pytest.raises(ValueError, match="whole row"):
        NcFastICA(algorithm="likelihood", fun=standardized_tanh).fit(real_mixture().data)


def test_complex_iterates_equal_the_plain_equations():
    X = Whitening().fit_transform(make_noncircular_mixture(random_state=0).data)
    ica = NcFastICA(fun="sqrt", whiten=False, w_init=np.eye(8), max_iter=5, tol=0)
    with pytest.warns(UserWarning, match="did not converge"):
        ica.fit(X)
    expected = naive.fixed_point(X.T, np.eye(8, dtype=complex), 5)
    assert_allclose(ica.components_, -expected.conj().T, atol=1e-9)  # a sign for each step


@pytest.mark.parametrize("fun", ["logcosh", "exp", "cube", "log", "sqrt", cubic])
@pytest.mark.parametrize("algorithm", ["parallel", "deflation", "likelihood"])
def test_separates_real_and_complex_sources(algorithm, fun):
    def index(scene):
        ica = NcFastICA(3, algorithm=algorithm, fun=fun, tol=1e-7, random_state=0)
        Y = ica.fit_transform(scene.data)
        assert Y.dtype == scene.data.dtype
        assert_allclose(Y.var(0), 1)
        assert_allclose(Y, (scene.data - ica.mean_) @ ica.components_.T, atol=1e-10)
        return amari_index(ica.components_ @ scene.mixing)

    real = [index(real_mixture(seed=seed)) for seed in range(3)]
    baseband = [index(make_array_signals(3000, random_state=seed)) for seed in range(3)]
    assert max(real[0], baseband[0], np.mean(real), np.mean(baseband)) < 0.08


@pytest.mark.parametrize("algorithm", ["parallel", "likelihood"])
def test_a_fastica_function_means_the_same_on_complex_data(algorithm):
    X = make_array_signals(random_state=0).data
    own, named = (NcFastICA(3, algorithm=algorithm, fun=f, random_state=0) for f in (cubic, "cube"))
    assert_allclose(own.fit_transform(X), named.fit_transform(X), atol=1e-6)


def test_a_refit_without_whitening_forgets_the_mean():
    X = Whitening().fit_transform(real_mixture().data)
    ica = NcFastICA(random_state=0).fit(X + 5).set_params(whiten=False)
    assert_allclose(ica.fit_transform(X), X @ ica.components_.T, atol=1e-12)
