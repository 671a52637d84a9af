import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from threadpoolctl import threadpool_limits

from sklearn_cbss import IPA, STFT, AuxIVA
from sklearn_cbss.iva import NMF
from sklearn_cbss.metrics import amari_index, si_sdr

from ..scenes import MODELS, TEXTBOOK, room, separator, vector_mixture


@pytest.mark.parametrize("reference", [0, 2])
def test_outputs_are_a_linear_filter_and_add_up_to_the_reference(reference):
    X = vector_mixture(3).data
    iva = AuxIVA(reference_channel=reference).fit(X)
    Y = iva.transform(X)
    assert_allclose(Y, np.einsum("fkm,nfm->nfk", iva.components_, X), atol=1e-10)
    assert_allclose(Y.sum(2), X[..., reference], atol=1e-9)
    assert_allclose(iva.inverse_transform(Y), X, atol=1e-9)
    assert (np.diff((abs(Y) ** 2).sum((0, 1))) <= 0).all()


@pytest.mark.parametrize("model", MODELS)
def test_every_model_separates_without_alignment(model):
    scene = vector_mixture(3, n_bins=100)
    iva = AuxIVA(source_model=model, align=False).fit(scene.data)
    assert amari_index(iva.components_ @ scene.mixing) < 0.04


def test_the_stopping_rule():
    X = vector_mixture(3).data
    iva = AuxIVA(**{**TEXTBOOK, "tol": 1e-4}).fit(X)
    falls = -np.diff(iva.loss_curve_) / 3
    assert iva.converged_
    assert falls[-1] < 1e-4 <= falls[:-1].min()
    assert AuxIVA(max_iter=37, **TEXTBOOK).fit(X).n_iter_ == 37


def test_the_result_depends_on_neither_threads_nor_memory():
    X = STFT(1024).fit_transform(room(4).data)
    expected = AuxIVA().fit(X).components_
    with threadpool_limits(1):
        assert_array_equal(AuxIVA().fit(X).components_, expected)
    iva = AuxIVA(max_iter=3, precision="double", **TEXTBOOK)
    expected = iva.fit_transform(X)
    with config_context(working_memory=1):
        assert_allclose(iva.fit_transform(X), expected, atol=1e-7)


def test_strategy_objects_are_left_untouched():
    model = NMF()
    AuxIVA(update=IPA(), source_model=model).fit(vector_mixture(2).data)
    assert vars(model) == vars(NMF())


def test_spare_microphones_improve_the_result():
    scene = room(2, 16, snr=15)
    two, four, sixteen = (
        si_sdr(scene.sources, separator(2).fit_transform(scene.data[:, channels]))
        for channels in ([0, 8], [0, 4, 8, 12], slice(None))
    )
    assert two + 1 < four < sixteen - 1


@pytest.mark.parametrize("snr", [5, 15])
def test_one_talker_comes_out_cleaner_than_at_the_microphone(snr):
    scene = room(1, 4, snr=snr)
    assert si_sdr(scene.sources, separator(1).fit_transform(scene.data)) > snr + 2


def test_one_talker_is_extracted_from_three():
    scene = room(3, 4)
    output = separator(1).fit_transform(scene.data)
    assert si_sdr(scene.sources, output, average=False).max() > 12


@pytest.mark.parametrize(
    "bad",
    [
        {"update": "newton"},
        {"update": IPA},
        {"source_model": "cauchy"},
        {"n_components": 4},
        {"n_components": 0},
        {"max_iter": 0},
        {"tol": -1},
        {"align": "yes"},
        {"precision": "half"},
        {"reference_channel": 3},
        {"callback": 1},
    ],
)
def test_bad_parameters_are_named(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        AuxIVA(**bad).fit(vector_mixture(3).data)
