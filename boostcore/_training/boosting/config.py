"""Resolve the parameters of a gradient boosting fit to its configuration, in two steps.

`resolve_config` applies the preset to the full training set, and returns a `BoostingConfig`.
`build_learner_config` then derives what depends on the rows of one split, such as the limits of a
tree and the thread count. Neither function has side effects.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from boostcore._distributed.statistics import sum_values
from boostcore._loss.config import Task
from boostcore._loss.losses import Loss
from boostcore._runtime.parallel_policy import resolve_n_threads
from boostcore._thresholds.model import (
    CATEGORY_SET_MAX_REQUIRED_ROWS,
    CATEGORY_SET_ROWS_DIVISOR,
    HISTOGRAM_POOL_BYTES,
    SAMPLING_CONSTANT_SIZE_STEPS,
    SAMPLING_MAX_ROW_FRACTION,
)
from boostcore._thresholds.speed import BOOSTING_ELEMENTS_PER_THREAD, BOOSTING_TREE_OVERHEAD_ROWS
from boostcore._training.boosting.auto_preset import apply_preset, find_vector_leaf_conflict
from boostcore._training.boosting.constraints import parse_interaction_cst, parse_monotonic_cst
from boostcore._training.boosting.params import (
    AutoOptions,
    BoostingParams,
    Preset,
    ResolvedParams,
    TreeRegularization,
)
from boostcore._training.boosting.problem import BoostingProblem
from boostcore._training.boosting.resume_state import ResumeState
from boostcore._training.boosting.scoring import stops_on_loss
from boostcore._training.training_data import BinnedData
from boostcore._training.training_loop import EarlyStoppingConfig
from boostcore._training.tree_config import (
    FeatureCount,
    clip_value,
    compute_growth_limits,
    resolve_feature_count,
)
from boostcore._training.validation.plan import (
    Holdout,
    KFold,
    ValidationPlan,
    configure_early_stopping,
    describe_plan,
)
from boostcore._tree.growth.config import GradientTreeConfig


@dataclass(frozen=True, slots=True, kw_only=True)
class BoostingConfig:
    """Everything that determines the rounds of a fit. No parameter is "auto"."""

    preset: Preset
    resolved_params: ResolvedParams
    auto_options: AutoOptions
    regularization: TreeRegularization
    early_stopping: EarlyStoppingConfig
    scoring: Any
    # Whether early stopping monitors a variant of the squared error in place of the loss: with each
    # error capped at the width of `inlier_range`, or weighted by `target_loss_weights`.
    stops_on_capped_loss: bool
    stops_on_balanced_loss: bool
    uses_target_encoding: bool  # for high-cardinality categorical features, if there are any
    # Whether its folds may be blocks of rows: not if the planner has found the rows independent.
    may_encode_in_blocks: bool
    detects_row_order: bool  # of `BoostingParams`
    has_tail_bins: bool  # of `BinningConfig`
    has_offset: bool
    seed: int
    n_jobs: int | None
    histogram_pool_bytes: int = HISTOGRAM_POOL_BYTES  # for all splits; it cannot change the model

    def build_resume_state(
        self, plan: ValidationPlan, explicit_params: Mapping[str, Any]
    ) -> ResumeState:
        """Return the state from which a warm start continues with this configuration."""
        return ResumeState(
            resolved_params=self.resolved_params,
            auto_options=self.auto_options,
            preset=self.preset,
            early_stopping=plan.early_stopping,
            has_offset=self.has_offset,
            seed=self.seed,
            validation_plan=describe_plan(plan),
            has_tail_bins=self.has_tail_bins,
            detects_row_order=self.detects_row_order,
            reported_params=self._select_reported_params(plan, explicit_params),
        )

    def _select_reported_params(
        self, plan: ValidationPlan, explicit_params: Mapping[str, Any]
    ) -> dict[str, Any]:
        """Return the constructor values that reproduce the fit, on top of `resolved_params`."""
        resolved_values = self.resolved_params.to_dict()
        values = {
            name: value for name, value in explicit_params.items() if name not in resolved_values
        }
        if self.early_stopping.uses_relative_tol:
            values["tol"] = "relative"
        if "random_state" in values:
            values["random_state"] = self.seed
        # No number requests these techniques: any number disables them.
        if plan.early_stopping and not isinstance(plan, Holdout):
            values["validation_fraction"] = "auto"
        if self.auto_options.n_sampled_rows:
            values["subsample"] = "auto"
        if self.auto_options.n_screened_features:
            values["max_features_per_tree"] = "auto"
        return values


@dataclass(frozen=True, slots=True, kw_only=True)
class LearnerConfig:
    """The configuration of the `BoostingLearner` of one split."""

    boosting: BoostingConfig
    problem: BoostingProblem
    tree: GradientTreeConfig
    n_threads: int  # the most that the split's size justifies, within `n_jobs`

    @property
    def trees_per_round(self) -> int:
        """1 with vector leaves, and otherwise the number of outputs."""
        return self.problem.loss.n_outputs // self.tree.n_leaf_values


def resolve_config(
    params: BoostingParams,
    data: BinnedData,
    loss: Loss,
    plan: ValidationPlan,
    *,
    is_incremental: bool,
    useful_total_rate: float | None = None,
) -> BoostingConfig:
    """Resolve `params` for a fit on `data` with a validation plan.

    A fit `is_incremental` if it continues a model or may be continued. That rules out target
    encoding: the model does not store the out-of-fold encodings of the training rows, so another
    fit could not reproduce their raw scores. `useful_total_rate` is the result of `pilot`.
    """
    resolved_params, options = apply_preset(params, data, loss, plan, useful_total_rate)
    if resolved_params.vector_leaves and (conflict := find_vector_leaf_conflict(params, loss)):
        raise ValueError(f"vector_leaves=True cannot be combined with {conflict}.")
    monitors_loss = plan.early_stopping and stops_on_loss(params.scoring)
    early_stopping = configure_early_stopping(
        plan,
        # The value of a custom loss is integrated from its gradients, so no round can be skipped.
        validation_every=1 if loss.custom_function is not None else params.validation_every,
        n_iter_no_change=resolved_params.n_iter_no_change,
        tol=0.0 if isinstance(params.tol, str) else params.tol,
        uses_relative_tol=params.tol == "relative" or (options.uses_relative_tol and monitors_loss),
    )
    selects_validation_rows = isinstance(plan, Holdout | KFold)
    return BoostingConfig(
        preset=params.preset,
        resolved_params=resolved_params,
        auto_options=options,
        regularization=params.regularization,
        early_stopping=early_stopping,
        scoring=params.scoring,
        stops_on_capped_loss=(
            monitors_loss and selects_validation_rows and options.inlier_range is not None
        ),
        stops_on_balanced_loss=monitors_loss and options.target_loss_weights is not None,
        uses_target_encoding=(
            plan.early_stopping
            and params.preset == "auto"
            and not is_incremental
            and loss.n_outputs == 1
            and loss.task is not Task.RANKING
            and (data.metadata.offset is None or loss.custom_function is None)
        ),
        may_encode_in_blocks=(
            plan.units.kind == "blocks"
            if isinstance(plan, Holdout | KFold)
            else params.detects_row_order
        ),
        detects_row_order=params.detects_row_order,
        has_tail_bins=params.binning.has_tail_bins,
        has_offset=data.metadata.offset is not None,
        seed=params.seed,
        n_jobs=params.n_jobs,
    )


def build_learner_config(
    config: BoostingConfig, problem: BoostingProblem, train: BinnedData
) -> LearnerConfig:
    """Derive the configuration of a learner that trains on the rows `train`."""
    tree_config = _build_tree_config(config, problem.loss, train)
    overhead_factor = 1 + BOOSTING_TREE_OVERHEAD_ROWS / train.n_global_rows
    n_elements = train.X.n_stored_elements * overhead_factor * problem.loss.n_outputs
    n_threads = resolve_n_threads(config.n_jobs, n_elements / BOOSTING_ELEMENTS_PER_THREAD)
    return LearnerConfig(boosting=config, problem=problem, tree=tree_config, n_threads=n_threads)


def _build_tree_config(config: BoostingConfig, loss: Loss, train: BinnedData) -> GradientTreeConfig:
    params, regularization = config.resolved_params, config.regularization
    n_rows, schema = train.n_global_rows, train.X.schema
    total_weight = n_rows if train.weights is None else sum_values(train.weights, train.context)
    limits = compute_growth_limits(
        max_depth=regularization.max_depth,
        max_leaf_nodes=params.max_leaf_nodes,
        min_samples_leaf=params.min_samples_leaf,
        n_rows=n_rows,
        total_weight=total_weight,
    )
    features_per_tree = _count_sampled_features(
        "max_features_per_tree", params.max_features_per_tree, train.X.n_columns
    )
    features_per_node = _count_sampled_features(
        "max_features", params.max_features, features_per_tree
    )
    monotonic_cst = parse_monotonic_cst(regularization.monotonic_cst, schema, loss.n_classes)
    interaction_groups, max_path_features = parse_interaction_cst(
        regularization.interaction_cst, schema
    )
    # The grower's gradients are divided by this unit, so the limits on gradients and gains are too.
    gradient_unit, loss_weights = loss.gradient_unit, config.auto_options.target_loss_weights
    return GradientTreeConfig(
        max_leaves=limits.max_leaves,
        best_first=limits.best_first,
        histogram_pool_bytes=config.histogram_pool_bytes,
        max_depth=limits.max_depth,
        min_rows=limits.min_samples_leaf,
        min_hessian=regularization.min_child_weight,
        min_gain=float(regularization.min_split_gain) / gradient_unit / gradient_unit,
        l1=float(regularization.l1_regularization) / gradient_unit,
        l2=params.l2_regularization,
        max_leaf_value=loss.kernel.max_leaf_value,
        row_fraction=params.subsample,
        features_per_tree=features_per_tree,
        features_per_node=features_per_node,
        min_category_rows=limits.min_category_rows,
        category_smoothing=limits.min_category_rows,
        min_category_set_rows=clip_value(
            total_weight / CATEGORY_SET_ROWS_DIVISOR, 1, CATEGORY_SET_MAX_REQUIRED_ROWS
        ),
        monotonic_cst=monotonic_cst,
        interaction_groups=interaction_groups,
        max_path_features=max_path_features,
        n_thresholds=config.auto_options.n_thresholds,
        n_sampled_rows=config.auto_options.n_sampled_rows,
        n_constant_size_rounds=SAMPLING_CONSTANT_SIZE_STEPS / params.learning_rate,
        max_sampled_rows=n_rows * SAMPLING_MAX_ROW_FRACTION,
        n_screened_features=config.auto_options.n_screened_features,
        n_leaf_values=loss.n_outputs if params.vector_leaves else 1,
        output_scales=None if loss_weights is None else np.sqrt(loss_weights),
    )


def _count_sampled_features(parameter_name: str, value: FeatureCount, n_available: int) -> int:
    n_features = resolve_feature_count(value, n_available, math.ceil)
    if n_features > n_available:
        raise ValueError(
            f"{parameter_name} is {n_features}, but only {n_available} features are available."
        )
    return n_features
