import numpy as np
import pytest

from sklearn_cbss import STFT, AuxIVA
from sklearn_cbss._linalg import bins_last
from sklearn_cbss.iva.alignment import find_order
from sklearn_cbss.iva.selection import own_sound
from sklearn_cbss.metrics import amari_index, si_sdr

from ..scenes import TEXTBOOK, complex_normal, room, separator, vector_mixture


def share_in_order(sources, mixing, order, **options):
    """Align perfectly separated outputs that come in the given order."""
    demixing = np.eye(order.shape[1], dtype=complex)[order]
    signals = sources.transpose(1, 2, 0) / sources.std(0)[..., None]
    found = find_order(bins_last(demixing), signals, mixing, np.arange(len(order)), **options)
    aligned = np.take_along_axis(order, found, 1)
    return np.unique(aligned, axis=0, return_counts=True)[1].max() / len(order)


def test_swapped_bands_and_single_bins_are_put_back():
    rng = np.random.default_rng(0)
    sources = STFT(1024).fit_transform(room(3).sources)
    order = np.tile([0, 1, 2], (513, 1))
    order[150:], order[330:] = [1, 0, 2], [2, 1, 0]
    order[::9] = rng.permuted(order[::9], axis=1)
    mixing = np.sign(complex_normal(rng, 513, 3, 3)) * sources.std(0)[:, None]
    assert share_in_order(sources, mixing, order) > 0.95


def test_directions_decide_where_envelopes_say_nothing():
    rng = np.random.default_rng(0)
    delays = np.array([[0, 0], [3, -2]])
    mixing = np.exp(-2j * np.pi * np.arange(513)[:, None, None] / 1024 * delays)
    order = np.where(rng.random((513, 1)) < 0.3, [1, 0], [0, 1])
    assert share_in_order(complex_normal(rng, 400, 513, 2), mixing, order) > 0.9


def test_loudness_tells_a_source_from_its_faint_echo():
    rng = np.random.default_rng(0)
    mixing = np.sign(complex_normal(rng, 513, 2, 2)) * [1, 0.05]
    order = np.where(rng.random((513, 1)) < 0.2, [1, 0], [0, 1])
    # Most bins have a common envelope, but every fifth has only its loudness to go by.
    envelopes = np.where(np.arange(513)[:, None] % 5, rng.exponential(size=(400, 1, 2)), 1)
    sources = envelopes * complex_normal(rng, 400, 513, 2)
    assert share_in_order(sources, mixing, order, n_spare=1, by_delays=False) > 0.98


@pytest.mark.parametrize("n_bins", [1, 3, 4, 16, 64, 300])
def test_no_harm_on_few_bins_or_bins_that_are_not_frequencies(n_bins):
    scene = vector_mixture(3, n_bins, n_frames=600, seed=1)
    default, textbook = (
        amari_index(AuxIVA(**options).fit(scene.data).components_ @ scene.mixing)
        for options in ({}, {**TEXTBOOK, "max_iter": 40})
    )
    assert default < textbook + 0.01


def test_the_default_is_ahead_of_the_textbook_in_a_room():
    scenes = [room(3, seed=seed, duration=3, rt60=0.15) for seed in range(3)]
    default, textbook = (
        np.mean([si_sdr(s.sources, separator(**options).fit_transform(s.data)) for s in scenes])
        for options in ({}, {**TEXTBOOK, "max_iter": 20})
    )
    assert default > textbook + 1


def test_steady_noise_has_hardly_any_sound_of_its_own():
    power = np.random.default_rng(0).gamma(2, size=(100, 2, 200)) * np.array([[1], [0.01]])
    assert own_sound(power).sum() < 1e-3 * np.sqrt(power).sum()
