import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.signal import ShortTimeFFT

from sklearn_cbss import STFT

from ..scenes import complex_normal


@pytest.mark.parametrize("is_complex", [False, True])
@pytest.mark.parametrize(("n_fft", "hop"), [(64, 16), (63, 20), (64, 48), (512, 128)])
def test_agrees_with_scipy_both_ways(n_fft, hop, is_complex):
    rng = np.random.default_rng(0)
    X = complex_normal(rng, 40_000, 2) if is_complex else rng.standard_normal((40_000, 2))
    mode = "twosided" if is_complex else "onesided"
    oracle = ShortTimeFFT.from_window(
        "hamming", 1, n_fft, n_fft - hop, fft_mode=mode, phase_shift=None
    )
    stft = STFT(n_fft, hop_length=hop, window="hamming")
    spectra = stft.fit_transform(X)
    assert_allclose(spectra, oracle.stft(X.T).T, atol=1e-10)
    changed = spectra * rng.standard_normal(spectra.shape)
    expected = oracle.istft(changed.T, k1=len(X)).T
    assert_allclose(stft.inverse_transform(changed, n_samples=len(X)), expected, atol=1e-10)


@pytest.mark.parametrize("seed", range(40))
def test_the_round_trip_is_exact_for_any_layout(seed):
    rng = np.random.default_rng(seed)
    n_fft = int(rng.integers(4, 200))
    hop, n_samples = int(rng.integers(1, n_fft)), int(rng.choice([1, 2, 50, 3000]))
    dtype = np.dtype(rng.choice(list("fdFD")))
    X = complex_normal(rng, 3000, 3)
    X = (X if dtype.kind == "c" else X.real).astype(dtype)
    stft = STFT(n_fft, hop_length=hop, window=rng.uniform(0.5, 1, n_fft)).fit(X)
    spectra = stft.transform(X[:n_samples])
    restored = stft.inverse_transform(spectra, n_samples=n_samples)
    assert (restored.dtype, spectra.real.dtype) == (dtype, X.real.dtype)
    assert_allclose(restored, X[:n_samples], atol=200 * np.finfo(dtype).eps)
    assert n_samples <= len(stft.inverse_transform(spectra)) < n_samples + hop


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_fft": 64, "hop_length": 64}, "no inverse exists"),
        ({"n_fft": 64, "hop_length": 65}, "hop_length"),
        ({"n_fft": 2**30}, "n_fft"),
        ({"n_fft": 64, "window": np.ones(5)}, "window"),
    ],
)
def test_bad_layouts_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        STFT(**options).fit(np.ones((100, 2)))


def test_input_that_does_not_match_the_fit_is_refused():
    stft = STFT(16).fit(np.ones((100, 2)))
    with pytest.raises(ValueError, match="complex"):
        stft.transform(np.ones((100, 2), complex))
    with pytest.raises(ValueError, match="9 bins"):
        stft.inverse_transform(np.ones((30, 8, 2)))
    with pytest.raises(ValueError, match="n_samples"):
        stft.inverse_transform(np.ones((30, 9, 2)), n_samples=1000)
