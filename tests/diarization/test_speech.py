import numpy as np

from sklearn_cbss.diarization.speech import Traits


def test_a_faint_seat_needs_more_signs_of_speech_than_a_clear_one():
    speechiness, decibels = np.array([8, 1, 1, 5]), np.array([28, 26, 16, 16])
    traits = Traits(speechiness, np.zeros(4), decibels, np.zeros(4))
    assert traits.is_speech.tolist() == [True, True, False, True]
