"""The manual's recipe for MNE, run as it is printed."""

from pathlib import Path
from textwrap import dedent

import numpy as np
import pytest
from numpy.testing import assert_allclose

from sklearn_cbss.metrics import si_sdr

from ..scenes import real_mixture

mne = pytest.importorskip("mne")


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore:.*high-pass:RuntimeWarning")
def test_the_recipe_removes_the_artefact_through_mnes_own_methods():
    scene = real_mixture(5000, n_sources=8)
    artefact = np.outer(scene.sources[:, 3], scene.mixing[:, 3])
    lead = scene.sources[:, 3] + np.random.default_rng(0).standard_normal(5000)
    info = mne.create_info([*"abcdefgh", "EOG"], 128, ["eeg"] * 8 + ["eog"])
    raw = mne.io.RawArray(1e-5 * np.column_stack([scene.data, lead]).T, info)
    page = (Path(__file__).parents[2] / "doc/guide/biosignals.rst").read_text(encoding="utf-8")
    names = {"raw": raw}
    exec(dedent(page.split(".. code-block:: python")[1].split("\n\nMNE's")[0]), names)

    assert si_sdr(scene.sources[:, 3], names["ica"].get_sources(raw).get_data()[0]) > 15
    removed = raw.get_data("eeg") - names["cleaned"].get_data("eeg")
    assert si_sdr(artefact.ravel(), removed.T.ravel()) > 15
    kept = names["ica"].apply(raw.copy(), exclude=[])
    assert_allclose(kept.get_data(), raw.get_data(), atol=1e-15)
