import numpy as np
import pytest

from sklearn_cbss.spatial.seats import Seats
from sklearn_cbss.spatial.tdoa import Places


@pytest.mark.parametrize(("microseconds", "labels"), [(150, [0, 0]), (550, [0, 1])])
def test_like_levels_do_not_join_places_whose_delays_are_far_apart(microseconds, labels):
    weights = np.array([[0.6, 0.566, -0.566], [0.4, 0.648, -0.648]])
    places = Places(weights, 1e-6 * np.array([[100, 0, 0], [microseconds, 0, 0]]))
    seats = Seats.none(2)._replace(tolerance=90e-6).with_places(places)
    assert seats.labels.tolist() == labels


def test_a_lean_is_allowed_for_even_where_all_delays_are_short():
    """As for talkers straight in front of a pair, however large it is."""
    upright, leaning = (Places.from_delays(np.array([[0, delay]])) for delay in (0, 25e-6))
    assert upright.likeness(leaning, tolerance=5e-6) > 0.7
