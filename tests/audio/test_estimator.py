import pickle
import tracemalloc
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.ndimage import maximum_filter1d
from scipy.signal import oaconvolve
from sklearn.model_selection import GridSearchCV

from sklearn_cbss import AudioSeparator, SpectralSeparator
from sklearn_cbss.datasets import make_convolutive_mixture
from sklearn_cbss.metrics import si_sdr, si_sdr_scorer

from ..scenes import (
    audio,
    conversation,
    on_average,
    order_of,
    ratios,
    room,
    scripted,
    separator,
    square_array,
)

MEETING = (0, 0, 0, 3), (1, 1, 2.5, 6), (2, 2, 6, 9), (0, 0, 8.5, 12)


@pytest.mark.parametrize(
    ("n_talkers", "n_channels", "least"), [(1, 8, 25), (2, 2, 18), (3, 2, 9), (3, 4, 16), (4, 3, 9)]
)
def test_talkers_are_counted_and_come_loudest_first(n_talkers, n_channels, least):
    scene = room(n_talkers, n_channels, duration=8)
    fitted = audio().fit(scene.data)
    assert fitted.n_components_ == n_talkers
    assert si_sdr(scene.sources, fitted.transform(scene.data)) > least


@pytest.mark.parametrize(("options", "lead"), [({"rt60": 0.3}, 1), ({"snr": 5}, 2.5)], ids=str)
def test_it_is_ahead_of_the_fixed_filter(options, lead):
    scene = room(duration=8, **options)
    fixed = si_sdr(scene.sources, separator(2).fit_transform(scene.data))
    assert si_sdr(scene.sources, audio().fit_transform(scene.data)) > fixed + lead


@pytest.mark.parametrize(
    "options", [{"sources": ("tones", "percussion")}, {"rt60": 0, "snr": 60}], ids=["music", "dry"]
)
def test_what_the_fixed_filter_leaves_clean_is_not_spoilt(options):
    scene = room(duration=8, **options)
    fixed = SpectralSeparator(sample_rate=8000).fit_transform(scene.data)
    ours = audio().fit_transform(scene.data)
    assert si_sdr(scene.sources, ours) > min(30, si_sdr(scene.sources, fixed) - 1)


def test_notes_are_not_talkers():
    scene = room(sources=("tones", "tones"), duration=10, sample_rate=16000, rt60=0.2)
    assert AudioSeparator(sample_rate=16000).fit(scene.data).n_components_ <= 2


def test_a_loud_fan_takes_no_track():
    voice = room(1, 1, rt60=0, duration=8).sources[:, 0]
    fan = np.random.default_rng(0).standard_normal(len(voice))
    scene = room.__wrapped__(sources=np.c_[voice, fan], n_channels=3)
    outputs = audio().fit_transform(scene.data)
    assert outputs.shape[1] == 1
    assert si_sdr(scene.sources[:, 0], outputs) > 15


@pytest.mark.parametrize(("n_talkers", "least"), [(2, 20), (3, 8)])
@on_average(above=0)
def test_microphones_in_one_spot_part_talkers_by_level(seed, n_talkers, least):
    voices = room(n_talkers, 1, seed, rt60=0, duration=8).sources
    angles = np.linspace(0.15, np.pi / 2 - 0.15, n_talkers)
    X = voices @ np.c_[np.cos(angles), np.sin(angles)]
    X += 1e-3 * np.random.default_rng(0).standard_normal(X.shape)
    outputs = audio().fit_transform(X)
    assert seed or (outputs.shape[1] == n_talkers and si_sdr(voices, outputs) > least)
    return si_sdr(voices, outputs) - least - 3 * abs(outputs.shape[1] - n_talkers)


@pytest.mark.parametrize("n_channels", [2, 4])
@on_average(above=12, n_seeds=6)
def test_fewer_tracks_than_talkers_are_the_loudest_without_the_others(seed, n_channels):
    """Some of these voices are so alike that they are taken for one talker who moves."""
    scene = scripted(*MEETING, n_channels=n_channels, seed=seed)
    outputs = audio(1).fit_transform(scene.data)
    ratio = si_sdr(scene.sources[:, scene.sources.var(0).argmax()], outputs)
    assert seed or ratio > 12
    return max(0, ratio)


