"""The principal axes of signals. Passes over the data run on its device in double precision."""

from collections.abc import Callable
from fractions import Fraction

import numpy as np

from .._arrays import (
    Array,
    cast,
    contiguous,
    dtype_like,
    epsilon,
    is_single,
    move_like,
    to_host,
)
from .._parallel import MIB, map_blocks, split, sum_blocks
from .eigenaxes import EMPTY_EXPONENT, careful_axes, direct_axes
from .principal_axes import PrincipalAxes, without_empty

#: From this many channels on, a row of samples is itself a long inner loop.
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
    return without_empty(careful_axes(moments, noise(rounding), moments_in)).leading(
        count or len(moments)
    )
