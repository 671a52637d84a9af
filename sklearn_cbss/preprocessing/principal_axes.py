"""The one whitening. Every estimator gets its rank and its scale from here.

Passes over the data run on its device in double precision. The small matrices that they give
are NumPy arrays, with a leading axis of bins for spectra.
"""

from collections.abc import Callable
from fractions import Fraction
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .._arrays import (
    Array,
    contiguous,
    dtype_like,
    empty,
    epsilon,
    is_single,
    move_like,
    permuted,
    to_host,
)
from .._parallel import MIB, map_blocks, split, sum_blocks
from .._progress import warn
from .._validation import check_reference_channel

#: A direction is empty if its amplitude, beside that of the channels it is made of, is below
#: the rounding error to this power: 6e-6 in single precision and 2e-12 in double.
EMPTY_EXPONENT = 0.75
#: Below this, an eigenvalue of the correlation matrix has lost half its digits to squaring.
ILL_CONDITIONED = 1e-8
#: Data counts as white when its covariance is this close to a multiple of the identity.
WHITE_TOLERANCE = 1e-5
N_PROBED_RATIOS = 48


class PrincipalAxes(NamedTuple):
    """``whitener @ x`` is white, strongest component first, and `dewhitener` undoes it.

    Directions that hold nothing come last, as zero rows and columns.
    """

    whitener: Array  # (..., n_components, n_channels)
    dewhitener: Array  # (..., n_channels, n_components)
    was_white: Array  # (...)

    @property
    def live(self) -> Array:
        """Which components hold signal, ``(..., n_components)``."""
        return self.whitener.any(-1)

    @property
    def rank(self) -> int:
        return int(self.live.sum(-1).max())

    @property
    def powers(self) -> Array:
        """The power that each component has in the channels, ``(..., n_components)``."""
        return (abs(self.dewhitener) ** 2).sum(-2)

    def leading(self, count: int) -> "PrincipalAxes":
        return PrincipalAxes(
            self.whitener[..., :count, :], self.dewhitener[..., :count], self.was_white
        )


