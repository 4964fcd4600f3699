"""The base classes of all estimators: parameters, the pickle state, and prediction."""

from collections.abc import Iterator, Mapping
from typing import Any, ClassVar, Self, cast

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from boostcore._data.config import BinningConfig
from boostcore._data.feature_schema.schema import Schema
from boostcore._data.inputs.targets import check_target
from boostcore._data.inputs.weights import check_weights
from boostcore._estimators.param_hints import format_unknown_param_error
from boostcore._estimators.param_validation import Constraints, validate_params
from boostcore._pickle_migration import STATE_VERSION, upgrade_state
from boostcore._sklearn_api import (
    CALLBACKS_ATTRIBUTE,
    CachedParamNamesEstimator,
    get_callbacks,
    get_param_names,
    restore_callbacks,
)
from boostcore._training.ensemble_predictor import EnsemblePredictor, StagedPredictor
from boostcore._training.tree_params import TreeParams
from boostcore._typing import FilePath, FloatArray
from boostcore.model import Model


class BaseBoostcoreEstimator(CachedParamNamesEstimator):
    """The base class of every boostcore estimator.

    The pickle state is the instance's `__dict__`, including the attributes of users and
    subclasses, and two more entries. "state_version" identifies the layout. "_private_state"
    replaces the attributes in `_PRIVATE_ATTRIBUTES`, so that a pickle names no private class and
    remains loadable when those classes change.
    """

    # The constraints that differ from the default table of `param_validation`.
    _CONSTRAINT_OVERRIDES: ClassVar[Constraints] = {}
    # The instance attributes that hold private objects or caches.
    _PRIVATE_ATTRIBUTES: ClassVar[frozenset[str]] = frozenset()
    # Read by `run_fit_tasks`, which fits such estimators sequentially rather than in processes.
    _is_multithreaded: ClassVar[bool] = True

    n_jobs: int | None

    def _store_params(self, init_locals: Mapping[str, Any]) -> None:
        """Store the `locals()` of `__init__` as attributes, unvalidated as in scikit-learn."""
        for name, value in init_locals.items():
            if name != "self":
                setattr(self, name, value)

    def _get_validated_params(self) -> dict[str, Any]:
        """Return `get_params(deep=False)`, or raise ValueError if a value is not allowed."""
        values = self.get_params(deep=False)
        validate_params(values, self._CONSTRAINT_OVERRIDES)
        return values

    def set_params(self, **params: Any) -> Self:
        """Set the parameters of this estimator.

        Parameters
        ----------
        **params
            New values by name. `<estimator>__<parameter>` sets a nested estimator's parameter.

        Returns
        -------
        self

        Raises
        ------
        ValueError
            If a name is unknown. For another library's name, the message gives the equivalent.
        """
        # The deep `get_params` is slow, and only the names of nested estimators require it.
        other_names = [
            name for name in params if "__" not in name and name not in get_param_names(self)
        ]
        if other_names and (
            message := format_unknown_param_error(type(self), other_names, self.get_params())
        ):
            raise ValueError(message)
        return super().set_params(**params)

    def _export_private_state(self) -> dict[str, Any]:
        """Return the content of `_PRIVATE_ATTRIBUTES` as built-in types, arrays and public objects.

        The result is empty if the estimator is not fitted.
        """
        return {}

    def _restore_private_state(self, private_state: Mapping[str, Any]) -> None:
        """Invert `_export_private_state`. All other attributes are already restored."""

    def __getstate__(self) -> dict[str, Any]:
        state = {
            name: value
            for name, value in super().__getstate__().items()
            if name not in self._PRIVATE_ATTRIBUTES
        }
        if CALLBACKS_ATTRIBUTE in state:
            state[CALLBACKS_ATTRIBUTE] = get_callbacks(self)
        state["state_version"] = STATE_VERSION
        state["_private_state"] = self._export_private_state()
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        attributes = dict(upgrade_state(self, state))
        del attributes["state_version"]
        private_state = attributes.pop("_private_state")
        callbacks = attributes.pop(CALLBACKS_ATTRIBUTE, None)
        super().__setstate__(attributes)
        if callbacks is not None:
            restore_callbacks(self, callbacks)
        self._restore_private_state(private_state)


