"""The last step of prediction: from raw scores to values, labels and probabilities.

A model's `link` says what its raw scores mean. Model files store these names:

- "identity": the predictions themselves. A binary classifier predicts by the sign of its score,
  and has no probabilities.
- "log": logarithms of the predictions.
- "sorted": one quantile per output, sorted within each row so that quantiles never cross.
- "logit", "softmax": log-odds of the second class; unnormalized log-probabilities of all classes.
- "half_logit", "half_softmax": half of those, as with the exponential loss and AdaBoost.
- "shares": the class probabilities themselves, as in a random forest.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from boostcore._kernels.link import exp_array, logistic, predict_labels, softmax
from boostcore._typing import FloatArray

# Each function returns an array of shape (n_rows, n_classes).
_PROBABILITY_FUNCTIONS: dict[str, Callable[[FloatArray], FloatArray]] = {
    "logit": logistic,
    "softmax": softmax,
    "half_logit": lambda raw_scores: logistic(2 * raw_scores),
    "half_softmax": lambda raw_scores: softmax(2 * raw_scores),
    "shares": lambda raw_scores: raw_scores.reshape(len(raw_scores), -1),
}


@dataclass(frozen=True, slots=True, eq=False)
class OutputTransform:
    """Converts raw scores of shape (n_rows,) or (n_rows, n_outputs) to a model's results."""

    link: str
    classes: NDArray[Any] | None  # the class labels; None for regression and ranking

    def to_predictions(self, raw_scores: FloatArray) -> NDArray[Any]:
        """Return the result of `predict`: values, or the labels of the highest scores."""
        if self.classes is not None:
            return predict_labels(raw_scores, self.classes)
        if self.link == "identity":
            return raw_scores
        return invert_regression_link(raw_scores, self.link)

    def to_probabilities(self, raw_scores: FloatArray) -> FloatArray:
        """Return the result of `predict_proba`, of shape (n_rows, n_classes)."""
        if self.classes is None or self.link not in _PROBABILITY_FUNCTIONS:
            raise TypeError("This model predicts values, not probabilities. Call predict.")
        return _PROBABILITY_FUNCTIONS[self.link](np.ascontiguousarray(raw_scores, np.float64))


def invert_regression_link(raw_scores: FloatArray, link: str) -> FloatArray:
    """Return the predictions of a model without classes, in the shape of `raw_scores`."""
    match link:
        case "sorted":
            return np.sort(raw_scores, axis=1)
        case "logit":
            return logistic(raw_scores.ravel())[:, 1].reshape(raw_scores.shape).copy()
        case "log":
            return exp_array(raw_scores)
    return raw_scores


def is_valid_link(link: str, n_classes: int, n_outputs: int) -> bool:
    """Return whether `link` is valid for `n_classes` (0 for regression) and `n_outputs`."""
    if n_classes == 0:
        return link in ("identity", "log", "logit", "sorted")
    if link in ("logit", "half_logit", "identity"):
        return (n_classes, n_outputs) == (2, 1)
    return n_classes == n_outputs and (
        link == "shares" or (link in _PROBABILITY_FUNCTIONS and n_outputs > 1)
    )
