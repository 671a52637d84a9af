"""What goes wrong while a conversation is recorded, each beside a control without it."""

import numpy as np
import pytest
from scipy.ndimage import maximum_filter1d, uniform_filter1d
from scipy.signal import butter, lfilter, resample_poly

from sklearn_cbss import AuxIVA, SpectralSeparator
from sklearn_cbss.datasets import make_conversation, make_convolutive_mixture
from sklearn_cbss.io import AudioReader
from sklearn_cbss.metrics import diarization_error, si_sdr

from ..files import encode
from ..scenes import audio, conversation, on_average, order_of, quality, room, square_array

RATE = 8000


@pytest.fixture(params=range(2))
def seed(request):
    return request.param


def noises(seed, count, hertz, order=1, seconds=20):
    white = np.random.default_rng([seed, hertz]).standard_normal((seconds * RATE, count))
    return lfilter(*butter(order, hertz, fs=RATE), white, axis=0)


def played(sounds, n_channels, seed, level):
    options = {"sample_rate": RATE, "rt60": 0.35, "snr": 40, "random_state": seed + 100}
    heard = make_convolutive_mixture(1, n_channels, sources=sounds, **options).data
    return level * heard / heard.std()


@pytest.mark.parametrize(("places", "seconds"), [([5, 10, 15, 20], 1.25), ([10], 70)])
@on_average(above=-3, n_seeds=2)
def test_digital_silence(seed, places, seconds):
    talk, at = conversation(2, 2, seed), np.repeat(places, seconds * RATE) * RATE
    X, sources = (np.insert(signals, at, 0, axis=0) for signals in (talk.data, talk.sources))
    tracks = audio().fit_transform(X)
    assert tracks.shape == sources.shape
    return si_sdr(sources, tracks) - quality(talk)


@on_average(above=8)
def test_the_far_end_of_a_call_is_removed_by_its_feed(seed):
    turns = tuple(conversation(2, 2, seed).turns)
    voices = make_convolutive_mixture(
        2, 1, rt60=0, sample_rate=RATE, duration=20, random_state=seed
    )
    options = {"voices": voices.sources, "turns": turns, "duration": 20, "sample_rate": RATE}
    talk = make_conversation(2, 1, sway=0, random_state=seed, **options)
    feed, n_said = np.zeros(len(talk.data)), 0
    for start, end, _ in (turn for turn in turns if turn.talker == 1):
        span = feed[round(start * RATE) :][: round((end - start) * RATE)]
        span += voices.sources[n_said : (n_said := n_said + len(span)), 1]
    tracks = audio().fit_transform(np.c_[talk.data, feed])
    assert tracks.shape[1] == 2
    near = talk.sources[:, 0]
    return si_sdr(near, tracks[:, order_of(talk.sources, tracks)[0]]) - si_sdr(near, talk.data)


@pytest.mark.parametrize(
    ("span", "law"),
    [
        (160, lambda x: 0.01 + uniform_filter1d(1.0 * (maximum_filter1d(x, 1600, 0) > 0.4), 80, 0)),
        (RATE, lambda x: 1 / np.maximum(x, 0.1)),
        (240, lambda x: np.maximum(x / 0.25, 1) ** -0.75),
        (1, lambda x: 1 / np.maximum(x / 1.5, 1)),
    ],
    ids=["gates", "automatic gains", "compressors", "clipping"],
)
@pytest.mark.parametrize("lag", [0, 24], ids=["levels alone", "bleed 3 ms late"])
def test_close_microphones_that_are_levelled(span, law, lag, request):
    if span == RATE and not lag:
        reason = "a talker who is known by levels alone gets a new seat as the gains wander"
        request.applymarker(pytest.mark.xfail(reason=reason, strict=True))
    errors = []
    for talk in (conversation(3, 4, seed, snr=35) for seed in range(3)):
        X = talk.sources + 0.2 * np.roll(talk.data[:, 1:], lag, axis=0)
        level = uniform_filter1d(abs(X), span, axis=0)
        X = X * law(level / np.quantile(level, 0.95, axis=0))
        errors.append(diarization_error(talk.turns, audio().fit(X).turns(X)))
    assert np.mean(errors) < 0.15


@pytest.mark.parametrize(("start", "stop"), [(10, 10.02), (0, 3), (0, 15)], ids=str)
@on_average(above=-1, n_seeds=2)
def test_a_second_recorder_that_stutters_or_starts_late(seed, start, stop):
    talk = conversation(2, 4, seed, duration=30)
    lost = range(round(start * RATE), round(stop * RATE))
    second = np.pad(np.delete(talk.data[:, 2:], lost, axis=0), [(0, len(lost)), (0, 0)])
    return quality(talk, np.c_[talk.data[:, :2], second]) - quality(talk, talk.data[:, :2])


def test_another_microphone_stands_in_for_one_that_is_off(seed):
    talk, off = conversation(2, 4, seed, duration=30), slice(10 * RATE, 20 * RATE)
    X = talk.data.copy()
    X[off, 0] = 0
    assert si_sdr(talk.data[off, 1], audio().fit_transform(X)[off].sum(1)) > 12


