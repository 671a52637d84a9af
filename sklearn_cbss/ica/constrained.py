"""`ConstrainedNcFastICA`: ICA that knows something of the sources it is looking for."""

from typing import Any, Self

import numpy as np

from .._arrays import Array, move_like
from .._parallel import own_threads
from .._progress import Callback, warn_unconverged
from .._validation import check_integer, check_number
from ..preprocessing.principal_axes import PrincipalAxes, count_components, signal_axes
from .base import BaseICA
from .references import References, check_signals, from_signals, from_steering_vectors
from .samples import sounding


class ConstrainedNcFastICA(BaseICA):
    """ICA guided by steering vectors or by reference signals, real or complex.

    Reference k gives output k, and helps to separate sources that are nearly Gaussian or close
    together. With no reference the separation is blind. Outputs have unit variance.

    Parameters
    ----------
    n_components : int, optional
        Number of sources; by default the rank of the data.
    references : array-like of shape (n_features,) or (n_features, n_references), optional
        Steering vectors: columns of the mixing matrix, at any scale, in the space of this
        estimator's own input. Rows are accepted too, unless the array is square.
    rho : "auto", float or array-like of shape (n_references,), default="auto"
        The least similarity, a squared cosine in white space, of an output to its reference.
        "auto" is 0.1 for the likelihood solver, where the floor is hard and only has to keep
        the right source in place, and the paper's 0.9 for the fixed point.
    gamma : float or array-like of shape (n_references,), default=3.0
        The most trust that a reference gets; for the fixed point, the strength of its pull.
    fun : str, callable or Contrast, default="sqrt"
        The contrast, as in `NcFastICA`: "log" (G1), "sqrt" (G2), "cube" (G3), "logcosh",
        "exp", your own, or "adaptive", which is best for digital modulations.
    algorithm : {"likelihood", "parallel", "deflation"}, default="likelihood"
        The likelihood solver lowers one objective and is always feasible. The other two are
        the paper's rule, which often cycles around its constraint and does not converge.
    fun_args : dict, optional
        Arguments for `fun`, as in `NcFastICA`.
    max_iter : int, default=1000
        The most iterations; for deflation, the most for each source.
    tol : float, default=1e-4
        The bound on the gradient, or for the fixed point on the turn of a row.
    w_init : array-like of shape (n_components, n_components), optional
        The start, of which the rows with a reference are replaced by it.
    random_state : int, RandomState or None, default=0
        Seeds the start of the outputs that have no reference.
    verbose : bool, default=False
        Whether to show a progress bar.
    callback : callable, optional
        Called as ``callback(iteration, loss)`` after each iteration.

    Attributes
    ----------
    components_ : array of shape (n_components, n_features)
        Sources are ``(X - mean_) @ components_.T``, with no conjugate.
    mixing_ : array of shape (n_features, n_components)
        Takes sources back to sensors.
    mean_ : array of shape (n_features,)
        The mean of each feature.
    similarity_ : ndarray of shape (n_references,)
        The similarity that each reference ended with, from 0 to 1.
    n_iter_ : int
        Iterations run.
    converged_ : bool
        Whether `tol` was met, with every similarity at or above `rho`.
    loss_curve_ : ndarray
        After each iteration: the objective, or the turn of the fixed point.
    n_features_in_ : int
        Number of features.

    Examples
    --------
    >>> from sklearn_cbss import ConstrainedNcFastICA
    >>> from sklearn_cbss.datasets import make_array_signals
    >>> from sklearn_cbss.metrics import si_sdr
    >>> scene = make_array_signals(2000, random_state=0)
    >>> ica = ConstrainedNcFastICA(3, references=scene.mixing[:, 1])
    >>> wanted = ica.fit_transform(scene.data)[:, 0]
    >>> si_sdr(scene.sources[:, 1], wanted) > 20
    True
    """

    def __init__(
        self,
        n_components: int | None = None,
        *,
        references: Any = None,
        rho: Any = "auto",
        gamma: Any = 3.0,
        fun: Any = "sqrt",
        algorithm: str = "likelihood",
        fun_args: dict[str, Any] | None = None,
        max_iter: int = 1000,
        tol: float = 1e-4,
        w_init: Any = None,
        random_state: Any = 0,
        verbose: bool = False,
        callback: Callback | None = None,
    ) -> None:
        self.n_components = n_components
        self.references = references
        self.rho = rho
        self.gamma = gamma
        self.fun = fun
        self.algorithm = algorithm
        self.fun_args = fun_args
        self.max_iter = max_iter
        self.tol = tol
        self.w_init = w_init
        self.random_state = random_state
        self.verbose = verbose
        self.callback = callback

    @own_threads()
    def fit(self, X: Any, y: Any = None, reference_signals: Any = None) -> Self:
        """Estimate the unmixing matrix.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Real or complex sensor signals.
        y : None
            Ignored.
        reference_signals : array-like of shape (n_samples[, n_references]), optional
            Signals that resemble the wanted sources: a pilot, an EOG lead, or the output of
            :func:`beamform`. NaN marks samples that are not known.

        Returns
        -------
        self : ConstrainedNcFastICA
            The fitted estimator.
        """
        X = self._check_fit_input(X)
        check_integer(self.n_components, "n_components", 1, X.shape[1], optional=True)
        rows = sounding(X)
        if reference_signals is not None:
            reference_signals = check_signals(reference_signals, X, rows)
        X = X[rows]
        mean, axes = signal_axes(X)
        axes = axes.leading(count_components(axes, self.n_components))
        references = self._references(X, mean, axes, reference_signals)
        solution = self._solve(X, mean, axes, references)
        self._store(X, solution.unmixing, axes)
        self.mean_, self.similarity_ = move_like(mean, X), solution.similarity
        if not self.converged_:
            cycling = self.algorithm != "likelihood" and len(references.white)
            advice = ' With references the fixed point can cycle: try algorithm="likelihood".'
            warn_unconverged(self, advice if cycling else "")
        return self

    def _references(self, X: Array, mean: Array, axes: PrincipalAxes, signals: Any) -> References:
        references = References.none(len(axes.whitener))
        if self.references is not None and signals is not None:
            raise ValueError(
                "Give references or reference_signals, not both. To combine them, add "
                "beamform(X, references) to the columns of reference_signals."
            )
        if self.references is not None:
            white, sensor = from_steering_vectors(self.references, X, axes)
            references = references._replace(white=white, sensor=sensor, dewhitener=axes.dewhitener)
        elif signals is not None:
            references = references._replace(white=from_signals(signals, X, mean, axes))
        rho = self.rho
        if isinstance(rho, str) and rho == "auto":
            rho = 0.1 if self.algorithm == "likelihood" else 0.9
        count = len(references.white)
        # A floor of exactly one would leave the likelihood solver's barrier no inside.
        rho = np.minimum(_per_reference(rho, "rho", count, 1), 1 - 1e-9)
        return references._replace(rho=rho, gamma=_per_reference(self.gamma, "gamma", count, 1e12))


def _per_reference(values: Any, name: str, count: int, high: float) -> Array:
    if np.shape(values) not in [(), (count,)]:
        raise ValueError(
            f"{name} must be a number, or one for each of the {count} references; got {values!r}."
        )
    for value in np.ravel(values).tolist():
        check_number(value, name, 0, high)
    return np.broadcast_to(values, count).astype(float)
