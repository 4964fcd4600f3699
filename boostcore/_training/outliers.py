"""Detect a few extreme targets that would dominate a squared error.

The *inlier range* is the interval between the 1% and 99% quantiles of the target. An *outlier* lies
many widths of that range outside it. The auto preset and stacking's default final estimator adapt
to outliers if they are rare and still account for most of the squared error.
"""

import numpy as np

from boostcore._distributed.distributed_context import LOCAL_CONTEXT, DistributedContext
from boostcore._distributed.statistics import compute_min_max, sum_values
from boostcore._thresholds.model import (
    EXTREME_LOSS_RATIO,
    INLIER_RANGE_QUANTILES,
    INLIER_RANGE_SAMPLE_ROWS,
    MIN_INLIER_FRACTION,
    MIN_ROWS_PER_OUTLIER,
    OUTLIER_DISTANCE_WIDTHS,
)
from boostcore._typing import BoolArray, FloatArray


def find_inlier_range(
    y: FloatArray, min_loss_ratio: float, context: DistributedContext = LOCAL_CONTEXT
) -> tuple[float, float] | None:
    """Return the inlier range if a few outliers dominate the squared error, and else None.

    They dominate if their squared deviation from the center of the range exceeds `min_loss_ratio`
    times that of all other rows.
    """
    n_rows = context.allreduce_count(len(y))
    stride = n_rows // INLIER_RANGE_SAMPLE_ROWS + 1
    sample = context.create_strided_shuffle(stride, len(y)).send(y)
    low, high = np.quantile(sample, INLIER_RANGE_QUANTILES, method="nearest").tolist()
    margin = OUTLIER_DISTANCE_WIDTHS * (high - low)
    y_min, y_max = compute_min_max(y, context)
    if margin == 0 or low - margin <= y_min <= y_max <= high + margin:
        return None
    is_outlier = (y < low - margin) | (y > high + margin)
    squared_deviations = (y - (low + high) / 2) ** 2
    outlier_loss = sum_values(squared_deviations[is_outlier], context)
    inlier_loss = sum_values(squared_deviations[~is_outlier], context)
    n_outliers = context.allreduce_count(int(np.count_nonzero(is_outlier)))
    are_rare = n_outliers <= 1 + n_rows // MIN_ROWS_PER_OUTLIER
    return (low, high) if are_rare and outlier_loss > min_loss_ratio * inlier_loss else None


def get_inlier_mask(y: FloatArray, predictions: FloatArray) -> BoolArray:
    """Mark the rows whose target and predictions are unaffected by extreme outliers in y.

    `predictions` has one column per estimator. All rows are marked if y has no extreme outliers,
    or if too few rows would remain.
    """
    if inlier_range := find_inlier_range(y, EXTREME_LOSS_RATIO):
        low, high = inlier_range
        is_inlier = (abs(np.c_[y, predictions] - (low + high) / 2) <= high - low).all(axis=1)
        if is_inlier.mean() > MIN_INLIER_FRACTION:
            return is_inlier
    return np.ones(len(y), bool)
