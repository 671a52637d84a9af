import tracemalloc
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import butter, oaconvolve, sosfilt
from sklearn import config_context
from threadpoolctl import threadpool_limits

from sklearn_cbss import IPA, STFT, AuxIVA
from sklearn_cbss.iva import NMF, Gauss, UpdateRule
from sklearn_cbss.metrics import amari_index, si_sdr

from ..scenes import MODELS, RULES, TEXTBOOK, on_average, room, separator, vector_mixture


@pytest.mark.parametrize("reference", [0, 2])
def test_outputs_are_a_linear_filter_and_add_up_to_the_reference(reference):
    X = vector_mixture(3).data
    iva = AuxIVA(reference_channel=reference).fit(X)
    Y = iva.transform(X)
    assert_allclose(Y, np.einsum("fkm,nfm->nfk", iva.components_, X), atol=1e-10)
    assert_allclose(Y.sum(2), X[..., reference], atol=1e-9)
    assert_allclose(iva.inverse_transform(Y), X, atol=1e-9)
    assert (np.diff((abs(Y) ** 2).sum((0, 1))) <= 0).all()


@pytest.mark.parametrize("model", MODELS)
def test_every_model_separates_without_alignment(model):
    scene = vector_mixture(3, n_bins=100)
    iva = AuxIVA(source_model=model, align=False).fit(scene.data)
    assert amari_index(iva.components_ @ scene.mixing) < 0.04


def test_the_stopping_rule():
    X = vector_mixture(3).data
    iva = AuxIVA(**{**TEXTBOOK, "tol": 1e-4}).fit(X)
    falls = -np.diff(iva.loss_curve_) / 3
    assert iva.converged_
    assert falls[-1] < 1e-4 <= falls[:-1].min()
    assert AuxIVA(max_iter=37, **TEXTBOOK).fit(X).n_iter_ == 37


def test_the_result_depends_on_neither_threads_nor_memory():
    X = STFT(1024).fit_transform(room(4).data)
    expected = AuxIVA().fit(X).components_
    with threadpool_limits(1):
        assert_array_equal(AuxIVA().fit(X).components_, expected)
    iva = AuxIVA(max_iter=3, precision="double", **TEXTBOOK)
    expected = iva.fit_transform(X)
    with config_context(working_memory=1):
        assert_allclose(iva.fit_transform(X), expected, atol=1e-7)


def test_strategy_objects_are_left_untouched():
    model = NMF()
    AuxIVA(update=IPA(), source_model=model).fit(vector_mixture(2).data)
    assert vars(model) == vars(NMF())


def test_spare_microphones_improve_the_result():
    scene = room(2, 16, snr=15)
    two, four, sixteen = (
        si_sdr(scene.sources, separator(2).fit_transform(scene.data[:, channels]))
        for channels in ([0, 8], [0, 4, 8, 12], slice(None))
    )
    assert two + 1 < four < sixteen - 1


@pytest.mark.parametrize("snr", [5, 15])
@on_average(above=2)
def test_one_talker_comes_out_cleaner_than_at_the_microphone(seed, snr):
    scene = room(1, 4, seed, snr=snr)
    return si_sdr(scene.sources, separator(1).fit_transform(scene.data)) - snr


def test_one_talker_is_extracted_from_three():
    scene = room(3, 4)
    output = separator(1).fit_transform(scene.data)
    assert si_sdr(scene.sources, output, average=False).max() > 12


