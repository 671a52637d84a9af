"""Principal axes from covariances, with a rank that does not depend on the channels' units.

These are NumPy arrays, with a leading axis of bins for spectra. `noise` is the power of the
rounding errors in each channel.
"""

from collections.abc import Callable

import numpy as np
import scipy.linalg
from scipy.sparse.linalg import eigsh

from .._arrays import (
    Array,
)
from .._linalg import real_diagonals
from .principal_axes import PrincipalAxes

#: A direction is empty if its amplitude, beside that of the channels it is made of, is below
#: the rounding error to this power: 6e-6 in single precision and 2e-12 in double.
EMPTY_EXPONENT = 0.75

#: Below this fraction of the largest, an eigenvalue has lost half its digits to squaring.
ILL_CONDITIONED = 1e-8
#: Data counts as white when its covariance is this close to a multiple of the identity.
WHITE_TOLERANCE = 1e-5
#: The leading axes alone are quicker to find among this many times as many; and from the second
#: size on, by Lanczos's iteration.
FEW_AXES, LANCZOS_SIZE = 5, 800


def direct_axes(covariances: Array, noise: Array, count: int | None) -> tuple[PrincipalAxes, Array]:
    """The first `count` eigenvectors of each covariance; and which need `careful_axes` instead."""
    size, is_heard = len(noise), real_diagonals(covariances) > noise
    variances, vectors = _leading_eigenpairs(covariances, min(count or size, size))
    floors = np.maximum(ILL_CONDITIONED * variances[:, :1], noise.max()) + 1e-300
    amplitudes = np.sqrt(np.maximum(variances, floors))[:, None]
    vectors = vectors * is_heard[..., None]
    totals = covariances.trace(axis1=1, axis2=2).real
    may_be_white = variances[:, 0] * is_heard.sum(1) < (1 + 2 * size * WHITE_TOLERANCE) * totals
    whitener, was_white = (vectors.conj() / amplitudes).mT, np.zeros(len(vectors), bool)
    is_hard = may_be_white | (variances[:, -1] <= floors[:, 0])
    return PrincipalAxes(whitener, vectors * amplitudes, was_white), is_hard


def _leading_eigenpairs(covariances: Array, count: int) -> tuple[Array, Array]:
    """The strongest first."""
    size = covariances.shape[1]
    if size < FEW_AXES * max(count, 6):
        variances, vectors = np.linalg.eigh(covariances)
    else:
        pairs = [_few_eigenpairs(covariance, count) for covariance in covariances]
        variances, vectors = map(np.stack, zip(*pairs))
    return variances[:, ::-1][:, :count], vectors[..., ::-1][..., :count]


def _few_eigenpairs(covariance: Array, count: int) -> tuple[Array, Array]:
    size, scale = len(covariance), covariance.trace().real
    if size < max(LANCZOS_SIZE, 4 * FEW_AXES * count) or np.iscomplexobj(covariance) or not scale:
        return scipy.linalg.eigh(covariance, subset_by_index=[size - count, size - 1])
    start = np.random.default_rng(0).standard_normal(size)
    variances, vectors = eigsh(covariance / scale, count, which="LA", v0=start)
    return variances * scale, vectors


def careful_axes(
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
    is_heard = real_diagonals(covariance) > noise
    level = real_diagonals(covariance).max(-1)[..., None, None]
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
    powers = real_diagonals(covariance)
    live = powers > noise
    amplitudes = np.sqrt(np.where(live, powers, 1))
    gains = live / amplitudes
    variances, vectors = np.linalg.eigh(covariance * gains[..., None] * gains[..., None, :])
    variances, vectors = variances[..., ::-1], vectors[..., ::-1]
    basis = vectors.conj().mT * gains[..., None, :]
    return basis, (live * amplitudes)[..., None] * vectors, variances, live.sum(-1)
