"""Train one gradient boosting model on one split of the data, round by round.

`BoostingLearner` connects the components of the engine. A `ScoreUpdater` per set of rows holds the
raw scores and computes the loss and its gradients. The `RoundRunner` grows the trees of a round
with `GradientTreeLearner`s, which read the features from `RowMajorBins`. A `TreeCollector` stores
the trees, and a `LinearLeafLearner` may add linear terms to their leaves.

The engine works on targets divided by a power of two (see `Loss`), so scores, gradients and losses
are multiplied by the corresponding unit of the loss when they leave it.
"""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from boostcore._data.binning.binned_matrix import BinnedMatrix
from boostcore._data.inputs.weights import SampleWeights
from boostcore._distributed.distributed_context import DistributedContext
from boostcore._distributed.statistics import compute_mean
from boostcore._kernels.link import exp_array, logistic
from boostcore._loss.base_score import (
    compute_base_score,
    compute_output_quantiles,
    needs_refinement,
    refine_base_score,
)
from boostcore._loss.config import Task
from boostcore._loss.metrics import Metric, make_clipped_mse, make_weighted_mse
from boostcore._loss.score_updater import ScoreUpdater
from boostcore._loss.stateful_losses import create_score_updater
from boostcore._runtime.thread_pool import ThreadPool
from boostcore._thresholds.speed import (
    BUNDLE_MIN_LEAF_ROWS_PER_CODE,
    PARALLEL_TREES_MAX_TOTAL_ROWS,
    PARALLEL_TREES_MIN_BUSY_FRACTION,
    PARALLEL_TREES_MIN_CACHED_HISTOGRAMS,
)
from boostcore._training.boosting.class_balance import ClassBalance, shift_base_score
from boostcore._training.boosting.config import LearnerConfig
from boostcore._training.boosting.evaluator import (
    CachedPredictions,
    ScoringEstimatorFactory,
    ValidationEvaluator,
)
from boostcore._training.boosting.linear_leaves import LinearLeafLearner, supports_linear_leaves
from boostcore._training.boosting.problem import sort_rows_by_query
from boostcore._training.boosting.round_runner import RoundRunner
from boostcore._training.boosting.scoring import (
    Scorer,
    has_custom_scorer,
    resolve_metrics,
    stops_on_loss,
)
from boostcore._training.boosting.target_encoding import TargetEncoder
from boostcore._training.boosting.warm_start import extend_model, get_last_metric
from boostcore._training.training_data import BinnedData
from boostcore._training.training_loop import Metrics, StoppingMetric
from boostcore._training.tree_collector import TreeCollector
from boostcore._training.validation.plan import DataSplit
from boostcore._tree.gradient.learner import GradientTreeLearner
from boostcore._tree.histogram.feature_blocks import plan_feature_blocks
from boostcore._tree.histogram.row_major_bins import RowMajorBins
from boostcore._typing import FloatArray
from boostcore.model import Model

# A scaled loss above this means divergence. It is reported before any gradient can overflow.
_MAX_SCALED_LOSS = 1e30
# Bound on the centered offset in target encoding, so that rates and weights stay finite.
_MAX_LOG_EXPOSURE = 30
# A bundle of features is stored in one uint8 column.
_MAX_BUNDLE_CODES = 256
# A histogram bin holds the gradient sum, the hessian sum and the row count, in 8 bytes each.
_BYTES_PER_HISTOGRAM_BIN = 24