@pytest.mark.parametrize(
    "bad",
    [
        {"update": "newton"},
        {"update": IPA},
        {"source_model": "cauchy"},
        {"n_components": 4},
        {"n_components": 0},
        {"max_iter": 0},
        {"tol": -1},
        {"align": "yes"},
        {"precision": "half"},
        {"reference_channel": 3},
        {"callback": 1},
    ],
)
def test_bad_parameters_are_named(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        AuxIVA(**bad).fit(vector_mixture(3).data)


def test_the_start_runs_the_users_rule(capsys):
    class Idle(UpdateRule):
        def update(self, demixing, statistics):
            return demixing

    scene = room(3, rt60=0.12)
    idle, *real = (
        si_sdr(scene.sources, separator(update=rule, verbose=True).fit_transform(scene.data))
        for rule in [Idle(), *RULES]
    )
    assert idle < si_sdr(scene.sources, scene.data[:, 0]) + 3
    assert np.ptp(real) < 0.5
    assert "AuxIVA, start" in capsys.readouterr().err


@pytest.mark.parametrize("n_channels", [2, 5])
def test_filters_can_replace_the_start(n_channels):
    spectra = STFT(1024).fit_transform(room(2, n_channels).data)
    first = AuxIVA(2).fit(spectra)
    again = AuxIVA(2, init=first.components_).fit(spectra)
    Y, Z = (iva.transform(spectra).reshape(-1, 2) for iva in (first, again))
    assert si_sdr(Y, Z) > 18
    with pytest.raises(ValueError, match="init has shape"):
        AuxIVA(init=first.components_[:5]).fit(spectra)


def images_of(scene, gains, seed=0):
    """The mixture, with each talker's level changed."""
    dry = room(len(gains), seed=seed, rt60=0, duration=8).sources * gains
    images = [oaconvolve(dry[:, [k]], scene.responses[..., k], axes=0) for k in range(len(gains))]
    return [image[: len(dry)] for image in images]


def test_a_quiet_talker_is_not_dropped_for_the_echo_of_a_loud_one():
    loud, quiet = images_of(room(2, 4, rt60=0.3), [1, 0.1])
    assert si_sdr(quiet[:, 0], separator(2).fit_transform(loud + quiet)) > -3


def test_a_talker_is_not_dropped_for_rumble():
    scene = room(2, 4)
    noise = np.random.default_rng(0).standard_normal(scene.data.shape)
    rumble = sosfilt(butter(6, 60, fs=8000, output="sos"), noise, axis=0)
    Y = separator(2).fit_transform(scene.data + 2 * rumble * scene.data.std() / rumble.std())
    high_pass = partial(sosfilt, butter(6, 150, "high", fs=8000, output="sos"), axis=0)
    assert si_sdr(high_pass(scene.sources), high_pass(Y), average=False).min() > 10


def test_a_talker_is_rendered_at_a_microphone_that_hears_them_far_better():
    host, guest = images_of(room(2, 2, rt60=0.12), [1, 0.5])
    host, guest = host * [1, 0.15], guest * [0.15, 1]
    fitted = separator().fit(X := (host + guest) * [1, 0.1])
    assert fitted.separator_.reference_channels_.tolist() == [0, 1]
    assert si_sdr(np.c_[host[:, 0], guest[:, 1]], fitted.transform(X)) > 20
    assert not separator(reference_channel=0).fit(X).separator_.reference_channels_.any()
    assert not separator().fit(room(2, 6).data).separator_.reference_channels_.any()


@pytest.mark.parametrize("seed", [2000, 6000])
def test_a_faint_microphone_with_a_talker_of_its_own_is_not_taken_for_mono(seed):
    host, guest = images_of(room(2, 2, seed, rt60=0.12), [1, 0.5], seed)
    X = (host * [1, 0.15] + guest * [0.15, 1]) * [1, 0.1]
    assert si_sdr(np.c_[host[:, 0], guest[:, 1]], separator().fit_transform(X)) > 15


def test_many_channels_with_few_frames_leave_a_background_and_still_invert():
    scene = room(3, 24, duration=3)
    stft = STFT(1024).fit(scene.data)
    X = stft.transform(scene.data)
    iva = AuxIVA().fit(X)
    Y = iva.transform(X)
    assert_allclose(iva.inverse_transform(Y), X, atol=1e-6 * abs(X).max())
    background = Y[:, 100, 16:] / np.linalg.norm(Y[:, 100, 16:], axis=0)
    assert_allclose(background.T @ background.conj(), np.eye(8), atol=1e-6)
    assert si_sdr(scene.sources, stft.inverse_transform(Y, len(scene.data))) > 1


def test_memory_on_128_channels_is_less_than_the_spectra_take():
    X = STFT(512).fit_transform(room(2, 128, duration=6).data)
    tracemalloc.start()
    AuxIVA(2).fit(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes


def test_the_scale_that_a_model_gives_its_outputs_chooses_no_microphone():
    class Uneven(Gauss):
        def evaluate(self, power, shares):
            cost, _ = super().evaluate(power, shares)
            return cost, super().evaluate(power / power.mean(2)[..., None], shares)[1] * scales

    host, guest = images_of(room(2, 2, rt60=0.12), [1, 0.5])
    X = host * [1, 0.15] + guest * [0.15, 1]
    for scales in np.float32([[[1], [1e4]], [[1e4], [1]]]):  # noqa: B007
        fitted = separator(source_model=Uneven(), accelerate=False, tol=0, max_iter=3).fit(X)
        assert fitted.separator_.reference_channels_.tolist() == [0, 1]


def test_it_tells_which_frames_and_channels_it_learnt_from():
    X = room(2, 4).data.copy()
    X[:, 3] = 0.1 * np.random.default_rng(0).standard_normal(len(X))
    X[-8000:, 1] = 0
    health = separator(2).fit(X).separator_.health_
    assert health.channels.tolist() == [True, True, True, False]
    assert 30_000 < 256 * health.frames.max() < len(X) - 8000
