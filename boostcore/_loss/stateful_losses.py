"""Score updaters for losses whose gradients depend on more than one row's score and target.

`create_score_updater` selects among them and the plain `ScoreUpdater`.
"""

from typing import Any, override

import numpy as np
from numpy.typing import NDArray

from boostcore._data.inputs.weights import SampleWeights
from boostcore._distributed.distributed_context import DistributedContext
from boostcore._distributed.statistics import compute_mean
from boostcore._loss.base_score import compute_output_quantiles
from boostcore._loss.config import CustomLoss, Task
from boostcore._loss.losses import Loss
from boostcore._loss.queries import QuerySet
from boostcore._loss.score_updater import ScoreUpdater
from boostcore._runtime.thread_pool import ThreadPool
from boostcore._thresholds.model import MIN_HUBER_DELTA
from boostcore._typing import FloatArray


def create_score_updater(
    loss: Loss,
    raw_scores: FloatArray,
    targets: NDArray[Any],
    weights: SampleWeights,
    is_training: bool,
    thread_pool: ThreadPool,
    context: DistributedContext,
    qid: NDArray[Any] | None,
    initial_loss: float,
) -> ScoreUpdater:
    """Return the score updater of a training set (`is_training`) or a validation set.

    `qid` has each row's query id, for ranking. `initial_loss` is the value of a custom loss at
    `raw_scores`: its last recorded value in a resumed fit, else 0. See `ScoreUpdater` for the rest.
    """
    if loss.task is Task.RANKING:
        return _RankingScoreUpdater(
            loss, raw_scores, targets, weights, is_training, thread_pool, context, np.asarray(qid)
        )
    if (function := loss.custom_function) is not None:
        return _CustomScoreUpdater(
            loss, raw_scores, targets, weights, thread_pool, context, function, initial_loss
        )
    if loss.huber_quantile and is_training:
        return _HuberScoreUpdater(
            loss, raw_scores, targets, weights, thread_pool, context, loss.huber_quantile
        )
    return ScoreUpdater(loss, raw_scores, targets, weights, is_training, thread_pool, context)


class _RankingScoreUpdater(ScoreUpdater):
    """Computes LambdaMART gradients, and reports 1 - NDCG as the loss."""

    def __init__(
        self,
        loss: Loss,
        raw_scores: FloatArray,
        targets: FloatArray,
        weights: SampleWeights,
        is_training: bool,
        thread_pool: ThreadPool,
        context: DistributedContext,
        qid: NDArray[Any],
    ) -> None:
        super().__init__(loss, raw_scores, targets, weights, is_training, thread_pool, context)
        self._queries = QuerySet(
            targets[0], qid, weights.values, loss.ndcg_at, thread_pool, context
        )
        self._derivatives = (self.gradient_array, self.hessian_array) if is_training else ()

    @override
    def evaluate_loss(self) -> float:
        return 1 - self._queries.compute_ndcg(self.raw_scores, *self._derivatives)


class _HuberScoreUpdater(ScoreUpdater):
    """Sets delta to a quantile of the absolute residuals in every round, as in Friedman (2001)."""

    def __init__(
        self,
        loss: Loss,
        raw_scores: FloatArray,
        targets: FloatArray,
        weights: SampleWeights,
        thread_pool: ThreadPool,
        context: DistributedContext,
        quantile: float,
    ) -> None:
        super().__init__(loss, raw_scores, targets, weights, True, thread_pool, context)
        self._targets, self._weights = targets, weights
        self._quantile, self._initial_deltas = quantile, loss.huber_deltas

    @override
    def evaluate_loss(self) -> float:
        abs_residuals = self.raw_scores - self._targets
        np.abs(abs_residuals, out=abs_residuals)
        deltas = compute_output_quantiles(
            abs_residuals, self._weights, self._quantile, self.context
        )
        # If most rows are fitted exactly, a delta of zero would make all gradients zero.
        self.huber_delta_array[:] = np.where(deltas > MIN_HUBER_DELTA, deltas, self._initial_deltas)
        return super().evaluate_loss()


class _CustomScoreUpdater(ScoreUpdater):
    """Calls the user's function for the gradients and hessians.

    That function returns no loss value. The reported loss is its change since the start of
    training, which is the integral of the gradient along the raw scores, by the trapezoid rule.
    Validation sets therefore keep their gradients too, and must be evaluated in every round.
    """

    def __init__(
        self,
        loss: Loss,
        raw_scores: FloatArray,
        targets: NDArray[Any],
        weights: SampleWeights,
        thread_pool: ThreadPool,
        context: DistributedContext,
        function: CustomLoss,
        initial_loss: float,
    ) -> None:
        super().__init__(loss, raw_scores, targets, weights, True, thread_pool, context)
        self._function, self._weights = function, weights.values
        self._y = _to_user_layout(targets.astype(int if loss.n_classes else float))
        self._y.flags.writeable = False
        self._previous_scores, self._loss_value = raw_scores.copy(), initial_loss

    @override
    def evaluate_loss(self) -> float:
        scores = _to_user_layout(self.raw_scores).copy()
        # A worker may have no rows, which the user's function need not support.
        result = self._function(self._y, scores) if len(scores) else (scores, scores)
        if not isinstance(result, tuple | list) or len(result) != 2:
            raise ValueError("The custom loss must return a pair: the gradient and the hessian.")
        # Becomes (previous gradient + new gradient) * change of the raw score, in place.
        doubled_changes = self.gradient_array.astype(np.float64)
        _store_derivative(result[0], "gradient", scores.shape, self.gradient_array)
        _store_derivative(result[1], "hessian", scores.shape, self.hessian_array)
        np.maximum(self.hessian_array, 0, out=self.hessian_array)
        doubled_changes += self.gradient_array
        doubled_changes *= np.subtract(
            self.raw_scores, self._previous_scores, out=self._previous_scores
        )
        row_changes = doubled_changes.sum(axis=0)
        self._loss_value += compute_mean(row_changes, self._weights, self.context) / 2
        self._previous_scores[:] = self.raw_scores
        return float(self._loss_value)


def _to_user_layout(values: NDArray[Any]) -> NDArray[Any]:
    """Convert shape (n_outputs, n_rows) to (n_rows, n_outputs), or to (n_rows,) for one output."""
    return values[0] if len(values) == 1 else values.T


def _store_derivative(
    result: object, name: str, expected_shape: tuple[int, ...], destination: NDArray[np.float32]
) -> None:
    """Validate the custom loss's gradient or hessian (`name`), and copy it to `destination`."""
    values = np.asarray(result)
    if values.shape != expected_shape or values.dtype.kind not in "fiub":
        raise ValueError(
            f"The custom loss returned a {name} of shape {values.shape} and type {values.dtype}, "
            f"but it must be numbers of shape {expected_shape}."
        )
    with np.errstate(over="ignore"):
        destination[:] = values.T
    if not np.isfinite(destination).all():
        raise ValueError(f"The custom loss returned a {name} that is NaN, infinite or over 3e38.")
