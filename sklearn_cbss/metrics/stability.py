"""How reliably each component comes back when a separator is fitted again."""

from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils import check_random_state
from sklearn.utils.parallel import Parallel, delayed

from .._arrays import Array, to_host
from .._matching import best_matches
from .._parameters import check_integer
from .._validation import as_array
from ..spatial.steering import unit


def component_stability(
    estimator: Any,
    X: Any,
    *,
    n_restarts: int = 10,
    resample: bool = True,
    n_jobs: int | None = None,
    random_state: Any = None,
    params: dict[str, Any] | None = None,
) -> Array:
    """Measure how well each component of a fitted ICA is found again from other starts.

    Parameters
    ----------
    estimator : fitted transformer
        An ICA, or a pipeline around one. It is not changed: the restarts use clones.
    X : array-like of shape (n_samples, n_features)
        The data that it was fitted on.
    n_restarts : int, default=10
        Number of further fits, each with its own seed.
    resample : bool, default=True
        Whether each is on a random half of the samples. Without that, a component that fits
        only chance can come back every time.
    n_jobs : int, optional
        Fits at a time, through joblib; -1 for one per core. The result does not depend on it.
    random_state : int, RandomState or None, default=None
        Seeds the restarts.
    params : dict, optional
        Arguments for ``fit`` with a row for each sample, such as ``reference_signals``.

    Returns
    -------
    stability : ndarray of shape (n_components,)
        For each output, in order, its absolute correlation with its match in a restart, averaged
        over the restarts. Above 0.9 a component is reliable. Noise gives about 0.7 or less.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_cbss import ConstrainedNcFastICA
    >>> from sklearn_cbss.metrics import component_stability
    >>> rng = np.random.default_rng(0)
    >>> sources = np.hstack([rng.laplace(size=(3000, 2)), rng.normal(size=(3000, 4))])
    >>> X = sources @ rng.normal(size=(6, 6))
    >>> ica = ConstrainedNcFastICA().fit(X)
    >>> int((component_stability(ica, X, random_state=0) > 0.98).sum())
    2
    """
    check_integer(n_restarts, "n_restarts", 1)
    outputs = _standardized(estimator.transform(X))
    seeds = check_random_state(random_state).randint(2**31 - 1, size=n_restarts).tolist()
    restart = delayed(_agreement)
    runs = (restart(clone(estimator), X, params or {}, outputs, seed, resample) for seed in seeds)
    return np.mean(Parallel(n_jobs)(runs), axis=0)


def _agreement(
    estimator: Any, X: Any, params: dict[str, Any], outputs: Array, seed: int, resample: bool
) -> Array:
    for name in estimator.get_params():
        if name.endswith(("random_state", "w_init")):
            estimator.set_params(**{name: seed if name.endswith("random_state") else None})
    rows = np.arange(outputs.shape[1])
    if resample:  # in their order, so that gaps stay gaps
        rows = np.sort(np.random.default_rng(seed).permutation(rows)[: len(rows) // 2])
    subset = X.iloc[rows] if hasattr(X, "iloc") else as_array(X, ndim=[2])[rows]
    estimator.fit(subset, **{name: to_host(values)[rows] for name, values in params.items()})
    correlations = abs(outputs @ _standardized(estimator.transform(X)).conj().T)
    # A restart with fewer outputs leaves some components without a match.
    correlations = np.pad(correlations, [(0, 0), (0, len(outputs))])
    return correlations[np.arange(len(outputs)), best_matches(correlations)]


def _standardized(outputs: Any) -> Array:
    outputs = to_host(as_array(outputs, ndim=[2], name="the estimator's output"))
    return unit((outputs - outputs.mean(0)).T)
