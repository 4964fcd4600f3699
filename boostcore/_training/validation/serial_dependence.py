"""Estimate how many rows apart two rows must be for one not to reveal the other's target.

Consecutive rows of one patient, and time series with overlapping windows, are *serially dependent*:
a row's neighbors in row order have nearly its features and nearly its noise. A random split then
rewards a model for memorizing them.

The estimate is made by validation. A nearest-neighbor predictor, the cheapest model that memorizes,
predicts each row from the rows that are more than a *gap* away from it in row order. For
independent rows its error does not depend on the gap. Otherwise the error rises until the gap
covers the dependent rows, and then levels off.

Sorting alone must not count as dependence:

- Sorting by the target raises the error by at most about 2.4 * gap / n_rows, relative to the error
  of predicting from a random row. The selected gap maximizes the rise minus a larger penalty.
- Sorting along a curve in feature space makes the error rise without leveling off.
- Columns that are monotonic in row order are sort keys, and are left out of the distance.

All sums are of integers, so the result is the same on every CPU and for any number of workers.
"""

import math
from bisect import bisect_right
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from boostcore._data.hashing import hash_with_seed
from boostcore._thresholds import model as thresholds
from boostcore._training.training_data import TrainingData
from boostcore._training.validation.nearest_rows import N_SEARCH_COLUMNS, find_nearest_rows
from boostcore._training.validation.row_sample import (
    RowSample,
    gather_row_sample,
    rank_targets,
    select_evenly,
)
from boostcore._typing import BoolArray, IndexArray


def estimate_dependence_gap(data: TrainingData[Any], is_distinct: BoolArray, n_rows: int) -> int:
    """Return the largest distance in global index between dependent rows, or 0 if there are none.

    Only the local rows marked `is_distinct` are examined; `n_rows` exceeds their global indices.
    """
    for global_indices in _iter_sample_indices(n_rows):
        sample = gather_row_sample(data, global_indices, is_distinct)
        if len(sample.targets) < thresholds.AUTO_MIN_EARLY_STOPPING_ROWS:
            continue
        gap = max(
            (_select_gap(values, sample) for values in _iter_search_values(sample)), default=0
        )
        if gap:
            distances = sample.global_indices[gap:] - sample.global_indices[:-gap]
            return int(np.median(distances))
    return 0


