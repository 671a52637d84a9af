import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.decomposition import PCA, FastICA
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from sklearn_cbss import STFT, AuxIVA, NcFastICA, Whitening
from sklearn_cbss.metrics import (
    amari_index,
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
        assert first > -0.2
    wrapped.components_[256:] = wrapped.components_[256:, ::-1].copy()
    assert make_amari_scorer()(wrapped, scene.data, scene.sources) < -0.4


def test_the_scorer_says_what_it_lacks():
    scene = real_mixture()
    ica = NcFastICA(random_state=0).fit(scene.data)
    with pytest.raises(ValueError, match="pass the sources as y"):
        make_amari_scorer()(ica, scene.data)
    with pytest.raises(ValueError, match="3 channels"):
        make_amari_scorer(np.ones((4, 3)))(ica, scene.data)
