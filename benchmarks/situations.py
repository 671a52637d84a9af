"""Real speech as people record it: in turns, in noise, in a hall, and on the move."""

from typing import NamedTuple

import numpy as np
import pyroomacoustics
from scipy.signal import oaconvolve
from sklearn.utils import Bunch

from .rooms import RATE, read

#: Echo this soon after the direct sound belongs to the dry talker.
EARLY = round(0.05 * RATE)


class Situation(NamedTuple):
    n_talkers: int
    n_microphones: int
    seconds: int = 20
    rt60: float = 0.3
    snr: float = 25
    in_turns: bool = False
    #: The first talker's azimuths against their seat, each held for an equal fraction of the time.
    route: tuple[float, ...] = (0,)
    seats: tuple[float, ...] = ()  # azimuths, by default spread around the array


SITUATIONS = {
    "meeting, 4 talkers on 6": Situation(4, 6, 30, 0.4, 20, in_turns=True),
    "meeting, 3 talkers on 2": Situation(3, 2, 30, in_turns=True),
    "all at once, 3 on 2": Situation(3, 2, 10),
    "all at once, 2 on 4": Situation(2, 4, 10),
    "5 dB SNR, 2 on 2": Situation(2, 2, 10, snr=5),
    "0 dB SNR, 1 on 4": Situation(1, 4, 10, snr=0),
    "hall, 2 on 4": Situation(2, 4, rt60=0.8),
    "a change of seats, 2 on 4": Situation(2, 4, 30, route=(0, 80)),
    "a walk, 2 on 4": Situation(2, 4, route=tuple(range(-50, 50))),
}


def make_situation(speech, situation, seed):
    """Around a circular array of 10 cm, with pink noise from eight places in the room."""
    rng, length = np.random.default_rng(seed), situation.seconds * RATE
    n_talkers, span = situation.n_talkers, 180 if situation.n_microphones == 2 else 360
    seats = span * (np.arange(n_talkers) + rng.uniform(0.35, 0.65, n_talkers)) / n_talkers
    seats = situation.seats or seats
    azimuths = [*(seats[0] + np.array(situation.route)), *seats[1:], *rng.uniform(0, 360, 8)]
    responses = _responses(rng, situation, np.radians(azimuths))
    n_stops = len(situation.route)
    routes = [responses[:n_stops], *([response] for response in responses[n_stops:-8])]

    speaks = _turns(rng, n_talkers, length) if situation.in_turns else np.ones((n_talkers, length))
    images, dry = [], []
    for file, route, gate in zip(rng.permutation(speech), routes, speaks):
        voice = read(file)[:, 0]
        voice = np.resize(np.roll(voice, rng.integers(len(voice))), length)
        voice *= gate * 10 ** rng.uniform(-0.15, 0.15) / voice.std()
        images.append(_heard(voice, route))
        dry.append(_heard(voice, [h[: abs(h[:, 0]).argmax() + EARLY, :1] for h in route])[:, 0])
    pink = np.fft.rfft(rng.standard_normal((8, length))) / np.sqrt(np.arange(length // 2 + 1) + 800)
    noise = sum(_heard(hiss, [h]) for hiss, h in zip(np.fft.irfft(pink), responses[-8:]))
    noise += 0.1 * noise.std() * rng.standard_normal(noise.shape)
    data = sum(images)
    data += noise * data.std() / noise.std() * 10 ** (-situation.snr / 20)
    sources = np.column_stack([image[:, 0] for image in images])
    return Bunch(data=data, sources=sources, dry=np.column_stack(dry))


def _responses(rng, situation, azimuths):
    size = rng.uniform([6, 6, 2.8], [9, 9, 4])
    absorption, order = pyroomacoustics.inverse_sabine(situation.rt60, size)
    walls = pyroomacoustics.Material(absorption)
    room = pyroomacoustics.ShoeBox(size, RATE, materials=walls, max_order=min(order, 50))
    centre = np.array([*rng.uniform(2.8, size[:2] - 2.8), 1.2])
    circle = pyroomacoustics.circular_2D_array(centre[:2], situation.n_microphones, 0, 0.05)
    room.add_microphone_array(np.vstack([circle, np.full(situation.n_microphones, centre[2])]))
    for index, azimuth in enumerate(azimuths):
        distance = 2.6 if index >= len(azimuths) - 8 else 1.4
        room.add_source(centre + distance * np.array([np.cos(azimuth), np.sin(azimuth), 0.1]))
    room.compute_rir()
    return [np.column_stack([h[: min(map(len, row))] for h in row]) for row in zip(*room.rir)]


def _turns(rng, n_talkers, length):
    """Each overlaps the next by half a second."""
    speaks, start, turn = np.zeros((n_talkers, length)), 0, 0
    while start < length:
        stop = start + int(rng.uniform(2, 5) * RATE)
        speaks[turn % n_talkers, start:stop] = 1
        start, turn = stop - RATE // 2, turn + 1
    return speaks


def _heard(voice, route):
    image = np.zeros((len(voice) + max(map(len, route)), route[0].shape[1]))
    for piece, response in zip(np.array_split(np.arange(len(voice)), len(route)), route):
        sound = oaconvolve(voice[piece, None], response, axes=0)
        image[piece[0] : piece[0] + len(sound)] += sound
    return image[: len(voice)]
