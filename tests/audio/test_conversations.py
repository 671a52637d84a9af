"""People who take turns, lean and turn, with nothing given but the rate."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import resample_poly
from scipy.stats import spearmanr
from sklearn.base import BaseEstimator
from sklearn.model_selection import GridSearchCV

from sklearn_cbss import AudioSeparator, AuxIVA, Diarizer, Synchronizer
from sklearn_cbss.metrics import diarization_error, si_sdr, si_sdr_scorer

from ..scenes import audio, conversation, order_of, quality, ratios, room


@pytest.mark.parametrize(
    ("n_talkers", "n_channels", "rt60", "least"),
    [(2, 2, 0.35, 18), (3, 2, 0.35, 16), (3, 4, 0.6, 16), (5, 6, 0.45, 18)],
)
def test_every_talker_gets_a_track_that_is_better_than_a_microphone(
    n_talkers, n_channels, rt60, least
):
    results = []
    for seed in range(3):
        talk = conversation(n_talkers, n_channels, seed, rt60=rt60, duration=30)
        tracks = audio().fit_transform(talk.data)
        assert tracks.shape == talk.sources.shape
        results.append(ratios(talk.sources, tracks[:, order_of(talk.sources, tracks)]))
        assert (results[-1] > ratios(talk.sources, talk.data[:, [0] * n_talkers]) + 6).all()
    assert np.mean(results) > least


def test_a_later_recording_keeps_each_talker_on_their_track():
    talk, half = conversation(duration=50), 25 * 8000
    fitted = audio().fit(talk.data[:half])
    order = order_of(talk.sources[:half], fitted.transform(talk.data[:half]))
    assert ratios(talk.sources[half:], fitted.transform(talk.data[half:])[:, order]).min() > 15


def test_a_remark_late_in_a_long_recording_gets_a_track():
    turns = [(5 * k + 0.2, 5 * k + 4.8, k % 2) for k in range(40)]
    turns[33] = (165.5, 168.5, 2)
    talk = conversation(3, 2, turns=tuple(turns), duration=200)
    tracks = audio().fit_transform(talk.data)
    assert tracks.shape[1] == 3
    assert si_sdr(talk.sources[:, 2], tracks[:, 2]) > 15


def test_the_stages_are_fitted_and_usable_alone():
    talk = conversation()
    fitted = audio().fit(talk.data)
    assert list(fitted.stages_) == ["synchronizer", "diarizer", "separator"]
    assert isinstance(fitted.stages_.synchronizer, Synchronizer)
    assert fitted.stages_.diarizer.turns(talk.data) == fitted.turns(talk.data)
    assert "synchronizer" not in audio(synchronize=False).fit(talk.data).stages_


def test_one_pass_gives_tracks_and_activity():
    X = conversation(duration=50).data
    fitted = audio().fit(X)
    tracks, active = map(np.vstack, zip(*fitted.separate_blocks(np.array_split(X, 7))))
    assert_array_equal(tracks, fitted.transform(X))
    assert_array_equal(active, fitted.activity(X))


def test_a_search_can_tune_the_diarizer():
    talk, grid = conversation(duration=50), {"diarizer__threshold": [0.99, 0.1]}
    search = GridSearchCV(audio(3), grid, scoring=si_sdr_scorer, cv=2, error_score="raise")
    assert search.fit(talk.data, talk.sources).best_params_ == {"diarizer__threshold": 0.1}
    assert search.best_estimator_.stages_.diarizer.threshold == 0.1


def test_another_diarizer_can_take_the_place_of_ours():
    talk = conversation()

    class Oracle(BaseEstimator):
        def fit(self, X):
            return self

        def predict(self, X):
            active = np.zeros(talk.sources.shape, bool)
            for start, end, talker in talk.turns:
                active[round(8000 * start) : round(8000 * end), talker] = True
            return active

    fitted = audio(diarizer=Oracle()).fit(talk.data)
    assert ratios(talk.sources, fitted.transform(talk.data)).min() > 14
    assert diarization_error(talk.turns, fitted.turns(talk.data)) < 1e-3
    assert audio(diarizer=Diarizer(2)).fit(talk.data).n_components_ == 2


def test_the_separator_matters_where_all_speak_at_once():
    scene, calls = room(rt60=0.3), []
    assert quality(scene, separator=AuxIVA(callback=lambda *call: calls.append(call))) > 12
    assert calls
    assert quality(scene, frame_seconds=0.008) < quality(scene) - 2


@pytest.mark.parametrize("options", [{"separator": "ip"}, {"frame_seconds": -1}], ids=str)
def test_its_parameters_are_checked_where_nobody_needs_it(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        audio(**options).fit(conversation().data)


def test_the_estimated_quality_ranks_tracks_as_the_truth_does():
    estimates, truths = [], []
    for seed, snr in enumerate([5, 10, 20, 30, 40]):
        talk, separator = conversation(3, 2 + seed % 3, seed, snr=snr), audio(3)
        tracks = separator.fit_transform(talk.data)
        order = order_of(talk.sources, tracks)
        estimates += separator.quality_[order].tolist()
        truths += ratios(talk.sources, tracks[:, order]).tolist()
        assert_allclose(audio(3).fit(talk.data).quality_, separator.quality_)
    assert spearmanr(estimates, truths).statistic > 0.8
    assert np.mean(np.subtract(estimates, truths)) == pytest.approx(0, abs=3)


def test_tracks_that_could_not_be_parted_get_a_warning():
    talk = room(4, 2, rt60=1.0, snr=0)
    with pytest.warns(UserWarning, match="hardly better than a microphone. Move"):
        audio(4).fit(talk.data)


def test_without_the_rate_there_are_tracks_but_no_seconds():
    talk = conversation(sample_rate=16000)
    X, sources = (resample_poly(signals, 3, 1) for signals in (talk.data, talk.sources))
    separator = AudioSeparator()
    assert si_sdr(sources, separator.fit_transform(X)) > 17
    with pytest.raises(ValueError, match="Give sample_rate"):
        separator.turns(X)
