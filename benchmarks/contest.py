"""The speed contest of the IPA slides: ``python -m benchmarks.contest SPEECH_FOLDER``."""

from argparse import ArgumentParser
from functools import partial

import numpy as np
from joblib import Parallel, delayed
from matplotlib.figure import Figure

from sklearn_cbss import STFT
from sklearn_cbss.metrics import si_sir

from .harness import save_figure, timed, write_table
from .races import textbook
from .rooms import audio_files, make_scene, simulated_room

CHECKPOINTS = {"ip": [1, 3, 8, 20, 50, 120], "ip2": [1, 2, 4, 8, 16, 40]}
CHECKPOINTS |= {"iss": CHECKPOINTS["ip"], "ipa": CHECKPOINTS["ip2"]}


#: The time of a set number of iterations hardly depends on the room.
N_TIMED_ROOMS = 3


def traces(speech, count, seed):
    """A fit's seconds and its SI-SIR gain, ``(n_rules, n_checkpoints, 2)``."""
    scene = make_scene(speech, simulated_room, count, count, seed)
    stft = STFT(window="hamming").fit(scene.data)
    X, before = stft.transform(scene.data), si_sir(scene.sources, scene.data[:, 0])

    def point(rule, n_iter):
        seconds, iva = timed(partial(textbook, X, n_iter, update=rule))
        outputs = stft.inverse_transform(iva.transform(X), len(scene.data))
        return seconds, si_sir(scene.sources, outputs) - before

    return np.array([[point(rule, n) for n in CHECKPOINTS[rule]] for rule in CHECKPOINTS])


def main():
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("speech", help="folder with one WAV or FLAC file for each reader")
    parser.add_argument("--rooms", type=int, default=100, help="the slides used 1000")
    options = parser.parse_args()
    speech, rows = audio_files(options.speech), []
    figure = Figure(figsize=(11, 3.2), layout="constrained")
    for ax, count in zip(figure.subplots(1, 4, sharey=True), range(3, 7)):
        alone = [traces(speech, count, seed) for seed in range(N_TIMED_ROOMS)]
        others = range(N_TIMED_ROOMS, options.rooms)
        rooms = alone + Parallel(-1)(delayed(traces)(speech, count, seed) for seed in others)
        curves = dict(zip(CHECKPOINTS, zip(np.median(alone, 0)[..., 0], np.mean(rooms, 0)[..., 1])))
        goal = min(gains.max() for _, gains in curves.values()) - 0.5
        rows.append([count, f"{goal:.1f}"])
        for rule, (seconds, gains) in curves.items():
            ax.plot(seconds, gains, ".-", label=rule.upper())
            rows[-1].append(f"{np.interp(goal, np.maximum.accumulate(gains), seconds):.2f}")
        ax.set(title=f"{count} talkers and microphones", xlabel="run time (s)", xlim=0)
    figure.axes[0].set_ylabel("SI-SIR gain (dB)")
    figure.axes[0].legend()
    save_figure(figure, "contest")
    write_table(
        "contest", ["Microphones", "Gain, dB", *(f"{r.upper()}, s" for r in CHECKPOINTS)], rows
    )


if __name__ == "__main__":
    main()
