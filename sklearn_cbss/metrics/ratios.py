"""Scale-invariant signal-to-distortion and signal-to-interference ratios."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._arrays import Array, to_host
from .._matching import best_matches
from .._validation import MAX_FEATURES, as_array
from .amari import check_wanted

#: Powers are not told apart beyond this ratio, 150 dB.
RESOLUTION = 1e-15


def si_sdr(
    references: Any, estimates: Any, *, average: bool = True, wanted: Sequence[int] = ()
) -> Any:
    """Scale-invariant signal-to-distortion ratio in dB, with the best matching of estimates.

    Parameters
    ----------
    references : array-like of shape (n_samples,) or (n_samples, n_sources)
        The true signals, real or complex.
    estimates : array-like of shape (n_samples,) or (n_samples, n_outputs)
        In any order and at any scale. With too few, a source left over is judged by the
        estimate nearest to it.
    average : bool, default=True
        Whether to return the mean over sources.
    wanted : sequence of int, default=()
        The sources that belong at the first outputs, in turn. Only the rest are matched.

    Returns
    -------
    ratio : float or ndarray of shape (n_sources,)
        The power of the source in its estimate, over that of everything else.

    Examples
    --------
    >>> from sklearn_cbss.metrics import si_sdr
    >>> round(si_sdr([1.0, 0.0], [-3.0, 0.3]), 1)
    20.0
    """
    cosines = _unit_columns(references, estimates)[2]
    return _matched(_decibels(abs(cosines) ** 2, 1.0), average, wanted)


def si_sir(
    references: Any, estimates: Any, *, average: bool = True, wanted: Sequence[int] = ()
) -> Any:
    """Scale-invariant signal-to-interference ratio in dB, with the best matching of estimates.

    Unlike :func:`si_sdr` it ignores noise and artefacts.

    Parameters
    ----------
    references : array-like of shape (n_samples,) or (n_samples, n_sources)
        The true signals, real or complex.
    estimates : array-like of shape (n_samples,) or (n_samples, n_outputs)
        In any order and at any scale.
    average : bool, default=True
        Whether to return the mean over sources.
    wanted : sequence of int, default=()
        The sources that belong at the first outputs, in turn. Only the rest are matched.

    Returns
    -------
    ratio : float or ndarray of shape (n_sources,)
        The power of the source in its estimate, over that of the other sources.

    Examples
    --------
    >>> from sklearn_cbss.metrics import si_sir
    >>> references = [[1, 0], [0, 1], [0, 0]]
    >>> round(si_sir(references, [[1, 0.1], [0.1, 1], [5, 5]]), 1)
    20.0
    """
    sources, _, cosines = _unit_columns(references, estimates)
    weights = np.linalg.lstsq(sources.conj().T @ sources, cosines)[0]
    ratios = _decibels(abs(cosines) ** 2, np.vecdot(cosines.T, weights.T).real)
    return _matched(ratios, average, wanted)


def match_sources(references: Any, estimates: Any, *, rescale: bool = True) -> Array:
    """Put estimates in the order of their references, by the best SI-SDR.

    Parameters
    ----------
    references : array-like of shape (n_samples,) or (n_samples, n_sources)
        The true signals, real or complex.
    estimates : array-like of shape (n_samples,) or (n_samples, n_outputs)
        In any order and at any scale.
    rescale : bool, default=True
        Whether to fit each estimate's gain, sign and phase to its reference too.

    Returns
    -------
    matched : ndarray with the shape of `references`
        Column k is the estimate of source k.

    Examples
    --------
    >>> from sklearn_cbss.metrics import match_sources
    >>> match_sources([[1, 0], [0, 2]], [[0, 5], [4, 0]]).tolist()
    [[1.0, 0.0], [0.0, 2.0]]
    """
    _, outputs, cosines = _unit_columns(references, estimates)
    order = best_matches(_decibels(abs(cosines) ** 2, 1.0))
    if rescale:
        gains = np.vecdot(outputs.T[order], _columns(references, "references").T)
        matched = outputs[:, order] * gains
    else:
        matched = _columns(estimates, "estimates")[:, order]
    return matched.reshape(np.shape(references))


def _columns(signals: Any, name: str) -> Array:
    signals = to_host(as_array(signals, ndim=[1, 2], name=name))
    columns = signals.reshape(len(signals), -1)
    if columns.shape[1] > min(len(columns), MAX_FEATURES):
        raise ValueError(f"Expected {name} as (n_samples, n_signals), got {signals.shape}.")
    return columns.astype(np.result_type(columns, np.float64), copy=False)


def _unit_columns(references: Any, estimates: Any) -> tuple[Array, Array, Array]:
    """Both with columns of unit length, and their cosines ``(n_sources, n_outputs)``."""
    sources, outputs = _columns(references, "references"), _columns(estimates, "estimates")
    if len(sources) != len(outputs):
        raise ValueError(
            f"references have {len(sources)} samples and estimates {len(outputs)}. Cut them to "
            "the same length, or pass n_samples to STFT.inverse_transform."
        )
    source_norms, output_norms = (
        np.sqrt(np.einsum("ij,ij->j", signals.conj(), signals).real)
        for signals in (sources, outputs)
    )
    if not source_norms.all():
        raise ValueError(f"Reference {source_norms.argmin()} is silent, so it has no ratio.")
    sources, outputs = sources / source_norms, outputs / np.where(output_norms, output_norms, 1)
    return sources, outputs, sources.conj().T @ outputs


def _decibels(target: Array, total: Array | float) -> Array:
    rest = np.where(np.asarray(total) > 0, total - target, 1)
    return 10 * np.log10(np.maximum(target, RESOLUTION) / np.maximum(rest, RESOLUTION))


def _matched(ratios: Array, average: bool, wanted: Sequence[int]) -> Any:
    fixed = check_wanted(wanted, *ratios.T.shape)
    fits = ratios.copy()
    fits[fixed, np.arange(len(fixed))] = 1e9  # more than any other choice could make up for
    best = ratios[np.arange(len(ratios)), best_matches(fits)]
    return float(best.mean()) if average else best