class BaseTreeModelEstimator(BaseBoostcoreEstimator):
    """An estimator whose fitted attributes and predictions come from `model_`.

    `BaseMetaEnsemble` can substitute an ensemble of external estimators for the model, so the
    methods that support both use `_fitted_ensemble`.
    """

    max_bins: int | str
    categorical_features: Any
    model_: Model

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    def _get_shareable_binning(self) -> BinningConfig | None:
        """Return the binning of a `Dataset` that can replace X in `fit`, or None if none can."""
        if not type(self).__module__.startswith("boostcore."):
            return None  # a user's subclass can preprocess X
        return BinningConfig(max_bins=self.max_bins, categorical_features=self.categorical_features)

    def _get_native_tree_params(self) -> TreeParams | None:
        """Return the parameters with which an ensemble can grow this estimator itself, or None.

        Only the decision trees override this. None makes it an external estimator.
        """
        return None

    @property
    def _fitted_model(self) -> Model:
        # `check_is_fitted` takes longer than the prediction of one row.
        if "model_" not in self.__dict__:
            check_is_fitted(self)
        return self.model_

    @property
    def _fitted_ensemble(self) -> EnsemblePredictor:
        # This repeats `_fitted_model`, because calling it would slow down `predict`.
        if "model_" not in self.__dict__:
            check_is_fitted(self)
        return self.model_

    @property
    def _schema(self) -> Schema:
        return cast(Schema, self._fitted_ensemble.schema)

    def save(self, path: FilePath) -> None:
        """Write `model_` to a file that `boostcore.load` reads.

        Parameters
        ----------
        path : str or path-like
            An existing file is replaced atomically.

        Raises
        ------
        TypeError
            If the base estimators are not boostcore's trees. Pickle such an ensemble instead.
        """
        check_is_fitted(self)
        if not hasattr(self, "model_"):
            raise TypeError(
                "Only an ensemble of boostcore's trees can be saved as a model file. Use pickle."
            )
        self.model_.save(path)

    @property
    def feature_importances_(self) -> FloatArray:
        """Each feature's fraction of the total split gain, of shape (n_features,)."""
        return self._fitted_model.importances()

    @property
    def n_features_in_(self) -> int:
        """The number of features in `fit`."""
        return len(self._schema.features)

    @property
    def n_outputs_(self) -> int:
        """The number of predicted values per row; 1 for a classifier."""
        return len(self.model_.base) if self._fitted_ensemble.classes is None else 1

    @property
    def feature_names_in_(self) -> NDArray[np.object_]:
        """The column names in `fit`. Defined only if they are all strings."""
        names = [feature.name for feature in self._schema.features]
        if not all(isinstance(name, str) for name in names):
            raise AttributeError("The training columns were not named with strings.")
        return np.array(names, dtype=object)

    def _predict_raw(self, X: Any) -> FloatArray:
        return self._fitted_ensemble.predict_raw(X, n_jobs=self.n_jobs)

    def predict(self, X: Any) -> NDArray[Any]:
        """Predict the class label or the target values of each row.

        Parameters
        ----------
        X : array-like, sparse matrix, data frame or Dataset of shape (n_rows, n_features)
            The rows to predict.

        Returns
        -------
        y_pred : ndarray of shape (n_rows,) or (n_rows, n_targets)
        """
        return self._fitted_ensemble.predict(X, n_jobs=self.n_jobs)


