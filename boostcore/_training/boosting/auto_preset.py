"""Select the values of the parameters left at "auto", and the `AutoOptions`.

The "plain" preset has constant values. The "auto" preset derives them from the training data, by
the rules in docs/auto-preset.md, whose constants are in `_thresholds/model.py`. The validation plan
is selected before, by `validation.planner`.

The *total rate* of a fit is its learning rate times its number of rounds. Early stopping finds the
useful total by itself. For a fixed number of rounds `pilot` estimates it, and the values follow.

The statistics used here are reduced over all workers, so each worker gets the same result.
"""

import math
from dataclasses import replace

import numpy as np

from boostcore._data.inputs.weights import are_all_integers
from boostcore._distributed.statistics import compute_mean, compute_min_max, sum_values
from boostcore._loss.losses import Loss
from boostcore._thresholds import model as thresholds
from boostcore._training.boosting.params import (
    AutoOptions,
    BoostingParams,
    ResolvedParams,
    resolve_auto,
)
from boostcore._training.outliers import find_inlier_range
from boostcore._training.training_data import BinnedData
from boostcore._training.tree_config import clip_value
from boostcore._training.validation.plan import KFold, ValidationPlan
from boostcore._training.validation.planner import compute_auto_validation_fraction

PLAIN_DEFAULTS = ResolvedParams(
    n_estimators=thresholds.PLAIN_N_ROUNDS,
    learning_rate=thresholds.PLAIN_LEARNING_RATE,
    learning_rate_growth=0.0,
    max_leaf_nodes=thresholds.PLAIN_MAX_LEAVES,
    min_samples_leaf=thresholds.PLAIN_MIN_LEAF_ROWS,
    l2_regularization=thresholds.PLAIN_L2_REGULARIZATION,
    subsample=1.0,
    max_features=1.0,
    max_features_per_tree=1.0,
    vector_leaves=False,
    linear_leaves=False,
    validation_fraction=thresholds.PLAIN_VALIDATION_FRACTION,
    n_iter_no_change=thresholds.PLAIN_NO_CHANGE_ROUNDS,
)


def apply_preset(
    params: BoostingParams,
    data: BinnedData,
    loss: Loss,
    plan: ValidationPlan,
    useful_total_rate: float | None,
) -> tuple[ResolvedParams, AutoOptions]:
    """Resolve every "auto" in `params`. Explicit values are never changed.

    `useful_total_rate` is the result of the pilot fit, or None if there was none.
    """
    if params.auto_options is not None:
        # A warm start has no "auto" left, but may have another loss or another kind of X.
        options = _disable_unsupported_options(params.auto_options, data, loss)
        return params.fill_auto_values(PLAIN_DEFAULTS), options
    if params.preset == "plain":
        options = AutoOptions(uses_relative_tol=params.has_relative_tol)
        return params.fill_auto_values(PLAIN_DEFAULTS), options

    options = AutoOptions(
        inlier_range=_find_target_inlier_range(data, loss),
        target_loss_weights=_compute_target_loss_weights(data),
    )
    if plan.early_stopping:
        defaults = _select_early_stopping_defaults(params, data, loss)
        if isinstance(plan, KFold) and params.learning_rate == "auto":
            defaults = _add_rate_growth(defaults)
        options = replace(options, uses_relative_tol=params.has_relative_tol)
        if options.inlier_range:
            defaults = _adapt_to_outliers(defaults, data)
        else:
            options = replace(options, n_thresholds=_compute_n_thresholds(data.n_global_rows))
    else:
        defaults = _select_fixed_rounds_defaults(params, data, loss, useful_total_rate)

    if params.subsample == "auto":
        max_leaves = resolve_auto(params.max_leaf_nodes, defaults.max_leaf_nodes)
        options = replace(options, n_sampled_rows=_compute_n_sampled_rows(data, max_leaves, loss))
    if _should_screen_features(params, data):
        n_screened_features = max(
            data.X.n_columns // thresholds.SCREENING_FEATURES_DIVISOR,
            thresholds.SCREENING_MIN_SELECTED_FEATURES,
        )
        options = replace(options, n_screened_features=n_screened_features)
        defaults = replace(defaults, max_features=1.0)  # screening already samples the features
    return params.fill_auto_values(defaults), _disable_unsupported_options(options, data, loss)