@pytest.mark.parametrize(("n_places", "start"), [(8, 16), (1, 0)], ids=["applause", "typing"])
def test_clatter_gets_no_track_and_no_turn(seed, n_places, start):
    turns = tuple(conversation(2, 4, seed, duration=16).turns)
    talk, sounds = conversation(2, 4, seed, turns=turns), noises(seed, n_places, 3000)
    onsets = np.random.default_rng(seed).random(sounds.shape) < 5 / RATE
    onsets[: start * RATE] = False
    X = talk.data + played(lfilter([1], [1, -0.966], onsets, axis=0) * sounds, 4, seed, 0.01)
    separator = audio().fit(X)
    assert separator.n_components_ == 2
    assert diarization_error(turns, separator.turns(X)) < 0.15
    assert si_sdr(talk.sources, separator.transform(X)) > 13


@pytest.mark.parametrize("n_channels", [2, 4])
@pytest.mark.parametrize("n_places", [1, 8], ids=["fan", "room tone"])
def test_an_empty_room_has_no_talker(seed, n_channels, n_places):
    X, separator = played(noises(seed, n_places, 800), n_channels, seed, 0.01), audio()
    with pytest.warns(UserWarning, match="No talker was found"):
        assert separator.fit_transform(X).shape == (len(X), 0)
    assert separator.turns(X) == []


@on_average(above=6)
def test_a_talker_beside_a_louder_fan(seed):
    talk = conversation(1, 4, seed)
    X = talk.data + played(noises(seed, 1, 800), 4, seed, 1.5 * talk.data.std())
    return quality(talk, X) - si_sdr(talk.sources, X[:, 0])


@pytest.mark.parametrize(
    "capsules",
    [[[1, 0, 0], [0, 1, 0], [0, 0, 1]], [[1, 0.7, 0.7], [1, -0.7, 0.7]], [[1, 0, 1], [0, 2, 0]]],
    ids=["B-format", "XY", "mid-side"],
)
def test_directional_microphones_in_one_spot(seed, capsules):
    talk, angles = conversation(3, 4, seed), np.radians([-55, 0, 55])
    direct = talk.sources @ np.c_[np.ones(3), np.sin(angles), np.cos(angles)]
    X = (direct + 0.2 * talk.data[:, 1:]) @ np.transpose(capsules)
    assert diarization_error(talk.turns, audio().fit(X).turns(X)) < 0.15


def test_wind(seed):
    talk, gusts = conversation(3, 4, seed), noises(seed, 1, 1, 2)
    rumble = noises(seed, 4, 100, 2) * np.exp(0.7 * gusts / gusts.std())
    X = talk.data + rumble * talk.data.std() / rumble.std()
    assert quality(talk, X) > si_sdr(talk.sources, X[:, 0]) + 5
    assert diarization_error(talk.turns, audio().fit(X).turns(X)) < 0.15


@pytest.mark.parametrize(("name", "codec"), [("a.m4a", "aac"), ("a.opus", "libopus")])
def test_lossy_codes_add_no_talker(seed, name, codec, tmp_path):
    talk = conversation(2, 2, seed)
    path = encode(tmp_path / name, resample_poly(talk.data, 6, 1), 48000, codec, bit_rate=64000)
    X = resample_poly(AudioReader(path).read(), 1, 6)[: len(talk.data)]
    assert quality(talk, X) > 5


def test_the_main_talker_straight_ahead_of_a_spaced_pair(seed):
    main, other = (square_array([azimuth], seed=2 * seed + k) for k, azimuth in enumerate([90, 30]))
    X = (main.data + 0.4 * other.data)[:, [0, 2]]
    tracks = audio().fit_transform(X)
    assert tracks.shape[1] == 2
    assert si_sdr(np.c_[main.sources, other.sources], tracks) > 13


def test_claps_from_all_round_do_not_borrow_a_talkers_voice():
    counts = []
    for seed in range(2):
        talk, sounds = conversation(1, 4, seed), noises(seed, 8, 3000)
        onsets = np.random.default_rng(seed).random(sounds.shape) < 5 / RATE
        claps = lfilter([1], [1, -0.966], onsets, axis=0) * sounds
        counts.append(audio().fit(talk.data + played(claps, 4, seed, 0.02)).n_components_)
    assert np.mean(counts) < 1.3


@on_average(above=-0.5, n_seeds=2)
def test_a_drifting_offset_in_crowded_talk(seed):
    scene = room(2, 2, seed, rt60=0.3)
    X = scene.data + np.linspace([0, 0], [0.2, -0.1], len(scene.data))
    return quality(scene, X) - quality(scene)


@on_average(above=-1, n_seeds=8)
def test_before_a_second_recorder_starts_the_first_does_as_well_as_alone(seed):
    talk = conversation(3, 4, seed)
    X = talk.data.copy()
    X[: 10 * RATE, 2:] = 0
    alone, both = (audio().fit_transform(data)[: 10 * RATE] for data in (X[:, :2], X))
    heard = talk.sources[: 10 * RATE]
    heard = heard[:, heard.var(0) > 0.01 * heard.var()]
    return si_sdr(heard, both) - si_sdr(heard, alone)


@on_average(above=6)
def test_another_microphone_stands_in_for_a_first_whose_gain_wanders(seed):
    scene = room(2, 4, seed, rt60=0.3, duration=8)
    X = scene.data.copy()
    X[:, 0] *= np.exp(0.6 * np.sin(np.arange(len(X)) / 2500))
    at_the_second = SpectralSeparator(AuxIVA(2, reference_channel=1), sample_rate=RATE)
    return si_sdr(at_the_second.fit_transform(scene.data), audio(2).fit_transform(X))
