"""Talkers on opposite sides of a pair of microphones, who have the same delays."""

from functools import cache
from unittest.mock import patch

import numpy as np
import pytest
from numpy.testing import assert_allclose

from sklearn_cbss import Diarizer
from sklearn_cbss.datasets import make_conversation
from sklearn_cbss.metrics import diarization_error, si_sdr

from ..scenes import audio, on_average, ratios


@cache
def mirrored(seed, degrees=(70, -70), turns=None):
    with patch("sklearn_cbss.datasets.conversations.spread_azimuths") as azimuths:
        azimuths.return_value = np.radians(degrees)
        return make_conversation(
            len(degrees), 2, duration=40, sample_rate=8000, turns=turns, random_state=seed
        )


@on_average(above=4, n_seeds=4)
def test_they_mostly_get_a_track_each(seed):
    talk = mirrored(seed)
    tracks = audio().fit_transform(talk.data)
    return si_sdr(talk.sources, tracks) if tracks.shape[1] == 2 else 0


@pytest.mark.parametrize("n_components", [3, "auto"])
@on_average(above=-0.2, n_seeds=2)
def test_they_have_their_own_turns_beside_a_third_talker(seed, n_components):
    talk = mirrored(seed, (130, -130, 30))
    return -diarization_error(talk.turns, audio(n_components).fit(talk.data).turns(talk.data))


@on_average(above=10, n_seeds=4)
def test_given_turns_part_them(seed):
    talk = mirrored(seed)
    return ratios(talk.sources, audio().fit_transform(talk.data, turns=talk.turns)).min()


def test_the_poses_of_a_lone_talker_are_no_pair():
    assert audio().fit(mirrored(0, (70,)).data).n_components_ == 1


@on_average(above=0, n_seeds=4)
def test_they_divide_the_seats_speech_and_the_one_who_says_more_comes_first(seed):
    talk = mirrored(seed, turns=tuple((0.3 + 4.4 * k, 4.3 + 4.4 * k, k % 3 // 2) for k in range(9)))
    fitted = Diarizer(sample_rate=8000).fit(talk.data)
    with patch("sklearn_cbss.diarization.pairs.MIN_SECONDS", np.inf):
        undivided = Diarizer(sample_rate=8000).fit(talk.data).profiles_.talkers
    talkers, speaks = fitted.profiles_.talkers, fitted.predict(talk.data)
    assert_allclose(talkers.powers.sum(0), undivided.powers.sum(0))
    assert speaks[(8000 * talkers.moments[:-1]).astype(int) + 400].diagonal().all()
    return speaks[:, 0].mean() - speaks[:, -1].mean()


@on_average(above=-0.1, n_seeds=4)
def test_one_may_take_over_from_the_other_after_a_short_pause(seed):
    talk = mirrored(seed, turns=((0.3, 12, 1), (12.5, 26, 0), (26.5, 39.5, 0)))
    return -diarization_error(
        talk.turns, Diarizer(sample_rate=8000).fit(talk.data).turns(talk.data)
    )
