import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from sklearn_cbss import ConstrainedNcFastICA
from sklearn_cbss.datasets import make_array_signals, steering_vectors
from sklearn_cbss.metrics import si_sdr

from ..scenes import real_mixture


def block(degrees, powers=(1, 1, 10), seed=None):
    return make_array_signals(
        500,
        modulations=["qpsk", "bpsk", "noise"],
        angles=np.array([-40, -15, 20]) + degrees,
        powers=powers,
        n_sensors=8,
        noise_variance=0.01,
        random_state=degrees if seed is None else seed,
    )


def correlations(scene, ica):
    sources = scene.sources / np.maximum(scene.sources.std(0), 1e-9)
    return sources.conj().T @ ica.transform(scene.data) / len(sources)


@pytest.mark.parametrize("method", ["partial_fit", "fit"])
@pytest.mark.parametrize(
    ("options", "powers"),
    [
        ({}, (1, 1, 10)),
        ({"references": steering_vectors(-38, 8)}, (1, 1, 10)),
        ({"references": steering_vectors(-38, 8), "n_components": "auto"}, (0.01, 0.01, 100)),
        ({"algorithm": "parallel", "n_components": 3}, (1, 1, 10)),
    ],
    ids=["blind", "steered", "weak", "fixed point"],
)
def test_a_turning_array_is_followed(method, options, powers):
    # By the end, the wanted source has left its vector and the next one has reached it.
    ica, order = ConstrainedNcFastICA(warm_start=True, **options), None
    for degrees in range(26):
        scene = block(-degrees, powers, seed=degrees)
        Y = getattr(ica, method)(scene.data).transform(scene.data)
        order = abs(correlations(scene, ica)).argmax(1) if order is None else order
        fresh = clone(ica).set_params(references=None).fit_transform(scene.data)
        assert si_sdr(scene.sources, Y, wanted=np.argsort(order)) > si_sdr(scene.sources, fresh) - 3
    assert "references" not in options or order[0] == 0


def test_signs_stay_through_half_a_turn():
    ica, first = ConstrainedNcFastICA(), None
    for step in range(45):
        sources, angle = real_mixture(500, 2, seed=step).sources, np.radians(4 * step)
        X = sources @ [[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]]
        gains = np.corrcoef(sources.T, ica.partial_fit(X).transform(X).T)[:2, 2:].round()
        first = gains if first is None else first
        assert_array_equal(gains, first)


def test_sources_that_pause_come_back_to_their_outputs_and_a_new_one_is_added():
    ica = ConstrainedNcFastICA("auto").partial_fit(block(0, (1, 4, 0)).data)
    assert ica.n_components_ == 2
    ica.partial_fit(block(1, (0, 0, 9)).data)
    ica.partial_fit(block(2, (4, 1, 9)).data)
    assert abs(correlations(block(2), ica)).argmax(1).tolist() == [1, 0, 2]


def test_a_pilot_is_needed_only_once():
    scene = block(0)
    ica = ConstrainedNcFastICA().partial_fit(scene.data, reference_signals=scene.sources[:, 1])
    ica.partial_fit(block(1).data[:50], reference_signals=np.full(50, np.nan))
    ica.partial_fit(block(2).data)
    assert correlations(block(2), ica)[1, 0].real > 0.9


def test_new_references_take_over():
    X = block(0).data
    ica = ConstrainedNcFastICA(references=steering_vectors(-40, 8), warm_start=True).fit(X)
    ica.set_params(references=steering_vectors(20, 8)).fit(X)
    assert abs(correlations(block(0), ica)).argmax(0)[0] == 2


def test_a_warm_start_on_the_same_data_is_quick():
    X = real_mixture(n_sources=8).data
    ica = ConstrainedNcFastICA(warm_start=True, fun="sqrt", tol=1e-6).fit(X)
    components = ica.components_
    assert ica.fit(X).n_iter_ == 1
    assert_allclose(ica.components_, components, rtol=1e-3, atol=1e-5)


def test_short_blocks_in_a_reused_buffer_neither_undo_a_fit_nor_stall_it():
    ica, buffer = ConstrainedNcFastICA().fit(block(0).data), np.empty((5, 8), complex)
    components, scene = ica.components_, block(3)
    for index, rows in enumerate(scene.data[:250].reshape(-1, 5, 8)):
        buffer[:] = rows
        ica.partial_fit(buffer)
        assert (ica.components_ is components) == (index < 39)
    assert si_sdr(scene.sources, ica.transform(scene.data)) > 15


def test_a_longer_window_is_cleaner_on_a_steady_mixture():
    scene, results = real_mixture(6000, n_sources=4), []
    for window in ["auto", 6000]:
        ica = ConstrainedNcFastICA(window=window)
        for X in np.split(scene.data, 12):
            ica.partial_fit(X)
        results.append(si_sdr(scene.sources, ica.transform(scene.data)))
    assert results[1] > results[0] + 5


def test_silent_and_bad_blocks_leave_the_state_alone():
    X = block(0).data
    ica = ConstrainedNcFastICA().partial_fit(X)
    state = pickle.dumps(ica)
    ica.partial_fit(0 * X)
    for bad in [X * np.nan, X[:, :3], X.real, 0 * X + 1]:
        with pytest.raises(ValueError, match=r"NaN|features|complex|no signal"):
            ica.partial_fit(bad)
    assert pickle.dumps(ica) == state
