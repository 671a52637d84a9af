"""Between the directions of distant talkers and their delays, for a known array."""

from typing import Any

import numpy as np

from .._arrays import Array, is_complex, to_host
from .._validation import as_array

SPEED_OF_SOUND = 343.0
#: An array is a line if it is this much thinner than long.
THIN = 0.02
#: In metres. A wider array was probably measured in other units.
MAX_APERTURE = 3.8


def check_microphones(microphones: Any, n_channels: int) -> Array:
    if np.shape(microphones) not in [(n_channels, 3), (n_channels, 2)]:
        raise ValueError(
            f"microphones has shape {np.shape(microphones)}. Expected ({n_channels}, 3): the x, y "
            "and z of each channel's microphone, in metres."
        )
    positions = to_host(as_array(microphones, ndim=[2], name="microphones"))
    aperture = np.linalg.norm(positions[:, None, :2] - positions[:, :2], axis=2).max()
    if is_complex(positions) or not 0 < aperture <= MAX_APERTURE:
        raise ValueError(
            f"The microphones are {aperture:g} m apart in x and y, and must be over 0 and up to "
            f"{MAX_APERTURE}. Give their positions in metres."
        )
    return np.pad(positions.astype(float), [(0, 0), (0, 3 - positions.shape[1])])


def delays_from(azimuths: Array, microphones: Array) -> Array:
    """In seconds against the first microphone, ``(n_azimuths, n_microphones)``."""
    angles = np.radians(azimuths)
    towards = np.column_stack([np.cos(angles), np.sin(angles)])
    return towards @ (microphones[0] - microphones)[:, :2].T / SPEED_OF_SOUND


def azimuths_of(delays: Array, microphones: Array, expected: Array | None = None) -> Array:
    """In degrees from 0 to 360.

    A line cannot tell its sides apart. It gives the first talkers those that are `expected`, and
    the others that of larger y.
    """
    offsets = microphones - microphones.mean(0)
    paths = SPEED_OF_SOUND * (delays.mean(1, keepdims=True) - delays)
    towards = np.linalg.lstsq(offsets, paths.T, rcond=THIN)[0].T[:, :2]
    _, extents, (along, across) = np.linalg.svd(offsets[:, :2])
    if extents[1] < THIN * extents[0]:
        sides = np.full(len(delays), np.radians(89.9))
        if expected is not None:
            sides[: len(expected)] = np.radians(expected)
        across = np.where(across @ [np.cos(sides), np.sin(sides)] < 0, -1, 1)[:, None] * across
        cosines = np.clip(towards @ along, -1, 1)[:, None]
        towards = cosines * along + np.sqrt(1 - cosines**2) * across
    return np.degrees(np.arctan2(towards[:, 1], towards[:, 0])) % 360


def angles_between(azimuths: Array, others: Array) -> Array:
    return abs((azimuths - others + 180) % 360 - 180)
