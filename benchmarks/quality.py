"""Separation quality beside the peers: ``python -m benchmarks.quality SPEECH_FOLDER``."""

import warnings
from argparse import ArgumentParser
from functools import partial

import numpy as np
from scipy.stats import gmean

from sklearn_cbss import STFT, AuxIVA, SpectralSeparator
from sklearn_cbss.datasets import make_convolutive_mixture
from sklearn_cbss.metrics import si_sdr

from . import peers
from .harness import timed, write_table
from .rooms import audio_files, make_scene, measured_room, simulated_room

#: The default; the default with the peers' window; and the quickest setting worth using.
OURS = {
    "default": {},
    "hamming": {"stft__window": "hamming"},
    "quick": {"stft__hop_length": 2048, "separator__max_iter": 1},
}


def ours(X, n_sources, **settings):
    return SpectralSeparator(AuxIVA(n_sources), stft=STFT()).set_params(**settings).fit_transform(X)


def judge(separate, scenes):
    """The mean SI-SDR gain and the mean time, over the scenes on which the method works."""
    results = []
    for scene in scenes:
        try:
            seconds, outputs = timed(partial(separate, scene.data, scene.sources.shape[1]))
        except np.linalg.LinAlgError:
            continue
        if np.isfinite(outputs).all():
            gain = si_sdr(scene.sources, outputs) - si_sdr(scene.sources, scene.data[:, 0])
            results.append([gain, seconds])
    return np.mean(results, axis=0) if results else (-np.inf, np.nan)


def cells(options):
    speech, seeds = audio_files(options.speech), range(options.scenes)
    rooms = [("simulated", simulated_room, 15, [(2, 2), (3, 3), (4, 4)])]
    if options.responses:
        room = partial(measured_room, files=audio_files(options.responses))
        rooms.append(("measured", room, 30, [(2, 2), (3, 3), (2, 4)]))
    for name, room, snr, shapes in rooms:
        for shape in shapes:
            scenes = [
                make_scene(speech, room, *shape, seed, options.seconds, snr) for seed in seeds
            ]
            yield f"{name}, {shape[0]} talkers, {shape[1]} microphones", scenes
    music = partial(
        make_convolutive_mixture, sources=["tones", "percussion"], duration=options.seconds
    )
    yield "synthetic tones and drums", [music(random_state=seed) for seed in seeds]


def main():
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("speech", help="folder with one WAV or FLAC file for each reader")
    parser.add_argument(
        "--responses", help="folder with one multichannel response for each position"
    )
    parser.add_argument("--scenes", type=int, default=8, help="scenes of each kind")
    parser.add_argument("--seconds", type=float, default=10)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    quality, races = [], []
    for cell, scenes in cells(options):
        mine = {name: judge(partial(ours, **settings), scenes) for name, settings in OURS.items()}
        theirs = {
            name: judge(partial(peers.separate, name=name), scenes) for name in peers.SEPARATORS
        }
        best = max(theirs, key=lambda name: theirs[name][0])
        gains = [mine["default"], mine["hamming"], theirs["pyroomacoustics auxiva"], theirs[best]]
        quality.append([cell, *(f"{gain:.1f}" for gain, _ in gains), best])
        print(*quality[-1], sep=" | ", flush=True)
        reached = min((t for gain, t in mine.values() if gain >= theirs[best][0]), default=np.inf)
        races.append(
            [cell, theirs[best][1], mine["default"][1], reached, theirs[best][1] / reached]
        )
    header = [
        "Scene",
        "Ours",
        "Ours, Hamming window",
        "pyroomacoustics default",
        "Best peer",
        "Which",
    ]
    write_table("quality", header, quality)
    rows = [
        [
            cell,
            *(f"{t:.3f}".replace("inf", "never") for t in times),
            f"{ratio:.0f}" if ratio else "",
        ]
        for cell, *times, ratio in races
    ]
    mean = gmean([race[-1] for race in races if race[-1]])
    rows.append(["geometric mean, where reached", "", "", "", f"{mean:.0f}"])
    header = ["Scene", "Best peer, s", "Our default, s", "To match the peer, s", "Times faster"]
    write_table("time_to_quality", header, rows)


if __name__ == "__main__":
    main()
