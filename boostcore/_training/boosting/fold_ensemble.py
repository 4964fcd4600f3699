"""Train one gradient boosting model per fold, all in the same training loop.

Both the auto preset's k-fold plan and `cross_validate` use `FoldEnsemble`. Its metrics are the
means over the folds, so early stopping ends all folds at the same round.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from boostcore._model.model_averaging import average_models
from boostcore._model.tree_merging import interleave_rounds
from boostcore._runtime.thread_pool import ThreadPool
from boostcore._training.boosting.config import LearnerConfig
from boostcore._training.boosting.evaluator import ScoringEstimatorFactory
from boostcore._training.boosting.learner import BoostingLearner
from boostcore._training.training_loop import Metrics
from boostcore._training.validation.plan import INTERNAL_SET_NAME, DataSplit
from boostcore._typing import FloatArray
from boostcore.model import Model


class FoldEnsemble:
    """A `RoundLearner` that consists of one `BoostingLearner` per fold.

    Parameters
    ----------
    configs : sequence of LearnerConfig
    splits : sequence of DataSplit
        One configuration and one split per fold.
    input_X : object
        The user's X that the rows of all splits come from.
    make_scoring_estimator : callable
        Creates the estimator that scorers receive.
    thread_pool : ThreadPool
    parallel_folds : bool
        If True, the folds of a round run in parallel, on one thread each, and divide the memory
        for histograms among them. If False, they run sequentially, each on all threads.
    """

    is_finished = False  # another round is always possible

    def __init__(
        self,
        configs: Sequence[LearnerConfig],
        splits: Sequence[DataSplit],
        input_X: Any,
        make_scoring_estimator: ScoringEstimatorFactory,
        thread_pool: ThreadPool,
        *,
        parallel_folds: bool,
    ) -> None:
        self._fold_pool = thread_pool if parallel_folds else ThreadPool(1)
        self._learners = [
            BoostingLearner(
                _divide_histogram_memory(config, len(configs)) if parallel_folds else config,
                split,
                {INTERNAL_SET_NAME: input_X},
                make_scoring_estimator,
                ThreadPool(1, thread_pool) if parallel_folds else thread_pool,
            )
            for config, split in zip(configs, splits, strict=True)
        ]
        self._fold_records: list[list[Metrics]] = []  # by round, then by fold
        self.stopping_metric = self._learners[0].stopping_metric

    def train_round(self, round_index: int) -> Metrics:
        """Train a round of every fold, and return the mean training metrics."""
        records: list[Metrics] = [{} for _ in self._learners]

        def train_fold(fold_index: int) -> None:
            records[fold_index].update(self._learners[fold_index].train_round(round_index))

        self._fold_pool.map_indices(train_fold, len(records))
        self._fold_records.append(records)
        return _average_metrics(records)

    def evaluate_validation_sets(self) -> Metrics:
        """Evaluate each fold on its test rows, and return the means of the round's metrics."""
        records = self._fold_records[-1]
        for record, learner in zip(records, self._learners, strict=True):
            record.update(learner.evaluate_validation_sets())
        return _average_metrics(records)

    def get_validation_scores(self) -> list[FloatArray]:
        """Return the writable raw scores of each fold's test rows."""
        return [scores for learner in self._learners for scores in learner.get_validation_scores()]

    def collect_fold_metric(self, name: str) -> FloatArray:
        """Return a metric's values, of shape (n_folds, n_rounds), NaN where not evaluated."""
        values = [[record.get(name, np.nan) for record in row] for row in self._fold_records]
        return np.array(values).T

    def build_fold_model(
        self, fold_index: int, n_rounds: int, history: dict[str, FloatArray]
    ) -> Model:
        """Return the model of one fold's first `n_rounds` rounds."""
        return self._learners[fold_index].build_model(n_rounds, history)

    def build_model(self, n_rounds: int, history: dict[str, FloatArray]) -> Model:
        """Return the model that averages the folds' raw scores. A round has every fold's trees."""
        models = [learner.build_model(n_rounds, history) for learner in self._learners]
        if n_rounds == 0:
            return models[0]
        if any(model.derived_features for model in models):  # they differ between the folds
            model = average_models(models, [1] * len(models))
            # The gains are summed over the folds as below, so that they are comparable.
            trees = replace(model.trees, gain=model.trees.gain * len(models))
            return replace(model, trees=trees, history=history)
        trees = interleave_rounds([model.trees for model in models], n_rounds)
        return replace(
            models[0],
            trees=trees.map_values(lambda values: values / len(models)),
            trees_per_round=models[0].trees_per_round * len(models),
            base=tuple(np.mean([model.base for model in models], axis=0).tolist()),
        )


def _divide_histogram_memory(config: LearnerConfig, n_folds: int) -> LearnerConfig:
    pool_bytes = config.tree.histogram_pool_bytes // n_folds
    return replace(config, tree=replace(config.tree, histogram_pool_bytes=pool_bytes))


def _average_metrics(records: list[Metrics]) -> Metrics:
    return {name: sum(record[name] for record in records) / len(records) for name in records[0]}
