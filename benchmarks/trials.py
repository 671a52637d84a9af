"""The scenes of the ablation. A trial turns the speech files and a seed into a score in dB."""

from functools import lru_cache, partial
from unittest.mock import patch

import numpy as np
from scipy.ndimage import uniform_filter1d
from scipy.signal import lfilter, resample_poly

from sklearn_cbss import (
    AudioSeparator,
    AuxIVA,
    ConstrainedNcFastICA,
    LiveSeparator,
    SpectralSeparator,
)
from sklearn_cbss.datasets import (
    make_array_signals,
    make_conversation,
    make_convolutive_mixture,
    make_fm_mixture,
    steering_vectors,
)
from sklearn_cbss.metrics import amari_index, si_sdr

from . import antennas
from .conversations import conversation as make_talk
from .conversations import fluent, rough
from .field import gain
from .rooms import RATE, make_scene, simulated_room
from .situations import SITUATIONS, Situation, make_situation

situation, conversation = lru_cache(1)(make_situation), lru_cache(1)(make_talk)


@lru_cache(1)
def room(speech, n_talkers, n_microphones, seed, seconds=10, snr=20):
    return make_scene(speech, simulated_room, n_talkers, n_microphones, seed, seconds, snr)


def fixed(X, count, **options):
    return SpectralSeparator(AuxIVA(count, **options)).fit_transform(X)


def counted(X, count):
    return AudioSeparator(sample_rate=RATE).fit_transform(X)


def told(X, count):
    return AudioSeparator(count, sample_rate=RATE).fit_transform(X)


def live(X, count):
    separator = LiveSeparator(count)
    return separator.process(np.pad(X, [(0, separator.latency_), (0, 0)]))[separator.latency_ :]


def in_room(n_talkers, n_microphones, separate=fixed, fault=None, part=slice(None), **options):
    """A `fault` turns the scene and a generator into the recording. Only a `part` is scored."""

    def trial(speech, seed):
        scene = room(speech, n_talkers, n_microphones, seed, **options)
        X = fault(scene.data.copy(), scene, np.random.default_rng(seed)) if fault else scene.data
        outputs = separate(X, n_talkers)
        return gain(scene.sources[part], outputs[part], scene.data[part, 0])

    return trial


def in_situation(which, separate=counted):
    def trial(speech, seed):
        scene = situation(speech, which, seed)
        return gain(scene.sources, separate(scene.data, which.n_talkers), scene.data[:, 0])

    return trial


def synthetic(separate=fixed, **options):
    def trial(speech, seed):
        scene = make_convolutive_mixture(random_state=seed, **options)
        return gain(scene.sources, separate(scene.data, scene.sources.shape[1]), scene.data[:, 0])

    return trial


def ending(change, seconds=2):
    """A fault of the last channel in the last seconds."""

    def fault(X, scene, rng):
        X[-seconds * RATE :, -1] = change(X[-seconds * RATE :], rng)
        return X

    return fault


def hiss(X, rng, level):
    return level * rng.standard_normal(len(X))


def beside(make_channel, position):
    return lambda X, scene, rng: np.insert(X, position, make_channel(X, rng), axis=1)


def low_passed(X, count):
    X = resample_poly(X, 3, 1, window=("kaiser", 14))
    iva = AuxIVA(count, source_model="laplace", align=False)
    return resample_poly(SpectralSeparator(iva, sample_rate=3 * RATE).fit_transform(X), 1, 3)


