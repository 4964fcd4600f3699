"""Fit and predict with a bagging ensemble of external estimators."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import is_classifier
from sklearn.dummy import DummyClassifier

from boostcore._data.feature_schema.schema import Schema
from boostcore._data.inputs.targets import encode_labels
from boostcore._data.sources.raw_input import RawInput
from boostcore._thresholds.model import BAG_MAX_ROW_REPEAT_RATIO
from boostcore._training.bagging.bag_sampler import BagSampler
from boostcore._training.bagging.params import BaggingParams
from boostcore._training.external.base_estimators import (
    accepts_sample_weight,
    align_probabilities,
    clone_with_seed,
)
from boostcore._training.external.ensemble import ExternalEnsemble, export_columns, restore_columns
from boostcore._training.external.groups import route_groups
from boostcore._training.external.parallel import FitTask, run_fit_tasks
from boostcore._training.training_data import TrainingData
from boostcore._typing import FloatArray


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class BaggedEstimators(ExternalEnsemble):
    """An `EnsemblePredictor` that averages its estimators' values, probabilities or votes."""

    feature_indices: list[NDArray[np.int32] | None]  # of each estimator; None for all of X
    schema: Schema | None  # has only the column names; None if X was not two-dimensional
    uses_soft_voting: bool

    @property
    def link(self) -> str:
        return "identity" if self.classes is None else "shares"

    def predict_raw(self, X: Any, *, n_jobs: int | None = None) -> FloatArray:
        return self._average_outputs(self.predict_estimator, X)

    def decision_function(self, X: Any) -> FloatArray:
        return self._average_outputs(self._compute_estimator_scores, X)

    def _average_outputs(
        self, compute_output: Callable[[int, RawInput], FloatArray], X: Any
    ) -> FloatArray:
        raw_input = RawInput.from_input(X).align_to_schema(self.schema)
        total = sum(compute_output(index, raw_input) for index in range(self.n_rounds))
        return np.asarray(total) / self.n_rounds

    def predict_estimator(self, index: int, raw_input: RawInput) -> FloatArray:
        """Return one estimator's values, or its probability or one-hot vote for each class."""
        estimator = self.estimators[index]
        X = raw_input.select_columns(self.feature_indices[index]).data
        if self.classes is None:
            return np.asarray(estimator.predict(X), np.float64)
        if self.uses_soft_voting:
            return align_probabilities(estimator.predict_proba(X), estimator.classes_, self.classes)
        class_indices = encode_labels(
            np.ravel(estimator.predict(X)), self.classes, "A base estimator's prediction"
        )
        return (class_indices[:, None] == np.arange(len(self.classes))).astype(np.float64)

    def _compute_estimator_scores(self, index: int, raw_input: RawInput) -> FloatArray:
        estimator, n_classes = self.estimators[index], np.asarray(self.classes).size
        if isinstance(estimator, DummyClassifier) or len(estimator.classes_) < n_classes:
            raise ValueError(
                f"decision_function is undefined, because the bag of estimator {index} lacks a "
                "class."
            )
        X = raw_input.select_columns(self.feature_indices[index]).data
        return estimator.decision_function(X)

    def to_state(self) -> dict[str, Any]:
        return {
            "estimators": self.estimators,
            "feature_indices": self.feature_indices,
            "columns": export_columns(self.schema),
            "classes": self.classes,
            "uses_soft_voting": self.uses_soft_voting,
        }

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self:
        return cls(
            estimators=state["estimators"],
            feature_indices=state["feature_indices"],
            schema=restore_columns(state["columns"]),
            classes=state["classes"],
            uses_soft_voting=state["uses_soft_voting"],
        )


def fit_bagged_estimators(
    params: BaggingParams,
    base_estimator: Any,
    train: TrainingData[RawInput],
    classes: NDArray[Any] | None,
    sampler: BagSampler,
    *,
    uses_soft_voting: bool,
) -> BaggedEstimators:
    """Fit a clone of `base_estimator` for each of `sampler.estimator_indices`."""
    requires_weights = sampler.integer_weights is not None and not sampler.bootstrap
    if requires_weights and not accepts_sample_weight(base_estimator):
        raise TypeError(
            f"{type(base_estimator).__name__} does not accept sample_weight, so a weighted fit "
            "requires bootstrap=True."
        )
    y = train.targets if classes is None else classes[train.targets]
    feature_indices = [
        sampler.sample_features(index) if sampler.subsamples_features else None
        for index in sampler.estimator_indices
    ]
    tasks = [
        FitTask(
            _fit_on_bag,
            clone_with_seed(base_estimator, sampler.derive_estimator_seed(index)),
            (train.X, y, train.metadata.groups, sampler, index, features),
        )
        for index, features in zip(sampler.estimator_indices, feature_indices, strict=True)
    ]
    return BaggedEstimators(
        estimators=run_fit_tasks(tasks, params.n_jobs, params.verbose),
        feature_indices=feature_indices,
        schema=train.X.infer_schema(),
        classes=classes,
        uses_soft_voting=uses_soft_voting,
    )


def _fit_on_bag(
    estimator: Any,
    X: RawInput,
    y: NDArray[Any],
    groups: NDArray[Any] | None,
    sampler: BagSampler,
    estimator_index: int,
    features: NDArray[np.int32] | None,
) -> Any:
    """Pass the bag as `sample_weight` if the estimator accepts it, and else as repeated rows."""
    row_counts, X = sampler.sample_row_counts(estimator_index), X.select_columns(features)
    if is_classifier(estimator) and (y[row_counts > 0] == y[row_counts.argmax()]).all():
        estimator = DummyClassifier()  # most classifiers reject a single class
    weights, weight_unit = sampler.compute_bag_weights(row_counts)
    if accepts_sample_weight(estimator):
        group_kwargs = route_groups(estimator, groups)
        return estimator.fit(X.data, y, sample_weight=weights * weight_unit, **group_kwargs)
    # Draws that weigh more than 1 are repeated. The limit on their number drops no other draw.
    extra_counts = weights - row_counts
    extra_counts *= min(BAG_MAX_ROW_REPEAT_RATIO * sampler.n_draws / (extra_counts.sum() or 1), 1)
    rows = np.repeat(np.arange(len(y)), np.rint(row_counts + extra_counts).astype(np.intp))
    group_kwargs = route_groups(estimator, None if groups is None else groups[rows])
    return estimator.fit(X.take_rows(rows).data, y[rows], **group_kwargs)
