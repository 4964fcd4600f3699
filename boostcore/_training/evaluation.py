"""Summary metrics of a fitted model, as the command line and `plot.report` show them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from boostcore._data.inputs.targets import convert_to_floats, encode_labels
from boostcore._loss.metrics import METRICS, MetricInput
from boostcore._typing import FloatArray
from boostcore.model import Model

# Keeps the log loss finite where the true class has a predicted probability of 0.
_MIN_PROBABILITY = 1e-15


def get_validation_metrics(model: Model) -> dict[str, float]:
    """Return the validation metrics that the history holds for the model's last round."""
    return {
        name.removeprefix("validation_"): float(values[model.n_rounds - 1])
        for name, values in model.history.items()
        if name.startswith("validation_") and 0 < model.n_rounds <= len(values)
    }


def evaluate_predictions(
    classes: NDArray[Any] | None,
    predictions: FloatArray,
    y: NDArray[Any],
    weights: FloatArray | None = None,
) -> dict[str, float]:
    """Compute the standard metrics of predicted values or, with `classes`, of probabilities."""
    if classes is None:
        metric_input = MetricInput(predictions, convert_to_floats(y, "The target y"), weights, 0)
        return {name: METRICS[name].compute(metric_input) for name in ("rmse", "mae")}
    class_indices, is_binary = encode_labels(y, classes, "The target y"), len(classes) == 2
    # The binary metrics take one score per row, which is positive for the second class.
    scores = predictions[:, 1] - predictions[:, 0] if is_binary else predictions
    metric_input = MetricInput(scores, class_indices, weights, 0)
    true_class_probabilities = predictions[np.arange(len(class_indices)), class_indices]
    row_losses = -np.log(true_class_probabilities.clip(_MIN_PROBABILITY))
    metrics = {
        "log loss": float(np.average(row_losses, weights=weights)),
        "accuracy": METRICS["accuracy"].compute(metric_input),
    }
    if is_binary and class_indices.min() < class_indices.max():
        metrics["auc"] = METRICS["auc"].compute(metric_input)
    return metrics
