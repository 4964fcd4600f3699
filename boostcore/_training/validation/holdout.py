"""Split training data once, into training rows and validation rows.

Random choices are hashes of global row indices or group indices, so the split does not depend on
how the rows are distributed over workers.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from boostcore._data.hashing import hash_with_seed
from boostcore._distributed.distributed_context import DistributedContext
from boostcore._distributed.statistics import compute_min_max, count_values
from boostcore._training.training_data import TrainingData
from boostcore._training.validation.row_units import RowUnits
from boostcore._typing import BoolArray


def split_holdout(
    data: TrainingData[Any],
    units: RowUnits,
    fraction: float,
    seed: int | None,
    stratify: bool,
    hint: str = "Pass X_val or set early_stopping=False.",
) -> tuple[TrainingData[Any], TrainingData[Any]]:
    """Return the training rows, and whole `units` with about `fraction` of the rows for validation.

    The validation units are random or, if `seed` is None, the last ones. With `stratify`, every
    class keeps a training row. If no row can be held out, the ValueError ends with `hint`.
    """
    context, n_rows, rows = data.context, data.n_global_rows, data.global_row_indices
    n_requested_rows = max(round(fraction * n_rows), 1)
    is_excluded = np.zeros(len(rows), bool)  # from training, as they depend on validation rows
    if seed is None and units.kind != "groups":
        first_row = max(n_rows - n_requested_rows, 1)
        unit_ids, is_validation = rows, rows >= first_row
        is_excluded = (rows >= max(first_row - units.gap, 1)) & ~is_validation
    elif units.kind in ("groups", "blocks"):
        n_folds = round(1 / min(fraction, 1 - fraction))
        unit_ids = units.compute_unit_ids(n_folds)
        is_validation = _select_groups(unit_ids, rows, n_requested_rows, seed, context)
        if units.kind == "blocks":
            if stratify and seed is not None:
                is_validation = _include_all_classes(is_validation, data, unit_ids)
            validation_ids = np.flatnonzero(count_values(unit_ids[is_validation], context))
            is_excluded = units.find_dependent_rows(validation_ids, n_folds) & ~is_validation
    else:
        assert seed is not None
        unit_ids = units.keys
        is_validation = _select_random_rows(data, unit_ids, fraction, seed, stratify)
    is_train = ~is_validation & ~is_excluded
    if stratify:
        _restore_missing_classes(is_train, data, unit_ids)
        is_validation &= ~is_train
    if not all(context.allreduce_count(int(mask.any())) for mask in (is_validation, is_train)):
        raise ValueError(
            f"Cannot hold out a fraction of {fraction} of these {n_rows} rows as a validation "
            f"set. {hint}"
        )
    return data.filter_rows(is_train), data.filter_rows(is_validation)


def _select_random_rows(
    data: TrainingData[Any], unit_ids: NDArray[Any], fraction: float, seed: int, stratify: bool
) -> BoolArray:
    """Select, in each stratum, the rows with the smallest random keys. A unit has one key."""
    keys = hash_with_seed(unit_ids, seed)
    strata = data.targets if stratify else np.zeros(len(keys), np.uint8)
    stratum_sizes = count_values(strata, data.context)
    local_ends = np.bincount(strata, minlength=len(stratum_sizes)).cumsum()
    sorted_keys = keys[np.argsort(strata, kind="stable")] if stratify else keys
    keys_by_stratum = np.split(sorted_keys, local_ends[:-1])
    # A stratum of one row keeps the limit 0, which selects nothing.
    key_limits = np.zeros(len(stratum_sizes), np.uint64)
    divisible = np.flatnonzero(stratum_sizes > 1)
    if len(divisible):
        sizes = stratum_sizes[divisible]
        n_validation_rows = np.rint(fraction * sizes).clip(1, sizes - 1)
        key_limits[divisible] = data.context.select_kth(
            [keys_by_stratum[stratum] for stratum in divisible], list(n_validation_rows)
        )
    return keys < key_limits[strata]


def _select_groups(
    groups: NDArray[Any],
    global_rows: NDArray[Any],
    n_requested_rows: int,
    seed: int | None,
    context: DistributedContext,
) -> BoolArray:
    """Select groups until they have `n_requested_rows` rows, but leave at least one group.

    The order of the groups is random or, if `seed` is None, descending by their last row.
    """
    group_sizes = count_values(groups, context)
    if seed is None:
        last_rows = np.zeros(len(group_sizes), np.uint64)
        last_rows[groups] = global_rows  # ascending, so the last assignment is the maximum
        keys = ~context.allreduce(last_rows, np.maximum)  # the complement reverses the order
    else:
        keys = hash_with_seed(np.arange(len(group_sizes)), seed)
    order = np.argsort(keys, kind="stable")
    order = order[group_sizes[order] > 0]
    n_preceding_rows = group_sizes[order].cumsum() - group_sizes[order]
    is_selected = np.zeros(len(group_sizes), bool)
    is_selected[order[:-1]] = n_preceding_rows[:-1] < n_requested_rows
    return is_selected[groups]


def _include_all_classes(
    is_validation: BoolArray, data: TrainingData[Any], unit_ids: NDArray[Any]
) -> BoolArray:
    """Add a unit of each class that `is_validation` lacks, unless that holds out half the rows."""
    is_extended = is_validation.copy()
    _restore_missing_classes(is_extended, data, unit_ids)
    n_extended_rows = data.context.allreduce_count(int(is_extended.sum()))
    return is_extended if 2 * n_extended_rows < data.n_global_rows else is_validation


def _restore_missing_classes(
    is_selected: BoolArray, data: TrainingData[Any], unit_ids: NDArray[Any]
) -> None:
    """For each class without a selected row, set `is_selected` for the unit of its first row."""
    context, rows = data.context, data.global_row_indices
    class_sizes = count_values(data.targets, context)
    withheld_sizes = count_values(data.targets[~is_selected], context)
    is_missing = (class_sizes[: len(withheld_sizes)] == withheld_sizes) & (withheld_sizes > 0)
    for class_index in np.flatnonzero(is_missing):
        first_row = compute_min_max(rows[data.targets == class_index], context)[0]
        # Only one worker holds that row; the reduction broadcasts its unit.
        unit_id = compute_min_max(unit_ids[rows == first_row], context)[0]
        is_selected |= unit_ids == unit_id