def signal_axes(X: Array, count: int | None = None) -> tuple[Array, PrincipalAxes]:
    """The mean and the principal axes of ``(n_samples, n_channels)``; at least `count` of them."""
    n_samples, n_channels = X.shape
    if n_samples < n_channels:
        return _wide_axes(X, count)
    double = dtype_like(X, single=False)
    blocks = split(n_samples, 16 * n_channels, X, block_bytes=max(MIB, 64 * n_channels**2))
    # Moments about a point within the data lose nothing to a large offset.
    probe = to_host(X[:: -(-n_samples // 256)])
    origin = _mean(probe)

    def moments_of(basis: Array | None) -> tuple[Array, Array]:
        def sums(rows: slice) -> tuple[Array, Array]:
            block = contiguous(X[rows].T, double)
            block -= move_like(origin[:, None], block)
            if basis is not None:
                block = move_like(basis, block) @ block
            return block.sum(1), block @ block.conj().T

        first, second = (to_host(total) / n_samples for total in sum_blocks(sums, blocks, X))
        return first, second - np.outer(first, first.conj())

    shift, covariance = moments_of(None)
    mean = origin + shift
    noise = _rounding_noise(probe, abs(covariance.diagonal()), abs(mean) ** 2)
    return mean, _signed(_checked(_axes(covariance, noise, lambda basis: moments_of(basis)[1])))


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


def _rounding_noise(probe: Array, variances: Array, offset_powers: Array) -> Array:
    """The power below which a direction is empty."""
    rounding = 2.0**-23 if is_single(probe) or _was_single(probe.real) else epsilon(probe)
    return rounding ** (2 * EMPTY_EXPONENT) * variances + (2 * rounding) ** 2 * offset_powers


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
    """With fewer samples than channels, go through the Gram matrix of the samples."""
    n_samples, n_channels = X.shape
    double = dtype_like(X, single=False)
    blocks = split(n_channels, 16 * n_samples, X, block_bytes=max(MIB, 64 * n_samples**2))
    mean = np.concatenate(map_blocks(lambda part: _mean(to_host(X[:, part])), blocks, X))

    def combined(basis: Array | None, channels: slice) -> Array:
        block = contiguous(X[:, channels], double)
        block -= move_like(mean[channels], block)
        return block if basis is None else move_like(basis, block) @ block

    def gram_of(basis: Array | None) -> Array:
        def sums(channels: slice) -> list[Array]:
            block = combined(basis, channels)
            return [block @ block.conj().T]

        return to_host(sum_blocks(sums, blocks, X, n_runs=4)[0])

    gram = gram_of(None)
    probe = to_host(X[:, :: -(-n_channels // 64)])
    noise = _rounding_noise(probe, abs(gram.diagonal()), np.vdot(mean, mean).real)
    dual = _checked(_axes(gram, noise, gram_of)).leading(count or n_samples)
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


def spectral_axes(X: Array, channels: Array = True, nearly_white: bool = False) -> PrincipalAxes:
    """The principal axes in each bin of ``(n_frames, n_bins, n_channels)``, uncentred.

    Where `channels` is False, a channel counts as dead. Channels that are `nearly_white`, as
    some frames of white ones are, stay in their order.
    """
    n_frames, n_bins, n_channels = X.shape

    def covariance_of(bins: slice, basis: Array | None = None) -> Array:
        block = bin_signals(X, bins)
        if basis is not None:
            block = move_like(basis, block) @ block
        return to_host(block @ block.conj().mT) / n_frames

    blocks = split(n_bins, 16 * n_frames * n_channels, X)
    covariances = np.concatenate(map_blocks(covariance_of, blocks, X))
    varying = channels & ~_constant_channels(X)
    covariances *= varying[:, None] & varying
    # A Fourier transform spreads its rounding errors evenly over the bins.
    noise = epsilon(X) ** (2 * EMPTY_EXPONENT) * _diagonals(covariances).mean(0)

    def axes_of(bins: slice) -> PrincipalAxes:
        return _axes(covariances[bins], noise, partial(covariance_of, bins), nearly_white)

    bin_bytes = max(16 * n_frames * n_channels, 512 * n_channels**2)
    parts = map_blocks(axes_of, split(n_bins, bin_bytes, X, block_bytes=8 * MIB), X)
    return _checked(PrincipalAxes(*map(np.concatenate, zip(*parts))))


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


def _axes(
    covariance: Array,
    noise: Array,
    covariance_of: Callable[[Array], Array],
    nearly_white: bool = False,
) -> PrincipalAxes:
    """Decorrelate channels scaled to equal power, so that their units do not decide the rank."""
    basis, inverse, variances, n_live = _decorrelate(covariance, noise)
    if ((variances > ILL_CONDITIONED).sum(-1) < n_live).any():
        # Measured again along these axes, the weak directions keep all their digits.
        second, second_inverse, variances, _ = _decorrelate(
            covariance_of(basis), abs(basis) ** 2 @ noise
        )
        basis, inverse = second @ basis, inverse @ second_inverse
    live = variances > np.maximum(abs(basis) ** 2 @ noise, 1e-14)
    amplitudes = np.sqrt(np.where(live, variances, 1))
    whitener = basis * (live / amplitudes)[..., None]
    dewhitener = inverse * (live * amplitudes)[..., None, :]

    # Any rotation of a white signal is white. Take the one that sorts by power in the sensors,
    # unless the input was white: then that one is arbitrary, and the nearest to none is taken.
    left, _, rotation = np.linalg.svd(dewhitener)
    is_heard = _diagonals(covariance) > noise
    level = _diagonals(covariance).max(-1)[..., None, None]
    departure = abs(covariance - level * np.eye(len(noise)) * is_heard[..., None])
    was_white = (departure < WHITE_TOLERANCE * level).all((-2, -1))
    was_white |= nearly_white & (is_heard.sum(-1) == live.sum(-1))
    if was_white.any():
        heard_first = np.argsort(~is_heard, axis=-1, kind="stable")[..., None]
        nearest = np.take_along_axis(left @ rotation, heard_first, -2)
        rotation = np.where(was_white[..., None, None], nearest, rotation)
    kept = np.arange(len(noise)) < live.sum(-1, keepdims=True)
    rotation = rotation * kept[..., None]
    return PrincipalAxes(rotation @ whitener, dewhitener @ rotation.conj().mT, was_white)


def _decorrelate(covariance: Array, noise: Array) -> tuple[Array, Array, Array, Array]:
    """The correlation matrix's eigenbasis, its inverse, its eigenvalues and the live count."""
    powers = _diagonals(covariance)
    live = powers > noise
    amplitudes = np.sqrt(np.where(live, powers, 1))
    gains = live / amplitudes
    variances, vectors = np.linalg.eigh(covariance * gains[..., None] * gains[..., None, :])
    variances, vectors = variances[..., ::-1], vectors[..., ::-1]
    basis = vectors.conj().mT * gains[..., None, :]
    return basis, (live * amplitudes)[..., None] * vectors, variances, live.sum(-1)


def _diagonals(matrices: Array) -> Array:
    return matrices.diagonal(axis1=-2, axis2=-1).real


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
