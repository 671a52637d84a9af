"""Everyday awkward input: each kind gives the right result, or an error that names the remedy."""

import warnings
from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import firwin, lfilter, resample_poly
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from sklearn_cbss import STFT, AuxIVA, ConstrainedNcFastICA, NcFastICA, Whitening
from sklearn_cbss.metrics import si_sdr

from .scenes import (
    MODELS,
    RULES,
    complex_normal,
    on_average,
    real_mixture,
    room,
    separator,
    vector_mixture,
)

ICAS = {
    "parallel": partial(NcFastICA, random_state=0),
    "deflation": partial(NcFastICA, algorithm="deflation", tol=1e-7, random_state=0),
    "likelihood": ConstrainedNcFastICA,
}
IVAS = {rule: partial(separator, update=rule) for rule in RULES}
IVAS |= {model: partial(separator, source_model=model) for model in MODELS if model != "subband"}
IVAS["unaligned"] = partial(separator, source_model="gauss", align=False)
SEPARATORS = ICAS | IVAS

every_separator = pytest.mark.parametrize("name", SEPARATORS)
every_iva = pytest.mark.parametrize("name", IVAS)
every_ica = pytest.mark.parametrize("name", ICAS)


def scene_for(name, seed=0):
    return (
        real_mixture(5000, seed=seed)
        if name in ICAS
        else room(3, None, seed, duration=4, rt60=0.04)
    )


def quality(name, X, sources, **options):
    Y = SEPARATORS[name](**options).fit_transform(X)
    assert (Y.shape, Y.dtype) == (sources.shape, X.dtype)
    return si_sdr(sources - sources.mean(0), Y - Y.mean(0))


@every_separator
@pytest.mark.parametrize(
    ("position", "fault", "cause"),
    [
        (0, lambda X: 0, r"channels \[0\] are dead"),
        (0, lambda X: 0.3, r"channels \[0\] are dead or constant"),
        (2, lambda X: 0.7 * X[:, 0], "copies or sums"),
    ],
    ids=["dead", "constant", "duplicated"],
)
@pytest.mark.parametrize("dtype", ["f", "d"])
def test_a_useless_channel_costs_nothing(name, position, fault, cause, dtype):
    losses = []
    for seed in range(12 if name == "deflation" else 1):  # its errors depend on the sources' order
        scene = scene_for(name, seed)
        X = scene.data.astype(dtype)
        with pytest.warns(UserWarning, match=f"rank 3, because.*{cause}") as caught:
            result = quality(name, np.insert(X, position, fault(X), axis=1), scene.sources)
        assert len(caught) == 1
        losses.append(quality(name, X, scene.sources) - result)
    assert losses[0] < 0.5
    assert np.mean(losses) < 0.5


def test_a_constant_channel_is_found_in_spectra_too():
    spectra = STFT(1024).fit_transform(np.insert(room().data, 0, 0.3, axis=1))
    with pytest.warns(UserWarning, match=r"\[0\] are dead or constant"):
        assert AuxIVA().fit(spectra).reference_channel_ == 1


@pytest.mark.parametrize("make", [Whitening, *ICAS.values()])
@pytest.mark.parametrize(("referenced_in", "given_in"), ["ff", "dd", "fd"])
def test_average_referenced_eeg(make, referenced_in, given_in):
    X = (real_mixture(4000, n_sources=32).data + 20).astype(referenced_in)
    X = (X - X.mean(1, keepdims=True)).astype(given_in)
    estimator = make()
    with pytest.warns(UserWarning, match="rank 31"):
        Y = estimator.fit_transform(X)
    assert Y.shape[1] == 31
    tolerance = 1e-10 if referenced_in == "d" else 1e-3
    assert_allclose(estimator.inverse_transform(Y), X, atol=tolerance)


