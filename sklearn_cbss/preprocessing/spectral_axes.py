"""The principal axes of spectra, bin by bin. Passes over the data run on its device."""

import math
from typing import Any

import numpy as np

from .._arrays import (
    Array,
    cast,
    contiguous,
    dtype_like,
    empty,
    epsilon,
    is_single,
    move_like,
    namespace,
    on_host,
    permuted,
    to_host,
)
from .._linalg import BLAS_SIZE
from .._parallel import MIB, map_blocks, split, sum_blocks
from .eigenaxes import EMPTY_EXPONENT, careful_axes, direct_axes
from .principal_axes import PrincipalAxes, without_empty

#: Larger axes of spectra in single precision are kept in that too.
MAX_DOUBLE_VALUES = 2**23


def spectral_axes(
    X: Array, channels: Array = True, nearly_white: bool = False, count: int | None = None
) -> PrincipalAxes:
    """The first `count` principal axes in each bin of ``(n_frames, n_bins, n_channels)``.

    Where `channels` is False, a channel counts as dead. Channels that are `nearly_white`, as
    some frames of white ones are, stay in their order.
    """
    n_frames, n_bins, n_channels = X.shape
    varying = channels & ~_constant_channels(X)

    def power_of(frames: slice) -> list[Array]:
        block = permuted(cast(X[frames], dtype_like(X, single=False)), (2, 0, 1))
        return [namespace(X).vecdot(block, block).real.mean(1) / n_bins]

    # A Fourier transform spreads its rounding errors evenly over the bins.
    blocks = split(n_frames, 16 * n_bins * n_channels, X)
    power = to_host(sum_blocks(power_of, blocks, X)[0]) / len(blocks)
    noise = epsilon(X) ** (2 * EMPTY_EXPONENT) * power * varying
    shape = n_bins, min(count or n_channels, n_channels), n_channels
    dtype = np.complex64 if is_single(X) and math.prod(shape) > MAX_DOUBLE_VALUES else complex
    axes = PrincipalAxes(np.empty(shape, dtype), np.empty(shape, dtype).mT, np.empty(n_bins, bool))

    def fill(bins: slice) -> None:
        signals = bin_signals(X, bins)
        covariances = covariances_of(signals) * (varying[:, None] & varying)
        direct, is_hard = direct_axes(covariances, noise, count)
        for whole, part in zip(axes, direct):
            whole[bins] = part
        if hard := np.flatnonzero(is_hard | nearly_white).tolist():
            careful = careful_axes(
                covariances[hard],
                noise,
                lambda basis: covariances_of(move_like(basis, signals) @ signals[hard]),
                nearly_white,
            )
            for whole, part in zip(axes, careful.leading(shape[1])):
                whole[bins][hard] = part

    bin_bytes = max(16 * n_frames * n_channels, 256 * n_channels**2)
    map_blocks(fill, split(n_bins, bin_bytes, X, block_bytes=2 * MIB), X)
    return without_empty(axes)


def covariances_of(signals: Array) -> Array:
    """Of ``(n_bins, n_channels, n_frames)``, as a NumPy array."""
    _, n_channels, n_frames = signals.shape
    if on_host(signals) and n_channels < BLAS_SIZE:
        return np.vecdot(signals[:, None], signals[:, :, None]) / max(1, n_frames)
    return to_host(signals @ signals.conj().mT) / max(1, n_frames)


def _constant_channels(X: Array) -> Array:
    """A constant gives the same spectrum in every frame but those at the ends, and leaks far."""
    edge = min(8, (len(X) - 2) // 2)
    inner = X[edge : len(X) - edge, 0]
    return to_host(((inner == inner[0]) & (inner != 0)).all(0))


def bin_signals(X: Array, bins: Any) -> Array:
    """Some bins of spectra as ``(n_bins, n_channels, n_frames)``, in double precision."""
    return contiguous(permuted(X[:, bins], (1, 2, 0)), dtype_like(X, single=False, complex=True))


def whiten_bins(X: Array, bins: Array, whitener: Array, single: bool) -> Array:
    """Some bins of X, whitened in double precision: ``(n_bins, n_components, n_frames)``.

    Where a bin has fewer live components than the others, steady noise stands in for the rest,
    so that every matrix is invertible. The final filters ignore it.
    """
    n_frames, n_components = len(X), whitener.shape[1]
    dtype = dtype_like(X, single=single, complex=True)
    signals = empty((len(bins), n_components, n_frames), X, dtype)
    noise = np.exp(2j * np.pi * np.random.default_rng(0).random((n_components, n_frames)))

    def fill(rows: slice) -> None:
        chosen = bins[rows]
        in_a_row = chosen[-1] - chosen[0] == len(chosen) - 1
        block = bin_signals(X, slice(chosen[0], chosen[-1] + 1) if in_a_row else chosen.tolist())
        block = move_like(whitener[chosen], block) @ block
        if (dead := ~whitener[chosen].any(-1)).any():
            block += move_like(dead[:, :, None] * noise, block)
        signals[rows] = block

    map_blocks(fill, split(len(bins), 16 * n_frames * X.shape[2], X), X)
    return signals
