import numpy as np
import pytest
from numpy.testing import assert_allclose

from sklearn_cbss import beamform
from sklearn_cbss.datasets import steering_vectors

from ..scenes import antennas, sinr


@pytest.mark.parametrize(
    ("options", "error", "least"),
    [
        ({}, 2, 18),
        ({"n_sensors": 3, "gap": 30}, 2, 15),
        ({"decibels": (30, 10, 20), "gap": 7}, -2, 15),
        ({"decibels": (-15, 30, 20), "n_samples": 2000}, 2, -7),
    ],
    ids=["spare antennas", "no spare", "the strongest", "below the noise"],
)
def test_a_rough_vector_does_not_cancel_its_signal(options, error, least):
    def result(scene):
        beam = beamform(scene.data, steering_vectors(error, len(scene.mixing)))
        return sinr(scene, np.linalg.lstsq(scene.data - scene.data.mean(0), beam[:, 0])[0])[0]

    assert np.median([result(antennas(seed, **options)) for seed in range(5)]) > least


def test_a_scan_has_unit_gain_towards_each_source():
    scene = antennas(n_samples=5000)
    beams = beamform(scene.data, steering_vectors(np.arange(-90, 90), 8))
    gains = np.linalg.lstsq(scene.sources, beams[:, [90, 105, 55]])[0]
    assert_allclose(gains.diagonal(), 1, atol=0.02)