def find_vector_leaf_conflict(params: BoostingParams, loss: Loss) -> str | None:
    """Return the parameter that requires one tree for each of several outputs, if there is one."""
    if loss.n_outputs == 1:
        return None
    if loss.kernel.uses_line_search:
        return f"loss={loss.name!r}"
    if params.regularization.monotonic_cst is not None:
        return "monotonic_cst"
    return "linear_leaves=True" if params.linear_leaves is True else None


def _disable_unsupported_options(options: AutoOptions, data: BinnedData, loss: Loss) -> AutoOptions:
    return replace(
        options,
        n_sampled_rows=0 if loss.kernel.uses_line_search else options.n_sampled_rows,
        n_screened_features=options.n_screened_features if data.X.sparse_bins is None else 0,
        target_loss_weights=options.target_loss_weights if loss.name == "squared_error" else None,
    )


# --- Parameter values ---


def _select_early_stopping_defaults(
    params: BoostingParams, data: BinnedData, loss: Loss
) -> ResolvedParams:
    """Return a low learning rate and randomized trees: early stopping adds the rounds they need."""
    n_events = loss.count_events(data.targets, data.context)
    n_rows = min(data.n_global_rows, thresholds.AUTO_ROWS_PER_EVENT * n_events)
    learning_rate, size_factor = _compute_learning_rate(n_events, loss), 1.0
    if params.n_estimators != "auto":
        # A low cap must not underfit. Early stopping prevents the opposite.
        n_rounds = count_planned_rounds(params)
        learning_rate = max(learning_rate, _compute_converging_rate(n_rounds))
        size_factor = math.sqrt(math.sqrt(thresholds.AUTO_MAX_ROUNDS / n_rounds))
    learning_rate = resolve_auto(params.learning_rate, learning_rate)
    n_iter_no_change = clip_value(
        thresholds.AUTO_NO_CHANGE_STEPS / learning_rate,
        thresholds.AUTO_MIN_NO_CHANGE_ROUNDS,
        thresholds.AUTO_MAX_NO_CHANGE_ROUNDS,
    )
    vector_leaves = resolve_auto(
        params.vector_leaves, _should_use_vector_leaves(params, loss, learning_rate)
    )
    defaults = _select_regularized_defaults(n_rows, data.X.n_columns, size_factor)
    if vector_leaves and loss.n_classes > 2:
        penalty = clip_value(
            n_rows / thresholds.VECTOR_LEAVES_ROWS_PER_L2,
            thresholds.VECTOR_LEAVES_MIN_L2,
            thresholds.VECTOR_LEAVES_MAX_L2,
        )
        defaults = replace(defaults, l2_regularization=_round_adapted_value(penalty))
    return replace(
        defaults,
        n_estimators=thresholds.AUTO_MAX_ROUNDS,
        learning_rate=learning_rate,
        vector_leaves=vector_leaves and loss.n_outputs > 1,
        validation_fraction=compute_auto_validation_fraction(n_events),
        n_iter_no_change=int(n_iter_no_change),
    )


def _add_rate_growth(defaults: ResolvedParams) -> ResolvedParams:
    """Let the rate grow, so that noisy data stops at a low rate and a long fit ends sooner.

    Averaging the folds removes most of the variance that the larger steps add.
    """
    steps = thresholds.AUTO_RATE_DOUBLING_STEPS
    if defaults.vector_leaves:
        steps = thresholds.VECTOR_LEAVES_RATE_DOUBLING_STEPS
    growth = _round_adapted_value(defaults.learning_rate / steps)
    return replace(defaults, learning_rate_growth=growth)


def _should_use_vector_leaves(params: BoostingParams, loss: Loss, learning_rate: float) -> bool:
    """Return whether a fit with early stopping has enough rounds for vector leaves to converge.

    Only classes gain from shared splits. Several regression targets have a lower loss without.
    """
    max_rounds = resolve_auto(params.n_estimators, thresholds.AUTO_MAX_ROUNDS)
    return (
        loss.n_classes > 2
        and learning_rate * max_rounds >= thresholds.VECTOR_LEAVES_MIN_TOTAL_RATE
        and not find_vector_leaf_conflict(params, loss)
    )


