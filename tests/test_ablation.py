"""Stages whose worth shows only in the result: each is compared with a run that lacks it."""

from unittest.mock import patch

import numpy as np
import pytest

from sklearn_cbss import STFT, AuxIVA, ConstrainedNcFastICA
from sklearn_cbss.ica.likelihood import Likelihood
from sklearn_cbss.iva import start
from sklearn_cbss.metrics import si_sdr

from .scenes import audio, conversation, real_mixture, room, separator


def without(name, replacement):
    return patch(f"sklearn_cbss.{name}", replacement)


_full = {}


def earned(name, replacement, make, scenes):
    def mean_ratio():
        return np.mean([si_sdr(s.sources, make().fit_transform(s.data)) for s in scenes])

    key = repr(make()), *map(id, scenes)  # scenes are cached, and several stages share them
    full = _full[key] = _full.get(key) or mean_ratio()
    with without(name, replacement):
        return full - mean_ratio()


def aligned_once(mixture, energies, rule, report, align):
    return align(start.envelope_start(mixture, energies, rule, report))


def no_echo(power, n_sources):
    return np.tile(np.eye(n_sources, power.shape[1]), (len(power), 1, 1))


def first(*arguments):
    return arguments[0]


@pytest.mark.parametrize(
    ("name", "replacement", "least"),
    [
        ("iva.separation.aligned_start", aligned_once, 0.3),
        ("iva.envelopes._apart_from", first, 0.1),
    ],
)
def test_the_start_in_heavy_noise(name, replacement, least):
    scenes = [room(3, snr=5, seed=seed) for seed in range(6)]
    assert earned(name, replacement, separator, scenes) > least


def test_aligning_again_after_a_full_band_model():
    scenes = [room(3, duration=3, rt60=0.1, seed=seed) for seed in range(6)]
    laplace = separator(source_model="laplace")
    assert earned("iva.separation._drifts", lambda model: False, lambda: laplace, scenes) > 0.3


def test_the_return_of_echo():
    scenes = [room(2, 4, rt60=0.3)]
    assert earned("iva.selection.echo_returns", no_echo, lambda: separator(2), scenes) > 1.5


TALKS = [(conversation, (3, 2), {}), (conversation, (3, 4), {})]
CROWDS = [(room, (3, 2), {"rt60": 0.3})]


@pytest.mark.parametrize(
    ("name", "replacement", "kinds", "least"),
    [
        ("masking.model.PRIOR_FRAMES", 1e4, TALKS, 0.2),
        ("masking.wiener.smoothed", lambda values, _: 1 * values, TALKS, 0.1),
        ("masking.wiener._corrections", lambda *_: 1, TALKS, 0.2),
        ("audio.by_turns.OVERLAPPED", 1, TALKS, 0.2),
        ("audio.separation.N_ITER", 0, TALKS, 0.2),
        ("audio.separation.N_CROWDED_ITER", 1, CROWDS, 0.2),
        ("audio.separation.CROWDED", 1, [(room, (2, 2), {"rt60": 0.3})], 1),
        ("diarization.decoding.HIDDEN", 0, [(room, (1, 4), {"rt60": 0.3, "snr": -5})], 0.2),
    ],
)
def test_the_stages_of_a_recording(name, replacement, kinds, least):
    scenes = [make(*shape, seed, **options) for make, shape, options in kinds for seed in range(3)]
    count = scenes[0].sources.shape[1]
    assert earned(name, replacement, lambda: audio(count), scenes) > least


def test_the_envelopes_are_learnt_from_a_few_strong_bins():
    with patch.object(start, "minimize", wraps=start.minimize) as minimize:
        AuxIVA().fit(STFT(4096).fit_transform(room().data))
    assert minimize.call_args_list[0].args[0].n_bins < 2049 / 4


def test_the_warm_up_saves_passes_of_the_likelihood():
    def n_passes():
        with patch.object(Likelihood, "_pass", autospec=True, side_effect=Likelihood._pass) as spy:
            ConstrainedNcFastICA().fit(real_mixture(5000, 16).data)
        return spy.call_count

    full = n_passes()
    with without("ica.descent.N_WARM_UP_STEPS", 0):
        assert n_passes() > 1.5 * full


def test_a_second_sweep_among_many_channels():
    scenes = [room(7, snr=15, duration=8, seed=seed) for seed in range(3)]
    assert earned("iva.updates.MAX_SINGLE_SWEEP_CHANNELS", 99, separator, scenes) > 0.3
