import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import resample_poly

from sklearn_cbss import Synchronizer
from sklearn_cbss.metrics import si_sdr
from sklearn_cbss.synchronization.clocks import Clocks, in_step
from sklearn_cbss.synchronization.echoes import Tracker

from ..scenes import audio, complex_normal, conversation, room, square_array

RATE = 8000


def apart(X, seconds, ppm):
    """The last two channels are on a recorder that starts later, and whose clock is faster."""
    fine, time = (
        resample_poly(X[:, 2:], 16, 1),
        RATE * seconds + np.arange(len(X)) * (1 - ppm / 1e6),
    )
    second = [np.interp(time, np.arange(len(fine)) / 16, x, 0, 0) for x in fine.T]
    return np.column_stack([X[:, :2], *second])


@pytest.mark.parametrize(("seconds", "ppm"), [(0.3, 20), (-3, -100), (0, 60)])
def test_recorders_are_brought_into_step_for_separation(seconds, ppm):
    scene = room(2, 4, duration=14)
    X = apart(scene.data, seconds, ppm)
    fitted = audio().fit(X)
    assert_allclose(fitted.offsets_, [0, 0, seconds, seconds], atol=1e-3)
    assert_allclose(fitted.drifts_, [0, 0, ppm, ppm], atol=2)
    tracks, both = fitted.transform(X), slice(4000, 10 * RATE)
    assert si_sdr(scene.sources[both], tracks[both]) > 17
    assert si_sdr(scene.sources, tracks) > 6  # usable also where only one recorder ran
    assert fitted.inverse_transform(0 * tracks, recording=X)[32000:80000].std() < 0.2 * X.std()


@pytest.mark.parametrize(("seconds", "ppm"), [(48, 0), (-45, 0), (20, 150), (-1, -40)])
def test_any_offset_that_leaves_ten_seconds_in_common(seconds, ppm):
    X = apart(conversation(duration=60).data, seconds, ppm)
    fitted = Synchronizer(sample_rate=RATE).fit(X)
    assert_allclose(fitted.offsets_, [0, 0, seconds, seconds], atol=2e-3, rtol=2e-4)
    assert_allclose(fitted.drifts_, [0, 0, ppm, ppm], atol=3, rtol=0.01)


@pytest.mark.parametrize("n_lost", [160, -400, 6000], ids=["dropped", "repeated", "a long gap"])
def test_a_recorder_that_stutters(n_lost):
    X, middle = conversation(duration=40).data, 20 * RATE
    time = np.arange(len(X)) + n_lost * (np.arange(len(X)) > middle)
    stuttered = np.c_[X[:, :2], X[:, 2:].take(time, 0, mode="clip")]
    restored = Synchronizer(sample_rate=RATE).fit_transform(stuttered)
    for part in slice(17 * RATE), slice(23 * RATE, 39 * RATE):
        assert si_sdr(X[part, 2], restored[part, 2]) > 15


@pytest.mark.parametrize("seed", range(3))
def test_one_recorder_is_left_exactly_as_it_is_even_if_somebody_walks(seed):
    for X in conversation(seed=seed).data, square_array([(0, 110)], seconds=20, seed=seed).data:
        fitted = Synchronizer(sample_rate=RATE).fit(X)
        assert not fitted.drifts_.any()
        assert_array_equal(fitted.transform(X), X)


def test_a_stream_is_read_by_its_clocks_and_back():
    def tone(time):
        return np.sin(0.3 * time)[:, None]

    time, clocks = np.arange(30_000), Clocks(np.array([[2.5], [-40.25]]), 12_800, np.array([1e-4]))
    read = np.vstack(list(in_step(np.array_split(tone(time), 7), clocks, size=4000)))
    expected = tone(time * 1.0001 + np.where(time < 12_800, 2.5, -40.25))
    assert_allclose(read[50:-50], expected[50:-50], atol=3e-3)
    back = np.vstack(list(in_step([read], clocks.inverse())))
    assert_allclose(back[14_000:-100], tone(time)[14_000:-100], atol=6e-3)


def test_a_peak_that_jumps_and_comes_back_was_an_echo():
    """As when somebody speaks from a microphone's null, and only a wall brings them to it."""
    rng, frequencies = np.random.default_rng(0), np.arange(1025) * 4.0
    tracker, lags = Tracker(frequencies, period=1.0), np.repeat([0, 0.0135, 0], 5)
    cross = 0.1 * np.exp(-2j * np.pi * lags[:, None] * frequencies)
    tracker.add((cross + 0.1 * complex_normal(rng, 15, 1025)).astype("F"), np.zeros(15))
    assert_allclose(tracker.difference()[0], 0, atol=1e-4)


def test_a_fast_drift_is_found_in_eleven_seconds_in_every_scene():
    recordings = (apart(room(2, 4, seed, duration=14).data, -3, -100) for seed in range(12))
    drifts = [Synchronizer(sample_rate=RATE).fit(X).drifts_[2] for X in recordings]
    assert_allclose(drifts, -100, atol=5)


def test_talkers_whom_a_microphone_hears_inverted_do_not_cancel():
    """As on the two sides of a figure of eight."""
    rng, frequencies = np.random.default_rng(0), np.arange(1025) * 4.0
    cross = 0.1 * np.resize([1, -1], (16, 1)) * np.exp(-2j * np.pi * 0.05 * frequencies)
    tracker = Tracker(frequencies, period=1.0)
    tracker.add((cross + 0.1 * complex_normal(rng, 16, 1025)).astype("F"), np.zeros(16))
    assert_allclose(abs(tracker.difference()[0]), 0.05, atol=1e-4)


def test_a_track_keeps_the_timing_of_a_microphone_that_slips_a_little():
    talk = conversation(2, 4, duration=30)
    X, late = talk.data.copy(), slice(15 * RATE, None)
    X[late, 2:] = np.roll(X[:, 2:], 24, axis=0)[late]
    tracks = audio(reference_channel=2).fit_transform(X)
    for part in slice(13 * RATE), slice(18 * RATE, None):
        assert si_sdr(X[part, 2], tracks[part].sum(1)) > 10
