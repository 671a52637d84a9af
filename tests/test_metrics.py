import numpy as np
import pytest
from numpy.testing import assert_allclose
from pyannote.core import Annotation, Segment
from pyannote.metrics.diarization import DiarizationErrorRate
from sklearn.decomposition import PCA, FastICA
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from sklearn_cbss import STFT, AuxIVA, ConstrainedNcFastICA, NcFastICA, Whitening
from sklearn_cbss.metrics import (
    amari_index,
    component_stability,
    diarization_error,
    make_amari_scorer,
    match_sources,
    si_sdr,
    si_sdr_scorer,
    si_sir,
    si_sir_scorer,
)

from .scenes import complex_normal, real_mixture, room, separator, vector_mixture


def test_amari_index_by_hand():
    assert amari_index([[0, 3j, 0], [0, 0, -1], [2, 0, 0]]) == 0
    assert amari_index([[1, 0.5], [0, 2]]) == pytest.approx((0.5 + 0.25) / 4)
    assert amari_index([[1, 0], [0.5, 0.5], [0, 1]]) == 0
    assert amari_index([[1, 0], [0, 0]]) == 0.5


@pytest.mark.parametrize("is_complex", [False, True])
def test_ratios_of_known_leakage_and_noise(is_complex):
    basis = complex_normal(np.random.default_rng(0), 100, 3)
    basis = np.linalg.qr(basis if is_complex else basis.real)[0]
    sources, gain = basis[:, :2], 3j if is_complex else -3
    estimates = gain * basis @ [[0.1, 1], [1, 0.01], [0.1, 0]]
    assert_allclose(si_sir(sources, estimates, average=False), [40, 20])
    assert_allclose(si_sdr(sources, estimates, average=False), [40, 20 - 10 * np.log10(2)])
    assert si_sdr(sources[:, 0], estimates[:, 1]) == pytest.approx(40)
    assert si_sdr(sources, estimates[:, 1]) == pytest.approx(0, abs=1e-6)
    assert_allclose(match_sources(sources, gain * sources[:, ::-1]), sources)


def test_ratios_refuse_what_has_none():
    with pytest.raises(ValueError, match="same length"):
        si_sdr(np.ones(5), np.ones(6))
    with pytest.raises(ValueError, match="silent"):
        si_sir(np.zeros(5), np.ones(5))
    with pytest.raises(ValueError, match="n_samples, n_signals"):
        si_sdr(np.ones((2, 50)), np.ones((2, 50)))


@pytest.mark.parametrize(
    "steps",
    [[NcFastICA], [StandardScaler, FastICA], [PCA, Whitening, NcFastICA, StandardScaler]],
)
def test_the_scorer_sees_through_any_linear_pipeline(steps):
    scene = real_mixture()
    X = scene.data + 50
    pipeline = make_pipeline(*(step() for step in steps)).fit(X)
    P = (pipeline.transform(scene.mixing.T) - pipeline.transform(np.zeros((3, 3)))).T
    expected = -amari_index(P / np.linalg.norm(P, axis=1, keepdims=True))
    assert make_amari_scorer(scene.mixing)(pipeline, X) == pytest.approx(expected)
    assert make_amari_scorer()(pipeline, X, scene.sources) == pytest.approx(expected, abs=1e-3)
    assert si_sdr_scorer(pipeline, X, scene.sources) > 20


@pytest.mark.parametrize("truth", ["mixing", "sources"])
def test_the_scorer_punishes_swapped_bins_and_missing_outputs(truth):
    scene = vector_mixture(3)
    scorer = make_amari_scorer(scene.mixing if truth == "mixing" else None)
    iva = AuxIVA().fit(scene.data)
    assert scorer(iva, scene.data, scene.sources) > -0.03
    dropped = make_pipeline(iva, FunctionTransformer(lambda Y: Y[..., :2]))
    assert scorer(dropped, scene.data, scene.sources) < -0.25
    iva.components_[6:] = iva.components_[6:, [1, 2, 0]]
    assert scorer(iva, scene.data, scene.sources) < -0.4


def test_waveforms_score_alike_in_every_wrapping():
    scene = room()
    flat = make_pipeline(STFT(1024), Whitening(), AuxIVA()).fit(scene.data)
    wrapped = separator().fit(scene.data)
    per_bin = np.fft.rfft(scene.responses, 2048, axis=0)
    for scorer in [make_amari_scorer(), make_amari_scorer(per_bin), si_sdr_scorer, si_sir_scorer]:
        first, second = (scorer(e, scene.data, scene.sources) for e in (flat, wrapped))
        assert first == pytest.approx(second, rel=0.1)
        assert first > -0.3
    wrapped.components_[256:] = wrapped.components_[256:, ::-1].copy()
    assert make_amari_scorer()(wrapped, scene.data, scene.sources) < -0.4


