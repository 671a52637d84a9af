"""PyTorch and CuPy arrays. scikit-learn dispatches only if SCIPY_ARRAY_API=1 is set at start."""

import os

import numpy as np
import pytest
from sklearn import config_context
from sklearn.base import clone

from sklearn_cbss import (
    STFT,
    WPE,
    AudioSeparator,
    AuxIVA,
    ConstrainedNcFastICA,
    NcFastICA,
    SpatialMixture,
    Whitening,
)
from sklearn_cbss._arrays import to_host
from sklearn_cbss.datasets import make_array_signals
from sklearn_cbss.iva.statistics import MANY_CHANNELS

from .scenes import MODELS, RULES, real_mixture, room, separator, vector_mixture

pytestmark = pytest.mark.skipif(
    os.environ.get("SCIPY_ARRAY_API") != "1", reason="SCIPY_ARRAY_API=1"
)

REAL, ARRAY, SPECTRA = (
    real_mixture(),
    make_array_signals(random_state=0),
    vector_mixture(4, 21).data,
)
STEADY = {"max_iter": 4, "tol": 0}
CASES = [
    (STFT(64), REAL.data),
    (STFT(63), ARRAY.data),
    (Whitening(2), REAL.data),
    (Whitening(), SPECTRA),
    *((AuxIVA(update=rule, **STEADY), SPECTRA) for rule in RULES),
    *((AuxIVA(2, source_model=model, **STEADY), SPECTRA) for model in MODELS),
    (
        AuxIVA(update="iss", source_model="laplace", align=False, **STEADY),
        vector_mixture(MANY_CHANNELS).data,
    ),
    (SpatialMixture(3), STFT(256).fit_transform(room(3, 2, duration=3).data)),
    (WPE(3), SPECTRA),
    (AudioSeparator(sample_rate=8000), room(duration=3).data),
    (separator(**STEADY), room(duration=3).data),
    *((NcFastICA(fun=fun, random_state=0), REAL.data) for fun in ["logcosh", "exp", "cube"]),
    (NcFastICA(3, algorithm="deflation", random_state=0), ARRAY.data),
    (ConstrainedNcFastICA(3, references=ARRAY.mixing[:, 1]), ARRAY.data),
    (ConstrainedNcFastICA(fun="sqrt"), REAL.data),
    (ConstrainedNcFastICA("auto"), ARRAY.data),
    (NcFastICA(3, random_state=0), real_mixture(200, 3, 500).data),
]


@pytest.fixture(params=["torch-cpu", "torch-cuda", "cupy"])
def place(request):
    library, _, device = request.param.partition("-")
    xp = pytest.importorskip(library)
    if device == "cuda" and not xp.cuda.is_available():
        pytest.skip("no GPU")
    return lambda X: xp.asarray(X.copy(), **({"device": device} if device else {}))


@pytest.mark.parametrize("single", [False, True])
@pytest.mark.parametrize(("estimator", "X"), CASES, ids=[repr(case[0]) for case in CASES])
def test_results_equal_numpys_and_stay_on_the_device(estimator, X, single, place):
    X = X.astype(X.dtype.char.replace("d", "f").replace("D", "F")) if single else X
    on_host = clone(estimator)
    expected, placed = on_host.fit_transform(X), place(X)
    with config_context(array_api_dispatch=True):
        fitted = clone(estimator).fit(placed)
        Y = fitted.transform(placed)
        restored = fitted.inverse_transform(Y)
    for result in (Y, restored, getattr(fitted, "components_", Y)):
        assert (type(result), result.device) == (type(placed), placed.device)
    for result, wanted in [(Y, expected), (restored, on_host.inverse_transform(expected))]:
        assert to_host(result).dtype == wanted.dtype
        assert np.linalg.norm(to_host(result) - wanted) < 2e-3 * np.linalg.norm(wanted)


def test_reference_signals_and_scores_on_the_device(place):
    with config_context(array_api_dispatch=True):
        X = place(REAL.data)
        ica = ConstrainedNcFastICA().fit(X, reference_signals=place(REAL.sources[:, 1]))
        assert ica.similarity_[0] > 0.99
        assert ica.partial_fit(X[:150]).partial_fit(X[150:300]).score(X) > 0


def test_without_dispatch_the_result_is_numpy(place):
    assert isinstance(Whitening().fit_transform(place(REAL.data)), np.ndarray)
