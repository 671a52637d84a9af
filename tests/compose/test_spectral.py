import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.signal import oaconvolve, resample_poly
from sklearn import config_context
from sklearn.pipeline import make_pipeline

from sklearn_cbss import STFT, AuxIVA, NcFastICA, SpectralSeparator, Whitening
from sklearn_cbss.datasets import make_convolutive_mixture
from sklearn_cbss.metrics import match_sources, si_sdr, si_sdr_scorer

from ..scenes import real_mixture, room, separator


def test_it_is_the_stft_the_separator_and_the_inverse():
    X = room().data
    flat = make_pipeline(STFT(1024), AuxIVA())
    spectra = flat.fit_transform(X)
    expected = flat[0].inverse_transform(spectra, n_samples=len(X))
    assert_allclose(separator().fit_transform(X), expected, atol=1e-7)


@pytest.mark.parametrize("n_sources", [2, 3])
def test_a_whitening_step_does_no_harm(n_sources):
    scene = room(n_sources)
    plain, whitened = (
        si_sdr_scorer(estimator.fit(scene.data), scene.data, scene.sources)
        for estimator in (separator(), make_pipeline(STFT(1024), Whitening(), AuxIVA()))
    )
    assert whitened > plain - 0.3 > 12


def test_a_whitening_step_keeps_the_gain_of_spare_microphones():
    scenes = [room(2, 8, seed, snr=15) for seed in range(3)]
    plain, whitened = (
        np.mean([si_sdr_scorer(estimator.fit(s.data), s.data, s.sources) for s in scenes])
        for estimator in (separator(2), make_pipeline(STFT(1024), Whitening(), AuxIVA(2)))
    )
    assert whitened > plain - 1


def test_tones_are_separated_from_percussion():
    scene = room(sources=("tones", "percussion"))
    assert si_sdr(scene.sources, separator().fit_transform(scene.data)) > 12


def test_complex_waveforms():
    scene = room(2, seed=1)
    carrier = np.exp(0.5j * np.arange(len(scene.data)))[:, None]
    assert si_sdr(scene.sources * carrier, separator().fit_transform(scene.data * carrier)) > 12


@pytest.mark.parametrize("n_channels", [2, 5])
def test_removing_a_source_keeps_the_rest(n_channels):
    scene = room(2, n_channels)
    fitted = separator(2).fit(scene.data)
    Y = fitted.transform(scene.data)
    assert_allclose(fitted.inverse_transform(Y, recording=scene.data), scene.data)
    kept = match_sources(Y[:, 1], scene.sources, rescale=False)
    for recording in (None, scene.data):
        rest = fitted.inverse_transform(Y * [0, 1], recording=recording)
        assert ((rest[:, 0] - kept) ** 2).sum() < 0.05 * (kept**2).sum()


@pytest.mark.parametrize("max_frames", [50, 2048])
def test_blocks_give_the_same_result(max_frames):
    X = room().data
    blocks = np.split(X, [3000, 3001, 3100, 20_000, 47_990])
    whole = separator().set_params(max_frames=max_frames).fit(X)
    streamed = separator().set_params(max_frames=max_frames).fit_blocks(blocks)
    assert_allclose(streamed.components_, whole.components_)
    assert_allclose(np.vstack(list(whole.transform_blocks(blocks))), whole.transform(X), atol=1e-12)


def test_a_talker_who_speaks_only_at_the_end_survives_the_subset():
    dry = room(2, duration=200, rt60=0).sources.copy()
    dry[: len(dry) * 9 // 10, 1] = 0
    scene = make_convolutive_mixture(sources=dry, sample_rate=8000, rt60=0.08, random_state=0)
    subset, everything = (
        si_sdr(scene.sources, separator().set_params(max_frames=n).fit_transform(scene.data))
        for n in (2048, 10_000)
    )
    assert subset > everything - 0.3


def test_a_late_talker_is_not_lost_to_the_echo_of_the_others():
    dry = room(3, duration=100, rt60=0).sources.copy()
    late = slice(len(dry) * 9 // 10, None)
    dry[: late.start, 2] = 0
    scene = make_convolutive_mixture(sources=dry, sample_rate=8000, rt60=0.25, random_state=0)
    # The generator makes talkers equally loud on average; bring the late one down to the others.
    scene.data[late] -= (
        0.7 * oaconvolve(dry[:, 2:], scene.responses[..., 2], axes=0)[: len(dry)][late]
    )
    X, sources = scene.data, scene.sources[late]
    whole, clip = (
        si_sdr(sources, separator().fit(part).transform(X[late])) for part in (X, X[late])
    )
    assert whole > clip - 2.5


@pytest.mark.parametrize("kind", ["audio", "ica"])
def test_a_memory_map_is_fitted_within_working_memory(kind, tmp_path):
    if kind == "audio":
        estimator, data = separator(), np.tile(room().data, (120, 1))
    else:
        estimator, data = NcFastICA(random_state=0), real_mixture(700_000, 16).data
    np.save(tmp_path / "X.npy", data)
    X = np.load(tmp_path / "X.npy", mmap_mode="r")
    tracemalloc.start()
    with config_context(working_memory=32):
        estimator.fit(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40 * 2**20 < X.nbytes / 2
    assert estimator.converged_


def test_parameters_of_the_defaults_can_be_set():
    estimator = SpectralSeparator().set_params(stft__n_fft=512, separator__n_components=1)
    assert estimator.fit(room().data).components_.shape == (257, 1, 2)


def test_blocks_may_arrive_in_a_reused_buffer():
    X = room().data

    def blocks():
        buffer = np.empty((4000, 2))
        for block in X.reshape(-1, 4000, 2):
            buffer[:] = block
            yield buffer

    streamed = np.vstack(list(separator().fit_blocks(blocks()).transform_blocks(blocks())))
    assert_allclose(streamed, separator().fit_transform(X), atol=1e-9)


@pytest.mark.parametrize("given", [False, True])
@pytest.mark.parametrize("rate", [16000, 48000, 96000])
def test_frames_suit_the_sample_rate(rate, given):
    X = resample_poly(room(sample_rate=16000, duration=5).data, rate, 16000)
    estimator = SpectralSeparator(AuxIVA(max_iter=1, tol=0), sample_rate=rate if given else None)
    seconds = estimator.fit(X).stft_.n_fft / rate
    assert seconds == 0.256 if given or rate == 16000 else 0.22 < seconds < 0.45


def test_a_nested_parameter_keeps_the_frames_of_the_sample_rate():
    assert SpectralSeparator(sample_rate=48000).set_params(stft__window="hann").stft.n_fft == 12288


@pytest.mark.parametrize("kind", ["after silence", "drifting"])
def test_offsets_that_change(kind):
    scene = room()
    clean, X = si_sdr(scene.sources, separator().fit_transform(scene.data)), scene.data
    if kind == "drifting":
        X = X + np.linspace([0, 0], [0.2, -0.1], len(X))
    else:
        X = np.pad(X + np.array([0.1, -0.05]), [(600_000, 0), (0, 0)])
    Y = separator().fit_transform(X)[-len(scene.data) :]
    assert si_sdr(scene.sources, Y) > clean - 1


def test_a_short_clip_gets_shorter_frames_and_a_better_result():
    clips = [room(4, seed=seed, duration=2, rt60=0.3, sample_rate=16000) for seed in range(6)]
    short, long = (
        np.mean(
            [si_sdr(c.sources, SpectralSeparator(stft=stft).fit_transform(c.data)) for c in clips]
        )
        for stft in (None, STFT())
    )
    assert short > long + 1