@pytest.mark.parametrize("make", [Whitening, *ICAS.values()])
@pytest.mark.parametrize("units", [1e-6, np.geomspace(1e-13, 1e-5, 32)], ids=["volts", "mixed"])
def test_single_precision_is_recognised_after_a_change_of_units(make, units):
    scene = real_mixture(4000, n_sources=26, n_features=32)
    X, estimator = scene.data.astype("f").astype("d") * units, make()
    with pytest.warns(UserWarning, match="rank 26"):
        estimator.fit(X[:3000])
    assert abs(estimator.transform(scene.data[3000:] * units).std(0) - 1).max() < 0.2


@pytest.mark.parametrize("level", [1e-6, 3e-8, 1e-10])
def test_double_precision_keeps_a_source_that_single_would_lose(level):
    scene = real_mixture()
    X = scene.sources * [1, 1, level] @ scene.mixing.T
    assert si_sdr(scene.sources, NcFastICA(random_state=0).fit_transform(X)) > 20


@every_separator
@pytest.mark.parametrize("dtype", ["f", "d"])
@pytest.mark.filterwarnings("error")
def test_channels_in_different_units(name, dtype):
    scene = scene_for(name)
    X = (scene.data * [1e-13, 1e-5, 1e-13]).astype(dtype)
    options = {}
    if name == "deflation":  # its order, and so its error, follows the start on the principal axes
        usual, changed = (SEPARATORS[name]().fit(data) for data in (scene.data, X))
        axes = changed.whitening_ * [1e-13, 1e-5, 1e-13]
        start = np.random.RandomState(0).normal(size=(3, 3))
        options["w_init"] = start @ usual.whitening_ @ np.linalg.inv(axes)
    assert quality(name, X, scene.sources, **options) > quality(name, scene.data, scene.sources) - 1


@every_separator
@pytest.mark.parametrize("scale", [1e-13, 1e8])
@pytest.mark.parametrize("dtype", ["f", "d"])
def test_scaling_the_input_scales_the_result(name, scale, dtype):
    X = scene_for(name).data.astype(dtype)
    expected, result = (SEPARATORS[name]().fit_transform(X * s) for s in (1, scale))
    result = result if name in ICAS else result / scale
    assert np.linalg.norm(result - expected) < 0.02 * np.linalg.norm(expected)


@every_separator
def test_single_precision_with_a_large_offset(name):
    scene = scene_for(name)
    X = (scene.data + 1000 * scene.data.std(0)).astype("f")
    assert quality(name, X, scene.sources) > quality(name, scene.data, scene.sources) - 1


@every_iva
def test_low_passed_audio(name):
    scene = room(3, duration=8, rt60=0.04)
    taps = firwin(301, 0.5, window=("kaiser", 14))
    X, sources = (lfilter(taps, 1, signals, axis=0) for signals in (scene.data, scene.sources))
    no_empty_band = SEPARATORS[name]().set_params(stft__n_fft=512).fit_transform(X[::2])
    assert quality(name, X.astype("f"), sources) > si_sdr(sources[::2], no_empty_band) - 1


@every_iva
@on_average(above=-0.5, n_seeds=2)
def test_upsampled_audio(seed, name):
    scene = room(3, None, seed, duration=8, rt60=0.04)
    X, sources = (
        resample_poly(s, 3, 1, window=("kaiser", 14)) for s in (scene.data, scene.sources)
    )
    upsampled = SEPARATORS[name]().set_params(stft__n_fft=3072).fit_transform(X.astype("f"))
    result = si_sdr(sources, upsampled) - quality(name, scene.data, scene.sources)
    assert seed or result > -0.5
    return result


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("rule", RULES)
def test_empty_bins_stay_empty_and_thin_ones_invert(rule, model):
    scene = vector_mixture(3, n_bins=30)
    X = scene.data.astype("F")
    X[:, 20:], X[:, 3], X[:, 7, 2] = 0, 0, X[:, 7, 0]
    iva = AuxIVA(update=rule, source_model=model)
    Y = iva.fit_transform(X)
    assert_array_equal(Y[:, 20:], 0)
    assert_allclose(iva.inverse_transform(Y), X, atol=2e-3)
    images = scene.sources * scene.mixing[:, 0]
    assert si_sdr(images[:, 8:20].reshape(-1, 3), Y[:, 8:20].reshape(-1, 3)) > 20