@pytest.mark.parametrize("n_channels", [2, 4])
def test_activity_says_who_spoke_when(n_channels):
    scene = scripted(*MEETING, n_channels=n_channels)
    fitted = audio().fit(scene.data)
    order = order_of(scene.sources, fitted.transform(scene.data))
    active = fitted.activity(scene.data)[:, order]
    assert active.dtype == bool
    near_a_change = maximum_filter1d(np.diff(scene.active, axis=0, prepend=False), 4000, axis=0)
    assert ((active != scene.active) & ~near_a_change).sum() < 0.05 * scene.active.sum()
    assert not fitted.activity(
        1e-3 * np.random.default_rng(0).normal(size=(9000, n_channels))
    ).any()


@pytest.mark.parametrize("n_channels", [2, 4])
def test_one_talker_can_be_removed_from_every_channel(n_channels):
    scene = scripted(*MEETING, n_channels=n_channels)
    fitted = audio().fit(scene.data)
    tracks = fitted.transform(scene.data)
    assert_allclose(fitted.inverse_transform(tracks, recording=scene.data), scene.data)
    tracks[:, order_of(scene.sources, tracks)[1]] = 0
    rest = fitted.inverse_transform(tracks, recording=scene.data)
    left = (rest - scene.data + scene.images[1]).var(0) / scene.images[1].var(0)
    assert left.max() < 0.15


def test_blocks_in_a_reused_buffer_give_the_same_result():
    scene = scripted((0, 0, 0, 36), (1, 1, 0, 36), n_channels=2, seconds=36, rate=4000)

    def blocks():
        buffer = np.empty((1440, 2))
        for block in scene.data.reshape(-1, *buffer.shape):
            buffer[:] = block
            yield buffer

    whole, streamed = AudioSeparator(sample_rate=4000), AudioSeparator(sample_rate=4000)
    outputs = whole.fit_transform(scene.data)
    assert_array_equal(
        np.vstack(list(streamed.fit_blocks(blocks()).transform_blocks(blocks()))), outputs
    )
    joint = slice(31 * 4000, 33 * 4000)
    assert si_sdr(scene.sources[joint], outputs[joint]) > 15
    assert whole.transform(scene.data[:1]).shape == (1, 2)


@on_average(above=8, n_seeds=2)
def test_a_brief_talker_in_a_long_recording_gets_a_track(seed):
    scene = scripted(
        (0, 0, 0, 140), (1, 1, 0, 60), (2, 2, 70, 86), n_channels=3, seconds=140, seed=seed
    )
    fitted = audio().fit(scene.data)
    part = slice(70 * 8000, 86 * 8000)
    outputs = fitted.transform(scene.data[part])
    ratio = max(si_sdr(scene.sources[part, 2], output) for output in outputs.T)
    assert seed or (fitted.n_components_ == 3 and ratio > 12)
    return ratio


def test_memory_does_not_grow_with_the_length():
    X = room(duration=8, sample_rate=4000).data.astype("f")
    fitted, peaks = AudioSeparator(2, sample_rate=4000).fit(X), []
    for n_blocks in (12, 48):
        tracemalloc.start()
        for _ in fitted.transform_blocks(n_blocks * [X]):
            pass
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.3 * peaks[0]


def test_a_microphone_wired_the_wrong_way_round_does_no_harm():
    X = room(3, 2, duration=8).data
    assert_allclose(audio().fit_transform(X * [1, -1]), audio().fit_transform(X), atol=1e-4)


@on_average(above=20)
def test_channels_that_share_nothing_come_out_as_they_are(seed):
    X = scripted(*MEETING, seed=seed).sources
    X = X + 1e-4 * np.random.default_rng(0).standard_normal(X.shape)
    outputs = audio().fit_transform(X)
    return si_sdr(X, outputs) if outputs.shape[1] == 3 else 0


