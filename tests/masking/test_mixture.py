import numpy as np
import pytest
from numpy.testing import assert_allclose

from sklearn_cbss import STFT, AuxIVA, SpatialMixture, SpectralSeparator
from sklearn_cbss.masking import cells, wiener
from sklearn_cbss.masking.classes import Classes
from sklearn_cbss.metrics import si_sdr

from ..scenes import complex_normal, room, separator

RNG = np.random.default_rng(0)
SIGNALS = complex_normal(RNG, 9, 3, 40)
ROOTS = complex_normal(RNG, 9, 4, 3, 3)
COVARIANCES = ROOTS @ ROOTS.conj().mT
VARIANCES = wiener.with_noise(RNG.exponential(size=(9, 3, 40)))


def cost(covariances, variances):
    C, x = np.einsum("fkij,fkt->ftij", covariances, variances), SIGNALS.mT[..., None]
    return np.linalg.slogdet(C)[1].sum() + (x.conj().mT @ np.linalg.solve(C, x)).real.sum()


def test_the_wiener_filter_equals_its_formula():
    C = np.einsum("fkij,fkt->ftij", COVARIANCES, VARIANCES)
    solved = np.linalg.solve(C, SIGNALS.mT[..., None])[..., 0]
    rows = COVARIANCES[:, :3, 0]
    outputs = wiener.wiener_outputs(SIGNALS, cells.as_rows(COVARIANCES), VARIANCES, rows)
    assert_allclose(outputs, VARIANCES[:, :3] * (rows @ solved.mT))


def test_each_update_raises_the_likelihood():
    packed, before = cells.as_rows(COVARIANCES), cost(COVARIANCES, VARIANCES)
    refined = wiener.refined_covariances(
        packed, *wiener.covariance_sums(SIGNALS, packed, VARIANCES)
    )
    assert cost(cells.as_matrices(refined), VARIANCES) < before
    assert cost(COVARIANCES, wiener.refined_variances(SIGNALS, packed, VARIANCES)) < before


def test_the_classes_have_the_angular_gaussian_density():
    classes = Classes.from_sums(cells.as_rows(COVARIANCES))
    likelihoods, _ = classes.evaluate(cells.outer_products(SIGNALS), 3)
    B = cells.as_matrices(classes.shapes)
    forms = np.einsum("fit,fkij,fjt->fkt", SIGNALS.conj(), np.linalg.inv(B), SIGNALS).real
    densities = 1 / (np.linalg.det(B).real[..., None] * forms**3)
    assert_allclose(likelihoods, densities / densities.max(1, keepdims=True), rtol=1e-6)


def test_it_counts_and_separates_more_sources_than_channels():
    scene = room(3, 2, duration=8)
    outputs = SpectralSeparator(SpatialMixture(), stft=STFT(1024)).fit_transform(scene.data)
    assert outputs.shape[1] == 3
    assert si_sdr(scene.sources, outputs) > 9
    assert (np.diff(outputs.var(0)) < 0.1 * outputs.var()).all()


def test_started_from_auxiva_it_takes_away_the_noise_that_is_left():
    scene = room(duration=8, snr=5)
    mixture = SpectralSeparator(SpatialMixture(init=AuxIVA(2)), stft=STFT(1024))
    fixed = si_sdr(scene.sources, separator().fit_transform(scene.data))
    assert si_sdr(scene.sources, mixture.fit_transform(scene.data)) > fixed + 3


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
