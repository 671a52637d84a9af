import pickle
from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError

from sklearn_cbss import Diarizer
from sklearn_cbss._matching import viterbi
from sklearn_cbss.datasets import make_conversation
from sklearn_cbss.datasets.sounds import speech
from sklearn_cbss.diarization.activity import margins
from sklearn_cbss.diarization.front_end import FrontEnd
from sklearn_cbss.diarization.turns import TurnList
from sklearn_cbss.metrics import diarization_error

from ..scenes import conversation, square_array


def diarizer(n_components="auto", **options):
    return Diarizer(n_components, sample_rate=8000, **options)


def in_seats(voices, turns, seed):
    """Seat k has the voice ``voices[k]``, whose pitch and formants rise with its number."""
    random = np.random.RandomState(seed)
    dry = [speech(20 * 8000, 8000, random, 100 * 1.5**k, 0.9 + 0.12 * k, pause=0) for k in voices]
    options = {"duration": turns[-1][1], "sample_rate": 8000, "random_state": seed}
    talk = make_conversation(len(voices), voices=np.transpose(dry), turns=turns, **options)
    return talk.data, [(start, end, voices[seat]) for start, end, seat in turns]


@pytest.mark.parametrize(("n_talkers", "n_channels"), [(1, 4), (2, 2), (3, 2), (4, 4), (6, 8)])
def test_it_counts_and_says_who_speaks_when(n_talkers, n_channels):
    errors, counts = [], []
    for seed in range(3):
        talk = conversation(n_talkers, n_channels, seed, duration=40, rt60=0.45)
        fitted = diarizer().fit(talk.data)
        counts.append(fitted.n_components_)
        errors.append(diarization_error(talk.turns, fitted.turns(talk.data)))
    assert np.median(counts) == n_talkers
    assert np.mean(errors) < 0.1


def test_its_three_answers_agree_and_change_no_state():
    X = conversation(duration=50).data
    with pytest.raises(NotFittedError):
        diarizer().turns(X)
    fitted = diarizer().fit(X)
    state, active = pickle.dumps(fitted), fitted.predict(X)
    assert_array_equal(fitted.predict_proba(X) > 0.5, active)
    assert fitted.turns(X) == TurnList(8000, range(3), [active]).turns()
    assert pickle.dumps(fitted) == state
    blocks = np.array_split(X, 9)
    assert_array_equal(np.vstack([*diarizer().fit_blocks(blocks).predict_blocks(blocks)]), active)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("voices", [[0, 1, 0], [0, 1, 2]], ids=["moved", "newcomer"])
def test_the_voice_says_who_is_in_a_new_seat(voices, seed):
    seats = 4 * [0, 1] + 4 * [2, 1]
    X, truth = in_seats(voices, [(4 * k, 4 * k + 3.7, s) for k, s in enumerate(seats)], seed)
    assert diarization_error(truth, diarizer().fit(X).turns(X)) < 0.1


def test_talkers_who_swap_seats_within_a_window_keep_their_names():
    errors = []
    for seed in range(3):
        script = [(4 * k, 4 * k + 3.7, k % 2) for k in range(10)]
        first, second = (in_seats(voices, script, seed) for voices in ([0, 1], [1, 0]))
        X = np.vstack([first[0][: 16 * 8000], second[0][16 * 8000 :]])
        truth = [t for t in first[1] if t[0] < 16] + [t for t in second[1] if t[0] >= 16]
        errors.append(diarization_error(truth, diarizer().fit(X).turns(X)))
    assert np.mean(errors) < 0.15


def test_its_parameters_act():
    talk = conversation(1, turns=((1, 4, 0), (5, 8, 0)), duration=10)
    assert len(diarizer().fit(talk.data).turns(talk.data)) == 2
    assert len(diarizer(min_pause=1.5).fit(talk.data).turns(talk.data)) == 1
    shares = [diarizer(threshold=t).fit(talk.data).predict(talk.data).mean() for t in (0.05, 0.9)]
    assert shares[0] > shares[1]


@pytest.mark.parametrize("name", ["n_components", "threshold", "min_pause", "track"])
def test_bad_parameters_are_refused(name):
    with pytest.raises(ValueError, match=name):
        diarizer(**{name: -1}).fit(conversation().data)


@pytest.mark.parametrize("seed", range(5))
def test_the_margins_and_the_best_path_are_those_of_a_full_search(seed):
    evidence = np.random.default_rng(seed).normal(0, 0.7, 8)
    paths = np.array(list(product([0, 1], repeat=8)))
    scores = paths @ evidence - abs(np.diff(paths)).sum(1)
    expected = [scores[on == 1].max() - scores[on == 0].max() for on in paths.T]
    assert_allclose(margins(evidence[:, None])[:, 0], expected)
    best = viterbi(np.c_[0 * evidence, evidence], np.zeros(2), 1)
    assert_array_equal(best, paths[scores.argmax()])


def test_a_turn_that_spans_blocks_is_one():
    active = np.array([[1, 1, 1, 1, 0, 1], [0, 0, 1, 1, 1, 0]], bool).T
    turns = TurnList(2, ["a", "b"], np.split(active, 3)).turns()
    assert turns == [(0, 2, "a"), (1, 2.5, "b"), (2.5, 3, "a")]


def test_a_lone_talker_who_leans_in_front_of_a_pair_is_one():
    counts = [
        diarizer().fit(conversation(1, 2, seed, sway=0.06).data).n_components_ for seed in range(8)
    ]
    assert np.mean(counts) < 1.2


@pytest.mark.parametrize("seconds", [0.8, 2, 4])
@pytest.mark.filterwarnings("error")
def test_a_short_clip_of_one_talker_beside_a_copied_channel(seconds):
    X = conversation(1, 2).data[4000:][: round(8000 * seconds)]
    assert diarizer().fit(X[:, [0, 1, 1]]).n_components_ == 1


def test_the_edges_of_digital_silence_are_no_onsets():
    X = conversation().data.copy()
    X[40_000:50_000] = 0
    onsets = FrontEnd.of(X, 8000).listen(X).onsets
    silent = np.flatnonzero(~onsets.power.any(1))
    assert not onsets.sizes[silent[0] - 2 : silent[-1] + 3].any()


def test_a_new_seat_goes_to_whoever_is_not_speaking_from_another():
    """Both have one voice, which therefore cannot tell."""

    def twins(seed, *azimuths):
        first, second = (square_array([azimuth], seconds=8, seed=seed) for azimuth in azimuths)
        return first.data + 0.7 * np.roll(second.data, 30_000, axis=0)

    for seed in range(3):
        fitted = diarizer().fit(twins(seed, 0, 120))
        for later in twins(seed, 0, 240), twins(seed, 240, 120):
            assert fitted.predict(later).mean(0).min() > 0.5