def _iter_sample_indices(n_rows: int) -> Iterator[IndexArray]:
    """Yield samples from coarse to fine: first over all rows, last a few runs of adjacent rows.

    A sample with the stride s detects gaps from about 2 * s to s times its maximum gap.
    """
    n_sample_rows, n_runs = thresholds.ORDER_TEST_SAMPLE_ROWS, thresholds.ORDER_TEST_SAMPLE_RUNS
    yield select_evenly(n_rows, n_sample_rows)
    stride = math.ceil(n_rows / n_sample_rows)
    while stride > 1:
        stride = math.ceil(stride / thresholds.ORDER_TEST_STRIDE_RATIO)
        run_offsets = np.arange(n_sample_rows // n_runs) * stride
        yield (select_evenly(n_rows, n_runs)[:, None] + run_offsets).ravel()


def _iter_search_values(sample: RowSample) -> Iterator[NDArray[np.uint8]]:
    """Yield the inputs of `find_nearest_rows` for two subsets of the columns.

    The first spans all columns, which also finds series that are interleaved. The second has only
    the columns that change little between adjacent rows, which noise in the others could hide.
    """
    steps = np.diff(sample.bins.astype(np.int32), axis=1)
    is_unsorted = (steps.min(axis=1) < 0) & (steps.max(axis=1) > 0)
    bins, is_categorical = sample.bins[is_unsorted], sample.is_categorical[is_unsorted]
    if not len(bins):
        return
    # Numeric bins are scaled to one byte. Categories are hashed, as their order has no meaning.
    max_bins = bins.max(axis=1, keepdims=True).astype(np.int32)
    scales = (255 << 16) // max_bins
    values = bins * scales >> 16
    values[is_categorical] = hash_with_seed(bins[is_categorical], 0) >> np.uint64(56)
    random_order = np.argsort(hash_with_seed(np.arange(values.shape[1]), 0), kind="stable")
    adjacent_distances, random_distances = (
        abs(np.diff(ordered_values, axis=1)).sum(axis=1)
        for ordered_values in (values, values.take(random_order, axis=1))
    )
    ratios = adjacent_distances / np.maximum(random_distances, 1)
    smooth_columns = np.flatnonzero(ratios < thresholds.ORDER_TEST_SMOOTH_COLUMN_RATIO)
    column_subsets = [select_evenly(len(values), N_SEARCH_COLUMNS)]
    if len(smooth_columns) and not np.array_equal(smooth_columns, column_subsets[0]):
        column_subsets.append(smooth_columns[select_evenly(len(smooth_columns), N_SEARCH_COLUMNS)])
    for columns in column_subsets:
        padded_values = np.zeros((values.shape[1], N_SEARCH_COLUMNS), np.uint8)
        padded_values[:, : len(columns)] = values[columns].T
        yield padded_values


def _select_gap(values: NDArray[np.uint8], sample: RowSample) -> int:
    """Return the gap, in rows of the sample, beyond which the error no longer rises, or 0."""
    n_rows = len(values)
    max_gap = int(n_rows * thresholds.ORDER_TEST_MAX_GAP_FRACTION)
    tie_keys = (hash_with_seed(np.arange(n_rows), 0) >> np.uint64(32)).astype(np.uint32)
    # 0, 1, 2, 3, 4, 6, 8, 12, ... The last two only show whether the error has leveled off.
    all_gaps = sorted({(factor << shift) // 2 for factor in (0, 2, 3) for shift in range(24)})
    gaps = np.array(all_gaps[: bisect_right(all_gaps, max_gap) + 2], np.intp)
    if not _has_local_neighbors(values, tie_keys, gaps[:-2]):
        return 0
    queries = select_evenly(n_rows, thresholds.ORDER_TEST_QUERY_ROWS)
    nearest_rows = find_nearest_rows(values, tie_keys, queries, gaps)
    errors, random_error = _compute_errors(sample.targets, queries, nearest_rows)
    if not random_error:
        return 0
    increases = errors - errors[:, :1]
    mean_increases = increases.sum(axis=0) / len(queries)
    standard_errors = np.sqrt(np.square(increases).sum(axis=0)) / len(queries)
    penalties = thresholds.ORDER_TEST_GAP_PENALTY * gaps / n_rows
    scores: list[float] = (mean_increases / random_error - penalties).tolist()
    leveled_indices = [i for i in range(len(gaps) - 2) if scores[i] >= max(scores[i : i + 3])]
    best = max(leveled_indices, key=scores.__getitem__, default=0)
    min_score = thresholds.ORDER_TEST_Z_SCORE * standard_errors[best] / random_error
    return int(gaps[best]) if scores[best] > min_score else 0


def _has_local_neighbors(
    values: NDArray[np.uint8], tie_keys: NDArray[np.uint32], gaps: IndexArray
) -> bool:
    """Return whether nearest neighbors are within any of `gaps` more often than by chance.

    This test on a few rows is all that a shuffled table costs.
    """
    queries = select_evenly(len(values), thresholds.ORDER_TEST_SCREENING_ROWS)
    nearest_rows = find_nearest_rows(values, tie_keys, queries, gaps[:1])
    distances = abs(nearest_rows - queries[:, None])
    n_local = np.count_nonzero(distances <= gaps, axis=0)
    n_expected = len(queries) * 2 * gaps / len(values)
    # The added 1 allows for the skew of a Poisson count with a small mean.
    limits = n_expected + thresholds.ORDER_TEST_Z_SCORE * (np.sqrt(n_expected) + 1)
    return bool((n_local > limits).any())


def _compute_errors(
    targets: NDArray[Any], queries: IndexArray, nearest_rows: NDArray[np.int32]
) -> tuple[NDArray[np.int64], float]:
    """Return the error of each prediction, and the mean error of predicting from a random row.

    The error is misclassification or, for robustness to outliers, squared error in percentiles.
    """
    n_rows = len(targets)
    if targets.dtype.kind != "f":
        errors = (targets[nearest_rows] != targets[queries, None]).astype(np.int64)
        return errors, 1 - int(np.square(np.bincount(targets)).sum()) / n_rows**2
    percentiles = rank_targets(targets) * 100 // n_rows
    differences = percentiles[:, nearest_rows] - percentiles[:, queries, None]
    scaled_variances = n_rows * np.square(percentiles).sum(axis=1) - percentiles.sum(axis=1) ** 2
    return np.square(differences).sum(axis=0), 2 * int(scaled_variances.sum()) / n_rows**2
