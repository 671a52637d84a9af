"""Real speech in simulated or measured rooms."""

from pathlib import Path

import numpy as np
import pyroomacoustics
import soundfile
from scipy.signal import oaconvolve, resample_poly
from sklearn.utils import Bunch

RATE = 16000


def audio_files(folder):
    files = sorted(p for p in Path(folder).rglob("*") if p.suffix.lower() in (".wav", ".flac"))
    if not files:
        raise SystemExit(f"{folder} holds no WAV or FLAC files.")
    return files


def read(path):
    samples, rate = soundfile.read(path, always_2d=True)
    return resample_poly(samples, RATE, rate)


def simulated_room(rng, n_talkers, n_microphones):
    """A random shoebox with an RT60 of 0.2 to 0.4 s; neighbouring microphones are 10 cm apart."""
    size = rng.uniform([6, 6, 2.8], [10, 10, 4.5])
    absorption, order = pyroomacoustics.inverse_sabine(rng.uniform(0.2, 0.4), size)
    walls = pyroomacoustics.Material(absorption)
    room = pyroomacoustics.ShoeBox(size, RATE, materials=walls, max_order=min(order, 30))
    centre = rng.uniform(2.2, size[:2] - 2.2)
    radius = 0.05 / np.sin(np.pi / n_microphones)
    circle = pyroomacoustics.circular_2D_array(centre, n_microphones, 0, radius)
    room.add_microphone_array(np.vstack([circle, np.full(n_microphones, 1.4)]))
    sectors = rng.choice(8, n_talkers, replace=False) + rng.uniform(0, 0.3, n_talkers)
    for place in rng.uniform(1, 2, n_talkers) * np.exp(2j * np.pi * (sectors / 8 + rng.random())):
        room.add_source([*(centre + np.array([place.real, place.imag])), rng.uniform(1.1, 1.8)])
    room.compute_rir()
    return list(zip(*room.rir))


def measured_room(rng, n_talkers, n_microphones, files):
    """Each file holds one position's responses. Neighbouring files are never both taken."""
    candidates = files[rng.integers(2) :: 2]
    return [
        read(file).T[:n_microphones] for file in rng.choice(candidates, n_talkers, replace=False)
    ]


def make_scene(speech, room, n_talkers, n_microphones, seed, seconds=10, snr=15):
    """Talkers that are equally loud at microphone 0, and white noise."""
    rng, length = np.random.default_rng([seed, n_talkers]), int(seconds * RATE)
    images = []
    for responses, file in zip(room(rng, n_talkers, n_microphones), rng.permutation(speech)):
        voice = read(file)[:, 0]
        voice = np.resize(np.roll(voice, rng.integers(len(voice))), length)
        image = np.stack([oaconvolve(voice, response)[:length] for response in responses], 1)
        images.append(image / image[:, 0].std())
    if len(images) < n_talkers:
        raise SystemExit(f"The speech folder needs {n_talkers} files or more.")
    data = sum(images)
    data += data[:, 0].std() * 10 ** (-snr / 20) * rng.standard_normal(data.shape)
    images = np.array(images)
    return Bunch(data=data, sources=images[..., 0].T, images=images)
