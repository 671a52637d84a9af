"""References as users have them: rough, with spare sensors, and with no count of the sources."""

from unittest.mock import patch

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_cbss import ConstrainedNcFastICA, beamform
from sklearn_cbss.datasets import steering_vectors
from sklearn_cbss.ica.likelihood import Likelihood
from sklearn_cbss.metrics import si_sdr

from ..scenes import antennas, complex_normal, on_average, real_mixture, sinr


def losses(n_components=None, error=2, n_seeds=5, **options):
    scenes = [antennas(seed, **options) for seed in range(n_seeds)]
    guess = steering_vectors(error, len(scenes[0].mixing))
    ica = ConstrainedNcFastICA(n_components, references=guess)
    return np.array([np.diff(sinr(s, ica.fit(s.data).components_[0]))[0] for s in scenes])


@pytest.mark.parametrize("n_components", [None, "auto", 1, 3, 7])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"error": -5},
        {"decibels": (30, 10, 20), "gap": 7},
        {"decibels": (20, 5, 20), "gap": 3, "error": 1},
        {"decibels": (-3, 50, 20)},
        {"decibels": (-15, 30, 20), "n_samples": 1000},
    ],
    ids=["plain", "far off", "the strongest", "a close jammer", "weak", "below the noise"],
)
def test_output_0_is_near_the_optimum(n_components, options):
    assert losses(n_components, n_seeds=3, **options).max() < 1.5


@pytest.mark.parametrize("n_components", [None, 4])
@pytest.mark.parametrize(
    ("options", "most"),
    [({}, 9), ({"n_sensors": 4, "gap": 30}, 7), ({"decibels": (30, 10, 20)}, 16)],
    ids=["plain", "one spare", "the strongest"],
)
def test_a_gaussian_signal_beside_a_gaussian_jammer(n_components, options, most):
    # Only the vector parts them, and 500 samples leave them correlated at -27 dB.
    assert np.median(losses(n_components, wanted="noise", **options)) < most


def test_a_strong_gaussian_signal_is_no_worse_than_by_delay_and_sum():
    guess = steering_vectors(0.5, 8)
    scenes = [antennas(seed, 250, "noise", (30, 10, -20), gap=22) for seed in range(10)]
    rows = [ConstrainedNcFastICA(references=guess).fit(s.data).components_[0] for s in scenes]
    ours = np.median([sinr(scene, row)[0] for scene, row in zip(scenes, rows)])
    assert ours > sinr(scenes[0], guess.conj())[0] - 1


@pytest.mark.parametrize("algorithm", ["likelihood", "parallel"])
@pytest.mark.parametrize("kind", ["vector", "pilot"])
def test_one_output_beside_a_stronger_jammer_is_the_first_of_all(kind, algorithm):
    scene = antennas()
    options = {"references": steering_vectors(2, 8)} if kind == "vector" else {}
    pilot = None if options else np.where(np.arange(500) < 40, scene.sources[:, 0], np.nan)
    one, every = (
        ConstrainedNcFastICA(n, algorithm=algorithm, **options).fit(
            scene.data, reference_signals=pilot
        )
        for n in (1, None)
    )
    assert_allclose(one.components_, every.components_[:1])
    assert_allclose(one.mixing_, every.mixing_[:, :1])
    assert sinr(scene, one.partial_fit(antennas(1).data).components_[0])[0] > 15


def test_outputs_are_assigned_again_if_the_start_was_too_rough():
    with patch("sklearn_cbss.ica.descent.N_WARM_UP_STEPS", 0):
        assert losses(n_seeds=8, decibels=(30, 10, 20), gap=7).max() < 2


def test_a_burst_takes_few_passes():
    scenes = [antennas(seed) for seed in range(5)]
    with patch.object(Likelihood, "_pass", autospec=True, side_effect=Likelihood._pass) as spy:
        for scene in scenes:
            ConstrainedNcFastICA(references=steering_vectors(2, 8)).fit(scene.data)
    assert spy.call_count < 5 * 18


@on_average(above=-0.05, n_seeds=8)
def test_a_pulse_train_does_no_worse_than_least_squares(seed):
    """A faint heart under more sources than there are leads, which no ICA can part."""
    rng, time = np.random.default_rng(seed), np.arange(5000)

    def beats(period, width):
        phases = (time + rng.integers(period)) % period - period / 2
        return np.exp(-((phases / width) ** 2)), phases / width

    (faint, _), (strong, slope) = beats(107, 2), beats(183, 4)
    sources = [faint, 9 * strong, 9 * strong * slope, *rng.laplace(0, 0.1, (5, 5000))]
    X, train = np.transpose(sources) @ rng.standard_normal((8, 4)), 1.0 * (faint > 0.1)
    X -= X.mean(0)
    ours = ConstrainedNcFastICA(1).fit_transform(X, reference_signals=train)
    plain = X @ np.linalg.lstsq(X, train)[0]
    lead = si_sdr(faint - faint.mean(), ours) - si_sdr(faint - faint.mean(), plain)
    assert seed >= 4 or lead > -0.05
    return min(0, lead)


