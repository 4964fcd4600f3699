"""One AdaBoost round for `TrainingLoop`: fit a weak learner, reweight, and compute the metrics."""

import math
from typing import Any

import numpy as np

from boostcore._data.binning.binned_matrix import BinnedMatrix
from boostcore._data.inputs.weights import SampleWeights, quantize_weights
from boostcore._kernels.link import exp
from boostcore._model.kernels.weighted_median import RunningMedians
from boostcore._runtime.thread_pool import ThreadPool
from boostcore._thresholds.model import ADABOOST_MAX_TRAIN_ERROR_ROWS
from boostcore._training.adaboost.algorithms import AdaBoostAlgorithm, RoundResult
from boostcore._training.adaboost.class_scores import ClassScores
from boostcore._training.adaboost.leaf_assignments import LeafAssignments
from boostcore._training.adaboost.sample_weights import BoostingWeights
from boostcore._training.adaboost.weak_learners import WeakLearner
from boostcore._training.kernels.resample import derive_child_seed
from boostcore._training.training_data import TrainingData
from boostcore._training.training_loop import Metrics, StoppingMetric
from boostcore._tree.histogram.tree_buffer import TreeBuffer
from boostcore._typing import FloatArray


class ErrorTracker:
    """Computes the weighted error of the ensemble on one set of rows, incrementally.

    The error is the misclassification rate or, if `n_classes` is 0, the mean squared error.
    """

    def __init__(self, data: TrainingData[Any], n_classes: int, thread_pool: ThreadPool) -> None:
        self.X = data.X
        self.assignments = _create_leaf_assignments(data, thread_pool)
        self._targets = data.targets
        self._weights = quantize_weights(data.weights)
        self._n_classes = n_classes
        if n_classes:
            self._class_scores = ClassScores(self.assignments, self._weights, n_classes)
        else:
            self._medians = RunningMedians(len(self._targets))

    def add_weak_learner(self, alpha: float) -> float:
        """Add the weak learner in `assignments` to the ensemble, and return the new error."""
        if self._n_classes:
            return self._class_scores.add_weak_learner()
        predictions = self.assignments.add_to_scores(np.zeros((len(self._targets), 1)))
        residuals = self._medians.add_predictions(predictions, alpha) - self._targets
        return float(np.average(residuals * residuals, weights=self._weights))


def _create_leaf_assignments(data: TrainingData[Any], thread_pool: ThreadPool) -> LeafAssignments:
    columns = data.X.to_binned_columns() if isinstance(data.X, BinnedMatrix) else None
    y_true = np.require(data.targets, requirements=["C_CONTIGUOUS", "ALIGNED"])
    return LeafAssignments(columns, y_true, thread_pool)


class AdaBoostLearner:
    """The `RoundLearner` of AdaBoost.

    With `early_stopping`, it saves the sample weights of the round of minimum validation error,
    because the ensemble is truncated to that round.
    """

    stopping_metric = StoppingMetric(name="validation_error", greater_is_better=False)

    def __init__(
        self,
        weak_learner: WeakLearner,
        algorithm: AdaBoostAlgorithm,
        train: TrainingData[Any],
        initial_weights: SampleWeights,
        validation: TrainingData[Any] | None,
        thread_pool: ThreadPool,
        *,
        early_stopping: bool,
        seed: int,
    ) -> None:
        self.is_finished = False
        self._weak_learner = weak_learner
        self._algorithm = algorithm
        self._X = train.X
        self._seed = derive_child_seed(0, seed)
        self._early_stopping = early_stopping

        n_rows, n_classes = len(train.targets), algorithm.n_classes
        if n_classes or n_rows <= ADABOOST_MAX_TRAIN_ERROR_ROWS:
            self._train_tracker = ErrorTracker(train, n_classes, thread_pool)
            self._assignments = self._train_tracker.assignments
        else:
            n_tracked_rows = ADABOOST_MAX_TRAIN_ERROR_ROWS
            subset = train.take_rows(np.arange(n_tracked_rows) * n_rows // n_tracked_rows)
            self._train_tracker = ErrorTracker(subset, n_classes, thread_pool)
            self._assignments = _create_leaf_assignments(train, thread_pool)
        self._validation_tracker = (
            None if validation is None else ErrorTracker(validation, n_classes, thread_pool)
        )
        self._weights = BoostingWeights(self._assignments, initial_weights)

        self._cumulative_alpha = 0.0
        self._log_bound = 0.0  # sum of log(Z), the logarithm of the mean exponential loss
        self._validation_error = 0.0
        self._best_validation_error = math.inf
        self._best_weights: FloatArray | None = None

    def train_round(self, round_index: int) -> Metrics | None:
        """Return the metrics for `history_`, or None if the weak learner is rejected."""
        self._weak_learner.fit_estimator(self._weights, derive_child_seed(self._seed, round_index))
        tree = self._weak_learner.predict_leaves(self._X, self._assignments)
        result = self._algorithm.boost_round(tree, self._weights, self._cumulative_alpha)
        if result is None:
            return None
        self._weak_learner.accept_estimator()
        self._cumulative_alpha += result.alpha
        self._log_bound += result.log_normalizer
        self.is_finished = result.is_last
        if self._validation_tracker is not None:
            self._validation_error = self._update_error(self._validation_tracker, tree, result)
        return {
            "weighted_error": result.error,
            "alpha": result.alpha,
            "normalizer": exp(result.log_normalizer),
            "bound": exp(self._log_bound),
            "train_error": self._update_error(self._train_tracker, tree, result),
        }

    def _update_error(
        self, tracker: ErrorTracker, transformed_tree: TreeBuffer, result: RoundResult
    ) -> float:
        if tracker.assignments is not self._assignments:
            tree = self._weak_learner.predict_leaves(tracker.X, tracker.assignments)
            # An external estimator has a separate leaf table for each set of rows.
            if tree is not transformed_tree:
                self._algorithm.transform_leaves(tree, result.error, result.alpha)
        return tracker.add_weak_learner(result.alpha)

    def evaluate_validation_sets(self) -> Metrics:
        """Return the validation error after the last round."""
        if self._early_stopping and self._validation_error < self._best_validation_error:
            self._best_validation_error = self._validation_error
            self._best_weights = self._weights.take_snapshot()
        return {"validation_error": self._validation_error}

    def release_sample_weights(self) -> FloatArray:
        """Return the normalized weights after the last retained round. No round may follow."""
        return self._weights.release_normalized(self._best_weights)
