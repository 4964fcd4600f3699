"""Voting ensembles of any estimators. They subclass scikit-learn's classes of the same names."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn import ensemble
from sklearn.base import is_classifier
from sklearn.preprocessing import LabelEncoder
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from boostcore._data.inputs.targets import encode_labels
from boostcore._data.inputs.weights import check_weights
from boostcore._estimators import docstrings
from boostcore._estimators.base import AccuracyClassifierMixin
from boostcore._estimators.heterogeneous_ensemble import BaseHeterogeneousEnsemble
from boostcore._estimators.snapshots import take_snapshot
from boostcore._runtime.parallel_policy import limit_threads
from boostcore._sklearn_api import validate_inherited_params
from boostcore._training.external.base_estimators import (
    align_probabilities,
    get_estimator_labels,
    is_frozen,
)
from boostcore._training.external.parallel import FitTask, run_fit_tasks
from boostcore._training.fit_inputs import FitInputs
from boostcore._training.stacking.shared_dataset import fit_estimator
from boostcore._typing import FloatArray

__all__ = ["VotingClassifier", "VotingRegressor"]

_COMMON_DOC = f"""\
boostcore's estimators share one binning of `X`, and are fitted sequentially, each on all threads.
Other estimators receive `X` unchanged.

Parameters
----------
estimators : list of (str, estimator)
    The base estimators, with unique names. "drop" in place of an estimator disables it.
weights : array-like of shape (n_estimators,) or None, default=None
    The weight of each entry of `estimators`. None means equal weights.
{docstrings.N_JOBS_PARAM}
verbose : bool or int, default=False
    A positive value prints a line after every `verbose` fits. Otherwise a progress bar appears
    in a terminal or notebook after two seconds."""


class _BaseVoting(BaseHeterogeneousEnsemble):
    """The methods that the voting classifier and regressor share."""

    weights: Any
    verbose: int

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        **metadata: Any,
    ) -> Self:
        """Fit a clone of each base estimator on all rows.

        Parameters
        ----------
        X : array-like, sparse matrix, data frame or Dataset of shape (n_rows, n_features)
            The training rows. A `Dataset` requires that all base estimators can read it.
        y : array-like of shape (n_rows,), default=None
            The labels or targets. It can be omitted if `X` is a `Dataset` that holds them.
        sample_weight : array-like of shape (n_rows,), default=None
            Non-negative row weights, which are passed to the base estimators.
        groups : array-like of shape (n_rows,), default=None
            Group labels, for the base estimators whose `fit` takes `groups`, such as gradient
            boosting, also inside pipelines and other ensembles.
        **metadata
            Further arguments of the base estimators' `fit`. They require scikit-learn's
            metadata routing.

        Returns
        -------
        self
        """
        dataset, fit_kwargs = self._prepare_inputs(
            FitInputs(X=X, y=y, sample_weight=sample_weight, groups=groups), metadata
        )
        estimators = self._get_validated_estimators(
            has_weights=dataset.weights is not None, dataset=dataset
        )
        self._validate_voting_params(estimators)
        tasks = []
        for name, estimator in estimators.items():
            cloned, kwargs = dataset.prepare_estimator(estimator, fit_kwargs[name])
            arguments = (dataset.get_input(cloned), dataset.y, kwargs)
            tasks.append(FitTask(fit_estimator, cloned, arguments))
        fitted_estimators = run_fit_tasks(tasks, self.n_jobs, int(self.verbose) or "auto")
        attributes = {}
        if dataset.classes is not None:
            encoder = LabelEncoder()
            encoder.classes_ = dataset.classes
            attributes = {"classes_": dataset.classes, "le_": encoder}
        self._set_fitted_state(dict(zip(estimators, fitted_estimators, strict=True)), **attributes)
        return self

    def _validate_voting_params(self, estimators: dict[str, Any]) -> None:
        validate_inherited_params(self)
        if self.weights is None:
            return
        if len(self.weights) != len(self.estimators):
            raise ValueError(
                f"weights has {len(self.weights)} entries for {len(self.estimators)} estimators."
            )
        weights: Any = self._get_active_weights()
        # A regressor also accepts negative weights.
        check_weights(
            weights if is_classifier(self) else np.abs(weights), len(estimators), "weights"
        )

    def _get_active_weights(self) -> list[float] | None:
        """Return the weights of the estimators that are not dropped."""
        if self.weights is None:
            return None
        pairs = zip(self.estimators, self.weights, strict=False)
        return [weight for (_, estimator), weight in pairs if estimator != "drop"]


def _check_soft_voting(classifier: VotingClassifier) -> bool:
    if classifier.voting == "hard":
        raise AttributeError("predict_proba is not available when voting='hard'")
    return True


class VotingClassifier(AccuracyClassifierMixin, _BaseVoting, ensemble.VotingClassifier):
    __doc__ = f"""A classifier that counts the votes, or averages the probabilities, of others.

The base estimators are fitted on class indices, but their `class_weight` uses the labels of `y`.
{_COMMON_DOC}
voting : {{"hard", "soft"}}, default="hard"
    "hard" predicts the class with the largest total weight of votes. "soft" predicts the class
    with the largest weighted mean probability.
flatten_transform : bool, default=True
    With soft voting, whether `transform` returns a two-dimensional array.

Attributes
----------
{docstrings.NAMED_ESTIMATOR_ATTRIBUTES}
classes_ : ndarray of shape (n_classes,)
    The class labels.