class BoostingLearner:
    """The `RoundLearner` of gradient boosting.

    Parameters
    ----------
    config : LearnerConfig
    split : DataSplit
    validation_X : mapping of str to object
        For each validation set, the user's X that its rows come from.
    make_scoring_estimator : callable
        Creates the estimator that scorers receive.
    thread_pool : ThreadPool
        It need not be running until the first round.
    """

    is_finished = False  # another round is always possible

    def __init__(
        self,
        config: LearnerConfig,
        split: DataSplit,
        validation_X: Mapping[str, Any],
        make_scoring_estimator: ScoringEstimatorFactory,
        thread_pool: ThreadPool,
    ) -> None:
        self._config, self._loss, self._thread_pool = config, config.problem.loss, thread_pool
        self._make_scoring_estimator = make_scoring_estimator
        self._convert_model = split.convert_model
        metrics = _select_metrics(config)
        self.stopping_metric = _get_stopping_metric(metrics, split)

        train = self._order_rows(split.train)
        self._target_encoder = TargetEncoder(train.X.schema, {})  # encodes no feature
        if config.boosting.uses_target_encoding:
            self._target_encoder, encoded = TargetEncoder.fit_transform(
                _remove_offset(train, self._loss.kernel.link),
                config.boosting.seed,
                config.boosting.may_encode_in_blocks,
            )
            train = replace(train, X=encoded.X)
        self._tree_collector = TreeCollector(train.X.edges)
        weights = _prepare_weights(train)
        self._base_scores = self._fit_base_scores(train, weights)
        self._train_scores = self._create_score_updater("train", train, weights, self._base_scores)
        self._evaluate_train_loss("The initial scores overflow the loss. Check the offset.")
        self._build_tree_learners = partial(
            _build_tree_learners, train.X, weights, config, thread_pool, train.context
        )

        self._linear_learner = None
        if config.boosting.resolved_params.linear_leaves and supports_linear_leaves(train):
            self._linear_learner = LinearLeafLearner(
                train.X, self._train_scores, weights, config.tree
            )

        self._evaluators: dict[str, ValidationEvaluator] = {}
        for name, validation in split.validation_sets.items():
            data = self._target_encoder.transform(self._order_rows(validation))
            self._evaluators[name] = ValidationEvaluator(
                data,
                self._create_score_updater(name, data, _prepare_weights(data), self._base_scores),
                metrics,
                self._loss,
                config.problem.classes,
                validation_X[name] if has_custom_scorer(config.boosting.scoring) else None,
                None if self._evaluators else _get_class_balance(config),
            )
            if self._linear_learner is not None:
                self._linear_learner.add_validation_set(
                    data.X, self._evaluators[name].score_updater
                )

    @cached_property
    def _round_runner(self) -> RoundRunner:
        # Created in the first round: the threads are running by then, and the temporary arrays of
        # the data preparation are freed, which lowers the peak memory.
        tree_learners = self._build_tree_learners()
        return RoundRunner(
            self._train_scores,
            tree_learners,
            self._config.trees_per_round,
            self._config.boosting.seed,
        )

    def train_round(self, round_index: int) -> Metrics:
        """Grow the trees of a round, update all raw scores, and return the training metrics."""
        learning_rate = self._config.boosting.resolved_params.compute_learning_rate(round_index)
        trees = self._round_runner.grow_trees(round_index, learning_rate)
        for tree in trees:
            self._tree_collector.add_tree(tree.export_arrays())
        for evaluator in self._evaluators.values():
            self._round_runner.add_last_round(evaluator.score_updater, evaluator.columns)
        if self._linear_learner is not None:
            self._linear_learner.fit_round(trees, learning_rate)
        loss_value = self._evaluate_train_loss(
            f"Training diverged in round {round_index + 1}. Lower learning_rate."
        )
        if self._loss.task is Task.RANKING:
            return {"train_loss": loss_value, "train_ndcg": 1 - loss_value}
        return {"train_loss": loss_value}

    def evaluate_validation_sets(self) -> Metrics:
        """Return the metrics of all validation sets, named "<set>_<metric>"."""
        shift = next(iter(self._evaluators.values())).fit_class_shift()

        def make_scoring_estimator(cache: CachedPredictions) -> Any:
            model = shift_base_score(self.build_model(None, {}), shift)
            return self._make_scoring_estimator(model, cache)

        return {
            f"{set_name}_{name}": value
            for set_name, evaluator in self._evaluators.items()
            for name, value in evaluator.compute_metrics(make_scoring_estimator, shift).items()
        }

    def get_validation_scores(self) -> list[FloatArray]:
        """Return the writable raw scores of each validation set, in the engine's unit and order."""
        return [evaluator.score_updater.raw_scores for evaluator in self._evaluators.values()]

    def build_model(self, n_rounds: int | None, history: dict[str, FloatArray]) -> Model:
        """Return the model of the first `n_rounds` rounds, initial ones included, or of all."""
        loss, problem = self._loss, self._config.problem
        initial_model, trees_per_round = problem.initial_model, self._config.trees_per_round
        n_initial_rounds = 0 if initial_model is None else initial_model.n_rounds
        if n_rounds is None:
            n_rounds = n_initial_rounds + len(self._tree_collector) // trees_per_round
        # The best round of a continued fit can be one of the initial model's.
        n_new_trees = max(n_rounds - n_initial_rounds, 0) * trees_per_round
        trees = self._tree_collector.copy_trees(n_new_trees, loss.score_unit, loss.gradient_unit)
        trees = self._target_encoder.decode_splits(trees)
        if self._linear_learner is not None:
            trees = self._linear_learner.add_terms(trees, loss.score_unit)
        if initial_model is not None:
            model = extend_model(initial_model, trees, trees_per_round, n_rounds)
            return replace(model, history=history)
        model = Model(
            schema=self._target_encoder.schema,
            trees=trees,
            trees_per_round=trees_per_round,
            base=tuple((self._base_scores * loss.score_unit).tolist()),
            link=loss.link,
            classes=problem.classes,
            history=history,
        )
        return model if self._convert_model is None else self._convert_model(model)

    def _order_rows(self, data: BinnedData) -> BinnedData:
        return sort_rows_by_query(data) if self._loss.task is Task.RANKING else data

    def _scale_offset(self, data: BinnedData) -> FloatArray | None:
        """Return the offset in the engine's unit, with shape (n_outputs, n_rows)."""
        offset = data.metadata.offset
        return None if offset is None else offset.T / self._loss.score_unit

    def _fit_base_scores(self, train: BinnedData, weights: SampleWeights) -> FloatArray:
        """Return the constant that each output starts from, in the engine's unit.

        For the Huber loss with an automatic delta, this also sets that delta in `self._loss`.
        """
        loss, context, offset = self._loss, train.context, self._scale_offset(train)
        inlier_range = self._config.boosting.auto_options.inlier_range
        targets = loss.prepare_targets(
            train.targets.clip(*inlier_range) if inlier_range else train.targets
        )
        base_scores = compute_base_score(loss, targets, offset, weights, context)
        if loss.huber_quantile:
            abs_errors = np.abs(targets - base_scores[:, None] - (0 if offset is None else offset))
            deltas = compute_output_quantiles(abs_errors, weights, loss.huber_quantile, context)
            self._loss = loss.replace_huber_deltas(np.where(deltas > 0, deltas, 1))
        if (initial_model := self._config.problem.initial_model) is not None:
            return np.array(initial_model.base) / loss.score_unit
        if needs_refinement(loss, offset is not None):
            scores = self._create_score_updater("train", train, weights, base_scores)
            return refine_base_score(base_scores, offset, scores, loss, weights, context)
        return base_scores

    def _create_score_updater(
        self, set_name: str, data: BinnedData, weights: SampleWeights, base_scores: FloatArray
    ) -> ScoreUpdater:
        """Start the raw scores of a set from the initial model's, or else from `base_scores`."""
        loss, initial_model = self._loss, self._config.problem.initial_model
        raw_scores = np.empty((len(base_scores), len(data.targets)))
        if data.metadata.initial_scores is not None:
            np.divide(data.metadata.initial_scores.T, loss.score_unit, out=raw_scores)
        else:
            offset = self._scale_offset(data)
            raw_scores[:] = base_scores[:, None] + (0 if offset is None else offset)
        # The value of a custom loss is integrated from its gradients, starting at this value.
        initial_loss = 0.0
        if initial_model is not None:
            initial_loss = get_last_metric(initial_model, f"{set_name}_loss", default=0.0)
        return create_score_updater(
            loss,
            raw_scores,
            loss.prepare_targets(data.targets),
            weights,
            is_training=set_name == "train",
            thread_pool=self._thread_pool,
            context=data.context,
            qid=data.metadata.qid,
            initial_loss=initial_loss,
        )

    def _evaluate_train_loss(self, divergence_message: str) -> float:
        """Return the training loss. The same pass computes the gradients of the next round."""
        scaled_loss = self._train_scores.evaluate_loss()
        if not scaled_loss < _MAX_SCALED_LOSS:  # also true for NaN
            raise ValueError(divergence_message)
        return scaled_loss * self._loss.loss_unit


