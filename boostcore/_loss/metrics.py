"""Validation metrics that are computed directly from a model's current predictions.

They are evaluated after every round, so they skip the input validation of scikit-learn's scorers.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from boostcore._loss.kernels.auc import compute_auc
from boostcore._typing import FloatArray

type MetricTask = Literal["binary", "multiclass", "regression", "ranking"]


@dataclass(frozen=True, slots=True)
class MetricInput:
    """The rows of one dataset, and the model's predictions for them.

    Attributes
    ----------
    predictions : ndarray of shape (n_rows,) or (n_rows, n_outputs)
        Predicted values, or raw scores for classification.
    targets : ndarray of shape (n_rows,) or (n_rows, n_targets)
        Target values, or class indices.
    weights : ndarray of shape (n_rows,) or None
        Sample weights.
    loss : float
        The mean over these rows of the loss that the model minimizes.
    """

    predictions: FloatArray
    targets: NDArray[Any]
    weights: FloatArray | None
    loss: float

    def compute_mean(self, values: NDArray[Any]) -> float:
        """Return the weighted mean over the rows, after averaging any columns of `values`."""
        # A fixed memory order fixes the order of the additions.
        row_values = values if values.ndim == 1 else np.asfortranarray(values).mean(axis=1)
        return float(np.average(row_values, weights=self.weights))

    def compute_errors(self) -> FloatArray:
        """Return predictions - targets, of shape (n_rows,) if there is one output."""
        shape = (len(self.targets), -1)
        errors = self.predictions.reshape(shape) - self.targets.reshape(shape)
        return errors[:, 0] if errors.shape[1] == 1 else errors


@dataclass(frozen=True, slots=True)
class Metric:
    """A metric's function, its direction, and the tasks that it applies to."""

    compute: Callable[[MetricInput], float]
    greater_is_better: bool
    tasks: tuple[MetricTask, ...]


def _compute_error_rate(data: MetricInput) -> float:
    scores = data.predictions
    predicted_classes = scores > 0 if scores.ndim == 1 else scores.argmax(axis=1)
    return data.compute_mean(predicted_classes != data.targets)


def _compute_roc_auc(data: MetricInput) -> float:
    if data.targets.min() == data.targets.max():
        raise ValueError("The AUC needs both classes among the validation rows.")
    return compute_auc(data.predictions, data.targets, data.weights)


def _compute_mae(data: MetricInput) -> float:
    return data.compute_mean(np.abs(data.compute_errors()))


def _compute_mse(data: MetricInput) -> float:
    return data.compute_mean(np.square(data.compute_errors()))


_CLASSIFICATION: tuple[MetricTask, ...] = ("binary", "multiclass")
_REGRESSION: tuple[MetricTask, ...] = ("regression",)

# Keyed by the `scoring` parameter.
METRICS = {
    "loss": Metric(lambda data: data.loss, False, (*_CLASSIFICATION, *_REGRESSION, "ranking")),
    "auc": Metric(_compute_roc_auc, True, ("binary",)),
    "error": Metric(_compute_error_rate, False, _CLASSIFICATION),
    "rmse": Metric(lambda data: math.sqrt(_compute_mse(data)), False, _REGRESSION),
    "mae": Metric(_compute_mae, False, _REGRESSION),
    "ndcg": Metric(lambda data: 1 - data.loss, True, ("ranking",)),
    # Faster equivalents of the scikit-learn scorers of the same names.
    "roc_auc": Metric(_compute_roc_auc, True, ("binary",)),
    "accuracy": Metric(lambda data: 1 - _compute_error_rate(data), True, _CLASSIFICATION),
    "neg_mean_squared_error": Metric(lambda data: -_compute_mse(data), True, _REGRESSION),
    "neg_mean_absolute_error": Metric(lambda data: -_compute_mae(data), True, _REGRESSION),
}


def compute_margins(
    scores: FloatArray, class_indices: NDArray[Any], total_estimator_weight: float
) -> FloatArray:
    """Return AdaBoost's margin of each row, in [-1, 1].

    It is the score of the true class minus the highest other score, divided by
    `total_estimator_weight`. One-dimensional `scores` are those of class 1 relative to class 0.
    """
    if scores.ndim == 1:
        margins = np.where(class_indices, scores, -scores)
    else:
        is_true_class = np.arange(scores.shape[1]) == class_indices[:, None]
        margins = scores[is_true_class] - scores.max(axis=1, where=~is_true_class, initial=-np.inf)
    return (margins / total_estimator_weight).clip(-1, 1)


def make_clipped_mse(low: float, high: float) -> Metric:
    """Return the mean squared error with each absolute error clipped to `high - low`."""

    def compute_clipped_mse(data: MetricInput) -> float:
        return data.compute_mean(np.minimum(np.abs(data.compute_errors()), high - low) ** 2)

    return Metric(compute_clipped_mse, False, _REGRESSION)


def make_weighted_mse(target_weights: tuple[float, ...]) -> Metric:
    """Return the mean squared error with each target's squared error multiplied by its weight."""

    def compute_weighted_mse(data: MetricInput) -> float:
        return data.compute_mean(data.compute_errors() ** 2 * target_weights)

    return Metric(compute_weighted_mse, False, _REGRESSION)
