"""Fit one layer of a stack, and compute its meta-features from held-out predictions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone, is_classifier
from sklearn.utils.validation import check_is_fitted

from boostcore._data.inputs.targets import encode_labels
from boostcore._training.external.base_estimators import (
    align_probabilities,
    get_estimator_labels,
    is_frozen,
)
from boostcore._training.external.parallel import FitTask, run_fit_tasks
from boostcore._training.stacking.shared_dataset import (
    EstimatorInput,
    FitKwargs,
    SharedDataset,
    fit_estimator,
    select_rows,
)
from boostcore._training.validation.kfold import Fold
from boostcore._typing import FloatArray, IndexArray

# The methods that `stack_method="auto"` tries, in order.
_AUTO_METHODS = ("predict_proba", "decision_function", "predict")


@dataclass(frozen=True, slots=True, kw_only=True)
class StackMethod:
    """The prediction method of one estimator, and its conversion to meta-features."""

    estimator_name: str
    method: str
    classes: NDArray[Any] | None  # of the stack; None in regression
    is_prefit: bool  # whether the estimator was fitted outside the stack

    @classmethod
    def from_estimator(
        cls,
        name: str,
        estimator: Any,
        stack_method: str,
        classes: NDArray[Any] | None,
        *,
        is_prefit: bool = False,
    ) -> Self:
        """Resolve the `stack_method` parameter, or raise ValueError if the estimator lacks it."""
        is_prefit = is_prefit or is_frozen(estimator)
        for method in _AUTO_METHODS if stack_method == "auto" else (stack_method,):
            if hasattr(estimator, method):
                return cls(estimator_name=name, method=method, classes=classes, is_prefit=is_prefit)
        raise ValueError(f"The estimator {name!r} ({type(estimator).__name__}) has no {method}.")

    def to_state(self) -> dict[str, Any]:
        """Return the pickle state, which holds only built-in types and arrays."""
        return {
            "estimator_name": self.estimator_name,
            "method": self.method,
            "classes": self.classes,
            "is_prefit": self.is_prefit,
        }

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self:
        """Invert `to_state`."""
        return cls(
            estimator_name=state["estimator_name"],
            method=state["method"],
            classes=state["classes"],
            is_prefit=state.get("is_prefit", False),
        )

    def compute_meta_features(self, estimator: Any, X: Any) -> FloatArray:
        """Return the fitted estimator's predictions, with shape (n_rows, n_columns)."""
        predictions = np.asarray(getattr(estimator, self.method)(X))
        if self.classes is not None and hasattr(estimator, "classes_"):
            labels = get_estimator_labels(estimator, self.classes, is_prefit=self.is_prefit)
            if self.method == "predict_proba":
                probabilities = align_probabilities(predictions, estimator.classes_, labels)
                # The two columns of a binary problem are collinear, so one is dropped.
                return probabilities[:, 1:] if len(self.classes) == 2 else probabilities
            if self.method == "predict":
                description = f"The prediction of {self.estimator_name!r}"
                predictions = encode_labels(predictions, labels, description)
            elif len(estimator.classes_) != len(self.classes):
                predictions = self._align_scores(predictions, estimator, labels)
        return predictions.reshape(len(predictions), -1).astype(np.float64)

    def _align_scores(self, scores: FloatArray, estimator: Any, labels: NDArray[Any]) -> FloatArray:
        """Return a column per label. A class that `estimator` lacks gets the row's lowest score."""
        if scores.ndim == 1:
            scores = np.column_stack([-scores, scores])
        is_pairwise = getattr(estimator, "decision_function_shape", None) == "ovo"
        if is_pairwise or scores.shape[1] != len(estimator.classes_):
            raise ValueError(
                f"The estimator {self.estimator_name!r} was trained on rows that lack a class, "
                "and its decision_function has no column per class. Use another stack_method or cv."
            )
        aligned = np.repeat(scores.min(axis=1, keepdims=True), len(labels), axis=1)
        columns = encode_labels(
            np.asarray(estimator.classes_), labels, "A base estimator's classes_"
        )
        aligned[:, columns] = scores
        return aligned

    def compute_constant_meta_features(self, class_index: int, n_rows: int) -> FloatArray:
        """Return the meta-features of a classifier that was trained on one class only."""
        assert self.classes is not None
        if self.method == "predict":
            return np.full((n_rows, 1), float(class_index))
        is_class = np.arange(len(self.classes)) == class_index
        values = np.where(is_class, 1.0, 0.0 if self.method == "predict_proba" else -1.0)
        return np.tile(values[1:] if len(values) == 2 else values, (n_rows, 1))


