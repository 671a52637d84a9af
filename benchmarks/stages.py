"""Each stage, and how to take it out. All stages of an estimator meet the same scenes."""

import time
import warnings
from unittest.mock import patch

import numpy as np

from sklearn_cbss.iva.start import envelope_start
from sklearn_cbss.preprocessing.counting import Floor

from .trials import SUITES


def argument(index):
    return lambda *args, **options: args[index]


def constant(value):
    return lambda *args, **options: value


def no_frames(probe):
    return np.zeros(probe.shape[2], bool)


def no_swaps(groups, nearness):
    return np.tile(np.arange(groups.shape[1]), (len(groups), 1))


def once(mixture, energies, rule, report, align):
    return align(envelope_start(mixture, energies, rule, report))


def no_echo(power, n_sources):
    return np.tile(np.eye(n_sources, power.shape[1]), (len(power), 1, 1))


NONE = np.zeros(0, int)
#: For each suite of scenes and each stage: a name within the package, and what replaces it.
STAGES = {
    "SpectralSeparator": {
        "Start: only the strong bins at first": ("iva.start.N_STRONG_BINS", 10**6),
        "Start: sharpen and align again": ("iva.separation.aligned_start", once),
        "Alignment, all of it": ("iva.separation.align_bins", argument(0)),
        "Alignment: the search for cuts": ("iva.alignment._undo_swaps", no_swaps),
        "Alignment: delays": ("iva.alignment.DELAY_WEIGHT", 0),
        "Alignment: less the mixture's loudness": ("iva.envelopes._apart_from", argument(0)),
        "Alignment after a full-band model": ("iva.separation._drifts", constant(False)),
        "A second sweep of IP2": ("iva.updates.MAX_SINGLE_SWEEP_CHANNELS", 99),
        "Momentum": ("iva.solver.MAX_MOMENTUM", 0),
        "Faint bins count for less": ("iva.mixture.FAINT", 1e-30),
        "Spare outputs": ("iva.separation.n_separated", lambda count: max(count, 2)),
        "The return of echo": ("iva.selection.echo_returns", no_echo),
        "The choice of outputs": ("iva.selection.choose_sources", lambda _, n, k: np.arange(n)),
        "The choice of microphones": ("spatial.microphones.FAR_BETTER", np.inf),
        "Background is not separated": ("iva.separation.ALWAYS_SEPARABLE", 128),
        "Guessing the rate": ("compose.spectral.guess_rate", constant(16000)),
        "Shorter frames for a clip": ("compose.spectral.CLIP_FRAMES", 1e-3),
        "Taking off offsets": ("compose.conditioning.MIN_OFFSET", np.inf),
        "Bridging dropouts": ("compose.conditioning.MAX_REPAIRED_CHANNELS", 0),
        "Health: deaf channels": ("preprocessing.faults.Prediction.deaf_channels", constant(NONE)),
        "Health: wandering gain": (
            "preprocessing.faults.Prediction.wandering_channel",
            constant(NONE),
        ),
        "Health: collapses": ("preprocessing.health.collapses", no_frames),
        "Health: interruptions": ("preprocessing.health.interruptions", no_frames),
        "Health: changes of gain": ("preprocessing.health.gain_changes", no_frames),
        "Balancing periods": ("preprocessing.balancing.NOVELTY", np.inf),
    },
    "AudioSeparator": {
        "Recorders in step": (
            "synchronization.Synchronizer._separate_blocks",
            lambda _, blocks: blocks,
        ),
        "Voices join seats": (
            "diarization.clustering.same_voice_odds",
            lambda d, *_: 0 * d.sum(-1),
        ),
        "Mirror images": ("diarization.mirror.TOGETHER", 1),
        "Pairs in one seat": ("diarization.pairs.MIN_SECONDS", np.inf),
        "A seat may change hands in a pause": ("diarization.decoding.HANDOVER", np.inf),
        "Given turns may share a seat": ("diarization.decoding.OWN_SEAT", 2),
        "Room to lean before a pair": ("spatial.tdoa.LEAST_LEAN", 0),
        "Vowels must be a seat's own": ("diarization.speech.OWN_VOWELS", 1e-9),
        "Faint seats need more signs of speech": ("diarization.speech.BORROWED", 0),
        "Doubtful turns are separated too": ("diarization.decoding.DOUBT", 0),
        "Vague turns give way to AuxIVA": ("diarization.decoding.HIDDEN", 0),
        "AuxIVA for crowded talk": ("audio.separation.CROWDED", 1),
        "No fixed filter for a walk": ("audio.separation._walks", constant(False)),
        "More iterations for crowded talk": ("audio.separation.N_CROWDED_ITER", 1),
        "A model for each turn": ("masking.model.PRIOR_FRAMES", 1e4),
        "Overlap teaches little": ("audio.by_turns.OVERLAPPED", 1),
        "An iteration of the mixture": ("audio.separation.N_ITER", 0),
        "Wiener: smoothed variances": ("masking.wiener.smoothed", lambda values, _: 1 * values),
        "Wiener: refined variances": ("masking.wiener._corrections", constant(1)),
        "Shrinkage toward a clean filter": ("audio.overlap.shrinkage", constant(np.ones(1))),
        "Shrinkage: a doubtful top band": ("masking.shrinkage._with_doubtful_top", argument(0)),
    },
    "LiveSeparator": {
        "The live mask": ("masking.leakage._masked", argument(0)),
        "Outputs keep their seats": ("iva.recursion.Recursion._reseated", argument(2)),
        "Alignment: loudness": ("iva.alignment.LOUDNESS_WEIGHT", 0),
    },
    "ConstrainedNcFastICA": {
        "Only what is above the noise": (
            "ica.subspace.noise_floor",
            lambda X, _, a: Floor(a.rank, a.rank, 0),
        ),
        "Room for a hidden source": ("ica.subspace.Subspace.widened", argument(0)),
        "The prior on the other columns": ("ica.priors.SPREAD", 0),
        "Fixed-point warm-up": ("ica.descent.N_WARM_UP_STEPS", 0),
        "A second start": ("ica.descent._is_doubtful", constant(False)),
        "Pinning exact vectors": ("ica.extraction.reveal_weak_axes", constant(np.False_)),
        "Footprints": ("ica.extraction.footprints", lambda components, mixing, *_: mixing.T),
    },
}


def earnings(speech, suite, scene, seed, stages):
    """The dB that each stage gains, and the times as long that the trial takes without it."""

    def attempt():
        started = time.process_time()
        try:
            score = SUITES[suite][scene](speech, seed)
        except ValueError:  # a refusal scores as the mixture does
            score = 0
        return score, time.process_time() - started

    warnings.simplefilter("ignore")
    attempt()  # which makes the scene
    (full, seconds), results = attempt(), []
    for name in stages:
        target, replacement = STAGES[suite][name]
        with patch(f"sklearn_cbss.{target}", replacement):
            score, seconds_without = attempt()
        results.append([full - score, seconds_without / seconds])
    return results
