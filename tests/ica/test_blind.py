import inspect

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
    for scene in [real_mixture(), make_array_signals(3000, random_state=0)]:
        ica = NcFastICA(3, algorithm=algorithm, fun=fun, tol=1e-7, random_state=0)
        Y = ica.fit_transform(scene.data)
        assert Y.dtype == scene.data.dtype
        assert_allclose(Y.var(0), 1)
        assert_allclose(Y, (scene.data - ica.mean_) @ ica.components_.T, atol=1e-10)
        assert amari_index(ica.components_ @ scene.mixing) < 0.06


@pytest.mark.parametrize("algorithm", ["parallel", "likelihood"])
def test_a_fastica_function_means_the_same_on_complex_data(algorithm):
    X = make_array_signals(random_state=0).data
    own, named = (NcFastICA(3, algorithm=algorithm, fun=f, random_state=0) for f in (cubic, "cube"))
    assert_allclose(own.fit_transform(X), named.fit_transform(X), atol=1e-6)


def test_a_refit_without_whitening_forgets_the_mean():
    X = Whitening().fit_transform(real_mixture().data)
    ica = NcFastICA(random_state=0).fit(X + 5).set_params(whiten=False)
    assert_allclose(ica.fit_transform(X), X @ ica.components_.T, atol=1e-12)
