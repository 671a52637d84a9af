"""Separation quality beside the peers: ``python -m benchmarks.quality SPEECH_FOLDER``."""

import warnings
from argparse import ArgumentParser
from functools import partial

import numpy as np
from joblib import Parallel, delayed
from scipy.stats import gmean

from sklearn_cbss import STFT, AudioSeparator, AuxIVA, SpectralSeparator
from sklearn_cbss.datasets import make_convolutive_mixture

from . import peers
from .field import gain
from .harness import best_time, read_table, write_table
from .rooms import RATE, audio_files, make_scene, measured_room, simulated_room
from .situations import SITUATIONS, make_situation

#: A scene has failed if it gains less than this many dB.
FAILURE = 3


def fixed(X, n_sources, **settings):
    return SpectralSeparator(AuxIVA(n_sources), stft=STFT()).set_params(**settings).fit_transform(X)


OURS = {
    "AudioSeparator": lambda X, n_sources: AudioSeparator(sample_rate=RATE).fit_transform(X),
    "SpectralSeparator": fixed,
    "SpectralSeparator, Hamming": partial(fixed, stft__window="hamming"),
    "SpectralSeparator, quickest": partial(fixed, stft__hop_length=2048, separator__max_iter=1),
}
PEERS = {name: partial(peers.separate, name=name) for name in peers.SEPARATORS}
PEERS["ssspy cACGMM"] = peers.cacgmm
METHODS = OURS | PEERS
#: These take any number of talkers.
FIELD_METHODS = ["AudioSeparator", "pyroomacoustics FastMNMF2, 200", "ssspy cACGMM"]
FIELD_SCENES = [
    "meeting, 3 talkers on 2",
    "all at once, 3 on 2",
    "5 dB SNR, 2 on 2",
    "0 dB SNR, 1 on 4",
]


def run(method, scene):
    warnings.simplefilter("ignore")
    return METHODS[method](scene.data, scene.sources.shape[1])


def score(method, scene):
    """A method that breaks down gains nothing."""
    try:
        outputs = run(method, scene)
    except np.linalg.LinAlgError:
        return 0
    return gain(scene.sources, outputs, scene.data[:, 0]) if np.isfinite(outputs).all() else 0


def compare(table, methods, cells):
    """Write a row for each method, and give the mean gains by kind of scene."""
    jobs = [(method, scene) for method in methods for scenes in cells.values() for scene in scenes]
    gains = np.reshape(
        Parallel(-1)(delayed(score)(*job) for job in jobs), (len(methods), len(cells), -1)
    )
    rows = [
        [
            method,
            *(f"{cell.mean():.1f} ± {cell.std():.1f}" for cell in row),
            f"{row.mean():.1f}",
            f"{(row < FAILURE).sum()} of {row.size}",
        ]
        for method, row in zip(methods, gains)
    ]
    rows += [row for row in read_table(table) if row[0] not in methods]
    write_table(table, ["Method", *cells, "Mean", "Failed"], rows)
    return {
        cell: {row[0]: float(row[column].partition(" ")[0]) for row in rows}
        for column, cell in enumerate(cells, 1)
    }


def time_to_quality(cells, gains):
    rows, ratios = [], []
    for cell, (scene, *_) in cells.items():
        best = max(PEERS, key=gains[cell].get)
        equals = [name for name in OURS if gains[cell][name] >= gains[cell][best]]
        theirs, *ours = (best_time(partial(run, name, scene)) for name in [best, *equals])
        rows.append([cell, best, f"{theirs:.1f}", "never", ""])
        if ours:
            ratios.append(theirs / min(ours))
            rows[-1][3:] = f"{min(ours):.2f}", f"{ratios[-1]:.0f}"
    rows.append(["geometric mean, where reached", "", "", "", f"{gmean(ratios):.0f}"])
    header = ["Scene", "Best peer", "Its time, s", "Ours to match it, s", "Times faster"]
    write_table("time_to_quality", header, rows)


def rooms(speech, responses, seeds):
    kinds = [("simulated", simulated_room, 15, [(2, 2), (3, 3), (4, 4)])]
    if responses:
        room = partial(measured_room, files=audio_files(responses))
        kinds.append(("measured", room, 30, [(2, 2), (3, 3), (2, 4)]))
    for name, room, snr, shapes in kinds:
        for k, m in shapes:
            yield f"{name}, {k} on {m}", [make_scene(speech, room, k, m, s, 10, snr) for s in seeds]
    music = partial(make_convolutive_mixture, sources=["tones", "percussion"])
    yield "tones and drums", [music(random_state=seed) for seed in seeds]


def main():
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("speech", help="folder with one WAV or FLAC file for each reader")
    parser.add_argument("--responses", help="folder with a multichannel response for each position")
    parser.add_argument("--scenes", type=int, default=4, help="scenes of each kind")
    parser.add_argument("--ours", action="store_true", help="keep the peers' published gains")
    options = parser.parse_args()
    speech, seeds = audio_files(options.speech), range(options.scenes)
    cells = dict(rooms(speech, options.responses, seeds))
    gains = compare("quality", OURS if options.ours else METHODS, cells)
    time_to_quality(cells, gains)
    field = {
        name: [make_situation(speech, SITUATIONS[name], seed) for seed in seeds]
        for name in FIELD_SCENES
    }
    compare("field_peers", FIELD_METHODS[: 1 if options.ours else None], field)


if __name__ == "__main__":
    main()
