"""`GroupIVA`: the same sources in many subjects."""

from itertools import count
from operator import attrgetter
from typing import Any, Self

import numpy as np
from sklearn.utils import Tags

from .._arrays import Array, dtype_like, empty, is_complex, to_host
from .._base import Transformer, applying, fitting
from .._filtering import filter_signals
from .._parallel import map_blocks
from .._parameters import check_integer, check_number, check_option, resolve
from .._progress import Callback
from .._tags import SpectraOutMixin, transformer_tags
from .._validation import as_array, check_input, check_unweighted, check_width
from ..ica import lbfgs
from ..iva.updates import IP, UpdateRule, resolve_rule
from ..preprocessing.principal_axes import PrincipalAxes
from .likelihood import Likelihood, Problem
from .source_models import GROUP_MODELS, Adaptive, GroupModel
from .start import starts
from .subjects import LAYOUT, subject_axes, whitened

#: The default tolerance, as a fraction of the gradient's sampling error.
AUTO_TOLERANCE = 0.2


class GroupIVA(SpectraOutMixin, Transformer):
    """Find the same sources in many subjects, each with a mixing matrix of their own.

    Output n is one source in every subject, with unit variance and a sign that agrees across them.
    The source that they share most comes first. Data may be real or complex, and each subject may
    have other units. The result is deterministic.

    Parameters
    ----------
    n_components : int, optional
        Each subject is reduced to this many principal components; by default to the least rank
        among them.
    update : {"auto", "ipa", "ip", "ip2", "iss", "iss2"} or UpdateRule, default="auto"
        The rule that proposes each step, with subjects as its bins. All reach the same minimum, and
        "auto" is IP, the quickest here.
    source_model : {"auto", "gaussian", "laplace"} or GroupModel, default="auto"
        "gaussian" is IVA-G, and "laplace" IVA-L-SOS. "auto" learns each source's density.
    max_iter : int, default=500
        The most iterations.
    tol : float or "auto", default="auto"
        The bound on the gradient. "auto" is ``0.2 / √n_samples``, since less only fits chance. It
        also stops once a step promises less than the rounding of the loss.
    precision : {"single", "double"}, default="single"
        Of the passes over the data. A far lower `tol` needs double.
    verbose : bool, default=False
        Whether to show a progress bar.
    callback : callable, optional
        Called as ``callback(iteration, loss)`` after each iteration.

    Attributes
    ----------
    components_ : array of shape (n_subjects, n_components, n_features)
        The sources of subject k are ``(X[:, k] - mean_[k]) @ components_[k].T``.
    mixing_ : array of shape (n_subjects, n_features, n_components)
        Takes sources back to features.
    mean_ : array of shape (n_subjects, n_features)
        The mean of each feature.
    shares_ : ndarray of shape (n_components,)
        How much the subjects share each source: its mean correlation between two of them.
    n_components_ : int
        Number of sources.
    loss_curve_ : ndarray of shape (n_iter,)
        The cost after each iteration.
    n_iter_ : int
        Iterations run.
    converged_ : bool
        Whether `tol` was met.
    n_features_in_ : int
        Number of features of each subject.

    Examples
    --------
    >>> from sklearn_cbss import GroupIVA
    >>> from sklearn_cbss.datasets import make_group
    >>> from sklearn_cbss.metrics import joint_isi
    >>> group = make_group(2000, n_subjects=8, n_sources=3, n_features=20, random_state=0)
    >>> iva = GroupIVA(3).fit(group.data)
    >>> iva.shares_.round(1), joint_isi(iva.components_ @ group.mixing) < 0.03
    (array([0.8, 0.5, 0.2]), True)
    """

    def __init__(
        self,
        n_components: int | None = None,
        *,
        update: str | UpdateRule = "auto",
        source_model: str | GroupModel = "auto",
        max_iter: int = 500,
        tol: float | str = "auto",
        precision: str = "single",
        verbose: bool = False,
        callback: Callback | None = None,
    ) -> None:
        self.n_components = n_components
        self.update = update
        self.source_model = source_model
        self.max_iter = max_iter
        self.tol = tol
        self.precision = precision
        self.verbose = verbose
        self.callback = callback

    @fitting
    def fit(self, X: Any, y: Any = None) -> Self:
        """Estimate each subject's unmixing matrix.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_subjects, n_features)
            Sample t is the same moment, or for spatial maps the same voxel, in every subject.
        y : None
            Ignored.

        Returns
        -------
        self : GroupIVA
            The fitted estimator.
        """
        rule = resolve_rule(self.update) or IP()
        model = resolve(self.source_model, "source_model", GROUP_MODELS, GroupModel)
        check_option(self.precision, "precision", ["single", "double"])
        if self.tol != "auto":
            check_number(self.tol, 'tol (unless "auto")', 0)
        X = check_input(self, X, ndim=[3], reset=True, layout=LAYOUT)
        check_integer(self.n_components, "n_components", 1, X.shape[2], optional=True)
        means, axes = subject_axes(X, self.n_components)
        white = whitened(X, means, axes.whitener, self.precision == "single")
        problem = Problem(white, model, rule, count())
        start = min((Likelihood(problem, W) for W in starts(white)), key=attrgetter("loss"))

        def store(estimator: Self, state: tuple[Likelihood, int, bool]) -> None:
            estimator._store(*state, axes, X)
            estimator.mean_ = self._placed(means, X)

        tol = AUTO_TOLERANCE / len(X) ** 0.5 if self.tol == "auto" else float(self.tol)
        # The loss is a sum over all outputs, and shows no gain below its rounding.
        gain = np.finfo(self.precision).eps * white.shape[0] * white.shape[1] * (self.tol == "auto")
        report = self._monitor.reporter(store)
        store(
            self, lbfgs.minimize(start, max_iter=self.max_iter, tol=tol, gain=gain, report=report)
        )
        if self.tol != 0:
            self._monitor.check_convergence()
        return self

    def _count_subtasks(self) -> int:
        check_integer(self.max_iter, "max_iter", 1)
        return self.max_iter

    def _store(
        self, point: Likelihood, n_iter: int, converged: bool, axes: PrincipalAxes, X: Array
    ) -> None:
        signs = np.sign(np.linalg.eigh(point.correlations)[1][..., -1])
        signs[signs == 0] = 1
        totals = np.vecdot(signs, np.matvec(point.correlations, signs)).real
        order, size = np.argsort(-totals, kind="stable"), signs.shape[1]
        demixing = (point.demixing * signs.conj().T[..., None])[:, order]
        mixing = axes.dewhitener @ np.linalg.inv(demixing)
        # The sign that all share makes the first subject's largest weight positive.
        common = np.sign(mixing[0, abs(mixing[0]).argmax(0), range(len(order))])
        self.components_ = self._placed(common[:, None] * demixing @ axes.whitener, X)
        self.mixing_ = self._placed(mixing / common, X)
        self.shares_ = (totals[order] - size) / (size * (size - 1))
        self.n_components_, self.n_iter_, self.converged_ = len(order), n_iter, converged
        self.loss_curve_ = np.array(self._monitor.losses)

    @applying
    def transform(self, X: Any) -> Array:
        """Recover each subject's sources.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_subjects, n_features)
            Any samples of the same subjects.

        Returns
        -------
        sources : array of shape (n_samples, n_subjects, n_components)
            In the precision of X.
        """
        X = check_input(self, X, ndim=[3], reset=False, layout=LAYOUT)
        return self._filtered(X, self.components_, "subtract")

    @applying
    def inverse_transform(self, X: Any) -> Array:
        """Mix sources back into features. Zero a source first to remove it.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_subjects, n_components)
            Sources.

        Returns
        -------
        features : array of shape (n_samples, n_subjects, n_features)
            What each subject's sensors record of them.
        """
        X = as_array(X, ndim=[3], layout=LAYOUT)
        check_width(X, self.n_components_)
        return self._filtered(X, self.mixing_, "add")

    def _filtered(self, X: Array, matrices: Array, shift: str) -> Array:
        matrices, means = to_host(matrices), to_host(self.mean_)
        if X.shape[1] != len(matrices):
            raise ValueError(
                f"X has {X.shape[1]} subjects, but the fit had {len(matrices)}. Expected {LAYOUT}."
            )
        dtype = dtype_like(X, complex=is_complex(X) or is_complex(matrices))
        result = empty((len(matrices), len(X), matrices.shape[1]), X, dtype)

        def fill(k: int) -> None:
            result[k] = filter_signals(X[:, k], matrices[k], **{shift: means[k]})

        map_blocks(fill, range(len(matrices)), X)
        return result.swapaxes(0, 1)

    def score(self, X: Any, y: Any = None, sample_weight: None = None) -> float:
        """Judge the separation without ground truth, by the default model's likelihood.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_subjects, n_features)
            Samples of the same subjects.
        y : None
            Ignored.
        sample_weight : None
            Not supported; present because ``Pipeline.score`` passes it on.

        Returns
        -------
        score : float
            In nats for each subject. Higher is better. Compare scores on the same data and the
            same number of components.
        """
        check_unweighted(sample_weight)
        sources = to_host(self.transform(X))
        means, axes = subject_axes(sources, None)
        problem = Problem(whitened(sources, means, axes.whitener, False), Adaptive(), IP(), count())
        return -Likelihood(problem, axes.dewhitener).loss / len(means)

    def __sklearn_tags__(self) -> Tags:
        tags = transformer_tags(super().__sklearn_tags__(), preserves_dtype=False)
        tags.input_tags.two_d_array, tags.input_tags.three_d_array = False, True
        return tags
