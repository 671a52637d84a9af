"""What each stage earns: ``python -m benchmarks.ablation SPEECH_FOLDER``."""

from argparse import ArgumentParser
from itertools import product

import numpy as np
from joblib import Parallel, delayed

from .harness import write_table
from .rooms import audio_files
from .stages import STAGES, earnings
from .trials import SUITES

#: Stages that guard against a rare failure, and the kind of scene in which it happens.
RARE = {
    "A seat may change hands in a pause": ("AudioSeparator", "two talkers swap seats"),
    "Room to lean before a pair": ("AudioSeparator", "one talker before a pair"),
    "Faint seats need more signs of speech": ("AudioSeparator", "a conversation and typing"),
    "Shrinkage: a doubtful top band": ("AudioSeparator", "a recorder that drifts"),
    "Outputs keep their seats": ("LiveSeparator", "a change of seats"),
}
N_RARE_SCENES = 24


def rows_of(suite, speech, seeds, stages):
    scenes = list(SUITES[suite])
    jobs = (delayed(earnings)(speech, suite, *job, stages) for job in product(scenes, seeds))
    results = np.reshape(Parallel(-1)(jobs), (len(scenes), len(seeds), len(stages), 2))
    for stage, (gains, slowdowns) in zip(stages, results.transpose(2, 3, 0, 1)):
        best = gains.mean(1).argmax()
        mean = f"{gains.mean():.2f} ± {gains.mean(0).std(ddof=1) / np.sqrt(len(seeds)):.2f}"
        yield [
            stage,
            mean,
            scenes[best],
            f"{gains[best].mean():.1f}",
            f"{np.median(slowdowns):.1f}",
        ]


def rare_rows(speech, first_seed):
    seeds = range(first_seed, first_seed + N_RARE_SCENES)
    for stage, (suite, scene) in RARE.items():
        jobs = (delayed(earnings)(speech, suite, scene, seed, [stage]) for seed in seeds)
        gains = np.array(Parallel(-1)(jobs))[:, 0, 0]
        yield [stage, scene, f"{gains.mean():.2f}", f"{gains.max():.1f}", (gains > 0.5).sum()]


def main():
    parts = [*SUITES, "rare"]
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("speech", help="folder with one WAV or FLAC file for each reader")
    parser.add_argument("--scenes", type=int, default=3, help="scenes of each kind")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    options = parser.parse_args()
    speech = tuple(audio_files(options.speech))
    seeds = range(options.first_seed, options.first_seed + options.scenes)
    header = ["Stage", "Earns, dB", "Most for", "There", "Time without it, ×"]
    for suite in filter(options.only.__contains__, SUITES):
        stages = [stage for stage in STAGES[suite] if stage not in RARE]
        write_table(f"ablation_{suite}", header, list(rows_of(suite, speech, seeds, stages)))
    if "rare" in options.only:
        header = ["Stage", "Scene", "Earns, dB", "At most", f"Scenes of {N_RARE_SCENES} saved"]
        write_table("ablation_rare", header, list(rare_rows(speech, options.first_seed)))


if __name__ == "__main__":
    main()
