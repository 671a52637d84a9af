import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from sklearn_cbss import LiveSeparator, SpectralSeparator
from sklearn_cbss.metrics import si_sdr

from ..scenes import on_average, order_of, ratios, room, scripted

RATE = 4000


def live(n_components=2, **options):
    return LiveSeparator(n_components, sample_rate=RATE, **options)


def aligned(separator, X):
    return separator.process(np.pad(X, [(0, separator.latency_), (0, 0)]))[separator.latency_ :]


def talk(*shape, **options):
    return room(*shape, **{"duration": 20, "sample_rate": RATE, "rt60": 0.2} | options)


@pytest.mark.parametrize(("shape", "slack"), [((2, 2), 1.5), ((3, 3), 1.5), ((2, 6), 3.5)], ids=str)
@on_average(above=0, n_seeds=2)
def test_a_cold_start_comes_near_the_batch_filter(seed, shape, slack):
    """Spare microphones give a filter more to learn, and a stream has fewer frames for it."""
    scene, late = talk(*shape, seed, snr=20, rt60=0.3), slice(10 * RATE, None)
    batch = SpectralSeparator(sample_rate=RATE).set_params(separator__n_components=shape[0])
    target = si_sdr(scene.sources[late], batch.fit_transform(scene.data)[late])
    result = si_sdr(scene.sources[late], aligned(live(shape[0]), scene.data)[late]) - target + slack
    assert seed or result > 0
    return result


@pytest.mark.parametrize("rate", [8000, 16000, 44100, 48000])
def test_the_latency_is_exact_and_within_its_bound(rate):
    separator = LiveSeparator(2, sample_rate=rate)
    assert 0.27 * rate < separator.latency_ <= 0.3 * rate
    X = np.zeros((2 * separator.latency_, 2))
    X[100:102, 0] = 1, -1
    assert_allclose(separator.process(X).sum(1), np.roll(X[:, 0], separator.latency_), atol=1e-5)


def test_the_result_does_not_depend_on_the_cuts_and_bad_blocks_leave_no_trace():
    X, separator = talk(duration=10).data, live()
    outputs = []
    for block in np.split(X, [0, 1, 2, 300, 300, 9001, 9400, 30000]):
        outputs.append(separator.process(block))
        assert outputs[-1].shape == (len(block), 2)
        for bad in [X[:500] * np.nan, X[:500, :1], X[:500, 0], X[:500] + 0j, X[:500] * 1e30]:
            with pytest.raises(ValueError, match="block"):
                separator.process(bad)
        separator = pickle.loads(pickle.dumps(separator))
    assert_array_equal(np.vstack(outputs), clone(separator).process(X))
    assert_array_equal(np.vstack(outputs), separator.reset().process(X))


@pytest.mark.parametrize("level", [0, 3e-3], ids=["silence", "noise"])
def test_talkers_keep_their_outputs_through_minutes_of_quiet(level):
    scene, separator = talk(), live()
    order = order_of(scene.sources[-20000:], aligned(separator, scene.data)[-20000:])
    quiet = separator.process(level * np.random.default_rng(0).standard_normal((120 * RATE, 2)))
    assert np.isfinite(quiet).all()
    after = aligned(separator, scene.data[: 3 * RATE])
    assert ratios(scene.sources[: 3 * RATE], after[:, order]).min() > 12


def change_after_a_move(seed):
    scene = scripted((0, 0, 0, 15), (0, 2, 15, 30), (1, 1, 0, 30), seconds=30, rate=RATE, seed=seed)
    outputs, before, after = aligned(live(), scene.data), slice(40000, 60000), slice(100000, None)
    outputs = outputs[:, order_of(scene.sources[before], outputs[before])]
    first, second = (ratios(scene.sources[part], outputs[part]) for part in (before, after))
    return second.mean() - first.mean()


def test_after_a_change_of_seats_both_talkers_are_back_on_their_outputs():
    changes = [change_after_a_move(seed) for seed in (0, 1, 300)]
    assert np.mean(changes[:2]) > -3
    assert min(changes) > -6  # alignment alone swaps the outputs in the last


@on_average(above=12, n_seeds=2)
def test_a_dead_first_channel_an_offset_and_a_dropout_are_outlived(seed):
    scene = talk(seed=seed, duration=24)
    X = np.c_[np.zeros(len(scene.data)), scene.data + 0.1]
    X[12 * RATE : 13 * RATE, 2] = 0.1
    late = slice(17 * RATE, None)
    result = si_sdr(scene.sources[late], aligned(live(), X)[late])
    assert seed or result > 12
    return result


def test_the_mask_takes_away_what_the_filter_lets_through():
    scene, late = talk(rt60=0.5), slice(10 * RATE, None)
    masked = live()
    masked.process(scene.data[:1])
    plain = copy.deepcopy(masked)
    plain._mask.apply = lambda sources: sources
    first, second = (
        si_sdr(scene.sources[late], aligned(s, scene.data[1:])[late.start - 1 :])
        for s in (masked, plain)
    )
    assert first > second + 0.3


def test_more_talkers_than_channels_are_refused():
    with pytest.raises(ValueError, match="n_components"):
        live(3).process(np.ones((10, 2)))


@pytest.mark.parametrize(("channel", "hiss"), [(0, 0), (1, 1e-4)])
def test_a_muted_microphone_unlearns_nothing(channel, hiss):
    scene = room(duration=40, rt60=0.2)
    X, live = scene.data.copy(), LiveSeparator(2, sample_rate=8000)
    X[14 * 8000 : 34 * 8000, channel] = np.random.default_rng(0).normal(0, hiss, 20 * 8000)
    outputs = live.process(np.pad(X, [(0, live.latency_), (0, 0)]))[live.latency_ :]
    before, after = slice(10 * 8000, 14 * 8000), slice(35 * 8000, None)
    order = order_of(scene.sources[before], outputs[before])
    assert ratios(scene.sources[after], outputs[after, order]).min() > 10
