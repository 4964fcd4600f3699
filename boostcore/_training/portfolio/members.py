"""The configurations of the members, as changes to the values that the auto preset selects."""

from dataclasses import dataclass, replace
from typing import Literal

from boostcore._loss.losses import Loss
from boostcore._thresholds.portfolio import (
    LINEAR_MEMBER_MAX_OUTPUTS,
    MEMBER_MIN_POOL_BYTES,
    MEMBER_POOL_BYTES_PER_DEFAULT_BIN,
)
from boostcore._training.boosting.config import BoostingConfig, resolve_config
from boostcore._training.boosting.linear_leaves import supports_linear_leaves
from boostcore._training.boosting.params import BoostingParams, resolve_auto
from boostcore._training.training_data import BinnedData
from boostcore._training.validation.plan import KFold, ValidationPlan


@dataclass(frozen=True, slots=True, kw_only=True)
class MemberSpec:
    """How a member differs from the auto preset. The factors multiply that preset's values."""

    name: str
    learning_rate_factor: float = 1.0
    leaves_factor: float = 1.0
    features_factor: float = 1.0
    subsample: float | None = None
    n_thresholds: int | None = None  # of `AutoOptions`
    linear_leaves: bool = False  # if the fit supports them
    has_constant_rate: bool = False  # disables the automatic growth of the learning rate
    # "new" runs a search, and "reused" takes the result of the last one. "if_better" takes it only
    # if the first member with derived features had a lower loss than the default member.
    derived_features: Literal["none", "new", "reused", "if_better"] = "none"
    is_fallback: bool = False  # skipped if that member had the lower loss
    skips_noisy_data: bool = False


DEFAULT_MEMBER = MemberSpec(name="default trees")
# In order of their expected gain, which matters with a time limit. The factors are tuning results.
MEMBER_SPECS = (
    DEFAULT_MEMBER,
    MemberSpec(name="default trees", linear_leaves=True, derived_features="new"),
    MemberSpec(
        name="large random trees",
        leaves_factor=2.5,
        features_factor=0.6,
        subsample=0.7,
        n_thresholds=1,
        derived_features="reused",
        skips_noisy_data=True,
    ),
    MemberSpec(
        name="random trees",
        features_factor=0.5,
        n_thresholds=2,
        linear_leaves=True,
        derived_features="new",
        skips_noisy_data=True,
    ),
    MemberSpec(
        name="small trees",
        leaves_factor=0.3,
        learning_rate_factor=1.5,
        derived_features="if_better",
    ),
    MemberSpec(name="default trees", linear_leaves=True, is_fallback=True, skips_noisy_data=True),
    MemberSpec(
        name="exact trees",
        leaves_factor=0.5,
        n_thresholds=0,
        has_constant_rate=True,
        is_fallback=True,
    ),
)


def configure_member(
    spec: MemberSpec, params: BoostingParams, train: BinnedData, loss: Loss, plan: ValidationPlan
) -> BoostingConfig:
    """Return the configuration of a member. Explicit values in `params` override `spec`."""
    config = resolve_config(params, train, loss, plan, is_incremental=False)
    if spec is DEFAULT_MEMBER:
        return config
    values, options = config.resolved_params, config.auto_options
    if params.max_leaf_nodes == "auto" and values.max_leaf_nodes is not None:
        max_leaves = max(round(values.max_leaf_nodes * spec.leaves_factor), 3)
        params = replace(params, max_leaf_nodes=max_leaves)
    if params.max_features == "auto" and isinstance(values.max_features, float):
        params = replace(params, max_features=min(values.max_features * spec.features_factor, 1.0))
    # Gradient-based sampling is faster than uniform sampling, which would disable it.
    if spec.subsample is not None and not options.n_sampled_rows:
        params = replace(params, subsample=resolve_auto(params.subsample, spec.subsample))
    can_replace_vector_leaves = (
        params.vector_leaves == "auto" and loss.n_outputs <= LINEAR_MEMBER_MAX_OUTPUTS
    )
    if (
        spec.linear_leaves
        and supports_linear_leaves(train)
        and (can_replace_vector_leaves or not values.vector_leaves)
    ):
        params = replace(params, linear_leaves=resolve_auto(params.linear_leaves, True))
    params = replace(
        params,
        learning_rate=resolve_auto(
            params.learning_rate, values.learning_rate * spec.learning_rate_factor
        ),
        learning_rate_growth=resolve_auto(
            params.learning_rate_growth,
            0.0 if spec.has_constant_rate else values.learning_rate_growth,
        ),
    )
    config = resolve_config(params, train, loss, plan, is_incremental=False)
    if isinstance(plan, KFold) and values.max_leaf_nodes is not None:
        n_default_bins = len(plan.folds) * values.max_leaf_nodes * sum(train.X.n_bins)
        pool_bytes = max(MEMBER_POOL_BYTES_PER_DEFAULT_BIN * n_default_bins, MEMBER_MIN_POOL_BYTES)
        config = replace(config, histogram_pool_bytes=min(pool_bytes, config.histogram_pool_bytes))
    # With outliers, the auto preset evaluates all thresholds in order to isolate them.
    if spec.n_thresholds is None or options.inlier_range:
        return config
    options = replace(config.auto_options, n_thresholds=spec.n_thresholds)
    return replace(config, auto_options=options)
