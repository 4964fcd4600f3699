"""The AdaBoost classifier (SAMME and SAMME.R) and regressor (AdaBoost.R2)."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin, is_classifier
from sklearn.metrics import accuracy_score, r2_score

from boostcore._data.inputs.targets import check_target, encode_labels
from boostcore._estimators import docstrings
from boostcore._estimators.base import AccuracyClassifierMixin, BaseBoosting, BaseBoostingClassifier
from boostcore._estimators.meta_ensemble import BaseMetaEnsemble, get_tree_params
from boostcore._estimators.param_hints import check_param_names
from boostcore._estimators.param_usage import (
    select_explicit_params,
    warn_unused_params,
    warn_unused_validation_params,
)
from boostcore._estimators.param_validation import ADABOOST_CONSTRAINTS, to_dataclass
from boostcore._loss.metrics import compute_margins
from boostcore._training.adaboost.external_ensemble import BoostedEstimators
from boostcore._training.adaboost.params import AdaBoostParams
from boostcore._training.adaboost.trainer import fit_adaboost
from boostcore._training.fit_inputs import FitInputs, collect_validation_inputs
from boostcore._training.seeds import RandomStateLike
from boostcore._training.validation.planner import resolve_early_stopping
from boostcore._typing import FloatArray
from boostcore.tree import DecisionTreeClassifier, DecisionTreeRegressor

__all__ = ["AdaBoostClassifier", "AdaBoostRegressor"]

_DESCRIPTION_DOC = """\
With boostcore's trees as weak learners, `X` is binned once and the rounds run in compiled code;
missing values, categorical features and data frames then need no preprocessing. Any other
estimator receives `X` unchanged."""

_COMMON_DOC = f"""\
n_estimators : int, default=50
    Maximum number of rounds. Training ends sooner at a perfect weak learner, or at one that is
    no better than chance.
learning_rate : float, default=1.0
    The factor by which the weight of each weak learner, alpha, is multiplied.
{docstrings.META_BINNING_PARAMS}
early_stopping : bool or "auto", default="auto"
    Whether to stop when the validation error no longer decreases, and keep the rounds up to the
    best one. "auto" does so if `X_val` is passed, or if one of the next three parameters is set.
    Without `X_val`, training rows are held out.
validation_fraction : float or "auto", default="auto"
    The fraction of the rows to hold out for early stopping. "auto" is 0.1.
n_iter_no_change : int or "auto", default="auto"
    The number of rounds without an improvement after which training stops. "auto" is 20.
tol : float, default=0.0
    The decrease of the validation error that an improvement must exceed.
validation_every : int, default=1
    The number of rounds between validations. The last round is always validated.
n_jobs : int or None, default=None
    Maximum number of threads for boostcore's trees. None means all usable cores.
random_state : int, RandomState or None, default=0
    Seeds the resampling, the holdout split and the weak learners.
verbose : int or "auto", default="auto"
    An integer prints a line after every `verbose` rounds; 0 prints nothing. "auto" shows a
    progress bar in a terminal or notebook after two seconds.

Attributes
----------
{docstrings.META_ENSEMBLE_ATTRIBUTES}
n_estimators_ : int
    The number of rounds in the fitted ensemble.
estimator_errors_ : ndarray of shape (n_estimators_,)
    The weighted error of each weak learner.
estimator_weights_ : ndarray of shape (n_estimators_,)
    The weight, alpha, of each weak learner.
sample_weight_ : ndarray of shape (n_rows,)
    The row weights after the last retained round. They sum to 1, and are largest for the rows
    that are hardest to predict. Dropped and held-out rows have weight 0.
validation_plan_ : str
    A description of the rows that the fit validated on.