@every_separator
def test_long_digital_silence(name):
    scene = scene_for(name)
    n = len(scene.data)
    gaps = np.repeat([0, n // 2], 3 * n)
    X, sources = (np.insert(s, gaps, 0, axis=0) for s in (scene.data, scene.sources))
    assert quality(name, X, sources) > quality(name, scene.data, scene.sources) - 1.5


@every_separator
@on_average(above=18, n_seeds=2)
def test_a_noise_free_mixture_in_which_a_talker_stops(seed, name):
    scene = real_mixture(seed=seed) if name in ICAS else room(3, None, seed, rt60=0)
    sources = scene.sources.copy()
    sources[len(sources) // 2 :, 0] = 0
    result = quality(name, sources @ (np.eye(3) + 0.6 * real_mixture().mixing), sources)
    assert seed or result > 18
    return result


@pytest.mark.parametrize("name", ["parallel", "likelihood", "ipa"])
@pytest.mark.parametrize(
    "convert",
    [
        lambda X: X.astype(np.int16),
        lambda X: X.astype(np.int32),
        lambda X: X.astype(">f8"),
        lambda X: X.tolist(),
        pd.DataFrame,
        lambda X: pd.DataFrame(X).convert_dtypes(),
        np.asfortranarray,
        lambda X: np.repeat(X, 2, axis=0)[::2],
        lambda X: X[::-1].copy()[::-1],
    ],
)
def test_containers_and_types_give_the_same_result(name, convert):
    X = scene_for(name).data
    X = np.round(X * 30000 / abs(X).max())
    X.flags.writeable = False  # so that a change to the caller's array is an error
    expected = SEPARATORS[name]().fit_transform(X)
    assert_allclose(SEPARATORS[name]().fit_transform(convert(X)), expected, atol=1e-6)


ON_SIGNALS = [ConstrainedNcFastICA(), ConstrainedNcFastICA(2), Whitening(), STFT(), separator()]


@pytest.mark.parametrize("estimator", ON_SIGNALS, ids=repr)
def test_swapped_axes_of_signals(estimator):
    with pytest.raises(ValueError, match=r"Expected \(n_samples, n_channels\).*transpose"):
        estimator.fit(room().data.T)


@pytest.mark.parametrize("estimator", [AuxIVA(), Whitening()], ids=repr)
@pytest.mark.parametrize("axes", [(2, 1, 0), (2, 0, 1), (1, 2, 0), (0, 2, 1)])
def test_swapped_axes_of_spectra(estimator, axes):
    spectra = STFT(1024).fit_transform(room().data)
    with pytest.raises(ValueError, match=r"Expected \(n_frames, n_bins, n_channels\)"):
        estimator.fit(spectra.transpose(axes))


@pytest.mark.parametrize(
    ("estimator", "shape"),
    [
        (NcFastICA(), (5000, 4097)),
        (separator(), (5000, 129)),
        (AuxIVA(), (200, 3, 129)),
        (STFT(2**20), (99, 9)),
    ],
    ids=repr,
)
def test_too_many_channels(estimator, shape):
    with pytest.raises(ValueError, match="above the limit"):
        estimator.fit(np.broadcast_to(1.0, shape))


@pytest.mark.parametrize("name", ["parallel", "likelihood", "ipa"])
def test_nothing_to_separate(name):
    X, estimator = scene_for(name).data, SEPARATORS[name]()
    # NcFastICA takes every shape that FastICA takes.
    odd_shapes = [(X[:, :1], "one channel.*Record with"), (X[:2], "too few.*longer recording")]
    for bad, message in [
        *([] if name == "parallel" else odd_shapes),
        (X[:, 0], "Expected X of shape"),
        (0 * X, "no signal.*Check the recording"),
        (X[:1], "too few.*longer recording"),
        (np.insert(X, 5, np.nan, axis=0), "NaN or infinity"),
        (np.insert(X, 5, -np.inf, axis=0), "NaN or infinity"),
    ]:
        with pytest.raises(ValueError, match=message):
            estimator.fit(bad)


def test_a_clip_that_is_too_short():
    with pytest.raises(ValueError, match=r"too short.*smaller n_fft"):
        separator().set_params(stft=None).fit(room().data[:2080])


@every_separator
def test_a_refit_is_clean_and_any_length_transforms(name):
    X = scene_for(name).data
    estimator = SEPARATORS[name]().fit(X[::-1, :2])
    assert_array_equal(estimator.fit_transform(X), clone(estimator).fit_transform(X))
    for length in [1, 2, 1001]:
        assert estimator.transform(X[:length]).shape == (length, 3)


@pytest.mark.parametrize(("n_fft", "hop"), [(1023, 255), (1024, 700)])
def test_odd_frames_and_long_hops_keep_length_and_timing(n_fft, hop):
    X = room().data
    Y = separator().set_params(stft=STFT(n_fft, hop_length=hop)).fit_transform(X)
    assert_allclose(Y.sum(1), X[:, 0], atol=1e-9)


@every_ica
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_cube_on_heavy_tails_in_single_precision(name):
    rng = np.random.default_rng(0)
    X = (rng.standard_cauchy((20_000, 6)) @ rng.standard_normal((6, 6))).astype("f")
    Y = ICAS[name](fun="cube").fit_transform(X).astype(float)
    assert_allclose(Y.T @ Y / len(Y), np.eye(6), atol=0.1 if name == "likelihood" else 1e-3)


@every_separator
def test_no_convergence_is_reported(name):
    estimator = SEPARATORS[name](max_iter=1).set_params(
        **{"tol" if name in ICAS else "separator__tol": 1e-12}
    )
    with pytest.warns(ConvergenceWarning, match="Consider increasing"):
        estimator.fit(scene_for(name).data)
    assert not estimator.converged_


@pytest.mark.parametrize("seed", range(150))
def test_any_input_gives_a_clear_error_or_an_exact_round_trip(seed):
    rng = np.random.default_rng(seed)
    n_channels, length = rng.integers(1, 8), int(rng.choice([1, 3, 9, 12, 40, 200]))
    rank, dtype = rng.integers(1, n_channels + 1), np.dtype(rng.choice(list("fdFD")))
    iva = AuxIVA(
        update=rng.choice(RULES), source_model=rng.choice(MODELS), align=rng.random() < 0.5
    )
    ica = NcFastICA(algorithm=rng.choice(["parallel", "deflation", "likelihood"]), random_state=0)
    estimator = [iva, iva, ica, ConstrainedNcFastICA(fun="adaptive"), Whitening()][seed % 5]
    shape = (length, rng.integers(1, 40)) if estimator is iva else (length,)
    sources = complex_normal(rng, *shape, rank) * rng.exponential(size=(*shape, rank)) ** 2
    X = sources.real @ rng.standard_normal((rank, n_channels))
    X = X + 1j * sources.imag @ rng.standard_normal((rank, n_channels)) if dtype.kind == "c" else X
    X = (X * 10 ** rng.uniform(-15, 15)).astype(dtype)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        try:
            Y = estimator.fit_transform(X)
        except ValueError as error:
            message = str(error)
        else:
            assert Y.real.dtype == X.real.dtype
            error = abs(estimator.inverse_transform(Y) - X).max() / abs(X).max()
            assert error < (1e-3 if X.real.dtype == np.float32 else 1e-8)
            return
    assert any(cause in message for cause in ["too few", "too short", "one channel", "identical"])
