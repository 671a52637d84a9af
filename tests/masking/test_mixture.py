import numpy as np
import pytest
from numpy.testing import assert_allclose

from sklearn_cbss import STFT, AuxIVA, SpatialMixture, SpectralSeparator
from sklearn_cbss._linalg import outer_products
from sklearn_cbss.masking import wiener
from sklearn_cbss.masking.cacg import Classes, as_matrices, as_packed
from sklearn_cbss.metrics import si_sdr

from ..scenes import complex_normal, on_average, room, separator

RNG = np.random.default_rng(0)
SIGNALS = complex_normal(RNG, 9, 3, 64)  # frames, channels, bins
ROOTS = complex_normal(RNG, 4, 3, 3, 64)
COVARIANCES = np.einsum("kimf,kjmf->kijf", ROOTS, ROOTS.conj())


def test_the_wiener_filter_equals_its_formula():
    powers = RNG.exponential(size=(9, 4, 64))
    variances, solved = wiener.wiener(as_packed(COVARIANCES), powers, np.ones(64), SIGNALS)
    C = np.einsum("kijf,tkf->tijf", COVARIANCES, variances)
    assert_allclose(np.einsum("tijf,tjf->tif", C, solved), SIGNALS, atol=1e-3)


def test_the_classes_have_the_angular_gaussian_density():
    classes = Classes.from_sums(as_packed(COVARIANCES), 0)
    likelihoods = classes.evaluate(outer_products(SIGNALS.swapaxes(0, 1)).swapaxes(0, 1))[1]
    B = as_matrices(classes.shapes).transpose(0, 3, 1, 2)
    forms = np.einsum("tif,kfij,tjf->tkf", SIGNALS.conj(), np.linalg.inv(B), SIGNALS).real
    densities = 1 / (np.linalg.det(B).real * forms**3)
    assert_allclose(likelihoods, densities / densities.max(1, keepdims=True), rtol=1e-5)


def test_it_shows_its_masks_covariances_and_loss():
    scene, stft = room(3, 2, duration=8), STFT(1024)
    X = stft.fit_transform(scene.data)
    fitted = SpatialMixture().fit(X)
    assert (np.diff(fitted.loss_curve_) < 0).all()
    masks, R = fitted.masks(X), fitted.covariances_
    assert_allclose(masks.sum(2), 1, atol=1e-5)
    masked = stft.inverse_transform(masks[..., :3] * X[..., :1], len(scene.data))
    assert si_sdr(scene.sources, masked) > 7
    assert_allclose(R, R.conj().mT, atol=1e-6 * abs(R).max())
    assert_allclose(R[:3, :, 0, 0].real.sum(1), fitted.powers_, rtol=0.5)


def test_it_counts_and_separates_more_sources_than_channels():
    scene = room(3, 2, duration=8)
    outputs = SpectralSeparator(SpatialMixture(), stft=STFT(1024)).fit_transform(scene.data)
    assert outputs.shape[1] == 3
    assert si_sdr(scene.sources, outputs) > 9
    assert (np.diff(outputs.var(0)) < 0.1 * outputs.var()).all()


@on_average(above=3)
def test_started_from_auxiva_it_takes_away_the_noise_that_is_left(seed):
    scene = room(seed=seed, duration=8, snr=5)
    mixture = SpectralSeparator(SpatialMixture(init=AuxIVA(2)), stft=STFT(1024))
    fixed = si_sdr(scene.sources, separator().fit_transform(scene.data))
    return si_sdr(scene.sources, mixture.fit_transform(scene.data)) - fixed


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"n_components": 0}, "n_components"),
        ({"init": "random"}, "init"),
        ({"n_components": 3, "init": AuxIVA()}, "init gives 2"),
        ({"n_components": 3, "reference_channel": [0, 1]}, "one for each"),
    ],
)
def test_bad_parameters_are_refused(options, cause):
    with pytest.raises(ValueError, match=cause):
        SpatialMixture(**options).fit(STFT(256).fit_transform(room(duration=2).data))
