"""The speed contest of the IPA slides: ``python -m benchmarks.contest SPEECH_FOLDER``."""

import time
from argparse import ArgumentParser

import numpy as np
from matplotlib.figure import Figure

from sklearn_cbss import STFT
from sklearn_cbss.metrics import si_sir

from .harness import save_figure, write_table
from .races import textbook
from .rooms import audio_files, make_scene, simulated_room

CHECKPOINTS = {"ip": [1, 3, 8, 20, 50, 120], "ip2": [1, 2, 4, 8, 16, 40]}
CHECKPOINTS |= {"iss": CHECKPOINTS["ip"], "ipa": CHECKPOINTS["ip2"]}


def trace(scene, rule):
    """The seconds since the start of the fit, and the SI-SIR gain, at each checkpoint."""
    stft = STFT(window="hamming").fit(scene.data)
    X, before = stft.transform(scene.data), si_sir(scene.sources, scene.data[:, 0])
    for n_iter in CHECKPOINTS[rule]:
        started = time.perf_counter()
        iva = textbook(X, n_iter, update=rule)
        seconds = time.perf_counter() - started
        outputs = stft.inverse_transform(iva.transform(X), len(scene.data))
        yield seconds, si_sir(scene.sources, outputs) - before


def main():
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("speech", help="folder with one WAV or FLAC file for each reader")
    parser.add_argument("--rooms", type=int, default=10, help="the slides used 1000")
    options = parser.parse_args()
    speech, rows = audio_files(options.speech), []
    figure = Figure(figsize=(11, 3.2), layout="constrained")
    for ax, count in zip(figure.subplots(1, 4, sharey=True), range(3, 7)):
        curves = {rule: [] for rule in CHECKPOINTS}
        for seed in range(options.rooms):
            scene = make_scene(speech, simulated_room, count, count, seed)
            for rule, traces in curves.items():
                traces.append(list(trace(scene, rule)))
        curves = {rule: np.mean(traces, axis=0).T for rule, traces in curves.items()}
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