@dataclass(frozen=True, slots=True, kw_only=True)
class FittedLayer:
    """The fitted estimators of a layer, and the training data of the next layer."""

    estimators: list[Any]
    rows: IndexArray  # ascending indices of the rows that have meta-features
    meta_features: FloatArray  # shape (len(rows), sum(column_counts))
    column_counts: list[int]  # of each estimator

    @classmethod
    def from_blocks(cls, estimators: list[Any], rows: IndexArray, blocks: list[FloatArray]) -> Self:
        """Concatenate one block of meta-features per estimator."""
        return cls(
            estimators=estimators,
            rows=rows,
            meta_features=np.hstack(blocks),
            column_counts=[block.shape[1] for block in blocks],
        )


def predict_prefit_layer(
    estimators: Mapping[str, Any], stack_methods: Sequence[StackMethod], dataset: SharedDataset
) -> FittedLayer:
    """Compute the meta-features of all rows with estimators that are already fitted."""
    for estimator in estimators.values():
        check_is_fitted(estimator)
    blocks = [
        method.compute_meta_features(estimator, dataset.X)
        for estimator, method in zip(estimators.values(), stack_methods, strict=True)
    ]
    return FittedLayer.from_blocks(list(estimators.values()), np.arange(len(dataset.y)), blocks)


def fit_layer(
    estimators: Mapping[str, Any],
    stack_methods: Sequence[StackMethod],
    dataset: SharedDataset,
    fit_kwargs: Mapping[str, FitKwargs],
    folds: Sequence[Fold],
    *,
    refit: bool,
    n_jobs: int | None,
    verbose: int | str,
) -> FittedLayer:
    """Fit a clone of each estimator on each fold, and average the test predictions of each row.

    If `refit` is True, the returned estimators are fitted on all rows. Otherwise there is one
    fold, and they are the estimators of that fold.
    """
    test_counts = np.bincount(np.concatenate([fold.test for fold in folds]))
    rows = np.flatnonzero(test_counts)
    if dataset.classes is not None:
        _check_all_classes_tested(dataset.y[rows], dataset.classes)
    fit_arguments = {
        name: (dataset.get_input(estimator), dataset.y, fit_kwargs[name])
        for name, estimator in estimators.items()
    }
    tasks = [
        FitTask(_fit_and_predict, clone(estimator), (*fit_arguments[name], method, fold, not refit))
        for (name, estimator), method in zip(estimators.items(), stack_methods, strict=True)
        for fold in folds
    ]
    if refit:
        tasks += [
            FitTask(fit_estimator, clone(estimator), fit_arguments[name])
            for name, estimator in estimators.items()
        ]
    results = iter(run_fit_tasks(tasks, n_jobs, verbose))
    holdout_estimators, blocks = [], []
    for _ in estimators:
        fold_estimators, fold_predictions = zip(*[next(results) for _ in folds], strict=True)
        sums = np.zeros((len(test_counts), fold_predictions[0].shape[1]))
        for fold, predictions in zip(folds, fold_predictions, strict=True):
            np.add.at(sums, fold.test, predictions)
        blocks.append(sums[rows] / test_counts[rows, None])
        holdout_estimators.append(fold_estimators[0])
    return FittedLayer.from_blocks(list(results) if refit else holdout_estimators, rows, blocks)


def _check_all_classes_tested(class_indices: NDArray[Any], classes: NDArray[Any]) -> None:
    class_counts = np.bincount(class_indices, minlength=len(classes))
    if not class_counts.all():
        raise ValueError(
            f"No row of class {classes.tolist()[class_counts.argmin()]!r} is held out or tested, "
            "so the final estimator cannot learn it. Change cv or holdout."
        )


def _fit_and_predict(
    estimator: Any,
    source: EstimatorInput,
    y: NDArray[Any],
    fit_kwargs: FitKwargs,
    stack_method: StackMethod,
    fold: Fold,
    return_estimator: bool,
) -> tuple[Any, FloatArray]:
    """Return the estimator of the fold, or None, and its meta-features of the test rows."""
    has_one_class = stack_method.classes is not None and np.ptp(y[fold.train]) == 0
    if (
        has_one_class
        and not (return_estimator or stack_method.is_prefit)
        and is_classifier(estimator)
    ):
        # Most classifiers reject a single class.
        return None, stack_method.compute_constant_meta_features(y[fold.train[0]], len(fold.test))
    fit_estimator(estimator, source, y, fit_kwargs, fold.train)
    X_test = select_rows(estimator, source, fold.test, fold.train)
    meta_features = stack_method.compute_meta_features(estimator, X_test)
    return estimator if return_estimator else None, meta_features
