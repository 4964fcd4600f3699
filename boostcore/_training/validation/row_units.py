"""Determine which rows a validation split must keep together.

A *unit* is a set of rows that is entirely trained on or entirely validated on, so that validation
rows relate to the training rows as new rows will. Early stopping, `cross_validate`, stacking and
target encoding all take their units from `find_row_units`.
"""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from boostcore._data.sources.raw_input import RawInput
from boostcore._distributed.statistics import compute_min_max
from boostcore._thresholds.model import (
    BLOCK_ROWS_PER_GAP_ROW,
    MIN_BLOCK_ROWS_PER_GAP_ROW,
    SORTED_RECURRING_MIN_MEAN_REPEATS,
)
from boostcore._training.training_data import TrainingData
from boostcore._training.validation.duplicates import find_repeated_rows
from boostcore._training.validation.serial_dependence import estimate_dependence_gap
from boostcore._typing import BoolArray

type UnitKind = Literal["rows", "recurring rows", "duplicates", "groups", "blocks"]


@dataclass(frozen=True, slots=True, kw_only=True)
class RowUnits:
    """The units of one `TrainingData`."""

    kind: UnitKind
    # For each local row, the index of its group, or else the global index of its first duplicate.
    keys: NDArray[Any]
    # The remaining fields apply to blocks, which are contiguous ranges of `keys`.
    gap: int = 0  # rows whose keys differ by at most this are dependent
    key_limit: int = 0  # exceeds all keys

    def format_description(self) -> str:
        """Return the phrase for these units in `validation_plan_`."""
        return {
            "rows": "random rows",
            "recurring rows": "random rows, as repeated rows are expected to recur in new data",
            "duplicates": "random rows, each together with its duplicates",
            "groups": "random groups",
            "blocks": f"contiguous blocks, as rows up to {self.gap:,} apart are dependent",
        }[self.kind]

    def compute_unit_ids(self, n_folds: int) -> NDArray[Any]:
        """Return each local row's unit, for validating on 1 / `n_folds` of the rows at a time."""
        if self.kind != "blocks":
            return self.keys
        return self.keys.astype(np.int64) * self._count_blocks(n_folds) // self.key_limit

    def find_dependent_rows(self, test_ids: NDArray[Any], n_folds: int) -> BoolArray:
        """Mark the local rows in or within `gap` of the blocks `test_ids`, which are ascending."""
        n_blocks = self._count_blocks(n_folds)
        # Block i has the keys from ceil(i * key_limit / n_blocks) on.
        starts, stops = (-(-ids * self.key_limit // n_blocks) for ids in (test_ids, test_ids + 1))
        n_started = np.searchsorted(starts - self.gap, self.keys, "right")
        return n_started > np.searchsorted(stops + self.gap, self.keys, "right")

    def _count_blocks(self, n_folds: int) -> int:
        """Return a multiple of `n_folds`. Short blocks cover a sorted table evenly in each fold."""
        n_gaps_per_fold = self.key_limit // (self.gap * n_folds)
        min_blocks_per_fold = 2 if n_gaps_per_fold >= 2 * MIN_BLOCK_ROWS_PER_GAP_ROW else 1
        n_blocks_per_fold = max(n_gaps_per_fold // BLOCK_ROWS_PER_GAP_ROW, min_blocks_per_fold)
        return min(n_folds * n_blocks_per_fold, self.key_limit)


def bin_if_table(data: TrainingData[Any]) -> TrainingData[Any]:
    """Replace a `RawInput` by its bins, unless it is not a table."""
    matrix = data.X.to_binned_matrix() if isinstance(data.X, RawInput) else None
    return data if matrix is None else replace(data, X=matrix)


def find_row_units(data: TrainingData[Any], detects_order: bool = True) -> RowUnits:
    """Return the user's groups or queries, or else the units that the rows themselves indicate.

    Blocks are considered only if `detects_order` is True. All workers must call this together.
    """
    if (groups := data.metadata.split_groups) is not None:
        return RowUnits(kind="groups", keys=groups)
    data, context = bin_if_table(data), data.context
    repeats, n_rows = find_repeated_rows(data), data.n_global_rows
    keys = repeats.duplicate_groups
    is_distinct = keys == data.global_row_indices
    is_recurring = 2 * repeats.n_recurring_rows > n_rows
    if is_recurring and n_rows >= SORTED_RECURRING_MIN_MEAN_REPEATS * repeats.n_distinct_rows:
        detects_order = False
    if detects_order:
        key_limit = int(compute_min_max(keys, context)[1]) + 1
        if gap := estimate_dependence_gap(data, is_distinct, key_limit):
            return RowUnits(kind="blocks", keys=keys, gap=gap, key_limit=key_limit)
    if context.allreduce_count(int(not is_distinct.all())):
        return RowUnits(kind="duplicates", keys=keys)
    return RowUnits(kind="recurring rows" if is_recurring else "rows", keys=keys)