@pytest.mark.parametrize("seed", [0, 100])  # by voice alone, the other talker would be named in 100
def test_a_change_of_seats_is_followed_and_changes_no_state(seed):
    scene = scripted((0, 0, 0, 9), (0, 2, 9, 18), (1, 1, 0, 18), seconds=18, seed=seed)
    fitted = audio(2).fit(scene.data[: 9 * 8000])
    state = pickle.dumps(fitted)
    followed = si_sdr(scene.sources, fitted.transform(scene.data))
    assert followed > 15
    assert pickle.dumps(fitted) == state
    deaf = audio(2, track=False).fit(scene.data[: 9 * 8000])
    assert si_sdr(scene.sources, deaf.transform(scene.data)) < min(15, followed - 5)
    assert si_sdr(scene.sources, audio(2).fit_transform(scene.data)) > 15


@pytest.mark.parametrize("n_components", [2, "auto"])
@on_average(above=10)
def test_a_talker_who_walks_is_followed(seed, n_components):
    scene = square_array([(0, 110), 230], seconds=16, seed=seed)
    outputs = audio(n_components).fit_transform(scene.data)
    assert outputs.shape[1] <= 3
    assert seed or (outputs.shape[1] == 2 and si_sdr(scene.sources, outputs) > 12)
    return si_sdr(scene.sources, outputs)


def test_tracking_changes_nothing_while_all_sit_still():
    X = scripted(*MEETING).data
    assert_array_equal(audio().fit_transform(X), audio(track=False).fit_transform(X))


@pytest.mark.parametrize("order", [[0, 1, 2], [2, 0, 1], [1]])
def test_direction_k_gives_track_k(order):
    azimuths = np.array([20, 140, 265])
    scene = square_array(azimuths)
    fitted = audio(directions=azimuths[order] + 10, microphones=scene.microphones).fit(scene.data)
    assert fitted.n_components_ == 3
    assert_allclose(fitted.directions_[: len(order)], azimuths[order], atol=4)
    assert ratios(scene.sources[:, order], fitted.transform(scene.data)).min() > 15


def test_an_absent_talker_keeps_their_track():
    scene = square_array([140, 265])
    outputs = audio(directions=[20, 140, 265], microphones=scene.microphones).fit_transform(
        scene.data
    )
    assert outputs[:, 0].var() < 0.01 * outputs[:, 1].var()
    assert ratios(scene.sources, outputs[:, 1:]).min() > 15


def test_a_line_of_microphones_reports_the_side_that_was_named():
    scene = square_array([50, 240])
    pair = {"microphones": scene.microphones[[0, 2]]}
    assert_allclose(sorted(audio(**pair).fit(scene.data[:, [0, 2]]).directions_), [50, 120], atol=4)
    fitted = audio(directions=[235, 60], **pair).fit(scene.data[:, [0, 2]])
    assert_allclose(fitted.directions_, [240, 50], atol=4)


@pytest.mark.parametrize(("n_talkers", "n_channels", "lead"), [(2, 4, 3), (1, 1, 0.5)])
def test_dereverberation_brings_the_tracks_nearer_the_dry_talkers(n_talkers, n_channels, lead):
    voices = room(n_talkers, 1, rt60=0, duration=12).sources
    scene = room.__wrapped__(sources=voices, n_channels=n_channels, rt60=0.8, snr=50)
    early = scene.responses[:432, 0]
    dry = np.column_stack([np.convolve(v, h)[: len(v)] for v, h in zip(voices.T, early.T)])
    wet = si_sdr(dry, scene.sources)
    assert si_sdr(dry, audio(dereverberate=True).fit_transform(scene.data)) > wet + lead


def test_a_search_can_tune_the_fixed_filter():
    scene = room(duration=8, rt60=0.2)
    grid = {"frame_seconds": [0.008, 0.25], "separator__update": ["ip2"]}
    search = GridSearchCV(audio(2), grid, scoring=si_sdr_scorer, cv=2, error_score="raise")
    assert search.fit(scene.data, scene.sources).best_params_["frame_seconds"] == 0.25
    assert -1 < search.best_estimator_.score(scene.data) <= 0