def levelled_mix(X, rng):
    return X.mean(1) / np.sqrt(uniform_filter1d(X.mean(1) ** 2, RATE // 2) + 1e-2)


def second_recorder(late, drift):
    def fault(X, scene, rng):
        times, fine = late * RATE + np.arange(len(X)) * (1 + drift), resample_poly(X[:, 2:], 16, 1)
        X[:, 2:] = fine[np.minimum(np.rint(16 * times).astype(int), len(fine) - 1)]
        return X

    return fault


def at_48_khz(X, count):
    return resample_poly(fixed(resample_poly(X, 3, 1), count), 1, 3)


def layered(separate, seconds, layout, scored=slice(None)):
    """Talkers on four microphones, each with ``(gains of the microphones, first second heard)``."""

    def trial(speech, seed):
        images = room(speech, len(layout), 4, seed, seconds).images.copy()
        for image, (gains, start) in zip(images, layout):
            image *= gains
            image[: start * RATE] = 0
        X = images.sum(0) + 0.02 * np.random.default_rng(seed).standard_normal(images[0].shape)
        outputs, gains = separate(X, len(layout)), []
        for image, (_, start) in list(zip(images, layout))[scored]:
            best = image[start * RATE :, [image.var(0).argmax() if np.ndim(layout[0][0]) else 0]]
            gains.append(gain(best, outputs[start * RATE :], X[start * RATE :, 0]))
        return np.mean(gains)

    return trial


def with_fan(speech, seed):
    images, rng = room(speech, 2, 4, seed).images, np.random.default_rng(seed)
    noise = uniform_filter1d(rng.standard_normal((len(images[0]), 1)), 8, axis=0)
    fan = make_convolutive_mixture(n_channels=4, sources=noise, random_state=seed).data
    X = images[0] + 1.5 * fan / fan.std() + hiss(fan, rng, 0.02)[:, None] * [1, -1, 1, -1]
    return gain(images[0][:, :1], fixed(X, 1), X[:, 0])


def in_conversation(*kind, turns=None):
    def trial(speech, seed):
        talk = conversation(speech, *kind, seed, duration=30)
        given = turns and turns(talk.turns, seed)
        tracks = AudioSeparator(sample_rate=RATE).fit_transform(talk.data, turns=given)
        return gain(talk.sources, tracks, talk.data[:, 0])

    return trial


def swapping_seats(speech, seed):
    """The second half is the first with the same readers in each other's seats."""
    files = np.random.default_rng(seed).choice(speech, 2, replace=False)
    voices = np.column_stack([np.resize(fluent(file), 30 * RATE) for file in files])
    first, second = (
        make_conversation(2, 4, duration=20, voices=part, random_state=seed)
        for part in (voices, voices[15 * RATE :, ::-1])
    )
    X, sources = (
        np.vstack([first.data, second.data]),
        np.vstack([first.sources, second.sources[:, ::-1]]),
    )
    return gain(sources, counted(X, 2), X[:, 0])


def counted_gain(talk, X):
    """Each spare track costs 1 dB, since the talkers' own hardly show it."""
    tracks = counted(X, None)
    return gain(talk.sources, tracks, X[:, 0]) - max(0, tracks.shape[1] - talk.sources.shape[1])


def with_applause(speech, seed):
    talk, rng = conversation(speech, 2, 4, 0.35, 25, seed, duration=20), np.random.default_rng(seed)
    claps = lfilter([1], [1, -0.98], rng.random((8, len(talk.data))) < 5 / RATE).T
    claps *= rng.standard_normal(claps.shape)
    heard = make_convolutive_mixture(n_channels=4, sources=claps, rt60=0.35, random_state=seed).data
    return counted_gain(talk, talk.data + 0.4 * talk.data.std() / heard.std() * heard)


def around_a_pair(speech, seed, azimuths):
    with patch("sklearn_cbss.datasets.conversations.spread_azimuths", return_value=np.r_[azimuths]):
        return make_talk(speech, len(azimuths), 2, 0.35, 25, seed, duration=40)


def facing_each_other(speech, seed, is_told=False):
    talk, separator = around_a_pair(speech, seed, (1.2, -1.2)), AudioSeparator(sample_rate=RATE)
    tracks = separator.fit_transform(talk.data, turns=talk.turns if is_told else None)
    return gain(talk.sources, tracks, talk.data[:, 0])


def alone_before_a_pair(speech, seed):
    talk = around_a_pair(speech, seed, (np.pi / 2,))
    return counted_gain(talk, talk.data)


def live_move(speech, seed):
    """The last 5 s, in the order that the outputs had before the move."""
    scene = situation(speech, SITUATIONS["a change of seats, 2 on 4"], seed)
    outputs, middle = live(scene.data, 2), len(scene.data) // 2
    before, last = slice(middle - 3 * RATE, middle), slice(-5 * RATE, None)
    order = abs(scene.sources[before].T @ outputs[before]).argmax(1)
    pairs = zip(scene.sources[last].T, outputs[last].T[order])
    return np.mean([max(0, si_sdr(source, output)) for source, output in pairs])


def with_typing(speech, seed):
    talk, rng = conversation(speech, 2, 4, 0.35, 25, seed, duration=20), np.random.default_rng(seed)
    strokes = lfilter([1], [1, -0.98], rng.random(len(talk.data)) < 5 / RATE)
    clicks = (strokes * rng.standard_normal(len(strokes)))[:, None]
    keys = make_convolutive_mixture(n_channels=4, sources=clicks, rt60=0.35, random_state=seed).data
    return counted_gain(talk, talk.data + 0.3 * talk.data.std() / keys.std() * keys)


def on_link(link):
    def trial(speech, seed):
        scenes = (antennas.make_link(link, 10 * seed + k) for k in range(10))
        return np.mean([antennas.sinr(scene, antennas.constrained(scene)) for scene in scenes])

    return trial


def one_degree_apart(speech, seed):
    scene = make_fm_mixture(random_state=seed)
    ica = ConstrainedNcFastICA(scene.sources.shape[1], references=scene.references)
    return -20 * np.log10(amari_index(ica.fit(scene.data).components_ @ scene.mixing))


def many_signals(speech, seed):
    rng = np.random.default_rng(seed)
    sources = rng.laplace(size=(20_000, 32))
    return si_sdr(
        sources, ConstrainedNcFastICA().fit_transform(sources @ rng.normal(size=(32, 32)))
    )


def drifting(speech, seed):
    """A weak signal beside a jammer 40 dB up, as the array turns."""
    ratios, ica = [], ConstrainedNcFastICA("auto", references=steering_vectors(-38, 8))
    for turn in range(26):
        block = make_array_signals(
            500,
            modulations=["qpsk", "bpsk", "noise"],
            angles=np.subtract([-40, -15, 20], turn),
            powers=[0.01, 0.01, 100],
            n_sensors=8,
            noise_variance=0.01,
            random_state=100 * seed + turn,
        )
        wanted = ica.partial_fit(block.data).transform(block.data)[:, 0]
        ratios.append(si_sdr(block.sources[:, 0], wanted))
    return np.mean(ratios)


BEFORE, DURING = slice(7 * RATE), slice(-RATE, None)
FAR = np.full((4, 4), 0.1) + 0.9 * np.eye(4)
FIXED = {f"{k} on {m}": in_room(k, m) for k, m in [(2, 2), (3, 3), (4, 4), (2, 4)]} | {
    "2 on 2, 5 dB SNR": in_room(2, 2, snr=5),
    "2 on 4, long echo": in_situation(Situation(2, 4, 10, rt60=0.6), fixed),
    "4 on 4, a clip of 2 s": in_room(4, 4, seconds=2),
    "3 on 3, 15 iterations of IP": in_room(
        3, 3, partial(fixed, source_model="laplace", update="ip", align=False, max_iter=15)
    ),
    "3 on 3, Gauss model": in_room(3, 3, partial(fixed, source_model="gauss")),
    "4 on 20, no count": synthetic(
        lambda X, count: fixed(X, None), n_sources=4, n_channels=20, duration=3, sample_rate=4000
    ),
    "48 kHz, no rate given": in_room(2, 2, at_48_khz),
    "16 kHz sound at 48 kHz": in_room(2, 2, low_passed),
    "an offset": in_room(2, 2, fault=lambda X, *_: X + np.array([2, -1])),
    "a hissing channel": in_room(2, 2, fault=beside(partial(hiss, level=0.3), 0)),
    "a levelled mix as a channel": in_room(2, 4, fault=beside(levelled_mix, 4)),
    "2 s of hiss": in_room(2, 2, fault=ending(partial(hiss, level=0.3)), part=BEFORE),
    "2 s of mono": in_room(2, 2, fault=ending(lambda X, rng: X[:, 0]), part=BEFORE),
    "2 s at half gain": in_room(2, 2, fault=ending(lambda X, rng: X[:, 1] / 2), part=BEFORE),
    "during a dropout": in_room(2, 4, fault=ending(lambda X, rng: 0), part=DURING),
    "a talker in the last 7 of 70 s": layered(fixed, 70, [(1, 0)] * 3 + [(1, 63)], slice(3, 4)),
    "a close microphone each": layered(fixed, 10, [(gains, 0) for gains in FAR]),
    "a talker and a louder fan": with_fan,
}
RECORDINGS = {
    name: in_situation(which) for name, which in SITUATIONS.items() if which.seconds == 10
} | {
    "a conversation, 3 on 2": in_conversation(3, 2, 0.35, 25),
    "a conversation, 3 on 4": in_conversation(3, 4, 0.5, 25),
    "the same with rough turns": in_conversation(3, 4, 0.5, 25, turns=rough),
    "a conversation in noise": in_conversation(3, 4, 0.35, 5),
    "two talkers swap seats": swapping_seats,
    "a conversation and typing": with_typing,
    "a conversation and applause": with_applause,
    "mirror images, in turn": facing_each_other,
    "mirror images, given turns": partial(facing_each_other, is_told=True),
    "one talker before a pair": alone_before_a_pair,
    "a recorder that drifts": in_room(2, 4, told, second_recorder(0, 100e-6), seconds=14, snr=40),
    "a dry room": synthetic(counted, rt60=0.05, snr=50),
    "a recorder 1 s late": in_room(
        2, 4, told, second_recorder(1, 50e-6), slice(RATE, -RATE), seconds=14
    ),
    "a change of seats": in_situation(SITUATIONS["a change of seats, 2 on 4"]),
    "a walk": in_situation(SITUATIONS["a walk, 2 on 4"], told),
    "mirror images, 2 on 2": in_situation(Situation(2, 2, 10, seats=(60, -60))),
}
ANTENNAS = {name: on_link(link) for name, link in antennas.LINKS.items()} | {
    "32 signals, 20,000 samples": many_signals,
    "two signals 1 degree apart": one_degree_apart,
    "signals that drift": drifting,
}
SUITES = {
    "SpectralSeparator": FIXED,
    "AudioSeparator": RECORDINGS,
    "LiveSeparator": {
        f"2 on {m}": in_room(2, m, live, part=slice(10 * RATE, None), seconds=20) for m in (2, 4)
    }
    | {
        "2 on 2, beside a dead channel": in_room(
            2, 2, live, lambda X, *_: np.c_[X, 0 * X[:, 0]], slice(10 * RATE, None), seconds=20
        ),
        "a change of seats": live_move,
    },
    "ConstrainedNcFastICA": ANTENNAS,
}
