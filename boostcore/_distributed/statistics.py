"""Statistics over the rows of all workers.

Each function takes the local rows' values and is a collective operation. Its result depends neither
on the order of the rows nor on their assignment to workers, so a single process uses it too.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from boostcore._distributed.distributed_context import DistributedContext
from boostcore._distributed.exact_sum import sum_fixed_point
from boostcore._distributed.radix_select import SortedGroups
from boostcore._thresholds.model import QUANTILE_WEIGHT_RELATIVE_TOLERANCE
from boostcore._typing import FloatArray

# Limits of the fixed-point format of `sum_by_group`.
_MAX_SUM_BITS = 62  # a sum must fit in an int64
_MAX_VALUE_BITS = 50  # `round_to_int64` requires magnitudes below 2**51
_MAX_SCALE_EXPONENT = 1000  # the scale must be a finite double


def compute_min_max(
    values: NDArray[Any], context: DistributedContext, axis: int | None = None
) -> tuple[Any, Any]:
    """Return the minimum and maximum as float64, or (inf, -inf) if there are no values.

    `axis` is None for scalars, or 0 for one result per column.
    """
    # Negating the minimum lets one reduction compute both.
    if len(values):
        local_bounds = np.array([values.min(axis), values.max(axis)], np.float64)
        local_bounds[0] *= -1
    else:
        local_bounds = np.full((2, *(() if axis is None else values.shape[1:])), -np.inf)
    negated_minimum, maximum = context.allreduce(local_bounds, np.maximum)
    return -negated_minimum, maximum


def sum_by_group(
    values: FloatArray, group_ids: NDArray[Any] | None, n_groups: int, context: DistributedContext
) -> FloatArray:
    """Return the sum of each group's values. All sums are NaN if any value is not finite.

    Each value is rounded to a fixed-point number with at least 60 bits of precision relative to the
    largest magnitude. If `group_ids` is None, all values belong to group 0.
    """
    minimum, maximum = compute_min_max(values, context)
    n_values = context.allreduce_count(len(values))
    if n_values == 0 or not math.isfinite(max_abs := max(-minimum, maximum)):
        return np.full(n_groups, np.nan if n_values else 0.0)
    value_bits = min(_MAX_SUM_BITS - n_values.bit_length(), _MAX_VALUE_BITS)
    scale_exponent = min(value_bits - math.frexp(max_abs)[1], _MAX_SCALE_EXPONENT)
    local_sums = sum_fixed_point(
        values, group_ids, n_groups, math.ldexp(1, scale_exponent), math.ldexp(1, value_bits)
    )
    high_sums, low_sums = context.allreduce(local_sums, np.add)
    with np.errstate(over="ignore", under="ignore"):
        return np.ldexp(high_sums + np.ldexp(low_sums, -value_bits), -scale_exponent)


def sum_values(values: FloatArray, context: DistributedContext) -> float:
    """Return the sum of all values, with the precision of `sum_by_group`."""
    return float(sum_by_group(values, None, 1, context)[0])


def compute_mean(
    values: NDArray[Any], weights: FloatArray | None, context: DistributedContext
) -> float:
    """Return the mean of all values, weighted unless `weights` is None."""
    if weights is None:
        return sum_values(values, context) / context.allreduce_count(len(values))
    return sum_values(values * weights, context) / sum_values(weights, context)


def count_values(codes: NDArray[Any], context: DistributedContext) -> NDArray[np.int64]:
    """Return the number of occurrences of each integer from 0 to the maximum of `codes`."""
    n_codes = context.allreduce(int(codes.max(initial=0)) + 1, np.maximum)
    return context.allreduce(np.bincount(codes, minlength=n_codes), np.add)


def compute_group_max(
    values: NDArray[Any], group_ids: NDArray[Any], context: DistributedContext
) -> NDArray[Any]:
    """Return, for each local row, the maximum of the non-negative `values` in its group."""
    n_groups = context.allreduce(group_ids.max(initial=0), np.maximum) + 1
    local_maxima = np.zeros(n_groups, values.dtype)
    np.maximum.at(local_maxima, group_ids, values)
    return context.allreduce(local_maxima, np.maximum)[group_ids]


def compute_quantiles(
    values: FloatArray, quantiles: ArrayLike, context: DistributedContext
) -> list[float]:
    """Return unweighted `quantiles`, with the linear interpolation of `numpy.quantile`."""
    ranks = np.asarray(quantiles) * (context.allreduce_count(len(values)) - 1)
    lower, upper = context.select_kth([values], [[np.floor(ranks), np.ceil(ranks)]])[0]
    return (lower + (upper - lower) * (ranks % 1)).tolist()


def compute_group_quantiles(
    groups: Sequence[FloatArray],
    weights: Sequence[FloatArray] | None,
    quantile: float,
    context: DistributedContext,
) -> FloatArray:
    """Return a weighted `quantile` of each group, or 0 for an empty group.

    The results equal those of `_kernels.selection.select_quantile` on all workers' values. The
    number of reductions does not depend on the number of groups. `weights` are integer-valued.
    """
    sorted_groups = SortedGroups(groups, weights)
    total_weights = context.allreduce(sorted_groups.local_weights, np.add)
    tolerances = QUANTILE_WEIGHT_RELATIVE_TOLERANCE * total_weights
    target_weights = np.maximum(quantile * total_weights - tolerances, tolerances)
    results, cumulative_weights = map(
        np.concatenate, sorted_groups.select_by_weight(list(target_weights[:, None]), context)
    )
    # Where the cumulative weight equals the target, use the midpoint to the next larger value.
    local_next_values = [
        values.min(where=values > result, initial=np.inf)
        for values, result in zip(groups, results, strict=True)
    ]
    next_values = context.allreduce(local_next_values, np.minimum)
    uses_midpoint = (cumulative_weights - target_weights <= 2 * tolerances) & (next_values < np.inf)
    results[uses_midpoint] = results[uses_midpoint] / 2 + next_values[uses_midpoint] / 2
    return np.where(total_weights > 0, results, 0.0)