le_ : LabelEncoder
    The mapping between the labels and the class indices.
"""

    def _validate_voting_params(self, estimators: dict[str, Any]) -> None:
        super()._validate_voting_params(estimators)
        if self.voting != "soft":
            return
        for name, estimator in estimators.items():
            if not hasattr(estimator, "predict_proba"):
                raise ValueError(
                    f"voting='soft' requires probabilities, but the estimator {name!r} "
                    f"({type(estimator).__name__}) has no predict_proba."
                )

    def _get_labels(self, estimator: Any) -> NDArray[Any]:
        return get_estimator_labels(estimator, self.classes_, is_prefit=is_frozen(estimator))

    def _collect_votes(self, X: Any) -> NDArray[np.int_]:
        """Return the predicted class indices, with shape (n_rows, n_estimators)."""
        check_is_fitted(self)
        votes = []
        with limit_threads(self.n_jobs):
            for estimator in self.estimators_:
                labels = self._get_labels(estimator)
                y_pred = np.ravel(estimator.predict(X))
                votes.append(encode_labels(y_pred, labels, "A base estimator's vote").astype(int))
        return np.column_stack(votes)

    def _collect_probabilities(self, X: Any) -> FloatArray:
        """Return the probabilities, with shape (n_estimators, n_rows, n_classes)."""
        check_is_fitted(self)
        # An estimator can lack a class whose rows all have weight zero.
        with limit_threads(self.n_jobs):
            return np.array(
                [
                    align_probabilities(
                        estimator.predict_proba(X),
                        estimator.classes_,
                        self._get_labels(estimator),
                    )
                    for estimator in self.estimators_
                ]
            )

    def predict(self, X: Any) -> NDArray[Any]:
        """Predict the class label of each row. The first class wins a tie.

        Parameters
        ----------
        X : array-like, sparse matrix, data frame or Dataset of shape (n_rows, n_features)
            The rows to predict.

        Returns
        -------
        y_pred : ndarray of shape (n_rows,)
            The predicted labels, from `classes_`.
        """
        model = take_snapshot(self)
        if model.voting == "soft":
            class_indices = model.predict_proba(X).argmax(axis=1)
            return model.classes_[class_indices]
        votes = model._collect_votes(X)
        n_rows, n_estimators = votes.shape
        weights = model._get_active_weights() or [1] * n_estimators
        class_totals = np.zeros((n_rows, len(model.classes_)))
        for class_indices, weight in zip(votes.T, weights, strict=True):
            class_totals[np.arange(n_rows), class_indices] += weight
        return model.classes_[class_totals.argmax(axis=1)]

    @available_if(_check_soft_voting)
    def predict_proba(self, X: Any) -> FloatArray:
        """Predict the weighted mean of the estimators' probabilities. It requires soft voting.

        Parameters
        ----------
        X : array-like, sparse matrix, data frame or Dataset of shape (n_rows, n_features)
            The rows to predict.

        Returns
        -------
        probabilities : ndarray of shape (n_rows, n_classes)
            The columns are in the order of `classes_`.
        """
        model = take_snapshot(self)
        probabilities = model._collect_probabilities(X)
        return np.average(probabilities, axis=0, weights=model._get_active_weights())

    def transform(self, X: Any) -> NDArray[Any]:
        """Return the votes or the probabilities of each base estimator.

        Parameters
        ----------
        X : array-like, sparse matrix, data frame or Dataset of shape (n_rows, n_features)
            The rows to predict.

        Returns
        -------
        outputs : ndarray
            With hard voting, class indices of shape (n_rows, n_estimators). With soft voting,
            probabilities of shape (n_rows, n_estimators * n_classes) or, if `flatten_transform`
            is False, (n_estimators, n_rows, n_classes).
        """
        model = take_snapshot(self)
        if model.voting != "soft":
            return model._collect_votes(X)
        probabilities = model._collect_probabilities(X)
        return np.hstack(list(probabilities)) if model.flatten_transform else probabilities


class VotingRegressor(_BaseVoting, ensemble.VotingRegressor):
    __doc__ = f"""A regressor that predicts the weighted mean of other regressors.

{_COMMON_DOC}

Attributes
----------
{docstrings.NAMED_ESTIMATOR_ATTRIBUTES}
"""

    def _collect_predictions(self, X: Any) -> FloatArray:
        check_is_fitted(self)
        with limit_threads(self.n_jobs):
            return np.column_stack([estimator.predict(X) for estimator in self.estimators_])

    def predict(self, X: Any) -> FloatArray:
        """Predict the weighted mean of the base estimators' predictions.

        Parameters
        ----------
        X : array-like, sparse matrix, data frame or Dataset of shape (n_rows, n_features)
            The rows to predict.

        Returns
        -------
        y_pred : ndarray of shape (n_rows,)
            The predicted targets.
        """
        model = take_snapshot(self)
        predictions = model._collect_predictions(X)
        return np.average(predictions, axis=1, weights=model._get_active_weights())

    def transform(self, X: Any) -> FloatArray:
        """Return the predictions of each base estimator.

        Parameters
        ----------
        X : array-like, sparse matrix, data frame or Dataset of shape (n_rows, n_features)
            The rows to predict.

        Returns
        -------
        predictions : ndarray of shape (n_rows, n_estimators)
            The columns are in the order of `estimators_`.
        """
        return self._collect_predictions(X)
