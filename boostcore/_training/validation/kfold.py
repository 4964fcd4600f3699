"""Assign the units of `row_units` to k folds.

The folds of a scikit-learn `cv` argument are in `cv_splitter`, so that a plain fit does not import
`sklearn.model_selection`.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from boostcore._data.hashing import hash_with_seed
from boostcore._training.training_data import TrainingData
from boostcore._training.validation.row_units import RowUnits
from boostcore._typing import IndexArray

# The fold index of rows that no fold validates on.
_ALWAYS_TRAIN = -1


class Fold(NamedTuple):
    """The row indices of one split, in the form that scikit-learn's splitters yield."""

    train: IndexArray
    test: IndexArray


def make_balanced_folds(
    data: TrainingData[Any],
    units: RowUnits,
    n_folds: int,
    seed: int,
    stratify: bool,
    requires_all_classes: bool,
) -> list[Fold] | None:
    """Return random folds of global row indices, each of which trains on every class.

    The result is None if a fold would have no test rows or, with `stratify` and
    `requires_all_classes`, if its test rows would lack a class.
    """
    broadcast = data.context.create_broadcast_shuffle()
    units = replace(units, keys=broadcast.send(units.keys))
    unit_ids = units.compute_unit_ids(n_folds)
    class_indices = broadcast.send(data.targets).astype(np.intp) if stratify else None
    fold_indices = assign_folds(unit_ids, class_indices, n_folds, seed)
    if class_indices is not None:
        # If one fold tested all rows of a class, it would be trained without that class.
        counts = _count_test_rows(class_indices, fold_indices, n_folds)
        is_single_fold_class = (np.count_nonzero(counts, axis=1) == 1)[class_indices]
        fold_indices[np.isin(unit_ids, unit_ids[is_single_fold_class])] = _ALWAYS_TRAIN

    checked_classes = np.zeros_like(fold_indices)
    if class_indices is not None and requires_all_classes:
        checked_classes = class_indices
    if not _count_test_rows(checked_classes, fold_indices, n_folds).all():
        return None
    return build_folds(units, fold_indices, class_indices, n_folds)


def assign_folds(
    unit_ids: NDArray[Any], class_indices: IndexArray | None, n_folds: int, seed: int
) -> IndexArray:
    """Return the index of the fold that tests each row.

    Units are sorted by class and then randomly, and assigned round-robin, so each class is spread
    evenly. The class of a unit is that of its first row.
    """
    distinct_ids, first_rows, unit_indices = np.unique(
        unit_ids, return_index=True, return_inverse=True
    )
    strata = np.zeros(len(first_rows)) if class_indices is None else class_indices[first_rows]
    unit_ranks = np.lexsort((hash_with_seed(distinct_ids, seed), strata)).argsort()
    return (unit_ranks % n_folds)[unit_indices]


def build_folds(
    units: RowUnits, fold_indices: IndexArray, class_indices: IndexArray | None, n_folds: int
) -> list[Fold]:
    """Return each fold's test rows, and as training rows all that are independent of those.

    A class that has no independent row is trained on with its rows in the gap.
    """
    folds = []
    for index in range(n_folds):
        is_excluded = is_test = fold_indices == index
        if units.kind == "blocks":
            test_ids = np.unique(units.compute_unit_ids(n_folds)[is_test])
            is_excluded = units.find_dependent_rows(test_ids, n_folds)
            if class_indices is not None:
                is_excluded &= is_test | np.isin(class_indices, class_indices[~is_excluded])
        folds.append(Fold(np.flatnonzero(~is_excluded), np.flatnonzero(is_test)))
    return folds


def _count_test_rows(
    class_indices: IndexArray, fold_indices: IndexArray, n_folds: int
) -> IndexArray:
    """Return the number of test rows, of shape (n_classes, n_folds)."""
    flat_indices = (class_indices * n_folds + fold_indices)[fold_indices != _ALWAYS_TRAIN]
    n_classes = int(class_indices.max()) + 1
    return np.bincount(flat_indices, minlength=n_classes * n_folds).reshape(n_classes, n_folds)
