"""Gradient boosting on Dask arrays and data frames. It requires the `dask` extra.

The estimators have the parameters of the in-memory estimators of the same names, and train the same
model, bit for bit. `n_jobs` is the number of threads per worker; None means the worker's own count.

The *client* is the process that calls `fit`. Every *worker* that holds a partition of X runs the
ordinary `BoostingTrainer` on its own rows, and exchanges histograms with the other workers. A
worker's *rank* is its index among those workers.

- `trainer`: the client's side of a fit.
- `worker`: a worker's side of a fit.
- `partitions`: aligns the partitions of the arguments, and assigns them to workers.
- `communicator`: messages between workers.
- `progress_channel`: progress events for the client, and its callbacks' replies.
- `prediction`: lazy prediction, one partition at a time.
"""

from contextlib import AbstractContextManager
from typing import Any, ClassVar, override

from boostcore import gradient_boosting
from boostcore._estimators.gradient_boosting import BaseGradientBoosting
from boostcore._sklearn_api import get_callbacks
from boostcore._training.boosting.evaluator import CachedPredictions
from boostcore._training.boosting.trainer import FitRequest, Trainer
from boostcore.dask.partitions import is_partitioned
from boostcore.dask.prediction import collect_raw_scores, predict_lazily
from boostcore.dask.trainer import DaskTrainer

__all__ = ["GradientBoostingClassifier", "GradientBoostingRanker", "GradientBoostingRegressor"]


class _DaskEstimatorMixin(BaseGradientBoosting):
    """Runs methods on the cluster for Dask collections, and in this process for other inputs."""

    _LOCAL_CLASS: ClassVar[type[BaseGradientBoosting]]

    def to_local(self) -> Any:
        """Return the equivalent in-memory estimator, which does not require Dask.

        Returns
        -------
        estimator
            An instance of the `boostcore` class of the same name, with the same parameters and, if
            this estimator is fitted, the same model. Callbacks are not copied.
        """
        estimator = self._create_unfitted_local()
        if hasattr(self, "model_"):
            estimator.model_, estimator._resume_state = self.model_, self._resume_state
        return estimator

    def _create_unfitted_local(self) -> BaseGradientBoosting:
        return self._LOCAL_CLASS(**self.get_params(deep=False))

    def _create_local_predictor(self, X: Any) -> Any:
        """Return a fitted in-memory estimator that predicts `X`, or each of its partitions."""
        estimator = self._copy_with_model(self._fitted_model).to_local()
        if is_partitioned(X):
            # Dask already processes the partitions in parallel.
            estimator.set_params(n_jobs=self.n_jobs or 1)
        return estimator

    @override
    def _open_trainer(self, request: FitRequest) -> AbstractContextManager[Trainer]:
        datasets = (request.inputs, *request.validation_inputs.values())
        if not any(is_partitioned(inputs.X) for inputs in datasets):
            return super()._open_trainer(request)
        if request.params.preset == "best":
            raise ValueError(
                "preset='best' does not support Dask collections. Use preset='auto', or pass X in "
                "memory."
            )
        return DaskTrainer(request, self._create_unfitted_local(), bool(get_callbacks(self)))

    def _call_prediction_method(self, method_name: str, X: Any, **kwargs: Any) -> Any:
        estimator = self._create_local_predictor(X)
        if is_partitioned(X):
            return predict_lazily(estimator, method_name, X, **kwargs)
        return getattr(estimator, method_name)(X, **kwargs)

    def predict(self, X: Any, *, offset: Any = None) -> Any:
        """Predict the target, class or ranking score of each row.

        Parameters
        ----------
        X : Dask collection, array-like or data frame of shape (n_rows, n_features)
            The rows to predict.
        offset : Dask collection or array-like of shape (n_rows,) or (n_rows, n_outputs), optional
            Added to the raw scores. It must be partitioned like `X`.

        Returns
        -------
        dask.array.Array or ndarray of shape (n_rows,) or (n_rows, n_outputs)
            The predictions; a lazy Dask array if `X` is a Dask collection.
        """
        return self._call_prediction_method("predict", X, offset=offset)

    def apply(self, X: Any) -> Any:
        """Return the index of the leaf that each row reaches in each tree.

        Parameters
        ----------
        X : Dask collection, array-like or data frame of shape (n_rows, n_features)
            The rows to evaluate.

        Returns
        -------
        dask.array.Array or ndarray of shape (n_rows, n_rounds) or (n_rows, n_rounds, n_trees)
            The leaf indices, as for the in-memory estimator; a lazy Dask array if `X` is a Dask
            collection.
        """
        return self._call_prediction_method("apply", X)

    def score(self, X: Any, y: Any, sample_weight: Any = None, **kwargs: Any) -> float:
        """Return the score that the in-memory estimator would return.

        The workers compute the raw scores. Those and all arguments except `X` are sent to the
        client.

        Parameters
        ----------
        X : Dask collection, array-like or data frame of shape (n_rows, n_features)
            The rows to predict.
        y : Dask collection or array-like of shape (n_rows,) or (n_rows, n_targets)
            The true targets, partitioned like `X`.
        sample_weight : Dask collection or array-like of shape (n_rows,), optional
            Sample weights, partitioned like `X`. The ranker does not accept them.
        **kwargs
            Other per-row arguments of the in-memory estimator's `score`: `offset`, and the ranker's
            `qid`.

        Returns
        -------
        float
            The score; higher is better.
        """
        estimator = self._create_local_predictor(X)
        arguments = {"y": y} | {name: value for name, value in kwargs.items() if value is not None}
        if sample_weight is not None:
            arguments["sample_weight"] = sample_weight
        if is_partitioned(X):
            estimator._check_score_offset(arguments.get("offset"))
            raw_scores, arguments = collect_raw_scores(estimator, X, arguments)
            cache = CachedPredictions(X=X, raw_scores=raw_scores)
            estimator = estimator._copy_with_model(estimator.model_, cache)
        return estimator.score(X, **arguments)


