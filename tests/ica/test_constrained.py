import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.pipeline import make_pipeline

from sklearn_cbss import ConstrainedNcFastICA, NcFastICA, Whitening, beamform
from sklearn_cbss.datasets import make_array_signals, make_fm_mixture, make_noncircular_mixture
from sklearn_cbss.metrics import amari_index, si_sdr

from ..scenes import complex_normal, real_mixture
from . import naive

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def mean_amari_index(make_scene, make_ica):
    scenes = [make_scene(random_state=seed) for seed in range(20)]
    fits = [make_ica(scene).fit(scene.data) for scene in scenes]
    return np.mean([amari_index(f.components_ @ s.mixing) for f, s in zip(fits, scenes)]), fits


def test_first_simulation_with_the_defaults():
    index, fits = mean_amari_index(
        make_noncircular_mixture, lambda s: ConstrainedNcFastICA(references=s.references)
    )
    assert index < 0.033
    assert all(fit.converged_ and (fit.similarity_ > 0.1).all() for fit in fits)


def noisy(references):
    rng = np.random.default_rng(abs(hash(references[0, 0])))
    return references + np.sqrt(0.05) * complex_normal(rng, *references.shape)


@pytest.mark.parametrize(
    ("make_ica", "bound"),
    [
        (lambda s: NcFastICA(fun="sqrt", random_state=0), 0.20),
        (lambda s: ConstrainedNcFastICA(references=s.references, algorithm="parallel"), 0.115),
        (lambda s: ConstrainedNcFastICA(), 0.07),
        (lambda s: ConstrainedNcFastICA(references=noisy(s.references)), 0.055),
    ],
    ids=["ncFastICA", "fixed point", "blind likelihood", "noisy references"],
)
def test_first_simulation(make_ica, bound):
    assert mean_amari_index(make_noncircular_mixture, make_ica)[0] < bound


def test_second_simulation():
    papers, ours = (
        mean_amari_index(
            make_fm_mixture, lambda s, o=o: ConstrainedNcFastICA(3, references=s.references, **o)
        )[0]
        for o in ({"algorithm": "parallel", "rho": 0.95}, {})
    )
    assert ours < 1.02 * papers < 0.11


def test_the_papers_rule_equals_the_plain_equations():
    scene = make_noncircular_mixture(random_state=0)
    whitening = Whitening().fit(scene.data)
    r = (whitening.components_ @ scene.references).T
    r /= np.linalg.norm(r, axis=1, keepdims=True)
    start = np.linalg.qr(np.vstack([r, np.eye(8)[2:]]).T)[0]
    start[:, :2] = r.T
    x = whitening.transform(scene.data).T
    expected = naive.fixed_point(x, start, 12, r).conj().T @ x
    ica = ConstrainedNcFastICA(
        references=scene.references, algorithm="parallel", w_init=np.eye(8), max_iter=12, tol=0
    )
    assert_allclose(abs(ica.fit_transform(scene.data)), abs(expected.T), atol=1e-7)


@pytest.mark.parametrize("kind", ["vectors", "signals"])
@pytest.mark.parametrize("algorithm", ["likelihood", "parallel", "deflation"])
@pytest.mark.parametrize("scene", [real_mixture(), make_array_signals(random_state=0)])
def test_reference_k_gives_output_k(scene, algorithm, kind):
    ica = ConstrainedNcFastICA(3, algorithm=algorithm, rho=[0.8, 0.5], gamma=[3, 1])
    if kind == "vectors":
        Y = ica.set_params(references=7 * scene.mixing[:, [2, 0]]).fit_transform(scene.data)
    else:
        Y = ica.fit_transform(scene.data, reference_signals=scene.sources[:, [2, 0]])
    assert si_sdr(scene.sources[:, 2], Y[:, 0]) > 20
    assert si_sdr(scene.sources[:, 0], Y[:, 1]) > 20
    assert (ica.similarity_ > 0.95).all()
    assert_allclose(Y.var(0), 1)
    if algorithm == "likelihood":
        assert np.vdot(scene.sources[:, 2], Y[:, 0]).real > 0.9 * len(Y)


