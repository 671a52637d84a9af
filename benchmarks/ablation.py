"""What each stage and heuristic earns: ``python -m benchmarks.ablation SPEECH_FOLDER``."""

from argparse import ArgumentParser

import numpy as np
from joblib import Parallel, delayed

from .harness import write_table
from .rooms import audio_files
from .stages import STAGES, earnings
from .trials import TRIALS


def row_of(name, by_scene):
    gains, slowdowns = np.hstack(list(by_scene.values()))
    best, stage = max(by_scene, key=lambda scene: by_scene[scene][0].mean()), STAGES[name]
    mean = f"{gains.mean():.2f} ± {gains.std() / np.sqrt(len(gains)):.2f}"
    other = f"{np.median(slowdowns):.1f} times as long" if stage.saves_time else stage.fault
    return [name, mean, best, f"{by_scene[best][0].mean():.1f}", other]


def main():
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("speech", help="folder with one WAV or FLAC file for each reader")
    parser.add_argument("--scenes", type=int, default=8, help="scenes of each kind")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--only", nargs="+", choices=STAGES, default=STAGES, metavar="STAGE")
    options = parser.parse_args()
    speech, earned = tuple(audio_files(options.speech)), {name: {} for name in options.only}
    seeds = range(options.first_seed, options.first_seed + options.scenes)
    for scene in TRIALS:
        if stages := [name for name in earned if scene in STAGES[name].scenes]:
            results = Parallel(-1)(delayed(earnings)(speech, scene, s, stages) for s in seeds)
            for name, result in zip(stages, np.swapaxes(results, 0, 1)):
                earned[name][scene] = result.T
    rows = [row_of(name, by_scene) for name, by_scene in earned.items()]
    header = ["Stage", "Earns, dB", "Most for", "There", "Or else"]
    write_table("ablation", header, rows, publish=len(rows) == len(STAGES))


if __name__ == "__main__":
    main()
