"""Small seeded inputs for the tests. Cached, so they are read-only."""

from functools import cache, wraps
from inspect import signature

import numpy as np
from scipy.signal import oaconvolve, resample_poly
from scipy.spatial.transform import Rotation
from sklearn.utils import Bunch

from sklearn_cbss import STFT, AudioSeparator, AuxIVA, SpectralSeparator
from sklearn_cbss.datasets import make_array_signals, make_conversation, make_convolutive_mixture
from sklearn_cbss.metrics import si_sdr

TEXTBOOK = {"source_model": "laplace", "accelerate": False, "align": False, "tol": 0}
RULES = ["ip", "ip2", "iss", "iss2", "ipa"]
MODELS = ["laplace", "gauss", "subband", "nmf"]


def on_average(above, n_seeds=3):
    """Make a test of a trial that takes a seed and returns a figure, whose mean must be `above`."""

    def decorate(trial):
        @wraps(trial)
        def test(**arguments):
            assert np.mean([trial(seed, **arguments) for seed in range(n_seeds)]) > above

        parameters = [*signature(trial).parameters.values()][1:]
        test.__signature__ = signature(trial).replace(parameters=parameters)
        return test

    return decorate


def complex_normal(rng, *shape):
    return rng.standard_normal(shape) + 1j * rng.standard_normal(shape)


@cache
def room(n_sources=2, n_channels=None, seed=0, **options):
    options = {"duration": 6, "sample_rate": 8000, "rt60": 0.08, **options}
    scene = make_convolutive_mixture(n_sources, n_channels, random_state=seed, **options)
    scene.data.flags.writeable = scene.sources.flags.writeable = False
    return scene


@cache
def conversation(n_talkers=3, n_channels=4, seed=0, **options):
    """With moving heads, and an RT60 of 0.35 s."""
    options = {"duration": 20, "sample_rate": 8000, **options}
    talk = make_conversation(n_talkers, n_channels, random_state=seed, **options)
    talk.data.flags.writeable = talk.sources.flags.writeable = False
    return talk


def audio(n_components="auto", **options):
    return AudioSeparator(n_components, sample_rate=8000, **options)


def quality(talk, X=None, turns=None, **options):
    """The mean SI-SDR of as many tracks as there are talkers, or else an error."""
    tracks = audio(**options).fit_transform(talk.data if X is None else X, turns=turns)
    assert tracks.shape == talk.sources.shape
    return si_sdr(talk.sources, tracks)


def separator(n_components=None, **options):
    """With frames that suit `room`."""
    return SpectralSeparator(AuxIVA(n_components, **options), stft=STFT(1024))


@cache
def scripted(*parts, n_channels=4, seconds=12, rate=8000, rt60=0.15, snr=30, seed=0):
    """Each part is ``(talker, seat, start, stop)``, in seconds. Seats go around the array."""
    talkers, seats, starts, stops = map(np.array, zip(*parts))
    options = {"sample_rate": rate, "random_state": seed, "duration": seconds}
    voices = make_convolutive_mixture(talkers.max() + 1, 1, rt60=0, **options).sources
    responses = make_convolutive_mixture(
        seats.max() + 1, n_channels, rt60=rt60, **options | {"duration": 1}
    ).responses
    responses /= np.linalg.norm(responses[:, 0], axis=0)
    images = np.zeros((talkers.max() + 1, len(voices), n_channels))
    active = np.zeros(voices.shape, bool)
    for talker, seat, start, stop in zip(talkers, seats, starts * rate, stops * rate):
        span = slice(int(start), int(stop))
        sound = oaconvolve(voices[span, [talker]], responses[..., seat], axes=0)
        images[talker, span.start :][: len(sound)] += sound[: len(voices) - span.start]
        active[span, talker] = True
    noise = np.random.default_rng(seed).standard_normal(images.shape[1:])
    data = images.sum(0) + 0.05 * 10 ** (-snr / 20) * noise
    data.flags.writeable = False
    return Bunch(data=data, sources=images[..., 0].T, images=images, active=active)


def square_array(azimuths, seconds=6, rate=8000, seed=0, tilt=0):
    """Plane waves on four microphones. Azimuths are in degrees; a pair of them is a walk."""
    microphones = 0.07 * np.array([[1, 0, 0], [0, 1, 0], [-1, 0, 0], [0, -1, 0]])
    microphones = Rotation.from_euler("x", tilt, degrees=True).apply(microphones)
    options = {"duration": seconds, "sample_rate": rate, "rt60": 0, "random_state": seed}
    voices = make_convolutive_mixture(len(azimuths), 1, **options).sources
    time, images = np.arange(len(voices)), []
    for voice, azimuth in zip(voices.T, azimuths):
        angles = np.radians(np.linspace(*np.resize(azimuth, 2), len(time)))
        leads = np.c_[np.cos(angles), np.sin(angles)] @ microphones[:, :2].T * rate / 343
        images.append(
            np.interp(
                time[:, None] + leads, np.arange(8 * len(time)) / 8, resample_poly(voice, 8, 1)
            )
        )
    noise = 1e-3 * np.random.default_rng(seed).standard_normal(images[0].shape)
    sources = np.column_stack([image[:, 0] for image in images])
    return Bunch(data=sum(images) + noise, sources=sources, microphones=microphones)


def order_of(sources, outputs):
    return abs(sources.T @ outputs).argmax(1)


def ratios(sources, outputs):
    """The SI-SDR of each output against the source in the same column."""
    return np.array([si_sdr(source, output) for source, output in zip(sources.T, outputs.T)])


def vector_mixture(n_channels, n_bins=12, n_frames=300, seed=0):
    """Sources whose bins share an envelope, mixed by an unrelated matrix in each bin."""
    rng = np.random.default_rng(seed)
    envelopes = rng.exponential(size=(n_frames, 1, n_channels))
    sources = envelopes * complex_normal(rng, n_frames, n_bins, n_channels)
    mixing = complex_normal(rng, n_bins, n_channels, n_channels)
    return Bunch(data=np.einsum("fij,nfj->nfi", mixing, sources), sources=sources, mixing=mixing)


def antennas(seed=0, n_samples=500, wanted="qpsk", decibels=(20, 30, 20), gap=15, n_sensors=8):
    """A wanted signal at 0 degrees and two jammers, with their powers over that of the noise."""
    scene = make_array_signals(
        n_samples,
        modulations=[wanted, "noise", "bpsk"],
        angles=[0, gap, -35],
        powers=(powers := 10 ** (np.array(decibels) / 10)),
        n_sensors=n_sensors,
        noise_variance=1,
        random_state=seed,
    )
    return Bunch(**scene, powers=powers)


def sinr(scene, row):
    """In dB, of source 0 in ``data @ row``; and the best that any row can do."""
    mixing = scene.mixing * np.sqrt(scene.powers)
    others = mixing[:, 1:] @ mixing[:, 1:].conj().T + np.eye(len(mixing))
    best = np.vdot(mixing[:, 0], np.linalg.solve(others, mixing[:, 0])).real
    return 10 * np.log10([abs(row @ mixing[:, 0]) ** 2 / (row @ others @ row.conj()).real, best])


def real_mixture(n_samples=2000, n_sources=3, n_features=None, seed=0):
    rng = np.random.default_rng(seed)
    sources = rng.laplace(size=(n_samples, n_sources))
    mixing = rng.standard_normal((n_features or n_sources, n_sources))
    return Bunch(data=sources @ mixing.T, sources=sources, mixing=mixing)
