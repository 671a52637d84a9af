import numpy as np

from sklearn_cbss.masking.shrinkage import shrinkage

from ..scenes import complex_normal


def test_a_fixed_filter_is_trusted_where_it_is_clean_but_not_at_the_top_alone():
    rng, bins = np.random.default_rng(0), np.arange(480)[:, None, None]
    sources = complex_normal(rng, 480, 2, 100) * (np.arange(100) // 50 == np.c_[:2])
    is_clean = ((bins >= 80) & (bins < 160)) | (bins >= 320)
    rough = sources + np.where(is_clean, 1e-3, 0.3) * sources[:, ::-1]
    kept = shrinkage(sources.sum(1, keepdims=True), rough, rough + 0.2 * sources)
    assert kept[120].max() < 0.1
    assert kept[[50, 240, 400]].min() > 0.9