history_ : dict of str to ndarray
    "weighted_error", "alpha", "normalizer", "bound", "train_error" and, with a validation set,
    "validation_error" after each trained round. The regressor computes "train_error" on at
    most 2,048 rows.
{docstrings.MODEL_ATTRIBUTES}"""


class _BaseAdaBoost(BaseMetaEnsemble, BaseBoosting):
    """The methods that the AdaBoost classifier and regressor share."""

    _CONSTRAINT_OVERRIDES = ADABOOST_CONSTRAINTS
    _EXTERNAL_ENSEMBLE_CLASS = BoostedEstimators

    estimator: Any
    sample_weight_: FloatArray
    validation_plan_: str

    @check_param_names
    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
    ) -> Self:
        """Train the ensemble. After an error, the estimator is unchanged.

        Parameters
        ----------
        X : array-like, sparse matrix, data frame or Dataset of shape (n_rows, n_features)
            The training rows. A `Dataset` requires boostcore's trees as weak learners.
        y : array-like of shape (n_rows,), default=None
            The labels or targets. It can be omitted if `X` is a `Dataset` that holds them.
        sample_weight : array-like of shape (n_rows,), default=None
            The row weights of the first round. A weight of 0 drops the row.
        X_val : array-like, sparse matrix, data frame or Dataset, default=None
            The validation rows, of shape (n_val_rows, n_features).
        y_val : array-like of shape (n_val_rows,), default=None
            The labels or targets of `X_val`.
        sample_weight_val : array-like of shape (n_val_rows,), default=None
            The row weights of `X_val`.

        Returns
        -------
        self

        Raises
        ------
        ValueError
            If the first weak learner of a classifier is no better than chance.
        """
        base_estimator = self._get_validated_base_estimator()
        values, tree_params = self._get_validated_params(), get_tree_params(base_estimator)
        validation_inputs = collect_validation_inputs(
            FitInputs(X=X_val, y=y_val, sample_weight=sample_weight_val)
        )
        early_stopping = resolve_early_stopping(values)
        explicit = select_explicit_params(type(self), values)
        stops_early = bool(validation_inputs) if early_stopping == "auto" else early_stopping
        warn_unused_validation_params(explicit, stops_early, bool(validation_inputs))
        if tree_params is None:
            reason = "unless the weak learner is one of boostcore's trees"
            warn_unused_params(explicit, ["max_bins", "categorical_features"], reason)
        ensemble, final_weights, validation_plan = fit_adaboost(
            to_dataclass(AdaBoostParams, values | {"early_stopping": early_stopping}),
            base_estimator,
            tree_params,
            FitInputs(X=X, y=y, sample_weight=sample_weight),
            validation_inputs,
            is_classification=is_classifier(self),
        )
        self._set_fitted_state(
            ensemble, base_estimator, sample_weight_=final_weights, validation_plan_=validation_plan
        )
        return self

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"has_auto_stopping_defaults": True}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        if not state.pop("has_auto_stopping_defaults", False):
            # Earlier releases had these numbers as defaults, which would now enable early stopping.
            for name, default in (("n_iter_no_change", 20), ("validation_fraction", 0.1)):
                if state[name] == default:
                    state[name] = "auto"
        super().__setstate__(state)

    @property
    def estimator_errors_(self) -> FloatArray:
        """The weighted error of each weak learner, of shape (n_estimators_,)."""
        return self.history_["weighted_error"][: self.n_estimators_]

    @property
    def estimator_weights_(self) -> FloatArray:
        """The weight, alpha, of each weak learner, of shape (n_estimators_,)."""
        return self.history_["alpha"][: self.n_estimators_]

    @property
    def feature_importances_(self) -> FloatArray:
        """Each feature's importance, averaged over the weak learners, of shape (n_features,)."""
        if hasattr(self, "model_"):
            return self.model_.importances()
        importances = [estimator.feature_importances_ for estimator in self.estimators_]
        return np.average(importances, axis=0, weights=self.estimator_weights_)

    def staged_score(self, X: Any, y: Any, sample_weight: Any = None) -> Iterator[float]:
        """Iterate over the result of `score` after each round.

        Parameters
        ----------
        X : array-like, sparse matrix, data frame or Dataset of shape (n_rows, n_features)
            The rows to predict.
        y : array-like of shape (n_rows,)
            The true labels or targets.
        sample_weight : array-like of shape (n_rows,), default=None
            Non-negative row weights.

        Yields
        ------
        score : float
            The accuracy of a classifier, or the R² of a regressor.
        """
        metric = accuracy_score if is_classifier(self) else r2_score
        return (metric(y, y_pred, sample_weight=sample_weight) for y_pred in self.staged_predict(X))


