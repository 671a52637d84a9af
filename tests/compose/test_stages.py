"""Any stage gives the same through `SpectralSeparator` as on the whole spectrogram."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.ndimage import uniform_filter1d
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline

from sklearn_cbss import STFT, AuxIVA, SpectralSeparator, Whitening
from sklearn_cbss.compose import StageTags
from sklearn_cbss.metrics import make_amari_scorer, si_sdr_scorer

from ..scenes import room, separator

SCENE = room(duration=20)


class Echo(TransformerMixin, BaseEstimator):
    """It learns from neighbouring frames, and adds the mean of five."""

    def fit(self, X, y=None):
        self.correlation_ = abs(np.vdot(X[1:], X[:-1]) / np.vdot(X, X))
        self.n_frames_ = len(X)
        return self

    def transform(self, X):
        return X + self.correlation_ * uniform_filter1d(X, 5, axis=0, origin=1, mode="constant")


class DeclaredEcho(Echo):
    def __sklearn_tags__(self):
        return StageTags.extending(super().__sklearn_tags__(), context=(3, 1))


@pytest.mark.parametrize(
    ("stage", "max_frames"),
    [
        (Echo(), 100),
        (make_pipeline(Echo(), AuxIVA()), 100),
        (DeclaredEcho(), 2048),
        (make_pipeline(DeclaredEcho(), "passthrough", Whitening(), DeclaredEcho(), AuxIVA()), 2048),
    ],
    ids=["undeclared", "undeclared step", "declared", "declared steps"],
)
def test_a_stage_with_memory(stage, max_frames):
    X, stft = SCENE.data, STFT(1024).fit(SCENE.data)
    expected = stft.inverse_transform(clone(stage).fit_transform(stft.transform(X)), len(X))
    estimator = SpectralSeparator(stage, stft=STFT(1024), max_frames=max_frames)
    assert_allclose(estimator.fit_transform(X), expected, atol=1e-6)
    blocks = np.array_split(X, 23)
    streamed = np.vstack(list(estimator.fit_blocks(blocks).transform_blocks(blocks)))
    assert_allclose(streamed, expected, atol=1e-6)


def test_a_long_recording_reaches_a_declared_stage_in_runs_of_frames():
    whole, runs = (
        SpectralSeparator(DeclaredEcho(), stft=STFT(128), max_frames=n).fit(SCENE.data).separator_
        for n in (10_000, 1000)
    )
    assert 400 < runs.n_frames_ <= 1000
    assert runs.correlation_ == pytest.approx(whole.correlation_, abs=0.1)


@pytest.mark.parametrize("estimator", [separator(), make_pipeline(STFT(1024), AuxIVA())], ids=repr)
@pytest.mark.parametrize("scorer", [make_amari_scorer(), si_sdr_scorer])
def test_a_frozen_separator_scores_the_same(estimator, scorer):
    X, y = room().data, room().sources
    fitted = clone(estimator).fit(X)
    assert scorer(FrozenEstimator(fitted), X, y) == scorer(fitted, X, y)


def test_frozen_parts_are_not_fitted_again():
    fitted = separator().fit(room().data)
    frozen = SpectralSeparator(
        FrozenEstimator(fitted.separator_), stft=FrozenEstimator(fitted.stft_)
    )
    X = room(seed=1).data
    assert_allclose(frozen.fit_transform(X), fitted.transform(X))


def test_set_output_passes_through_spectra():
    X = pd.DataFrame(room().data, columns=["left", "right"])
    flat = make_pipeline(STFT(1024), Whitening(), AuxIVA()).set_output(transform="pandas")
    assert flat.fit_transform(X).ndim == 3
    wrapped = SpectralSeparator(flat[1:], stft=flat[0]).set_output(transform="pandas")
    assert wrapped.fit_transform(X).shape == X.shape