def _select_metrics(config: LearnerConfig) -> dict[str, Metric | Scorer]:
    """Return the metrics of a validation set, with the one for early stopping first."""
    boosting, options = config.boosting, config.boosting.auto_options
    metrics = resolve_metrics(boosting.scoring, config.problem.loss)
    if boosting.stops_on_capped_loss and options.inlier_range:
        metrics = {"capped_loss": make_clipped_mse(*options.inlier_range), **metrics}
    if boosting.stops_on_balanced_loss and options.target_loss_weights:
        metrics = {"balanced_loss": make_weighted_mse(options.target_loss_weights), **metrics}
    if (balance := _get_class_balance(config)) and stops_on_loss(boosting.scoring):
        metrics = {"calibrated_loss": balance.stopping_metric, **metrics}
    return metrics


def _get_class_balance(config: LearnerConfig) -> ClassBalance | None:
    """Return None without early stopping: a set that is only recorded must not affect the model."""
    return config.problem.class_balance if config.boosting.early_stopping.n_iter_no_change else None


def _get_stopping_metric(metrics: dict[str, Metric | Scorer], split: DataSplit) -> StoppingMetric:
    """Return the first metric of the first validation set."""
    metric_name, metric = next(iter(metrics.items()))
    set_name = next(iter(split.validation_sets), "")
    return StoppingMetric(
        name=f"{set_name}_{metric_name}",
        greater_is_better=metric.greater_is_better if isinstance(metric, Metric) else True,
    )