@pytest.mark.parametrize("kind", ["vectors", "signals"])
@pytest.mark.parametrize("source", [0, 2])
def test_with_references_the_order_counts(kind, source):
    scene = real_mixture(n_features=5)
    X = scene.data + 0.01 * np.random.default_rng(0).standard_normal(scene.data.shape)
    if kind == "vectors":
        ica = ConstrainedNcFastICA(references=scene.mixing[:, source] + 0.1)
        estimator = ica.fit(X)
    else:
        estimator = make_pipeline(PCA(4), "passthrough", ica := ConstrainedNcFastICA())
        estimator.fit(X, constrainedncfastica__reference_signals=scene.sources[:, source])
    scorers = [make_amari_scorer(scene.mixing), make_amari_scorer(), si_sdr_scorer, si_sir_scorer]

    def scores(*order):
        ica.components_[:3] = ica.components_[list(order)]
        return np.array([scorer(estimator, X, scene.sources) for scorer in scorers])

    right = scores(0, 1, 2)
    assert (right > [-0.05, -0.05, 20, 20]).all()
    assert_allclose(scores(0, 2, 1), right)
    assert (scores(1, 0, 2) < [-0.3, -0.3, 15, 15]).all()


def test_wanted_sources_must_be_at_their_outputs():
    assert amari_index(np.eye(3)[[2, 0, 1]], wanted=[2]) == 0
    assert amari_index([[0, 1e-3], [1, 0], [0, 1]], wanted=[0]) > 0.5
    assert si_sdr(np.eye(3)[:, :2], np.eye(3)[:, [1, 0]], wanted=[0]) < -100
    with pytest.raises(ValueError, match="different sources"):
        amari_index(np.eye(3), wanted=[1, 1])


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_stability_tells_sources_from_chance_whatever_the_jobs():
    rng = np.random.default_rng(0)
    sources = np.hstack([rng.laplace(size=(3000, 3)), rng.standard_normal((3000, 5))])
    X = sources @ rng.standard_normal((8, 8))
    pipeline = make_pipeline(StandardScaler(), NcFastICA(random_state=0)).fit(X)
    outputs = pipeline.transform(X)
    serial, parallel = (component_stability(pipeline, X, n_jobs=n, random_state=0) for n in (1, 2))
    is_source = abs(np.corrcoef(outputs.T, sources.T)[:8, 8:11]).max(1) > 0.9
    assert serial[is_source].min() > 0.95 > 0.9 > serial[~is_source].max()
    assert_allclose(parallel, serial)
    assert_allclose(pipeline.transform(X), outputs)


def test_stability_passes_on_reference_signals():
    X = np.random.default_rng(0).standard_normal((2000, 5)) @ real_mixture(n_sources=5).mixing
    params = {"reference_signals": X[:, 0]}
    ica = ConstrainedNcFastICA().fit(X, **params)
    assert component_stability(ica, X, n_restarts=3, params=params, random_state=0)[0] > 0.99


def test_the_scorer_says_what_it_lacks():
    scene = real_mixture()
    ica = NcFastICA(random_state=0).fit(scene.data)
    with pytest.raises(ValueError, match="pass the sources as y"):
        make_amari_scorer()(ica, scene.data)
    with pytest.raises(ValueError, match="3 channels"):
        make_amari_scorer(np.ones((4, 3)))(ica, scene.data)


@pytest.mark.parametrize(
    ("found", "collar", "parts"),
    [
        ([(0, 6, 1), (4, 10, 0)], 0, [0, 0, 0]),
        ([(0, 10, 0)], 0, [2 / 12, 0, 4 / 12]),
        ([(0, 6, 0), (4, 10, 1), (9, 12, 2)], 0, [0, 3 / 12, 0]),
        ([(0.2, 6, 0), (4, 10.5, 1)], 0.5, [0, 0.25 / 10, 0]),
        ([], 0, [1, 0, 0]),
    ],
)
def test_the_diarization_error_and_its_parts(found, collar, parts):
    result = diarization_error([(0, 6, "a"), (4, 10, "b")], found, collar=collar, parts=True)
    assert_allclose(list(result.values()), [sum(parts), *parts])


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.filterwarnings("ignore:'uem' was approximated")
def test_the_diarization_error_is_pyannotes(seed):
    rng, lists, annotations = np.random.default_rng(seed), [], [Annotation(), Annotation()]
    for annotation in annotations:
        starts, talkers = rng.uniform(0, 60, 20), rng.integers(rng.integers(1, 5), size=20)
        lists.append(list(zip(starts, starts + rng.exponential(3, 20), talkers)))
        for index, (start, end, talker) in enumerate(lists[-1]):
            annotation[Segment(start, end), index] = str(talker)
    theirs = DiarizationErrorRate(seed % 3 / 4)(*annotations, detailed=True)
    parts = [
        theirs[name] / theirs["total"] for name in ("missed detection", "false alarm", "confusion")
    ]
    ours = diarization_error(*lists, collar=seed % 3 / 4, parts=True)
    assert_allclose(list(ours.values()), [sum(parts), *parts], atol=1e-6)