class AccuracyClassifierMixin(ClassifierMixin):
    """A `ClassifierMixin` whose `score` supports labels of any type."""

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy of `predict(X)`.

        Parameters
        ----------
        X : array-like, sparse matrix, data frame or Dataset of shape (n_rows, n_features)
            The rows to predict.
        y : array-like of shape (n_rows,)
            The true labels, of any type that `fit` accepts.
        sample_weight : array-like of shape (n_rows,), default=None
            Non-negative row weights.

        Returns
        -------
        score : float
            The weighted fraction of the rows that are classified correctly.
        """
        return compute_accuracy(y, self.predict(X), sample_weight)


def compute_accuracy(y: Any, y_pred: NDArray[Any], sample_weight: Any) -> float:
    """Return the weighted fraction of `y_pred` that equals `y`, for labels of any type."""
    is_correct = y_pred == check_target(y, len(y_pred))
    if not is_correct.any() and y_pred.dtype.kind in "biufUO":
        # Imported on demand: sklearn.metrics would double the import time of the estimators.
        from sklearn.metrics import accuracy_score

        # scikit-learn raises an error if strings are compared with numbers.
        return float(accuracy_score(y, y_pred, sample_weight=sample_weight))
    return float(np.average(is_correct, weights=check_weights(sample_weight, len(y_pred))))


class ProbabilityMixin(BaseTreeModelEstimator):
    """The classes and the class probabilities of a classifier."""

    @property
    def classes_(self) -> NDArray[Any] | None:
        """The class labels, in the order of the columns of `predict_proba`."""
        return self._fitted_ensemble.classes

    @property
    def n_classes_(self) -> int:
        """The number of classes."""
        return len(np.asarray(self.classes_))

    def predict_proba(self, X: Any) -> FloatArray:
        """Predict the class probabilities of each row.

        Parameters
        ----------
        X : array-like, sparse matrix, data frame or Dataset of shape (n_rows, n_features)
            The rows to predict.

        Returns
        -------
        probabilities : ndarray of shape (n_rows, n_classes)
            The columns are in the order of `classes_`.
        """
        return self._fitted_ensemble.predict_proba(X, n_jobs=self.n_jobs)

    def predict_log_proba(self, X: Any) -> FloatArray:
        """Predict the natural logarithm of the class probabilities of each row.

        Parameters
        ----------
        X : array-like, sparse matrix, data frame or Dataset of shape (n_rows, n_features)
            The rows to predict.

        Returns
        -------
        log_probabilities : ndarray of shape (n_rows, n_classes)
            A probability of 0 gives -inf.
        """
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))


class BaseBoosting(BaseTreeModelEstimator):
    """An ensemble that is trained in rounds: gradient boosting and AdaBoost."""

    @property
    def _staged_ensemble(self) -> StagedPredictor:
        return cast(StagedPredictor, self._fitted_ensemble)

    @property
    def n_estimators_(self) -> int:
        """The number of rounds in the fitted ensemble, after early stopping."""
        return self._fitted_ensemble.n_rounds

    @property
    def history_(self) -> dict[str, FloatArray]:
        """The value of each training and validation metric after each trained round."""
        return self._staged_ensemble.history

    def _staged_predict_raw(self, X: Any) -> Iterator[FloatArray]:
        return self._staged_ensemble.staged_raw(X, n_jobs=self.n_jobs)

    def staged_predict(self, X: Any) -> Iterator[NDArray[Any]]:
        """Iterate over the result of `predict` after each round.

        Parameters
        ----------
        X : array-like, sparse matrix, data frame or Dataset of shape (n_rows, n_features)
            The rows to predict.

        Yields
        ------
        y_pred : ndarray of shape (n_rows,)
        """
        ensemble = self._staged_ensemble  # read once, because a concurrent fit can replace it
        stages = ensemble.staged_raw(X, n_jobs=self.n_jobs)
        return map(ensemble._output_transform.to_predictions, stages)


class BaseBoostingClassifier(ProbabilityMixin, BaseBoosting):
    """The raw scores and the staged probabilities of a boosted classifier."""

    def decision_function(self, X: Any) -> FloatArray:
        """Compute the raw scores of each row.

        Parameters
        ----------
        X : array-like, sparse matrix, data frame or Dataset of shape (n_rows, n_features)
            The rows to predict.

        Returns
        -------
        scores : ndarray of shape (n_rows,) or (n_rows, n_classes)
            Two classes have one score, which is positive for `classes_[1]`.
        """
        return self._predict_raw(X)

    def staged_decision_function(self, X: Any) -> Iterator[FloatArray]:
        """Iterate over the result of `decision_function` after each round.

        Parameters
        ----------
        X : array-like, sparse matrix, data frame or Dataset of shape (n_rows, n_features)
            The rows to predict.

        Yields
        ------
        scores : ndarray of shape (n_rows,) or (n_rows, n_classes)
        """
        return self._staged_predict_raw(X)

    def staged_predict_proba(self, X: Any) -> Iterator[FloatArray]:
        """Iterate over the result of `predict_proba` after each round.

        Parameters
        ----------
        X : array-like, sparse matrix, data frame or Dataset of shape (n_rows, n_features)
            The rows to predict.

        Yields
        ------
        probabilities : ndarray of shape (n_rows, n_classes)
        """
        ensemble = self._staged_ensemble  # read once, because a concurrent fit can replace it
        stages = ensemble.staged_raw(X, n_jobs=self.n_jobs)
        return map(ensemble._output_transform.to_probabilities, stages)
