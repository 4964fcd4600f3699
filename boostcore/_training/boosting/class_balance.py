"""Early stopping and calibration of a classifier whose weights favor a rare class.

The trees soon isolate the few, heavy training rows of such a class, and lower its score everywhere
else. On new rows its score drifts down by several units of log-odds, so the weighted validation
loss rises and the recall falls, long before the ranking stops improving. An intercept removes the
drift, and is used twice:

- Early stopping monitors the *calibrated loss*: the log loss of the validation rows without the
  class weights, after the intercepts are refitted to those rows.
- The model gets the *class shift*: the intercepts that minimize the class-weighted validation loss.

Only the product of the class weights and the sample weights matters, so either can express the
imbalance.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from boostcore._distributed.distributed_context import LOCAL_CONTEXT, DistributedContext
from boostcore._distributed.statistics import sum_by_group
from boostcore._kernels.link import exp_array, log
from boostcore._loss.losses import Loss
from boostcore._loss.metrics import Metric, MetricInput
from boostcore._thresholds.model import UPWEIGHTED_CLASS_MIN_RATIO
from boostcore._training.boosting.intercept_search import fit_intercepts
from boostcore._training.training_data import BinnedData
from boostcore._typing import FloatArray
from boostcore.model import Model

# A lower bound on a row's log-odds against its most probable class, which prevents underflow.
_MIN_LOG_ODDS = -200.0


@dataclass(frozen=True, slots=True, kw_only=True)
class ClassBalance:
    """How the training rows of a fit weight the classes. The arrays have one element per class."""

    weight_fractions: FloatArray  # of the total weight
    log_mean_weights: FloatArray  # 0 for a class without rows
    log_odds_per_score: int  # 2 for the exponential loss, else 1

    @property
    def stopping_metric(self) -> Metric:
        """The calibrated loss."""
        return Metric(self._compute_calibrated_loss, False, ("binary", "multiclass"))

    def fit_shift(
        self,
        raw_scores: FloatArray,
        class_indices: NDArray[Any],
        weights: FloatArray | None,
        context: DistributedContext = LOCAL_CONTEXT,
    ) -> FloatArray:
        """Return the class shift of each output, from held-out rows. All workers must call this.

        Each class gets its fraction of the training weight, whatever its frequency in these rows.
        """
        send = context.create_broadcast_shuffle().send
        intercepts = np.zeros(len(self.weight_fractions))
        self._fit_intercepts(
            send(raw_scores),
            send(class_indices),
            None if weights is None else send(weights),
            intercepts,
            self.weight_fractions,
        )
        shift = np.diff(intercepts) if len(intercepts) == 2 else intercepts
        return shift / self.log_odds_per_score

    def _compute_calibrated_loss(self, data: MetricInput) -> float:
        intercepts = -self.log_mean_weights  # these would undo the weights if there were no drift
        return self._fit_intercepts(data.predictions, data.targets, data.weights, intercepts, None)

    def _fit_intercepts(
        self,
        raw_scores: FloatArray,
        class_indices: NDArray[Any],
        weights: FloatArray | None,
        intercepts: FloatArray,
        class_totals: FloatArray | None,
    ) -> float:
        """Optimize `intercepts` in place, and return the log loss.

        The weights of each class are scaled to sum to `class_totals`, or else to its row count.
        """
        n_rows, n_classes = len(class_indices), len(intercepts)
        counts = np.bincount(class_indices, minlength=n_classes)
        totals = counts if weights is None else np.bincount(class_indices, weights, n_classes)
        factors = (counts if class_totals is None else class_totals) / np.where(counts, totals, 1)
        row_weights = factors[class_indices] * (1 if weights is None else weights)

        log_odds = np.zeros((n_classes, n_rows))
        log_odds[int(n_classes == 2) :] = raw_scores.T * self.log_odds_per_score
        log_odds -= log_odds.max(axis=0)
        odds = exp_array(np.maximum(log_odds, _MIN_LOG_ODDS, out=log_odds))

        # A class without weight keeps its intercept, relative to that of the most frequent class.
        is_free = (counts > 0) & (factors > 0)
        reference = (counts * is_free).argmax()
        intercepts -= intercepts[reference]
        # With many classes, the search converges faster if the reference is free too.
        is_free[reference] = n_classes > 2 and is_free.all()
        loss = fit_intercepts(
            odds,
            np.ascontiguousarray(class_indices),
            row_weights,
            intercepts,
            np.flatnonzero(is_free).astype(np.uint16),
        )
        intercepts -= intercepts[reference]
        return loss


def find_class_balance(train: BinnedData, loss: Loss) -> ClassBalance | None:
    """Return the balance of the classes, or None unless the weights favor a less frequent class.

    The raw scores of a custom loss need not be log-odds, so the result is None for it too.
    """
    weights, n_classes, context = train.weights, loss.n_classes, train.context
    if weights is None or not n_classes or loss.custom_function is not None:
        return None

    def count_rows(class_indices: NDArray[Any]) -> NDArray[np.int64]:
        return context.allreduce(np.bincount(class_indices, minlength=n_classes), np.add)

    counts = count_rows(train.targets)
    totals = sum_by_group(weights, train.targets, n_classes, context)
    mean_weights = np.where(totals > 0, totals / np.maximum(counts, 1), 1)
    # Counting rows compares each class's median, so a few heavy rows do not upweight their class.
    is_heavy = weights > UPWEIGHTED_CLASS_MIN_RATIO * mean_weights[counts.argmax()]
    if not (2 * count_rows(train.targets[is_heavy]) > counts).any():
        return None
    return ClassBalance(
        weight_fractions=totals / totals.sum(),
        log_mean_weights=np.array([log(weight) for weight in mean_weights]),
        log_odds_per_score=2 if loss.link == "half_logit" else 1,
    )


def shift_base_score(model: Model, shift: FloatArray | None) -> Model:
    """Return `model` with `shift` added to the base score of each output."""
    return model if shift is None else replace(model, base=tuple((model.base + shift).tolist()))