def _select_regularized_defaults(n_rows: int, n_columns: int, size_factor: float) -> ResolvedParams:
    """Return the plain values, with trees that are sized for `n_rows` and sample features.

    A `size_factor` above 1 enlarges the trees, for a fit with too few rounds to converge.
    """
    size_factor = clip_value(size_factor, 1, thresholds.AUTO_MAX_TREE_SIZE_FACTOR)
    max_leaves = _compute_max_leaves(n_rows)
    enlarged_leaves = min(int(max_leaves * size_factor), thresholds.AUTO_MAX_ENLARGED_LEAVES)
    feature_fraction = _round_adapted_value(thresholds.AUTO_NODE_FEATURE_FRACTION * size_factor)
    min_samples_leaf = clip_value(
        math.ceil(math.sqrt(n_rows) / thresholds.AUTO_LEAF_ROWS_SQRT_DIVISOR),
        1,
        thresholds.PLAIN_MIN_LEAF_ROWS,
    )
    min_feature_fraction = min(thresholds.AUTO_MIN_NODE_FEATURES / n_columns, 1.0)
    return replace(
        PLAIN_DEFAULTS,
        max_leaf_nodes=max(max_leaves, enlarged_leaves),
        min_samples_leaf=int(min_samples_leaf),
        max_features=max(feature_fraction, min_feature_fraction),
    )


def _select_fixed_rounds_defaults(
    params: BoostingParams, data: BinnedData, loss: Loss, useful_total_rate: float | None
) -> ResolvedParams:
    """Return the values with which the last round is about the best one."""
    n_rows, n_rounds = _count_repeated_rows(data), count_planned_rounds(params)
    base = _adapt_plain_defaults(n_rows, data, loss)
    if n_rounds < thresholds.AUTO_MIN_ADAPTED_ROUNDS:
        return base
    scaled_rate = base.learning_rate * math.sqrt(thresholds.PLAIN_N_ROUNDS / n_rounds)
    scaled_rate = _round_adapted_value(min(scaled_rate, thresholds.AUTO_MAX_ADAPTED_LEARNING_RATE))
    enlarged = _select_regularized_defaults(
        n_rows, data.X.n_columns, thresholds.AUTO_MAX_TREE_SIZE_FACTOR
    )
    if useful_total_rate is None:
        defaults = replace(enlarged, learning_rate=scaled_rate, max_features=1.0)
    elif math.isinf(useful_total_rate):
        rate = max(scaled_rate, _compute_learning_rate(data.n_global_rows, loss))
        defaults = replace(enlarged, learning_rate=rate)
    else:
        defaults = _limit_total_rate(params, data, loss, useful_total_rate)
    if n_rounds > thresholds.PLAIN_N_ROUNDS:
        return defaults
    # Few rounds are a request for speed, so no tree is larger than that of `base`.
    assert defaults.max_leaf_nodes is not None
    assert base.max_leaf_nodes is not None
    return replace(defaults, max_leaf_nodes=min(defaults.max_leaf_nodes, base.max_leaf_nodes))


def _adapt_plain_defaults(n_rows: int, data: BinnedData, loss: Loss) -> ResolvedParams:
    """Return the plain values, adapted to very small and to large data."""
    min_samples_leaf = clip_value(
        data.n_global_rows // thresholds.AUTO_LEAF_ROWS_DIVISOR, 1, thresholds.PLAIN_MIN_LEAF_ROWS
    )
    defaults = replace(PLAIN_DEFAULTS, min_samples_leaf=min_samples_leaf)
    if n_rows <= thresholds.AUTO_LARGE_DATA_ROWS:
        return defaults
    return replace(
        defaults,
        learning_rate=max(thresholds.PLAIN_LEARNING_RATE, _compute_learning_rate(n_rows, loss)),
        max_leaf_nodes=max(thresholds.PLAIN_MAX_LEAVES, _compute_max_leaves(n_rows)),
    )


def _limit_total_rate(
    params: BoostingParams, data: BinnedData, loss: Loss, useful_total_rate: float
) -> ResolvedParams:
    """Return the values for a number of rounds that would overfit at the usual learning rate."""
    n_rows, n_rounds = data.n_global_rows, count_planned_rounds(params)
    defaults = _select_regularized_defaults(n_rows, data.X.n_columns, size_factor=1)
    if params.learning_rate == "auto":
        rate = min(compute_max_fixed_rate(n_rounds, data, loss), useful_total_rate / n_rounds)
        return replace(defaults, learning_rate=_round_adapted_value(rate))
    # An explicit rate that is too high is offset by smaller trees with smaller leaf values.
    excess = math.sqrt(max(params.learning_rate * n_rounds / useful_total_rate, 1.0))
    max_leaves = max(round(_compute_max_leaves(n_rows) / excess), 2)
    penalty = thresholds.AUTO_EXCESS_RATE_L2_FACTOR * (excess - 1) * n_rows / max_leaves
    l2_regularization = _round_adapted_value(defaults.l2_regularization + penalty)
    return replace(defaults, max_leaf_nodes=max_leaves, l2_regularization=l2_regularization)


