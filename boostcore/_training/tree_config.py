"""Convert the tree parameters that all estimators share to the limits of the tree grower."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral

from boostcore._thresholds.model import CATEGORY_MAX_REQUIRED_ROWS, CATEGORY_ROWS_DIVISOR

# A count, a fraction of the features, "sqrt", "log2", or None for all features.
type FeatureCount = int | float | str | None

# Node indices are 32-bit signed integers, and a tree of 2**30 leaves has 2**31 - 1 nodes.
_MAX_LOG2_LEAVES = 30


@dataclass(frozen=True, slots=True, kw_only=True)
class GrowthLimits:
    """The size limits of a tree on specific data. None of them is unbounded."""

    max_leaves: int  # what the limits on leaves, depth and rows allow together
    best_first: bool  # whether `max_leaf_nodes` is the binding limit, so the split order matters
    max_depth: int
    min_samples_leaf: int
    min_category_rows: float  # rows that a category needs in a node to be ranked for a split


def compute_growth_limits(
    *,
    max_depth: int | None,
    max_leaf_nodes: int | None,
    min_samples_leaf: int,
    n_rows: int,
    total_weight: float,
) -> GrowthLimits:
    """Bound an estimator's size parameters by what `n_rows` rows allow."""
    max_depth = min(int(max_depth or n_rows), n_rows)
    min_samples_leaf = min(min_samples_leaf, n_rows)
    n_possible_leaves = min(n_rows // min_samples_leaf, 2 ** min(max_depth, _MAX_LOG2_LEAVES))
    max_leaves = min(int(max_leaf_nodes or n_possible_leaves), n_possible_leaves)
    return GrowthLimits(
        max_leaves=max_leaves,
        best_first=max_leaves < n_possible_leaves,
        max_depth=max_depth,
        min_samples_leaf=min_samples_leaf,
        # On small data, the value for large data would rule out every categorical split.
        min_category_rows=clip_value(
            total_weight / CATEGORY_ROWS_DIVISOR, 1, CATEGORY_MAX_REQUIRED_ROWS
        ),
    )


def resolve_feature_count(
    value: FeatureCount, n_features: int, round_fraction: Callable[[float], int]
) -> int:
    """Convert a parameter such as `max_features` to a count, which may exceed `n_features`.

    `round_fraction` is `math.floor` or `math.ceil`, and applies if `value` is a fraction.
    """
    if value is None:
        return n_features
    if isinstance(value, str):
        return max(1, math.isqrt(n_features) if value == "sqrt" else n_features.bit_length() - 1)
    if isinstance(value, Integral):
        return int(value)
    # The inner rounding removes floating-point error: 0.07 * 100 is 7.000000000000001.
    return max(1, round_fraction(round(float(value) * n_features, 6)))


def clip_value[NumberT: float](value: NumberT, lower: NumberT, upper: NumberT) -> NumberT:
    """Limit a Python number to [lower, upper]. Unlike `np.clip`, this returns a Python number."""
    return min(max(value, lower), upper)