@pytest.mark.parametrize("scale", [1e-13, 1e8])
@pytest.mark.parametrize("dtype", ["f", "d"])
def test_scale_silence_and_a_dead_channel_do_no_harm(scale, dtype):
    scene = room(3, 2, duration=8)
    X = np.pad(scale * scene.data, [(50000, 9000), (1, 0)]).astype(dtype)
    with pytest.warns(UserWarning, match=r"\[0\] are dead") as caught:
        outputs = audio().fit_transform(X)
    assert len(caught) == 1
    assert si_sdr(scene.sources, outputs[50000:-9000] / scale) > 9


@pytest.mark.parametrize(
    ("options", "spoil", "cause"),
    [
        ({}, lambda X: X[:, :1], "one channel"),
        ({}, lambda X: X[:, [0, 0]], "identical"),
        ({"n_components": 3}, lambda X: X * [1, 0], "silent"),
        ({}, lambda X: X[:2000], "too short"),
        ({}, lambda X: X.T, "transpose"),
        ({}, lambda X: X + 0j, "complex"),
        ({"n_components": None}, None, "n_components"),
        ({"reference_channel": 2}, None, "reference_channel"),
        ({"directions": [0]}, None, "need microphones"),
        ({"microphones": np.eye(3)}, None, r"Expected \(2, 3\)"),
        ({"microphones": [[0, 0, 0], [80, 0, 0]]}, None, "in metres"),
        ({"n_components": 1, "directions": [0, 9], "microphones": np.eye(2, 3)}, None, "Raise"),
    ],
)
def test_bad_input_is_refused_with_its_cause(options, spoil, cause):
    X = room().data
    with pytest.raises(ValueError, match=cause):
        audio(**options).fit(spoil(X) if spoil else X)


@pytest.mark.parametrize(("rt60", "snr"), [(0, 300), (0, 60), (0.05, 60)])
def test_clean_turns_are_neither_a_faulty_microphone_nor_a_drifting_clock(rt60, snr):
    turns = (0, 0, 0, 3), (1, 1, 3, 6), (2, 2, 6, 9)
    scene = scripted(*turns, n_channels=3, seconds=9, rt60=rt60, snr=snr)
    assert si_sdr(scene.sources, separator().fit_transform(scene.data)) > 20
    assert si_sdr(scene.sources, audio(3).fit_transform(scene.data)) > 20


@pytest.mark.parametrize("tilt", [30, 60, 90])
@pytest.mark.filterwarnings("error")
def test_a_tilted_or_upright_array_gives_the_same_directions(tilt):
    scene = square_array([35, 140], tilt=tilt)
    fitted = audio(microphones=scene.microphones).fit(scene.data)
    assert_allclose(sorted(fitted.directions_), [35, 140], atol=3)


def test_swapped_positions_get_a_warning():
    talk = conversation()
    with warnings.catch_warnings(action="error"):
        fitted = audio(microphones=talk.microphones).fit(talk.data)
    assert_allclose(sorted(fitted.directions_), sorted(talk.azimuths), atol=6)
    with pytest.warns(UserWarning, match="do not fit the microphones"):
        audio(microphones=talk.microphones[[1, 0, 2, 3]]).fit(talk.data)


@pytest.mark.parametrize("n_components", [2, "auto"])
def test_talkers_who_mirror_each_other_are_parted(n_components):
    results = []
    for seed in range(3):
        scene = room(2, 2, seed, duration=8, rt60=0.2)
        echoes = scene.responses * (np.arange(len(scene.responses)) > 50)[:, None, None]
        responses = echoes + (scene.responses - echoes)[..., :1]
        voices = room(2, 1, seed, rt60=0, duration=8).sources[:, None]
        images, separator = (
            oaconvolve(voices, responses, axes=0)[: len(voices)],
            audio(n_components),
        )
        tracks = separator.fit_transform(images.sum(2))
        assert tracks.shape[1] == 2
        assert n_components == 2 or separator.activity(images.sum(2)).mean(0).min() > 0.5
        results.append(si_sdr(images[:, 0], tracks))
    assert np.mean(results) > 8


@pytest.mark.parametrize("seed", range(4))
def test_tones_and_drums_are_never_taken_for_one_voice(seed):
    music = make_convolutive_mixture(sources=["tones", "percussion"], random_state=seed)
    assert si_sdr(music.sources, AudioSeparator(sample_rate=16000).fit_transform(music.data)) > 15
