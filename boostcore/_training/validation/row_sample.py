"""Gather a sample of rows, in their original order, for the tests of row order."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from boostcore._data.binning.binned_matrix import BinnedMatrix
from boostcore._thresholds.model import ORDER_TEST_MAX_COLUMNS
from boostcore._training.training_data import TrainingData
from boostcore._typing import BoolArray, IndexArray


@dataclass(frozen=True, slots=True, kw_only=True)
class RowSample:
    """Rows of all workers, ascending by global index."""

    global_indices: IndexArray
    bins: NDArray[np.uint16]  # shape (n_columns, n_rows), for an evenly spaced subset of columns
    is_categorical: BoolArray  # of those columns
    targets: NDArray[Any]


def select_evenly(n_items: int, max_items: int) -> IndexArray:
    """Return up to `max_items` evenly spaced indices below `n_items`."""
    n_selected = min(n_items, max_items)
    return np.arange(n_selected) * n_items // max(n_selected, 1)


def gather_row_sample(
    data: TrainingData[Any], global_indices: IndexArray, is_eligible: BoolArray | None = None
) -> RowSample:
    """Return the rows at the ascending `global_indices`, on every worker.

    `is_eligible` has an entry per local row; rows where it is False are omitted. If `data.X` is
    not binned, the sample has no columns.
    """
    local_indices = data.global_row_indices
    rows: IndexArray = np.searchsorted(local_indices, global_indices.astype(local_indices.dtype))
    is_valid: BoolArray = rows < len(local_indices)
    rows = rows[is_valid]
    is_match: BoolArray = local_indices[rows] == global_indices[is_valid]
    rows = rows[is_match]
    if is_eligible is not None:
        rows = rows[is_eligible[rows]]
    bins, is_categorical = np.empty((0, len(rows)), np.uint16), []
    if isinstance(data.X, BinnedMatrix):
        columns = select_evenly(data.X.n_columns, ORDER_TEST_MAX_COLUMNS).tolist()
        bins = _extract_bins(data.X, rows, columns)
        is_categorical = [data.X.schema.features[column].is_categorical for column in columns]
    worker_samples = data.context.allgather((local_indices[rows], bins, data.targets[rows]))
    all_indices, all_bins, all_targets = zip(*worker_samples, strict=True)
    indices = np.concatenate(all_indices).astype(np.intp)
    order = np.argsort(indices, kind="stable")
    return RowSample(
        global_indices=indices[order],
        bins=np.concatenate(all_bins, axis=1).take(order, axis=1),
        is_categorical=np.array(is_categorical, bool),
        targets=np.concatenate(all_targets)[order],
    )


def _extract_bins(matrix: BinnedMatrix, rows: IndexArray, columns: list[int]) -> NDArray[np.uint16]:
    bins = np.empty((len(columns), len(rows)), np.uint16)
    if matrix.sparse_bins:
        sparse_bins = matrix.sparse_bins.select_columns(columns)
        bins[:] = (sparse_bins.entries[rows].toarray() ^ sparse_bins.default_bins).T
    for index, column in enumerate(columns):
        if (dense_column := matrix.bins[column]) is not None:
            bins[index] = dense_column[rows]
    return bins


def rank_targets(targets: NDArray[Any]) -> NDArray[np.int64]:
    """Return each row's number of rows with a lower target, with shape (n_targets, n_rows)."""
    columns = targets.reshape(len(targets), -1).T
    return np.array([np.sort(column).searchsorted(column) for column in columns], np.int64)
