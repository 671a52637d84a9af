"""What each stage and heuristic earns: ``python -m benchmarks.ablation SPEECH_FOLDER``."""

from argparse import ArgumentParser

import numpy as np
from joblib import Parallel, delayed

from .harness import write_table
from .rooms import audio_files
from .stages import STAGES, scores
from .trials import TRIALS


def main():
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("speech", help="folder with one WAV or FLAC file for each reader")
    parser.add_argument("--scenes", type=int, default=12, help="scenes of each kind")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--only", nargs="+", choices=STAGES, default=STAGES, metavar="STAGE")
    options = parser.parse_args()
    speech, earned = tuple(audio_files(options.speech)), {name: {} for name in options.only}
    seeds = range(options.first_seed, options.first_seed + options.scenes)
    for scene in TRIALS:
        if stages := [name for name in earned if scene in STAGES[name].scenes]:
            results = np.array(
                Parallel(-1)(delayed(scores)(speech, scene, s, stages) for s in seeds)
            )
            for name, gains in zip(stages, results[:, 0] - results[:, 1:].T):
                earned[name][scene] = gains
    rows = []
    for name, by_scene in earned.items():
        gains, best = (
            np.concatenate(list(by_scene.values())),
            max(by_scene, key=lambda scene: by_scene[scene].mean()),
        )
        mean = f"{gains.mean():.2f} ± {gains.std() / np.sqrt(len(gains)):.2f}"
        rows.append(
            [name, len(gains), mean, best, f"{by_scene[best].mean():.1f}", f"{gains.max():.1f}"]
        )
    header = ["Stage", "Scenes", "Earns, dB", "Most for", "There", "Best single scene"]
    write_table("ablation", header, rows, publish=len(rows) == len(STAGES))


if __name__ == "__main__":
    main()