class GradientBoostingRegressor(_DaskEstimatorMixin, gradient_boosting.GradientBoostingRegressor):
    __doc__ = str(gradient_boosting.GradientBoostingRegressor.__doc__)
    _LOCAL_CLASS = gradient_boosting.GradientBoostingRegressor


class GradientBoostingRanker(_DaskEstimatorMixin, gradient_boosting.GradientBoostingRanker):
    __doc__ = str(gradient_boosting.GradientBoostingRanker.__doc__)
    _LOCAL_CLASS = gradient_boosting.GradientBoostingRanker


class GradientBoostingClassifier(_DaskEstimatorMixin, gradient_boosting.GradientBoostingClassifier):
    __doc__ = str(gradient_boosting.GradientBoostingClassifier.__doc__)
    _LOCAL_CLASS = gradient_boosting.GradientBoostingClassifier

    def predict_proba(self, X: Any, *, offset: Any = None) -> Any:
        """Predict the probability of each class.

        Parameters
        ----------
        X : Dask collection, array-like or data frame of shape (n_rows, n_features)
            The rows to predict.
        offset : Dask collection or array-like of shape (n_rows,) or (n_rows, n_outputs), optional
            Added to the raw scores. It must be partitioned like `X`.

        Returns
        -------
        dask.array.Array or ndarray of shape (n_rows, n_classes)
            Probabilities in the order of `classes_`; a lazy Dask array if `X` is a Dask collection.
        """
        return self._call_prediction_method("predict_proba", X, offset=offset)

    def decision_function(self, X: Any, *, offset: Any = None) -> Any:
        """Return the raw scores: that of the second of two classes, or else one per class.

        Parameters
        ----------
        X : Dask collection, array-like or data frame of shape (n_rows, n_features)
            The rows to predict.
        offset : Dask collection or array-like of shape (n_rows,) or (n_rows, n_outputs), optional
            Added to the raw scores. It must be partitioned like `X`.

        Returns
        -------
        dask.array.Array or ndarray of shape (n_rows,) or (n_rows, n_classes)
            The raw scores; a lazy Dask array if `X` is a Dask collection.
        """
        return self._call_prediction_method("decision_function", X, offset=offset)
