"""Evaluate a bagging ensemble on the out-of-bag rows: those that are not in an estimator's bag.

A row is not out of bag if the bag has a duplicate of it, or another row of its group.
"""

import inspect
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import r2_score

from boostcore._model.predictor import Predictor
from boostcore._thresholds.model import BAG_MAX_ROW_REPEAT_RATIO
from boostcore._training.bagging.bag_sampler import BagSampler
from boostcore._training.bagging.external_ensemble import BaggedEstimators
from boostcore._training.bagging.params import OutOfBagMetric
from boostcore._training.training_data import TrainingData
from boostcore._typing import FloatArray, IndexArray
from boostcore.model import Model


@dataclass(frozen=True, slots=True, kw_only=True)
class OutOfBagResult:
    """The values of the estimators' out-of-bag attributes."""

    predictions: FloatArray  # for each input row; NaN if it is in every bag or has weight zero
    score: float
    estimator_scores: FloatArray  # of each estimator on its own out-of-bag rows

    def to_state(self) -> dict[str, Any]:
        """Return the pickle state, which holds only built-in types and arrays."""
        return {
            "predictions": self.predictions,
            "score": self.score,
            "estimator_scores": self.estimator_scores,
        }

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self:
        """Invert `to_state`."""
        return cls(
            predictions=state["predictions"],
            score=state["score"],
            estimator_scores=state["estimator_scores"],
        )


def score_out_of_bag(
    ensemble: Model | BaggedEstimators,
    train: TrainingData[Any],
    unit_ids: IndexArray,
    samplers: Sequence[BagSampler],
    metric: OutOfBagMetric | None,
    n_jobs: int | None,
) -> OutOfBagResult:
    """Score with `metric`, or with accuracy or R² if it is None. Class weights do not apply."""
    targets, classes = train.targets, ensemble.classes
    n_outputs = targets[0].size if classes is None else len(classes)

    def compute_score(rows: IndexArray, outputs: FloatArray) -> float:
        y_true = targets[rows]
        min_rows = 2 if classes is None else 1  # R² is undefined for one row
        if len(rows) < min_rows:
            return np.nan
        weights = None if train.sample_weights is None else train.sample_weights[rows]
        if classes is None:
            return _call_metric(metric or r2_score, y_true, outputs.reshape(y_true.shape), weights)
        if metric is None:
            return float(np.average(outputs.argmax(axis=1) == y_true, weights=weights))
        return _call_metric(metric, classes[y_true], classes[outputs.argmax(axis=1)], weights)

    mean_outputs = np.zeros((len(targets), n_outputs))
    prediction_counts = np.zeros(len(targets))
    estimator_scores = []
    for rows, outputs in _iter_out_of_bag_outputs(ensemble, train, unit_ids, samplers, n_jobs):
        outputs = outputs.reshape(len(rows), n_outputs)
        mean_outputs[rows] += outputs
        prediction_counts[rows] += 1
        estimator_scores.append(compute_score(rows, outputs))
    mean_outputs /= np.where(prediction_counts, prediction_counts, np.nan)[:, None]
    predicted_rows = np.flatnonzero(prediction_counts)
    predictions = mean_outputs.reshape(targets.shape) if classes is None else mean_outputs
    return OutOfBagResult(
        predictions=train.scatter_to_input_rows(predictions, np.nan),
        score=compute_score(predicted_rows, mean_outputs[predicted_rows]),
        estimator_scores=np.array(estimator_scores),
    )


def _call_metric(
    metric: OutOfBagMetric, y_true: NDArray[Any], y_pred: NDArray[Any], weights: FloatArray | None
) -> float:
    """Pass `weights` as `sample_weight` if `metric` has that parameter, or else repeat the rows."""
    if weights is None:
        return float(metric(y_true, y_pred))
    if "sample_weight" in inspect.signature(metric).parameters:
        return float(metric(y_true, y_pred, sample_weight=weights))
    max_rows, cumulative_weights = BAG_MAX_ROW_REPEAT_RATIO * len(weights), weights.cumsum()
    if cumulative_weights[-1] > max_rows or (weights != np.rint(weights)).any():
        cumulative_weights = np.rint(cumulative_weights / cumulative_weights[-1] * max_rows)
    counts = np.diff(cumulative_weights, prepend=0).astype(np.intp)
    return float(metric(y_true.repeat(counts, axis=0), y_pred.repeat(counts, axis=0)))


def _iter_out_of_bag_outputs(
    ensemble: Model | BaggedEstimators,
    train: TrainingData[Any],
    unit_ids: IndexArray,
    samplers: Sequence[BagSampler],
    n_jobs: int | None,
) -> Iterator[tuple[IndexArray, FloatArray]]:
    """Yield each estimator's out-of-bag row indices, and its values or probabilities for them."""
    for sampler in samplers:
        for index in sampler.estimator_indices:
            unit_counts = np.bincount(unit_ids, sampler.sample_row_counts(index))
            rows = np.flatnonzero((unit_counts == 0)[unit_ids])
            if len(rows) == 0:
                yield rows, np.empty(0)
            elif isinstance(ensemble, Model):
                n_outputs = len(ensemble.base)
                predictor = Predictor(ensemble.schema, ensemble.trees[index], n_outputs)
                outputs = np.zeros((len(rows), n_outputs))
                predictor.add_tree_values(
                    predictor.bin_input(train.X, n_jobs, rows), range(1), outputs, n_jobs
                )
                yield rows, outputs
            else:
                yield rows, ensemble.predict_estimator(index, train.X.take_rows(rows))
