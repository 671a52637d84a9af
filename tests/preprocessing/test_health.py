"""A faulty microphone costs no more than leaving out what it spoilt."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.ndimage import uniform_filter1d
from sklearn.pipeline import make_pipeline

from sklearn_cbss import STFT, AuxIVA, Whitening
from sklearn_cbss.metrics import match_sources, si_sdr
from sklearn_cbss.preprocessing.health import assess

from ..scenes import on_average, room, scripted, separator


def hiss(n, level):
    return level * np.random.default_rng(0).standard_normal(n)


def through_a_pipeline(X):
    pipeline = make_pipeline(STFT(1024), Whitening(), AuxIVA(2))
    return pipeline[0].inverse_transform(pipeline.fit_transform(X), len(X))


FAULTS = {
    "off": lambda part: 0,
    "faint hiss": lambda part: hiss(len(part), 3e-5),
    "loud hiss": lambda part: hiss(len(part), part.std()),
    "3 dB down": lambda part: 0.7 * part[:, 1],
    "mono": lambda part: part[:, 0],
    "handling noise": lambda part: part[:, 1] + uniform_filter1d(hiss(len(part), 5), 50),
}


def spoilt(scene, fault, part):
    X = scene.data.copy()
    X[part, 1] = FAULTS[fault](X[part])
    return X


@pytest.mark.parametrize("n_channels", [2, 4])
@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_in_the_last_tenth(fault, n_channels):
    scene, rest = room(2, n_channels, duration=10, rt60=0.12), slice(70_000)
    X = spoilt(scene, fault, slice(72_000, None))
    got, control = (separator(2).fit_transform(Z)[rest] for Z in (X, X[:72_000]))
    assert si_sdr(scene.sources[rest], got) > si_sdr(scene.sources[rest], control) - 1


@pytest.mark.parametrize("fault", ["off", "faint hiss", "mono"])
def test_a_dropout_shows_through_a_whitening_step(fault):
    scene, rest = room(duration=10, rt60=0.12), slice(62_000)
    X = spoilt(scene, fault, slice(64_000, None))
    got, control = (through_a_pipeline(Z)[rest] for Z in (X, X[:64_000]))
    assert si_sdr(scene.sources[rest], got) > si_sdr(scene.sources[rest], control) - 1


def test_a_fault_is_not_taken_for_a_new_talker():
    X = np.tile(room(duration=10, rt60=0.12).data, (5, 1))
    X[-16_000:, 1] *= 0.7
    spectra = STFT(1024).fit_transform(X)
    assert len(assess(spectra, balance=True).frames) > 0.9 * len(spectra)


@pytest.mark.parametrize("length", [200, 8000])
@pytest.mark.parametrize("channels", [[0], [2], [1, 3]])
def test_the_others_stand_in_during_a_dropout(channels, length):
    scene, part = room(2, 4, duration=10, rt60=0.12), slice(40_000, 40_000 + length)
    X = scene.data.copy()
    X[part, channels] = 0
    Y, around = separator(2).fit_transform(X), slice(part.start - 1000, part.stop + 1000)
    errors = match_sources(scene.sources, Y)[around] - scene.sources[around]
    assert np.mean(errors**2) < 0.1 * np.mean(scene.data[around] ** 2)


@on_average(above=30)
def test_a_track_that_is_silent_by_right_is_left_alone(seed):
    sources = room(seed=seed, rt60=0).sources.copy()
    sources[20_000:30_000, 1] = 0
    Y = separator().fit_transform(sources @ [[1, 0], [0.3, 1]])
    return si_sdr(sources, Y)


def levelled_mix(X):
    total = X.mean(1)
    return 0.05 * total / np.sqrt(uniform_filter1d(total**2, 4000) + 1e-5)


@pytest.mark.parametrize("separate", [separator(2).fit_transform, through_a_pipeline])
@pytest.mark.parametrize(
    ("position", "channel"),
    [(0, lambda X: hiss(len(X), 3e-5)), (3, lambda X: hiss(len(X), 0.2)), (1, levelled_mix)],
    ids=["unplugged", "hissing", "levelled mix"],
)
@pytest.mark.filterwarnings("ignore:There are some small singular values")
def test_a_faulty_channel_takes_no_part(position, channel, separate):
    X = room(2, 3, rt60=0.12).data
    assert_allclose(separate(np.insert(X, position, channel(X), axis=1)), separate(X), atol=2e-3)


def test_a_separate_track_with_a_talker_is_no_fault():
    X = np.column_stack([room().data, room(seed=1).sources[:, 0]])
    assert assess(STFT(1024).fit_transform(X)).channels.all()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("n_sources", "n_channels"), [(1, 2), (2, 2), (3, 3), (2, 8)])
def test_a_healthy_recording_keeps_everything(n_sources, n_channels, seed):
    spectra = STFT(1024).fit_transform(room(n_sources, n_channels, seed, rt60=0.15).data)
    health = assess(spectra)
    assert health.channels.all()
    assert len(health.frames) >= len(spectra) - 4  # the last frame may hold a single sample


@on_average(above=-1.5)
def test_a_channel_that_is_turned_down_does_not_spoil_the_rest(seed):
    scene, before = room(2, 4, seed, rt60=0.03), slice(-12_000)
    X = scene.data.copy()
    X[before.stop :, 1] *= 0.4
    clean, faulty = (separator(2).fit_transform(data)[before] for data in (scene.data, X))
    return si_sdr(scene.sources[before], faulty) - si_sdr(scene.sources[before], clean)


@pytest.mark.parametrize("seed", [2000, 5000])
def test_a_lone_talker_in_a_clean_room_is_no_copied_channel(seed):
    """In these scenes one talker is as far from one microphone as from the next."""
    turns = (0, 0, 0, 3), (1, 1, 3, 6), (2, 2, 6, 9)
    scene = scripted(*turns, n_channels=3, seconds=9, rt60=0, snr=300, seed=seed)
    assert si_sdr(scene.sources, separator().fit_transform(scene.data)) > 20


@pytest.mark.parametrize("n_fft", [512, 2048])
def test_in_heavy_noise_no_channel_is_taken_for_deaf(n_fft):
    for seed in range(10):
        X = room(1, 4, seed, rt60=0.3, snr=-5).data
        assert assess(STFT(n_fft).fit_transform(X)).channels.all()