@pytest.mark.parametrize("gamma", [0.1, 3])
@pytest.mark.parametrize("fun", ["log", "sqrt", "cube"])
def test_a_rough_reference_keeps_its_own_source(fun, gamma):
    scene = make_noncircular_mixture(3000, random_state=0)
    rough = scene.references + 0.2 * complex_normal(np.random.default_rng(0), 8, 2)
    ica = ConstrainedNcFastICA(references=rough, fun=fun, gamma=gamma).fit(scene.data)
    assert abs(ica.components_ @ scene.mixing).argmax(1)[:2].tolist() == [2, 6]


def test_rho_is_a_hard_floor():
    scene = make_noncircular_mixture(random_state=1)
    free, held = (
        ConstrainedNcFastICA(references=noisy(scene.references), rho=rho).fit(scene.data)
        for rho in (0.1, 0.99)
    )
    assert free.similarity_.min() < 0.99 < held.similarity_.min()
    assert held.converged_


def test_a_short_pilot_finds_a_signal_beside_a_jammer():
    scene = make_array_signals(
        modulations=["noise", "qpsk", "qpsk"], powers=[100, 1, 1], random_state=0
    )
    pilot = np.where(np.arange(1000) < 32, scene.sources[:, 2], np.nan)
    Y = ConstrainedNcFastICA(3).fit_transform(scene.data, reference_signals=pilot)
    assert si_sdr(scene.sources[:, 2], Y[:, 0]) > 23


def test_steering_vectors_after_whitening_are_refused_and_beams_work():
    scene = make_array_signals(n_sensors=3, random_state=0)
    vector = scene.mixing[:, 1]
    with pytest.raises(ValueError, match=r"already white.*beamform"):
        make_pipeline(Whitening(), ConstrainedNcFastICA(references=vector)).fit(scene.data)
    beam = beamform(scene.data, vector)
    assert_allclose(beam[:, 0], scene.sources[:, 1], atol=0.25)
    pipeline = make_pipeline(Whitening(), ConstrainedNcFastICA())
    Y = pipeline.fit_transform(scene.data, constrainedncfastica__reference_signals=beam)
    assert si_sdr(scene.sources[:, 1], Y[:, 0]) > 20


SCENE = real_mixture(n_sources=3, n_features=5)
A, S = SCENE.mixing, SCENE.sources


@pytest.mark.parametrize(
    ("options", "signals", "message"),
    [
        ({"references": A[:, :2] * [1, 0]}, None, "vector 1 is zero"),
        ({"references": A[:, [0, 1, 0]]}, None, "Entry 2 of references is collinear"),
        ({"references": A[:, [0, 1, 2, 0]]}, None, "Too many references: 4 for 3"),
        ({"references": np.ones(4)}, None, "one entry per feature"),
        (
            {"references": np.linalg.svd(A)[0][:, -1]},
            None,
            "vector 0 lies outside the kept subspace",
        ),
        ({"references": 1j * A[:, 0]}, None, "complex but X is real"),
        ({"references": A[:, 0], "rho": [0.5, 0.5]}, None, "one for each of the 1"),
        ({"references": A[:, 0], "rho": 1.5}, None, "rho == 1.5, must be <= 1"),
        ({"references": A[:, 0], "gamma": -1}, None, "gamma == -1, must be >= 0"),
        ({"references": A[:, 0]}, S[:, 0], "not both"),
        ({}, S[:100], "has length 100"),
        ({}, S * [1, 0, 1], "signal 1 is zero or constant"),
        ({}, S[:, [0, 0]], "Entry 1 of reference_signals is collinear"),
        ({}, np.where(np.arange(2000) < 2, S[:, 0], np.nan), "2 known samples"),
        ({"fun": "adaptive", "algorithm": "parallel"}, None, "needs algorithm"),
    ],
)
def test_bad_references_say_which_and_why(options, signals, message):
    with pytest.raises(ValueError, match=message):
        ConstrainedNcFastICA(3, **options).fit(SCENE.data, reference_signals=signals)


@pytest.mark.parametrize("algorithm", ["likelihood", "parallel"])
def test_gamma_sets_how_hard_a_reference_pulls(algorithm):
    scene = make_noncircular_mixture(random_state=0)
    rough = scene.references + np.random.default_rng(0).normal(0, 0.1, scene.references.shape)
    ica = ConstrainedNcFastICA(references=rough, algorithm=algorithm, max_iter=50, tol=0)
    ica.set_params(rho=0.999 if algorithm == "parallel" else 0)
    weak, strong = (ica.set_params(gamma=g).fit(scene.data).similarity_ for g in (0, 30))
    assert (strong > weak).all()
