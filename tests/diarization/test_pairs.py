"""Talkers on opposite sides of a pair of microphones, who have the same delays."""

from functools import cache
from unittest.mock import patch

import numpy as np
import pytest

from sklearn_cbss.datasets import make_conversation
from sklearn_cbss.metrics import diarization_error, si_sdr

from ..scenes import audio, on_average, ratios


@cache
def mirrored(seed, degrees=(70, -70)):
    with patch("sklearn_cbss.datasets.conversations.spread_azimuths") as azimuths:
        azimuths.return_value = np.radians(degrees)
        return make_conversation(len(degrees), 2, duration=40, sample_rate=8000, random_state=seed)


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