class AdaBoostClassifier(AccuracyClassifierMixin, _BaseAdaBoost, BaseBoostingClassifier):
    __doc__ = f"""Discrete (SAMME) and Real (SAMME.R) AdaBoost, for two or more classes.

{_DESCRIPTION_DOC}

Parameters
----------
estimator : classifier or None, default=None
    The weak learner. None is `DecisionTreeClassifier(max_depth=1)`.
algorithm : {{"discrete", "real"}}, default="discrete"
    With "discrete" a weak learner votes for one class. With "real" it adds half its log-odds,
    which requires `predict_proba`.
resample : bool, default=False
    Whether each weak learner is fitted on a weighted bootstrap sample instead of receiving the
    weights. An estimator that does not accept `sample_weight` is always resampled.
{_COMMON_DOC}
{docstrings.CLASS_ATTRIBUTES}
"""

    @check_param_names
    def __init__(
        self,
        estimator: Any = None,
        *,
        n_estimators: int = 50,
        learning_rate: float = 1.0,
        algorithm: str = "discrete",
        resample: bool = False,
        max_bins: int | str = "auto",
        categorical_features: Any = "from_dtype",
        early_stopping: bool | str = "auto",
        validation_fraction: float | str = "auto",
        n_iter_no_change: int | str = "auto",
        tol: float = 0.0,
        validation_every: int = 1,
        n_jobs: int | None = None,
        random_state: RandomStateLike = 0,
        verbose: int | str = "auto",
    ) -> None:
        self._store_params(locals())

    def _get_base_estimator(self) -> Any:
        return DecisionTreeClassifier(max_depth=1) if self.estimator is None else self.estimator

    def margins(self, X: Any, y: Any = None) -> FloatArray:
        """Compute the normalized classification margin of each row.

        Parameters
        ----------
        X : array-like, sparse matrix, data frame or Dataset of shape (n_rows, n_features)
            The rows to predict.
        y : array-like of shape (n_rows,), default=None
            The true labels. It can be omitted if `X` is a `Dataset` that holds them.

        Returns
        -------
        margins : ndarray of shape (n_rows,)
            The score of the true class minus the largest other score, divided by the sum of
            `estimator_weights_`. It is in [-1, 1], and negative for a misclassified row.
        """
        scores = self.decision_function(X)
        labels = check_target(getattr(X, "y", None) if y is None else y, len(scores))
        class_indices = encode_labels(labels, np.asarray(self.classes_), "y")
        return compute_margins(scores, class_indices, self.estimator_weights_.sum())


class AdaBoostRegressor(RegressorMixin, _BaseAdaBoost):
    __doc__ = f"""AdaBoost.R2, which predicts the weighted median of its weak learners.

{_DESCRIPTION_DOC}

Parameters
----------
estimator : regressor or None, default=None
    The weak learner. None is `DecisionTreeRegressor(max_depth=3)`.
loss : {{"linear", "square", "exponential"}}, default="linear"
    A row's loss is e, e² or 1 - exp(-e), where e is its absolute error divided by the round's
    maximum absolute error.
resample : bool, default=True
    Whether each weak learner is fitted on a weighted bootstrap sample instead of receiving the
    weights. An estimator that does not accept `sample_weight` is always resampled.
{_COMMON_DOC}
"""

    @check_param_names
    def __init__(
        self,
        estimator: Any = None,
        *,
        n_estimators: int = 50,
        learning_rate: float = 1.0,
        loss: str = "linear",
        resample: bool = True,
        max_bins: int | str = "auto",
        categorical_features: Any = "from_dtype",
        early_stopping: bool | str = "auto",
        validation_fraction: float | str = "auto",
        n_iter_no_change: int | str = "auto",
        tol: float = 0.0,
        validation_every: int = 1,
        n_jobs: int | None = None,
        random_state: RandomStateLike = 0,
        verbose: int | str = "auto",
    ) -> None:
        self._store_params(locals())

    def _get_base_estimator(self) -> Any:
        return DecisionTreeRegressor(max_depth=3) if self.estimator is None else self.estimator