def _remove_offset(data: BinnedData, link: str) -> BinnedData:
    """Return `data` with targets and weights whose means measure what the offset leaves to fit."""
    if data.metadata.offset is None:
        return data
    offset = np.ascontiguousarray(data.metadata.offset[:, 0])
    if link == "identity":
        return replace(data, targets=data.targets - offset)
    if link != "log":
        probabilities = logistic(offset * (2 if link == "half_logit" else 1))[:, 1]
        return replace(data, targets=data.targets - probabilities)
    # The weighted mean of these rates is the total of the targets over the total exposure.
    log_exposure = offset - compute_mean(offset, None, data.context)
    exposure = exp_array(log_exposure.clip(-_MAX_LOG_EXPOSURE, _MAX_LOG_EXPOSURE))
    weights = exposure if data.weights is None else exposure * data.weights
    return replace(data, targets=data.targets / exposure, weights=weights)


def _prepare_weights(data: BinnedData) -> SampleWeights:
    return SampleWeights.from_array(data.weights, len(data.targets), data.context)


def _build_tree_learners(
    X: BinnedMatrix,
    weights: SampleWeights,
    config: LearnerConfig,
    thread_pool: ThreadPool,
    context: DistributedContext,
) -> list[GradientTreeLearner]:
    """Return one tree learner that uses all threads, or a single-threaded one for each thread."""
    pools = [thread_pool]
    # Workers exchange the histograms of one tree at a time, so parallel trees need all rows here.
    if context.has_all_rows and _should_grow_trees_in_parallel(X, config, thread_pool.n_threads):
        pools = [ThreadPool(1, thread_pool) for _ in range(thread_pool.n_threads)]
    tree_config = replace(
        config.tree, histogram_pool_bytes=config.tree.histogram_pool_bytes // len(pools)
    )
    max_useful_codes = X.n_rows // (BUNDLE_MIN_LEAF_ROWS_PER_CODE * tree_config.max_leaves)
    block_plan = plan_feature_blocks(
        X,
        min_rows=tree_config.min_rows,
        max_bundle_codes=min(_MAX_BUNDLE_CODES, max_useful_codes),
        n_threads=pools[0].n_threads,
        use_sparse_index=True,
        context=context,
    )
    row_major_bins = RowMajorBins(X.to_binned_columns(), block_plan, thread_pool)
    loss_kernel = config.problem.loss.kernel
    return [
        GradientTreeLearner(row_major_bins, weights, loss_kernel, tree_config, pool, context)
        for pool in pools
    ]


def _should_grow_trees_in_parallel(X: BinnedMatrix, config: LearnerConfig, n_threads: int) -> bool:
    """Return whether one thread per tree of a round is faster than all threads on each tree.

    It avoids synchronizing at every node, but multiplies the memory of the tree learners, and
    leaves threads idle unless the number of trees is a multiple of `n_threads`.
    """
    n_trees = config.trees_per_round
    busy_fraction = n_trees / (math.ceil(n_trees / n_threads) * n_threads)
    histogram_bytes = _BYTES_PER_HISTOGRAM_BIN * sum(X.n_bins)
    min_pool_bytes = PARALLEL_TREES_MIN_CACHED_HISTOGRAMS * histogram_bytes * n_threads
    return (
        n_threads > 1
        and busy_fraction >= PARALLEL_TREES_MIN_BUSY_FRACTION
        and X.n_rows * n_threads <= PARALLEL_TREES_MAX_TOTAL_ROWS
        and min_pool_bytes <= config.tree.histogram_pool_bytes
    )
