"""Each stage and heuristic: the scenes on which it may matter, and how to take it out."""

import time
import warnings
from typing import NamedTuple
from unittest.mock import patch

import numpy as np

from sklearn_cbss.iva.start import envelope_start
from sklearn_cbss.spatial.counting import Floor

from .trials import FIELD, LINKS, ROOMS, TRIALS


class Stage(NamedTuple):
    scenes: list[str]
    name: str  # of what is replaced, within the package
    replacement: object
    fault: str = ""  # what it prevents, where a gain does not show that
    saves_time: bool = False


def stage(scenes, *args, **options):
    return Stage([scenes] if isinstance(scenes, str) else list(scenes), *args, **options)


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
SPARE = ["2 on 4", "2 on 4, long echo", "a talker 15 dB down"]
CLEAN = [*FIELD, "a dry room", "music, counted"]
STAGES = {
    "Start: only the strong bins at first": stage(
        ROOMS, "iva.start.N_STRONG_BINS", 10**6, saves_time=True
    ),
    "Start: sharpen and align again": stage(ROOMS, "iva.separation.aligned_start", once),
    "Alignment, all of it": stage(ROOMS, "iva.separation.align_bins", argument(0)),
    "Alignment: the search for cuts": stage(ROOMS, "iva.alignment._undo_swaps", no_swaps),
    "Alignment: delays": stage(ROOMS, "iva.alignment.DELAY_WEIGHT", 0),
    "Alignment: less the loudness of the mixture": stage(
        ROOMS, "iva.envelopes._apart_from", argument(0)
    ),
    "Alignment: loudness": stage(
        [*SPARE, "1 on 3"],
        "iva.alignment.LOUDNESS_WEIGHT",
        0,
        fault="a talker loses bands to their echo",
    ),
    "Alignment after a full-band model": stage(
        "3 on 3, Gauss model", "iva.separation._drifts", constant(False)
    ),
    "Momentum": stage("3 on 3, 15 iterations of IP", "iva.solver.MAX_MOMENTUM", 0),
    "Faint bins count for less": stage("16 kHz sound at 48 kHz", "iva.mixture.FAINT", 1e-30),
    "Spare outputs": stage(SPARE, "iva.separation.n_separated", argument(0)),
    "The return of echo": stage(SPARE, "iva.selection.echo_returns", no_echo),
    "The choice of outputs": stage(
        [*SPARE, "a talker and a louder fan"],
        "iva.selection.choose_sources",
        lambda power, count, wanted: np.arange(count),
    ),
    "The choice of microphones": stage(
        "a close microphone each", "spatial.microphones.FAR_BETTER", np.inf
    ),
    "Background is not separated": stage(
        "4 on 24, no count", "iva.separation.ALWAYS_SEPARABLE", 128
    ),
    "Guessing the rate": stage(
        "48 kHz, no rate given", "compose.spectral.guess_rate", constant(16000)
    ),
    "Taking off offsets": stage("an offset", "compose.conditioning.MIN_OFFSET", np.inf),
    "Bridging dropouts": stage("during a dropout", "compose.conditioning.MAX_REPAIRED_CHANNELS", 0),
    "Health: deaf channels": stage(
        "a hissing channel", "preprocessing.faults.Prediction.deaf_channels", constant(NONE)
    ),
    "Health: wandering gain": stage(
        "a levelled mix as a channel",
        "preprocessing.faults.Prediction.wandering_channel",
        constant(NONE),
    ),
    "Health: collapses": stage("2 s of mono", "preprocessing.health.collapses", no_frames),
    "Health: interruptions": stage("2 s of hiss", "preprocessing.health.interruptions", no_frames),
    "Health: changes of gain": stage(
        "2 s at half gain", "preprocessing.health.gain_changes", no_frames
    ),
    "Balancing periods": stage(
        "a talker in the last 10 of 100 s", "preprocessing.balancing.NOVELTY", np.inf
    ),
    "Watching for newcomers": stage(
        "a talker in the last 16 of 300 s", "compose.excerpt.newcomer", constant(None)
    ),
    "Recorders: offsets": stage(
        "a recorder 1 s late", "preprocessing.synchronization.MAX_OFFSET_SECONDS", 0
    ),
    "Recorders: drifts": stage(
        "a clock 50 ppm off", "preprocessing.synchronization._drift", constant(0)
    ),
    "Recorders: a drift must show within a turn": stage(
        "clean turns", "preprocessing.synchronization.MIN_NEAR_GAIN", 0
    ),
    "Recorders: polarity": stage(
        "a microphone wired in reverse", "preprocessing.synchronization._polarity", constant(1)
    ),
    "Counting: less the steady sound": stage(
        "a talker and a fan, counted",
        "spatial.onsets._diffuse",
        constant(np.float32(0)),
        fault="a fan gets tracks",
    ),
    "Counting: a gap to the next candidate": stage(
        "talkers 20 degrees apart, 5 dB SNR",
        "spatial.talkers.GAP",
        np.inf,
        fault="a faint talker is missed",
    ),
    "Counting: what the fixed filter finds": stage(
        "talkers who mirror each other", "iva.selection.count_unclaimed", constant(0)
    ),
    "Counting: breadth of a voice": stage("music, counted", "spatial.talkers.MIN_BREADTH", 0),
    "A fixed filter before the mixture": stage(
        FIELD, "compose.chain._suits_fixed_filter", constant(False)
    ),
    "Mixture: the start's weight on frames": stage(FIELD, "masking.start.FRAME_WEIGHT", 0),
    "Mixture: priors from nearby bins": stage(FIELD, "masking.model.N_PRIOR_ROUNDS", 0),
    "Mixture: smoothed variances": stage(FIELD, "masking.model.smoothed", argument(0)),
    "Mixture: refined variances": stage(FIELD, "masking.model.refined_variances", argument(2)),
    "Mixture: refined covariances": stage(FIELD, "masking.model.refined_covariances", argument(0)),
    "Mixture: less echo in noisy bins": stage(
        FIELD, "masking.estimator._noisiness", lambda noise, sources: 0 * sources
    ),
    "Mixture: trust in a clean filter": stage(
        CLEAN, "masking.estimator.trust", lambda mixture, rough, refined: np.ones(rough.shape[:2])
    ),
    "Following moves": stage("a change of seats", "compose.tracking.has_stranger", constant(False)),
    "Live: the mask": stage("live, 2 on 2", "masking.leakage._masked", argument(0)),
    "ICA: only what is above the noise": stage(
        LINKS, "ica.subspace.noise_floor", lambda X, mean, axes: Floor(axes.rank, axes.rank, 0)
    ),
    "ICA: room for a hidden source": stage(LINKS, "ica.subspace.Subspace.widened", argument(0)),
    "ICA: the load on a rough vector": stage(LINKS, "ica.directions.diagonal_loads", constant(0)),
    "ICA: fixed-point warm-up": stage(
        "32 signals, 20,000 samples", "ica.descent.N_WARM_UP_STEPS", 0, saves_time=True
    ),
    "ICA: a second start": stage(LINKS, "ica.descent._is_doubtful", constant(False)),
    "ICA: full pull on Gaussian outputs": stage(LINKS, "ica.descent._trusting", argument(0)),
    "ICA: pinning exact vectors": stage(
        "two signals 1 degree apart", "ica.extraction.reveal_weak_axes", constant(np.False_)
    ),
    "ICA: footprints": stage(
        "signals that drift", "ica.extraction.footprints", lambda components, mixing, *_: mixing.T
    ),
}


def without(stage):
    return patch(f"sklearn_cbss.{stage.name}", stage.replacement)


def earnings(speech, scene, seed, stages):
    """The dB that each stage gains, and the times as long that the trial takes without it."""

    def attempt():
        started = time.process_time()
        try:
            score = TRIALS[scene](speech, seed)
        except ValueError:  # a refusal scores as the mixture does
            score = 0
        return score, time.process_time() - started

    warnings.simplefilter("ignore")
    full, seconds = attempt()
    if any(STAGES[name].saves_time for name in stages):
        seconds = attempt()[1]  # now that the scene is made
    results = []
    for name in stages:
        with without(STAGES[name]):
            score, seconds_without = attempt()
        results.append([full - score, seconds_without / seconds])
    return results
