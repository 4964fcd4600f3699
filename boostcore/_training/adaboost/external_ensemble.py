"""Prediction with an AdaBoost ensemble of external estimators."""

from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from boostcore._data.sources.raw_input import RawInput
from boostcore._model.kernels.weighted_median import RunningMedians
from boostcore._runtime.thread_pool import ThreadPool
from boostcore._training.adaboost.algorithms import (
    AdaBoostAlgorithm,
    export_algorithm,
    restore_algorithm,
)
from boostcore._training.adaboost.leaf_assignments import LeafAssignments
from boostcore._training.adaboost.weak_learners import predict_as_tree
from boostcore._training.external.ensemble import ExternalEnsemble
from boostcore._typing import FloatArray


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class BoostedEstimators(ExternalEnsemble):
    """A `StagedPredictor` that applies the leaf transforms of training to each prediction."""

    algorithm: AdaBoostAlgorithm
    history: dict[str, FloatArray]  # of all trained rounds, which can outnumber `estimators`

    @property
    def schema(self) -> None:
        """None, because the estimators validate their own input."""

    @property
    def link(self) -> str:
        return self.algorithm.link

    def predict_raw(self, X: Any, *, n_jobs: int | None = None) -> FloatArray:
        return deque(self.staged_raw(X), maxlen=1)[0]

    def staged_raw(self, X: Any, *, n_jobs: int | None = None) -> Iterator[FloatArray]:
        """Yield the class scores, or the weighted medians, after each round."""
        raw_input, algorithm = RawInput.from_input(X), self.algorithm
        n_rows, is_regression = raw_input.n_rows, self.classes is None
        scores = np.zeros((n_rows, algorithm.n_outputs))
        # Prediction does not read `y_true`, which only sets the number of rows.
        assignments = LeafAssignments(None, np.zeros(n_rows), ThreadPool())
        medians = RunningMedians(n_rows if is_regression else 0)
        for estimator, error, alpha in zip(
            self.estimators, self.history["weighted_error"], self.history["alpha"], strict=False
        ):
            tree = predict_as_tree(
                estimator, raw_input.data, self.classes, algorithm.uses_probabilities, assignments
            )
            algorithm.transform_leaves(tree, error, alpha)
            if is_regression:
                predictions = assignments.add_to_scores(np.zeros_like(scores))
                yield medians.add_predictions(predictions, alpha)
            else:
                assignments.add_to_scores(scores)
                yield (scores if algorithm.n_outputs > 1 else scores[:, 0]).copy()

    def to_state(self) -> dict[str, Any]:
        return {
            "estimators": self.estimators,
            "classes": self.classes,
            "history": self.history,
            "algorithm": export_algorithm(self.algorithm),
        }

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self:
        return cls(
            estimators=state["estimators"],
            classes=state["classes"],
            history=state["history"],
            algorithm=restore_algorithm(state["algorithm"]),
        )
