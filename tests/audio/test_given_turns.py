import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn import config_context
from sklearn.pipeline import make_pipeline

from sklearn_cbss import Synchronizer

from ..scenes import audio, conversation, quality, ratios, room

TALK, NAMES = conversation(), ["Ann", "Bo", "Cy"]
NAMED = [(start, end, NAMES[k]) for start, end, k in TALK.turns]


def test_talker_k_gets_track_k():
    tracks = audio().fit_transform(TALK.data, turns=TALK.turns)
    assert ratios(TALK.sources, tracks).min() > 14
    fitted = audio().fit(TALK.data, turns=TALK.turns)
    assert_array_equal(fitted.transform(TALK.data, turns=TALK.turns), tracks)
    assert ratios(TALK.sources, fitted.transform(TALK.data)).min() > 14


def test_names_become_those_of_the_tracks_and_of_later_turns():
    fitted = audio().set_output(transform="pandas").fit(TALK.data, turns=NAMED)
    tracks = fitted.transform(TALK.data)
    assert list(tracks.columns) == fitted.talkers_ == list(dict.fromkeys(t[2] for t in NAMED))
    assert ratios(TALK.sources, tracks[NAMES].to_numpy()).min() > 14
    assert fitted.turns(TALK.data)[0].talker == NAMED[0][2]


@pytest.mark.parametrize("n_channels", [2, 4])
def test_rough_turns_cost_little(n_channels):
    losses = []
    for seed in range(3):
        talk, rng = conversation(3, n_channels, seed, duration=30), np.random.default_rng(seed)
        moved = [(*sorted(turn[:2] + rng.uniform(-0.3, 0.3, 2)), turn[2]) for turn in talk.turns]
        no_remarks = [turn for turn in talk.turns if turn.end - turn.start > 1]
        exact, *others = (quality(talk, turns=turns) for turns in (talk.turns, moved, no_remarks))
        losses.append(exact - np.array(others))
    assert np.mean(losses, 0).max() < 1.5


def test_talkers_who_are_never_alone_are_parted():
    assert quality(room(rt60=0.2), turns=[(0, 6, 0), (0, 6, 1)]) > 15


def test_turns_pass_through_a_pipeline():
    pipeline = make_pipeline(Synchronizer(sample_rate=8000), audio())
    expected = pipeline.fit_transform(TALK.data, audioseparator__turns=NAMED)
    with config_context(enable_metadata_routing=True):
        pipeline[-1].set_fit_request(turns=True).set_transform_request(turns=True)
        assert_array_equal(pipeline.fit_transform(TALK.data, turns=NAMED), expected)
        assert_array_equal(pipeline.transform(TALK.data, turns=NAMED), expected)
    assert set(pipeline.get_feature_names_out()) == set(NAMES)


@pytest.mark.parametrize(
    ("turn", "cause"),
    [
        ((5, 4, 0), "reversed"),
        ((5, np.nan, 0), "reversed"),
        ((18, 25, 0), "beyond the recording, which ends at 20.00 s"),
        ((8000, 16000, 0), "in seconds"),
        ((1, 2), "expected"),
        ((1, 2, 0.5), "expected"),
        ((1, 2, -1), "no track"),
    ],
)
def test_a_wrong_turn_is_named(turn, cause):
    with pytest.raises(ValueError, match=rf"turns\[1\]: .*{cause}"):
        audio().fit(TALK.data, turns=[(0, 3, 0), turn])


def test_turns_must_agree_with_the_count_and_the_fit():
    with pytest.raises(ValueError, match="3 talkers, and n_components is 2"):
        audio(2).fit(TALK.data, turns=NAMED)
    with pytest.raises(ValueError, match="no track for the talker 'Di'"):
        audio().fit(TALK.data, turns=NAMED).transform(TALK.data, turns=[(0, 1, "Di")])
