"""Convert a scikit-learn `cv` argument to folds, for `cross_validate` and stacking.

A splitter or a list of splits is used as it is. For a number of folds, `plan_cv_folds` examines the
data, as the planner of early stopping does.
"""

import math
import warnings
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.model_selection import GroupKFold, StratifiedGroupKFold, check_cv

from boostcore._thresholds.model import FOLD_BALANCE_Z_SCORE, ORDER_TEST_SAMPLE_ROWS
from boostcore._training.training_data import TrainingData
from boostcore._training.validation.kfold import Fold, assign_folds, build_folds
from boostcore._training.validation.row_sample import gather_row_sample, rank_targets, select_evenly
from boostcore._training.validation.row_units import RowUnits, bin_if_table, find_row_units

USER_CV_DESCRIPTION = "the splits of cv"


def is_fold_count(cv: Any) -> bool:
    """Return whether `cv` is None or an integer, and so does not specify the splits itself."""
    return cv is None or isinstance(cv, int | np.integer)


def plan_cv_folds(
    cv: int | None,
    data: TrainingData[Any],
    stratify: bool,
    seed: int,
    *,
    detects_order: bool = True,
) -> tuple[list[Fold], str]:
    """Return `cv` folds of single-process `data` that test every row, and their description.

    They are scikit-learn's unshuffled folds wherever the row order makes those as good as random.
    """
    data, y = bin_if_table(data), data.targets
    splitter, units = check_cv(cv, y, classifier=stratify), find_row_units(data, detects_order)
    n_folds, groups = splitter.n_splits, data.metadata.split_groups
    if groups is not None:
        splitter = (StratifiedGroupKFold if stratify else GroupKFold)(n_folds)
    with warnings.catch_warnings():
        # The callers handle a class that is missing from a fold.
        warnings.filterwarnings("ignore", "The least populated class")
        folds = make_cv_folds(splitter, y, y, groups, stratify)
    if groups is None and (
        units.kind in ("duplicates", "blocks") or not _are_balanced(folds, data)
    ):
        class_indices = y.astype(np.intp) if stratify else None
        if class_indices is not None and units.kind == "duplicates":
            units = _separate_rare_classes(units, class_indices, n_folds)
        fold_indices = assign_folds(units.compute_unit_ids(n_folds), class_indices, n_folds, seed)
        folds = build_folds(units, fold_indices, class_indices, n_folds)
        if not all(len(fold.test) and len(fold.train) for fold in folds):
            raise ValueError(
                f"cv={n_folds} requires more independent rows than X has, as its folds are "
                f"{units.format_description()}. Lower cv, or pass a splitter."
            )
    return folds, f"{n_folds}-fold cross-validation on {units.format_description()}"


def _are_balanced(folds: list[Fold], data: TrainingData[Any]) -> bool:
    """Return whether the folds differ only by chance in the mean of each column and target."""
    n_rows = len(data.targets)
    sample = gather_row_sample(data, select_evenly(n_rows, ORDER_TEST_SAMPLE_ROWS))
    fold_indices = np.empty(n_rows, np.intp)
    for index, fold in enumerate(folds):
        fold_indices[fold.test] = index
    fold_indices = fold_indices[sample.global_indices]
    # Centered values, times the sample size so that they are integers.
    values = np.vstack([sample.bins, rank_targets(sample.targets)])
    values = values * len(fold_indices) - values.sum(axis=1, keepdims=True)
    variances = np.square(values.astype(float)).cumsum(axis=1)[:, -1] / len(fold_indices)
    # Divided by the variance, this sum is chi-squared distributed for random folds.
    between_fold_sums = np.zeros(len(values))
    for index in np.unique(fold_indices).tolist():
        fold_values = values[:, fold_indices == index]
        sums = fold_values.sum(axis=1).astype(float)
        between_fold_sums += sums * sums / fold_values.shape[1]
    limit = len(folds) + FOLD_BALANCE_Z_SCORE * math.sqrt(2 * len(folds))
    return bool((between_fold_sums <= limit * variances).all())


def _separate_rare_classes(units: RowUnits, class_indices: NDArray[Any], n_folds: int) -> RowUnits:
    """Split the duplicates of a class with fewer distinct rows than folds, so all folds have it."""
    rows = np.arange(len(class_indices))
    is_rare_class = np.bincount(class_indices, units.keys == rows)[class_indices] < n_folds
    return replace(units, keys=np.where(is_rare_class, rows, units.keys))


def make_cv_folds(cv: Any, X: Any, y: NDArray[Any], groups: Any, stratify: bool) -> list[Fold]:
    """Return the folds of a splitter or a list of splits, without those that have an empty side.

    A split that has a row or one of `groups` on both sides raises ValueError.
    """
    splitter = check_cv(cv, y, classifier=stratify)
    # Indexing also converts the boolean masks and negative indices of a user's splits.
    rows = np.arange(len(y))
    folds = [Fold(rows[train], rows[test]) for train, test in splitter.split(X, y, groups)]
    for index, fold in enumerate(folds):
        if np.isin(fold.test, fold.train, kind="table").any():
            raise ValueError(f"Split {index} of cv tests on rows that it also trains on.")
        if groups is not None and np.isin(groups[fold.test], groups[fold.train]).any():
            raise ValueError(
                f"Split {index} of cv has rows of one group on both sides. Use a splitter that "
                "keeps groups together, such as GroupKFold."
            )
    folds = [fold for fold in folds if len(fold.train) and len(fold.test)]
    if not folds:
        raise ValueError(
            "cv yields no split with both training and test rows. Stacking with many layers "
            "requires more splits, or holdout."
        )
    return folds
