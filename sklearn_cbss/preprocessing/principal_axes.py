"""The one whitening. Every estimator gets its rank and its scale from here.

Passes over the data run on its device in double precision. The small matrices that they give
are NumPy arrays, with a leading axis of bins for spectra.
"""

from collections.abc import Callable
from fractions import Fraction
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
    permuted,
    squared,
    to_host,
)
from .._parallel import MIB, map_blocks, split, sum_blocks
from .._progress import warn
from .._validation import check_reference_channel
from .eigenaxes import PrincipalAxes, careful_axes, direct_axes

#: A direction is empty if its amplitude, beside that of the channels it is made of, is below
#: the rounding error to this power: 6e-6 in single precision and 2e-12 in double.
EMPTY_EXPONENT = 0.75
LONG_ROW = 32
SINGLE_ROUNDING, N_PROBED_RATIOS = 2.0**-23, 48


def signal_axes(X: Array, count: int | None = None) -> tuple[Array, PrincipalAxes]:
    """The mean and the principal axes of ``(n_samples, n_channels)``, or the first `count`."""
    n_samples, n_channels = X.shape
    if n_samples <= n_channels:
        return _wide_axes(X, count)
    blocks = split(n_samples, 16 * n_channels, X, block_bytes=max(MIB, 64 * n_channels**2))
    # Moments about a point within the data lose nothing to a large offset.
    probe = to_host(X[:: -(-n_samples // 256)])
    origin = _mean(probe)

    def moments_of(basis: Array | None) -> tuple[Array, Array]:
        def sums(rows: slice) -> tuple[Array, Array]:
            block = centred(X[rows], origin)
            if basis is not None:
                block = move_like(basis, block) @ block
            return block.sum(1), block @ block.conj().T

        first, second = (to_host(total) / n_samples for total in sum_blocks(sums, blocks, X))
        return first, second - np.outer(first, first.conj())

    shift, covariance = moments_of(None)
    mean = origin + shift
    axes = _axes_of(covariance, lambda basis: moments_of(basis)[1], probe, abs(mean) ** 2, count)
    return mean, _signed(axes)


def centred(samples: Array, mean: Array) -> Array:
    """``(samples - mean).T`` in double precision, laid out so that the inner loops are long."""
    double = dtype_like(samples, single=False)
    if samples.shape[1] < LONG_ROW:
        block = contiguous(samples.T, double)
        block -= move_like(mean[:, None], block)
        return block
    samples = cast(samples, double)
    return (samples - move_like(mean, samples)).T


def _signed(axes: PrincipalAxes) -> PrincipalAxes:
    """Settle each axis's sign as FastICA does: its first entry that is not zero is positive."""
    if axes.was_white:
        return axes
    first = (axes.whitener != 0).argmax(1)
    signs = np.sign(axes.whitener[np.arange(len(first)), first])
    return axes._replace(
        whitener=axes.whitener / signs[:, None], dewhitener=axes.dewhitener * signs
    )


def _mean(samples: Array) -> Array:
    """In double precision, and exact for a constant channel."""
    first = samples[0].astype(np.result_type(samples, np.float64))
    return first + (samples - first).mean(0)


def _was_single(probe: Array) -> bool:
    """Whether the values were stored in single precision, even if their units changed since.

    Two such values of a channel are in the ratio of two 24-bit integers. About half of all pairs
    of doubles are that close to one by chance, so a few dozen pairs settle it.
    """
    mantissas = np.frexp(probe[:, :: -(-probe.shape[1] // 64)])[0]
    if (mantissas == mantissas.astype("f")).all():
        return True
    pairs = (mantissas[1:] != 0) & (mantissas[:-1] != 0) & (mantissas[1:] != mantissas[:-1])
    ratios = np.frexp(mantissas[1:][pairs] / mantissas[:-1][pairs])[0]
    return len(ratios) >= N_PROBED_RATIOS and all(
        abs(Fraction(ratio).limit_denominator(2**25) - ratio) < 2.0**-51
        for ratio in ratios[:: len(ratios) // N_PROBED_RATIOS].tolist()
    )


def _wide_axes(X: Array, count: int | None) -> tuple[Array, PrincipalAxes]:
    """With no more samples than channels, go through the Gram matrix of the samples."""
    n_samples, n_channels = X.shape
    blocks = split(n_channels, 16 * n_samples, X, block_bytes=max(MIB, 64 * n_samples**2))
    mean = np.concatenate(map_blocks(lambda part: _mean(to_host(X[:, part])), blocks, X))

    def combined(basis: Array | None, channels: slice) -> Array:
        block = centred(X[:, channels], mean[channels]).T
        return block if basis is None else move_like(basis, block) @ block

    def gram_of(basis: Array | None) -> Array:
        def sums(channels: slice) -> list[Array]:
            block = combined(basis, channels)
            return [block @ block.conj().T]

        return to_host(sum_blocks(sums, blocks, X, n_runs=4)[0])

    probe, count = to_host(X[:, :: -(-n_channels // 64)]), min(count or n_samples, n_samples - 1)
    dual = _axes_of(gram_of(None), gram_of, probe, np.vdot(mean, mean).real, count)
    rows = np.hstack(map_blocks(lambda part: to_host(combined(dual.whitener, part)), blocks, X))
    span = np.linalg.inv(np.linalg.cholesky(rows @ rows.conj().T)) @ rows

    # Measured again within their span, the weak axes keep all their digits.
    def coordinates(channels: slice) -> list[Array]:
        block = combined(None, channels)
        return [block @ move_like(span[:, channels].conj().T, block)]

    within = to_host(sum_blocks(coordinates, blocks, X, n_runs=4)[0]) / np.sqrt(n_samples)
    _, amplitudes, rotation = np.linalg.svd(within, full_matrices=False)
    rows = rotation @ span
    axes = PrincipalAxes(rows.conj() / amplitudes[:, None], rows.T * amplitudes, np.False_)
    return mean, _signed(axes)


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
        return [squared(cast(X[frames], dtype_like(X, single=False))).mean((0, 1))]

    # A Fourier transform spreads its rounding errors evenly over the bins.
    blocks = split(n_frames, 16 * n_bins * n_channels, X)
    power = to_host(sum_blocks(power_of, blocks, X)[0]) / len(blocks)
    noise = epsilon(X) ** (2 * EMPTY_EXPONENT) * power * varying
    shape = n_bins, min(count or n_channels, n_channels), n_channels
    axes = PrincipalAxes(
        np.empty(shape, complex), np.empty(shape, complex).mT, np.empty(n_bins, bool)
    )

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
    return _checked(axes)


def covariances_of(signals: Array) -> Array:
    """Of ``(n_bins, n_channels, n_frames)``, as a NumPy array."""
    return to_host(signals @ signals.conj().mT) / signals.shape[2]


def _axes_of(
    moments: Array,
    moments_in: Callable[[Array], Array],
    probe: Array,
    offset_powers: Array,
    count: int | None,
) -> PrincipalAxes:
    """From one matrix of second moments, which can be measured again in another basis."""

    def noise(rounding: float) -> Array:
        powers = abs(moments.diagonal())
        return rounding ** (2 * EMPTY_EXPONENT) * powers + (2 * rounding) ** 2 * offset_powers

    axes, is_hard = direct_axes(moments[None], noise(SINGLE_ROUNDING), count)
    if not is_hard[0]:
        return PrincipalAxes(*(part[0] for part in axes))
    rounding = SINGLE_ROUNDING if is_single(probe) or _was_single(probe.real) else epsilon(probe)
    return _checked(careful_axes(moments, noise(rounding), moments_in)).leading(
        count or len(moments)
    )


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


def _checked(axes: PrincipalAxes) -> PrincipalAxes:
    if axes.rank == 0:
        raise ValueError(
            "X holds no signal: every channel is all zeros or constant. Check the recording."
        )
    return axes.leading(axes.rank)


def count_components(axes: PrincipalAxes, requested: int | None) -> int:
    """How many components there can be, with a warning if that is fewer than wanted."""
    n_channels = axes.whitener.shape[-1]
    wanted = n_channels if requested is None else requested
    if wanted > axes.rank:
        dead = np.flatnonzero(~_live_channels(axes)).tolist()
        cause = (
            f"channels {dead} are dead or constant, or faulty"
            if len(dead) == n_channels - axes.rank
            else "some channels are copies or sums of others, as after average referencing, or "
            "there are too few samples"
        )
        warn(
            f"There are some small singular values: the {n_channels} channels have rank "
            f"{axes.rank}, because {cause}. Keeping {axes.rank} components; set "
            f"n_components={axes.rank} to silence this.",
        )
    return min(wanted, axes.rank)


def choose_reference(axes: PrincipalAxes, requested: int | str) -> int:
    """The requested reference channel, or for ``"auto"`` the first live one."""
    live = _live_channels(axes)
    channel = check_reference_channel(requested, len(live))
    if channel is None:
        return int(np.argmax(live))
    if not live[channel]:
        raise ValueError(
            f'reference_channel={requested} is dead or faulty. Choose another, or "auto".'
        )
    return channel


def _live_channels(axes: PrincipalAxes) -> Array:
    return axes.whitener.reshape(-1, axes.whitener.shape[-1]).any(0)