def test_the_noise_follows_the_signals_and_the_inverse_is_exact():
    scene = antennas()
    ica = ConstrainedNcFastICA(references=steering_vectors(2, 8))
    Y = ica.fit_transform(scene.data)
    assert Y.shape == scene.data.shape
    assert_allclose(Y.var(0), 1)
    assert_allclose(ica.inverse_transform(Y), scene.data, atol=1e-9)
    assert_allclose(ica.set_params(n_components="auto").fit_transform(scene.data), Y[:, :3])


@pytest.mark.parametrize("n_sensors", [4, 8])
def test_similarity_is_low_where_no_source_is(n_sensors):
    X = antennas(gap=35, n_sensors=n_sensors).data
    right, wrong = (
        ConstrainedNcFastICA(references=steering_vectors(angle, n_sensors)).fit(X).similarity_[0]
        for angle in (2, -80)
    )
    assert right > 0.9
    assert wrong < 0.4


def test_channels_in_different_units():
    scene, units = real_mixture(), np.array([1e-13, 1e-5, 1e-13])
    for k in range(3):
        ica = ConstrainedNcFastICA(references=(scene.mixing[:, k] + 0.02) * units)
        assert si_sdr(scene.sources[:, k], ica.fit_transform(scene.data * units)[:, 0]) > 20


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("step", [StandardScaler(), PCA(), PCA(3)], ids=repr)
def test_a_step_before_the_references_gives_the_source_or_the_remedy(step, seed):
    scene = real_mixture(n_sources=4, seed=seed)
    X, vector = scene.data * [1, 5, 0.2, 2], scene.mixing[:, 1] * [1, 5, 0.2, 2]
    with pytest.raises(ValueError, match=r"reference_signals=beamform\(X_raw"):
        make_pipeline(step, ConstrainedNcFastICA(references=vector)).fit(X)


@pytest.mark.parametrize("step", [StandardScaler(), PCA()], ids=repr)
def test_vectors_that_went_through_the_step_too_are_accepted(step):
    scene = real_mixture(5000)
    X = step.fit_transform(scene.data)
    vector = np.diff(step.transform(np.array([np.zeros(3), scene.mixing[:, 1]])), axis=0)
    Y = ConstrainedNcFastICA(references=vector).fit_transform(X)
    assert si_sdr(scene.sources[:, 1], Y[:, 0]) > 25


@on_average(above=-1.5, n_seeds=5)
def test_a_rough_beam_names_its_source(seed):
    scene = antennas(seed, decibels=(30, 10, 20), gap=7)
    beam = beamform(scene.data, steering_vectors(-2, 8))
    ica = ConstrainedNcFastICA().fit(scene.data, reference_signals=beam)
    result = -np.diff(sinr(scene, ica.components_[0]))
    assert seed or result > -1.5
    return result


def test_a_pilot_finds_a_signal_below_the_noise():
    scene = antennas(n_samples=4000, decibels=(-15, 30, 20))
    ica = ConstrainedNcFastICA("auto").fit(scene.data, reference_signals=scene.sources[:, 0])
    assert np.diff(sinr(scene, ica.components_[0])) < 0.5


def test_a_pilot_parts_two_gaussians():
    scene = antennas(wanted="noise")
    pilot = scene.sources[:, 0] + complex_normal(np.random.default_rng(0), 500)
    ica = ConstrainedNcFastICA().fit(scene.data, reference_signals=pilot)
    assert sinr(scene, ica.components_[0])[0] > 18


def blinking_eeg():
    """The lead holds more of an ordinary rhythm than of the blinks, as real leads do."""
    rng, time = np.random.default_rng(0), np.arange(8000)
    blinks = np.exp(-(((time[:, None] - rng.uniform(0, 8000, 6)) / 8) ** 2)).sum(1)
    sources = np.column_stack([blinks / blinks.std(), rng.logistic(0, 0.55, (8000, 15))])
    mixing = rng.standard_normal((16, 16)) * np.geomspace(1, 0.01, 16)
    lead = sources[:, :6] @ [0.4, 0.45, 0.3, 0.3, 0.3, 0.3] + 0.5 * rng.standard_normal(8000)
    return sources @ mixing.T, lead, sources[:, 0] - sources[:, 0].mean()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("n_components", [5, 8, 12, None])
def test_a_lead_gives_the_blinks_as_well_as_any_blind_output(n_components, seed):
    X, lead, blinks = blinking_eeg()
    ica = ConstrainedNcFastICA(n_components, random_state=seed)
    blind = si_sdr(blinks, ica.fit_transform(X))
    assert si_sdr(blinks, ica.fit_transform(X, reference_signals=lead)[:, 0]) > blind - 0.5


def test_the_papers_remark_2_holds_a_high_floor_and_then_lets_go():
    scene = real_mixture()
    rough = scene.mixing[:, 0] + 0.3 * scene.mixing[:, 1]
    ica = ConstrainedNcFastICA(references=rough, algorithm="parallel", rho=0.5, initial_rho=0.999)
    assert si_sdr(scene.sources[:, 0], ica.fit_transform(scene.data)[:, 0]) > 20
    assert ica.converged_
    assert ica.n_iter_ > 10
    with pytest.warns(UserWarning, match="did not converge"):
        ica.set_params(max_iter=10, tol=0).fit(scene.data)
    assert ica.similarity_ > 0.98
