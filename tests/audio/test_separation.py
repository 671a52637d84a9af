import numpy as np
import pytest

from sklearn_cbss.audio.separation import _seated_spans, _walks
from sklearn_cbss.diarization.guide import Guide


@pytest.mark.parametrize(("seconds", "n_spans"), [(3, 1), (8, 7)])
def test_a_fixed_filter_is_only_for_seats_that_are_kept_for_a_while(seconds, n_spans):
    """Two talk throughout, and one of them goes through four seats. Frames are 10 ms apart."""
    walker = np.where(np.repeat(np.eye(4), 100 * seconds, axis=0), 0, -1)
    talkers = np.c_[walker, np.ones(len(walker), int)]
    guide = Guide(talkers, None, None, None, 80, None, np.arange(3), False)
    assert len(_seated_spans(guide, 8000)) == n_spans
    assert _walks(guide, 8000) == (n_spans == 1)
