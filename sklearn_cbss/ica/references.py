"""Prior knowledge of sources: steering vectors and reference signals, brought to white space."""

from typing import Any, NamedTuple

import numpy as np

from .._arrays import Array, is_complex, to_host
from .._filtering import filter_signals
from .._parallel import split, sum_blocks
from .._validation import as_array, check_size
from ..preprocessing.principal_axes import PrincipalAxes, signal_axes

#: A steering vector must have this share of its squared length in the kept subspace.
MIN_KEPT_SHARE = 0.1
#: Unit references count as collinear when they come this close to being dependent.
COLLINEAR = 1e-4


class References(NamedTuple):
    """Unit vectors in white space, one row each; reference k belongs to output k."""

    white: Array  # (n_references, n_components)
    rho: Array  # (n_references,)
    gamma: Array  # (n_references,)
    #: For steering vectors: themselves, of unit length, and the way from white to sensor space.
    sensor: Array | None = None
    dewhitener: Array | None = None

    @classmethod
    def none(cls, n_components: int) -> "References":
        return cls(np.empty((0, n_components)), np.empty(0), np.empty(0))


def beamform(X: Any, steering_vectors: Any) -> Array:
    """Point a minimum-variance beamformer along each steering vector.

    As ``reference_signals``, the outputs carry the knowledge in steering vectors through any
    linear preprocessing, and cross-validation slices them with the data.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features)
        Real or complex sensor signals.
    steering_vectors : array-like of shape (n_features,) or (n_features, n_beams)
        One column for each direction.

    Returns
    -------
    beams : array of shape (n_samples, n_beams)
        Centred outputs, each with a gain of one towards its direction.

    Examples
    --------
    >>> from sklearn_cbss import beamform
    >>> from sklearn_cbss.datasets import make_array_signals
    >>> scene = make_array_signals(1000, random_state=0)
    >>> beamform(scene.data, scene.mixing[:, :2]).shape
    (1000, 2)
    """
    X = as_array(X, ndim=[2])
    check_size(X)
    mean, axes = signal_axes(X)
    white = _whitened(_steering_rows(steering_vectors, X, "steering_vectors"), axes)
    gains = (abs(white) ** 2).sum(1, keepdims=True)
    return filter_signals(X, white.conj() @ axes.whitener / gains, subtract=mean)


def from_steering_vectors(vectors: Any, X: Array, axes: PrincipalAxes) -> tuple[Array, Array]:
    """Unit rows in white space and in sensor space."""
    if axes.was_white:
        raise ValueError(
            "X is already white, so the references no longer point at the sources. Drop the "
            "whitening step, which this estimator has built in, or pass "
            "reference_signals=beamform(X_raw, steering_vectors) to fit in their place."
        )
    rows = _steering_rows(vectors, X, "references")
    return _independent(_unit(_whitened(rows, axes)), "references"), _unit(rows)


def _steering_rows(vectors: Any, X: Array, name: str) -> Array:
    n_features = X.shape[1]
    vectors = np.atleast_2d(to_host(as_array(vectors, ndim=[1, 2], name=name)))
    if n_features not in vectors.shape:
        raise ValueError(
            f"{name} must have one entry per feature, in shape ({n_features},) or "
            f"({n_features}, n_references); got {vectors.shape}."
        )
    _check_kind(vectors, X, name)
    rows = vectors.T if len(vectors) == n_features else vectors
    return rows.astype(np.result_type(rows, np.float64))


def _whitened(rows: Array, axes: PrincipalAxes) -> Array:
    span = np.linalg.qr(axes.dewhitener)[0]
    for k, row in enumerate(rows):
        if not row.any():
            raise ValueError(f"Steering vector {k} is zero, so it has no direction.")
        if (share := np.linalg.norm(_unit(row) @ span.conj()) ** 2) < MIN_KEPT_SHARE:
            raise ValueError(
                f"Steering vector {k} lies outside the kept subspace: only {share:.0%} of it is "
                f"within the {span.shape[1]} principal components. Raise n_components, or "
                "check the vector."
            )
    return rows @ axes.whitener.T


def check_signals(signals: Any, X: Array, rows: Array) -> Array:
    """Validate reference signals, and give some `rows` as ``(n_rows, n_references)``."""
    signals = to_host(as_array(signals, ndim=[1, 2], name="reference_signals", allow_nan=True))
    if len(signals) != len(X):
        raise ValueError(
            f"reference_signals has length {len(signals)} and X has {len(X)} samples. Expected "
            "(n_samples,) or (n_samples, n_references), with NaN where a signal is unknown."
        )
    _check_kind(signals, X, "reference_signals")
    return signals.reshape(len(X), -1)[rows if isinstance(rows, slice) else to_host(rows)]


def from_signals(signals: Array, X: Array, mean: Array, axes: PrincipalAxes) -> Array:
    """Unit rows in white space: the filters that best predict each signal where it is known."""
    filters = [_regress(signal, k, X, mean, axes.whitener) for k, signal in enumerate(signals.T)]
    return _independent(_unit(np.array(filters).conj()), "reference_signals")


def _regress(signal: Array, k: int, X: Array, mean: Array, whitener: Array) -> Array:
    """Least squares with an intercept; unlike a correlation, it is unbiased on a short pilot."""
    known = np.flatnonzero(~np.isnan(signal))
    if len(known) <= len(whitener):
        raise ValueError(
            f"Reference signal {k} has {len(known)} known samples, and {len(whitener)} "
            f"components need at least {len(whitener) + 1}. Give more, or lower n_components."
        )
    target = signal[known].astype(np.result_type(signal, np.float64))
    if (target == target[0]).all():
        raise ValueError(f"Reference signal {k} is zero or constant, so it identifies nothing.")
    target = _unit(target - target.mean())

    def moments(rows: slice) -> list[Array]:
        x = (to_host(X[known[rows].tolist()]) - mean) @ whitener.T
        return [x.sum(0), x.conj().T @ x, x.conj().T @ target[rows]]

    total, gram, cross = sum_blocks(moments, split(len(known), 16 * X.shape[1], known), X)
    weights = np.linalg.lstsq(gram - np.outer(total.conj(), total) / len(known), cross, 1e-10)[0]
    if np.vdot(weights, cross).real < 1e-12:
        raise ValueError(
            f"Reference signal {k} lies outside the kept subspace: it is uncorrelated with "
            "every component. Raise n_components, or check the signal."
        )
    return weights


def _check_kind(values: Array, X: Array, name: str) -> None:
    if is_complex(values) and not is_complex(X):
        raise ValueError(f"{name} is complex but X is real. Use real ones, or complex baseband X.")


def _unit(rows: Array) -> Array:
    return rows / np.linalg.norm(rows, axis=-1, keepdims=True)


def _independent(white: Array, name: str) -> Array:
    count, n_components = white.shape
    if count > n_components:
        raise ValueError(
            f"Too many {name}: {count} for {n_components} components, and each needs its own. "
            "Give fewer, or raise n_components."
        )
    novelty = abs(np.linalg.qr(white.T).R.diagonal())
    if novelty.min() < COLLINEAR:
        raise ValueError(
            f"Entry {np.argmax(novelty < COLLINEAR)} of {name} is collinear with those before "
            "it, so they cannot name different sources. Remove it."
        )
    return white
