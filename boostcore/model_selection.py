"""Cross-validation of gradient boosting that bins X once, and stops all folds at the same round."""

from dataclasses import dataclass
from typing import Any

from sklearn.base import clone

from boostcore._estimators.gradient_boosting import BaseGradientBoosting
from boostcore._pickle_migration import STATE_VERSION, upgrade_state
from boostcore._training.boosting.cross_validation import train_cv_folds
from boostcore._training.fit_inputs import FitInputs
from boostcore._typing import FloatArray


@dataclass(frozen=True)
class CrossValidationResult:
    """The result of `cross_validate`.

    Attributes
    ----------
    scores : dict of str to ndarray of shape (n_folds, n_rounds)
        The metrics of `history_`, such as "validation_loss", for every round that was trained.
    mean_scores : dict of str to ndarray of shape (n_rounds,)
        The means of `scores` over the folds.
    best_round : int
        The number of rounds with the best mean validation metric.
    predictions : ndarray of shape (n_rows,) or (n_rows, n_outputs)
        Out-of-fold values or class probabilities after `best_round` rounds, averaged over the
        folds that test a row. Rows that no fold tests, and rows of weight zero, have NaN.
    estimators : list
        The fitted estimator of each fold, truncated to `best_round` rounds.
    validation_plan : str
        A description of the folds.
    """

    scores: dict[str, FloatArray]
    best_round: int
    predictions: FloatArray
    estimators: list[Any]

    @property
    def mean_scores(self) -> dict[str, FloatArray]:
        """The means of `scores` over the folds."""
        return {name: values.mean(axis=0) for name, values in self.scores.items()}

    @property
    def validation_plan(self) -> str | None:
        """A description of the folds."""
        return self.estimators[0].validation_plan_

    def __getstate__(self) -> dict[str, Any]:
        return {
            "state_version": STATE_VERSION,
            "scores": self.scores,
            "best_round": self.best_round,
            "predictions": self.predictions,
            "estimators": self.estimators,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = upgrade_state(self, state)
        self.__dict__.update(
            scores=state["scores"],
            best_round=state["best_round"],
            predictions=state["predictions"],
            estimators=state["estimators"],
        )


def cross_validate(
    estimator: BaseGradientBoosting,
    X: Any,
    y: Any = None,
    cv: Any = 5,
    *,
    sample_weight: Any = None,
    groups: Any = None,
    qid: Any = None,
    offset: Any = None,
) -> CrossValidationResult:
    """Train all folds round by round, and stop them at the round with the best mean metric.

    X is binned once for all folds. The estimator's `scoring`, `n_iter_no_change` and `tol` control
    early stopping; with `early_stopping=False`, all `n_estimators` rounds are trained.

    This corresponds to `lightgbm.cv`. The signature and the result differ from those of
    `sklearn.model_selection.cross_validate`.

    Parameters
    ----------
    estimator : gradient boosting estimator
        Supplies the parameters. It is not modified.
    X : array, sparse matrix, data frame or Dataset of shape (n_rows, n_features)
        The rows to split into folds.
    y : array of shape (n_rows,) or (n_rows, n_targets), optional
        The targets. They can be omitted if `X` is a Dataset that contains them.
    cv : int, splitter or iterable of splits, default=5
        As in scikit-learn, except that an integer adapts the folds to the data: they are stratified
        by class, do not depend on how the rows are sorted, and never separate a group, a query,
        duplicate rows or dependent neighboring rows.
    sample_weight, qid, offset : array, optional
        As in the estimator's `fit`.
    groups : array of shape (n_rows,), optional
        Group labels. No split may have a group on both sides.

    Returns
    -------
    CrossValidationResult
        The metrics by fold and round, the best round, the out-of-fold predictions and the
        estimators of the folds.

    Raises
    ------
    TypeError
        If `estimator` is not a gradient boosting estimator.
    """
    if not isinstance(estimator, BaseGradientBoosting):
        raise TypeError(
            "cross_validate requires a gradient boosting estimator, not "
            f"{type(estimator).__name__}. For other estimators, use scikit-learn's cross_validate "
            "on a Dataset, which also bins once."
        )
    estimator = clone(estimator)
    inputs = FitInputs(X=X, y=y, sample_weight=sample_weight, qid=qid, offset=offset, groups=groups)
    explicit_params = estimator._get_explicit_params()
    estimator._warn_unused_cv_params(explicit_params)
    params = estimator._build_params()
    folds = train_cv_folds(params, inputs, cv, estimator._copy_with_model, explicit_params)
    estimator._resume_state = folds.resume_state  # copied to the estimator of each fold
    return CrossValidationResult(
        scores=folds.scores,
        best_round=folds.best_round,
        predictions=folds.predictions,
        estimators=[estimator._copy_with_model(model) for model in folds.models],
    )