def count_planned_rounds(params: BoostingParams) -> int:
    """Return the number of rounds that the other values must suit.

    With `warm_start`, a small `n_estimators` is only the first part of a longer fit.
    """
    n_rounds = resolve_auto(params.n_estimators, thresholds.PLAIN_N_ROUNDS)
    return max(n_rounds, thresholds.PLAIN_N_ROUNDS) if params.warm_start else n_rounds


def compute_max_fixed_rate(n_rounds: int, data: BinnedData, loss: Loss) -> float:
    """Return the learning rate for `n_rounds` rounds on data that they cannot overfit."""
    return max(_compute_converging_rate(n_rounds), _compute_learning_rate(data.n_global_rows, loss))


def _compute_converging_rate(n_rounds: int) -> float:
    rate = thresholds.AUTO_RATE_PER_INVERSE_SQRT_ROUND / math.sqrt(n_rounds)
    return _round_adapted_value(min(rate, thresholds.AUTO_MAX_ADAPTED_LEARNING_RATE))


def _round_adapted_value(value: float) -> float:
    return float(f"{value:.{thresholds.AUTO_ADAPTED_VALUE_DIGITS}g}")


def _compute_learning_rate(n_rows: int, loss: Loss) -> float:
    relative_size = n_rows * loss.n_outputs / thresholds.AUTO_LEARNING_RATE_REFERENCE_ROWS
    # Two square roots are correctly rounded on every platform, unlike `** 0.25`.
    rate = thresholds.AUTO_MIN_LEARNING_RATE * math.sqrt(math.sqrt(relative_size))
    rate = clip_value(rate, thresholds.AUTO_MIN_LEARNING_RATE, thresholds.AUTO_MAX_LEARNING_RATE)
    return round(rate, thresholds.AUTO_LEARNING_RATE_DECIMALS)


def _compute_max_leaves(n_rows: int) -> int:
    n_leaves = thresholds.AUTO_LEAVES_PER_SQRT_ROW * math.sqrt(n_rows)
    return int(clip_value(n_leaves, thresholds.AUTO_MIN_LEAVES, thresholds.AUTO_MAX_LEAVES))


def _compute_n_thresholds(n_rows: int) -> int:
    count = math.sqrt(n_rows) / thresholds.AUTO_THRESHOLDS_SQRT_DIVISOR
    return int(clip_value(count, thresholds.AUTO_MIN_THRESHOLDS, thresholds.AUTO_MAX_THRESHOLDS))


def _count_repeated_rows(data: BinnedData) -> int:
    """Count the rows, with each one repeated by its weight if all weights are small integers."""
    weights, context = data.weights, data.context
    if (
        weights is not None
        and compute_min_max(weights, context)[1] < thresholds.AUTO_MAX_REPEAT_WEIGHT
        and are_all_integers(weights, context)
    ):
        return int(sum_values(weights, context))
    return data.n_global_rows


# --- Targets with outliers, and several targets ---


def _find_target_inlier_range(data: BinnedData, loss: Loss) -> tuple[float, float] | None:
    if loss.name != "squared_error" or data.targets.ndim > 1 or data.metadata.offset is not None:
        return None
    return find_inlier_range(data.targets, thresholds.OUTLIER_LOSS_RATIO, data.context)


def _adapt_to_outliers(defaults: ResolvedParams, data: BinnedData) -> ResolvedParams:
    """Let the trees isolate the outliers, for which a node must try every feature."""
    defaults = replace(defaults, max_features=1.0)
    if not find_inlier_range(data.targets, thresholds.EXTREME_LOSS_RATIO, data.context):
        return defaults
    # Each extreme outlier needs a leaf of its own. On a heavy tail, such leaves would overfit.
    max_leaves = max(_compute_max_leaves(data.n_global_rows), thresholds.PLAIN_MAX_LEAVES)
    return replace(defaults, min_samples_leaf=1, max_leaf_nodes=max_leaves)


