"""Complex mixtures without echo: signals on an antenna array, and the paper's simulations."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.utils import Bunch, check_random_state

from .._arrays import Array
from .._parameters import check_integer, check_option

_LEVELS = np.array([-3, -1, 1, 3])
_CONSTELLATIONS = {
    "bpsk": np.array([1.0 + 0j, -1.0]),
    "qpsk": np.exp(0.5j * np.pi * (np.arange(4) + 0.5)),
    "8psk": np.exp(0.25j * np.pi * np.arange(8)),
    "16qam": (_LEVELS[:, None] + 1j * _LEVELS).ravel() / np.sqrt(10),
}
#: Table 2 of the c-ncFastICA paper.
_SHAPES = np.array([0.9, 0.7, 0.9, 0.7, 2, 2, 1.1, 2])
_NONCIRCULARITY = np.array([1, 1, 1, 1, 9.95, 9.95, 9.95, 9.95])


def steering_vectors(angles: Any, n_sensors: int, *, spacing: float = 0.5) -> Array:
    """The responses of a uniform linear array to plane waves.

    Parameters
    ----------
    angles : float or array-like of shape (n_directions,)
        Directions of arrival, in degrees from broadside.
    n_sensors : int
        Number of sensors.
    spacing : float, default=0.5
        Distance between neighbours, in wavelengths.

    Returns
    -------
    vectors : ndarray of shape (n_sensors,) or (n_sensors, n_directions)
        ``exp(-2πi spacing m sin(angle))`` at sensor m.

    Examples
    --------
    >>> from sklearn_cbss.datasets import steering_vectors
    >>> steering_vectors([0, 30], 4).shape
    (4, 2)
    """
    check_integer(n_sensors, "n_sensors", 1)
    delays = np.multiply.outer(np.arange(n_sensors), np.sin(np.deg2rad(angles)))
    return np.exp(-2j * np.pi * spacing * delays)


def make_array_signals(
    n_samples: int = 1000,
    *,
    modulations: Sequence[str] = ("qpsk", "bpsk", "16qam"),
    angles: Sequence[float] = (-25.0, 5.0, 40.0),
    powers: Any = 1.0,
    n_sensors: int = 6,
    noise_variance: float = 0.001,
    random_state: Any = None,
) -> Bunch:
    """Modulated signals as a half-wavelength linear array receives them.

    Parameters
    ----------
    n_samples : int, default=1000
        Number of snapshots; digital signals have one symbol in each.
    modulations : sequence of str, default=("qpsk", "bpsk", "16qam")
        For each source: "bpsk", "qpsk", "8psk", "16qam", "fm" or "noise" (a Gaussian jammer).
    angles : sequence of float, default=(-25, 5, 40)
        For each source, its direction in degrees from broadside.
    powers : float or sequence of float, default=1.0
        The sources' powers.
    n_sensors : int, default=6
        Number of sensors.
    noise_variance : float, default=0.001
        Power of the white noise at each sensor.
    random_state : int, RandomState or None, default=None
        Seeds everything.

    Returns
    -------
    scene : Bunch
        ``data`` (n_samples, n_sensors), ``sources`` (n_samples, n_sources), and ``mixing``
        (n_sensors, n_sources), whose columns are the steering vectors.

    Examples
    --------
    >>> from sklearn_cbss.datasets import make_array_signals
    >>> make_array_signals(500, random_state=0).data.shape
    (500, 6)
    """
    check_integer(n_samples, "n_samples", 2)
    if len(modulations) != len(angles):
        raise ValueError(f"Got {len(modulations)} modulations for {len(angles)} angles.")
    random = check_random_state(random_state)
    sources = np.column_stack([_modulated(name, n_samples, random) for name in modulations])
    sources *= np.sqrt(powers)
    mixing = steering_vectors(angles, n_sensors)
    noise = np.sqrt(noise_variance) * _complex_normal(random, n_samples, n_sensors)
    return Bunch(data=sources @ mixing.T + noise, sources=sources, mixing=mixing)


def _modulated(name: str, n_samples: int, random: np.random.RandomState) -> Array:
    check_option(name, "Each modulation", [*_CONSTELLATIONS, "fm", "noise"])
    if name == "noise":
        return _complex_normal(random, n_samples)
    if name != "fm":
        return random.choice(_CONSTELLATIONS[name], n_samples)
    rate, carrier, deviation, bandwidth = 400e3, 80e3, 75e3, 15e3
    length = max(n_samples, 256)
    spectrum = np.fft.rfft(random.standard_normal(length))
    message = np.fft.irfft(spectrum * (np.fft.rfftfreq(length, 1 / rate) <= bandwidth), length)
    frequency = carrier + deviation * message[:n_samples] / abs(message).max()
    return np.exp(2j * np.pi * (np.cumsum(frequency) / rate + random.uniform()))


def make_noncircular_mixture(n_samples: int = 1000, *, random_state: Any = None) -> Bunch:
    """The first simulation of the c-ncFastICA paper: eight generalised Gaussian sources.

    Three are nearly Gaussian. Four are noncircular, with a real part whose standard deviation
    is 9.95 times that of the imaginary part.

    Parameters
    ----------
    n_samples : int, default=1000
        Number of samples.
    random_state : int, RandomState or None, default=None
        Seeds the sources and the mixing matrix.

    Returns
    -------
    scene : Bunch
        ``data`` and ``sources`` (n_samples, 8), ``mixing`` (8, 8), and ``references`` (8, 2):
        its third and seventh columns.

    Examples
    --------
    >>> from sklearn_cbss.datasets import make_noncircular_mixture
    >>> make_noncircular_mixture(random_state=0).references.shape
    (8, 2)
    """
    check_integer(n_samples, "n_samples", 2)
    random = check_random_state(random_state)
    radius = random.gamma(1 / _SHAPES, size=(n_samples, 8)) ** (0.5 / _SHAPES)
    angle = random.uniform(0, 2 * np.pi, (n_samples, 8))
    sources = radius * (_NONCIRCULARITY * np.cos(angle) + 1j * np.sin(angle))
    sources /= sources.std(0)
    mixing = _complex_normal(random, 8, 8)
    return Bunch(
        data=sources @ mixing.T, sources=sources, mixing=mixing, references=mixing[:, [2, 6]]
    )


def make_fm_mixture(n_samples: int = 1000, *, random_state: Any = None) -> Bunch:
    """The second simulation of the c-ncFastICA paper: three FM signals on five sensors.

    The wanted one, the second, arrives one degree from a signal ten times as strong. The paper
    leaves open the sampling rate and the message: here 400 kHz, and noise below 15 kHz.

    Parameters
    ----------
    n_samples : int, default=1000
        Number of samples.
    random_state : int, RandomState or None, default=None
        Seeds the messages and the noise.

    Returns
    -------
    scene : Bunch
        ``data`` (n_samples, 5), ``sources`` (n_samples, 3), ``mixing`` (5, 3) of unit modulus,
        and ``references`` (5, 1): its second column.

    Examples
    --------
    >>> from sklearn_cbss.datasets import make_fm_mixture
    >>> make_fm_mixture(random_state=0).data.shape
    (1000, 5)
    """
    scene = make_array_signals(
        n_samples,
        modulations=["fm"] * 3,
        angles=[30, -8, -7],
        powers=[1, 1, 10],
        n_sensors=5,
        noise_variance=0.1,
        random_state=random_state,
    )
    scene.references = scene.mixing[:, [1]]
    return scene


def _complex_normal(random: np.random.RandomState, *shape: int) -> Array:
    return (random.standard_normal(shape) + 1j * random.standard_normal(shape)) / np.sqrt(2)
