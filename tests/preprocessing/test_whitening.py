import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.decomposition import PCA

from sklearn_cbss import Whitening
from sklearn_cbss.datasets import make_noncircular_mixture

from ..scenes import real_mixture, vector_mixture

INPUTS = {
    "real": real_mixture().data + 5,
    "complex": make_noncircular_mixture(random_state=0).data + 2j,
    "spectra": vector_mixture(4).data,
}


def covariance(Z):
    return np.einsum("n...i,n...j->...ij", Z, Z.conj()) / len(Z)


@pytest.mark.parametrize("X", INPUTS.values(), ids=INPUTS)
def test_outputs_are_white_and_invert(X):
    whitening = Whitening(reference_channel=None)
    Z = whitening.fit_transform(X)
    assert abs(covariance(Z) - np.eye(X.shape[-1])).max() < 1e-9
    assert_allclose(whitening.inverse_transform(Z), X, atol=1e-9)


@pytest.mark.parametrize("X", INPUTS.values(), ids=INPUTS)
def test_a_reference_channel_passes_unchanged_and_sets_the_power(X):
    whitening = Whitening(reference_channel=1)
    Z = whitening.fit_transform(X)
    assert_allclose(Z[..., 0], (X - whitening.mean_)[..., 1], atol=1e-9)
    C = covariance(Z)
    assert_allclose(C, C[..., :1, :1] * np.eye(X.shape[-1]), atol=1e-8)
    assert_allclose(whitening.inverse_transform(Z), X, atol=1e-9)


@pytest.mark.parametrize("X", INPUTS.values(), ids=INPUTS)
def test_white_input_is_not_rotated_again(X):
    Z = Whitening().fit_transform(X)
    assert_allclose(Whitening().fit_transform(Z), Z, atol=1e-8)


@pytest.mark.parametrize("n_samples", [8, 500])
def test_components_are_the_principal_ones(n_samples):
    X = real_mixture(n_samples, n_sources=20).data
    expected = PCA(3, whiten=True).fit_transform(X) * np.sqrt(n_samples / (n_samples - 1))
    assert_allclose(abs(Whitening(3).fit_transform(X)), abs(expected), atol=1e-8)


def test_ill_conditioned_data_keeps_every_component():
    scene = real_mixture(n_sources=4)
    left, _, right = np.linalg.svd(scene.mixing)
    Z = Whitening().fit_transform(scene.sources @ (left * [1, 1e-3, 1e-7, 1e-10] @ right).T)
    assert_allclose(covariance(Z), np.eye(4), atol=1e-4)