def _compute_target_loss_weights(data: BinnedData) -> tuple[float, ...] | None:
    """Return, for each of several targets, (mean variance) / (its variance), or 0 if constant."""
    if data.targets.ndim == 1:
        return None
    variances = []
    for target in data.targets.T:
        # Subtracting the minimum first makes the variance of a constant target exactly 0.
        deviations = target - compute_min_max(target, data.context)[0]
        deviations -= compute_mean(deviations, data.weights, data.context)
        variances.append(compute_mean(deviations * deviations, data.weights, data.context))
    mean_variance = math.fsum(variances) / len(variances)
    min_variance = thresholds.CONSTANT_TARGET_VARIANCE_FRACTION * mean_variance
    return tuple(
        mean_variance / variance if variance > min_variance else 0.0 for variance in variances
    )


# --- Large data: row sampling and feature screening ---


def _compute_n_sampled_rows(data: BinnedData, max_leaves: int | None, loss: Loss) -> int:
    """Return the size of a tree's row sample, or 0 if it would not be much smaller than `data`."""
    n_rows = data.n_global_rows
    if max_leaves is None or n_rows < thresholds.SAMPLING_MIN_DATA_ROWS:
        return 0
    rows_per_leaf = (
        thresholds.SAMPLING_MIN_ROWS_PER_MULTICLASS_LEAF
        if loss.n_classes > 2
        else thresholds.SAMPLING_MIN_ROWS_PER_LEAF
    )
    max_categories = max(
        len(feature.categories or ()) if feature.is_categorical else 0
        for feature in data.X.schema.features
    )
    n_sampled_rows = max(
        min(
            n_rows // thresholds.SAMPLING_ROWS_DIVISOR,
            thresholds.SAMPLING_ROWS_PER_SQRT_ROW * math.isqrt(n_rows),
        ),
        rows_per_leaf * max_leaves,
        thresholds.SAMPLING_MIN_ROWS_PER_CATEGORY * max_categories,
    )
    # With rare events, a sample of this size would also add noise to splits that have little data.
    n_events = loss.count_events(data.targets, data.context)
    is_useful = thresholds.SAMPLING_MIN_REDUCTION_RATIO * n_sampled_rows <= n_events
    return n_sampled_rows if is_useful else 0


def _should_screen_features(params: BoostingParams, data: BinnedData) -> bool:
    """Return whether each tree should use only the features with the highest gains at its root."""
    return (
        data.X.n_columns >= thresholds.SCREENING_MIN_DATA_FEATURES
        and data.n_global_rows >= thresholds.SCREENING_MIN_DATA_ROWS
        and params.max_features_per_tree == "auto"
        and params.regularization.interaction_cst is None
        and data.X.sparse_bins is None
        and _has_redundant_features(data)
    )


def _has_redundant_features(data: BinnedData) -> bool:
    """Return whether most features are strongly correlated with another feature.

    If they are not, screening would drop features that matter only in interactions.
    """
    n_rows = thresholds.SCREENING_CORRELATION_ROWS
    shuffle = data.context.create_strided_shuffle(data.n_global_rows // n_rows, data.X.n_rows)
    columns = data.X.dense_bins.values()
    sample = np.array([shuffle.send(bins)[:n_rows] for bins in columns], np.float64)
    sample = sample[sample.min(axis=1) < sample.max(axis=1)]  # non-constant features, one per row
    if len(sample) < 2:
        return False
    # Pearson correlations of a subset of the features with all. Bins are small integers, so these
    # sums are exact, and the result does not depend on the summation order of the BLAS library.
    subset = slice(None, None, len(sample) // thresholds.SCREENING_CORRELATION_FEATURES + 1)
    sums = sample.sum(axis=1)
    norms = np.sqrt(n_rows * (sample**2).sum(axis=1) - sums**2)
    covariances = n_rows * (sample[subset] @ sample.T) - np.outer(sums[subset], sums)
    correlations = abs(covariances) / np.outer(norms[subset], norms)
    max_correlations = np.sort(correlations)[:, -2]  # the largest is the feature with itself
    return bool(np.median(max_correlations) > thresholds.SCREENING_MIN_CORRELATION)
