"""Choose the rows on which a layer's estimators are trained, and those that they predict."""

import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.model_selection import GroupShuffleSplit, PredefinedSplit

from boostcore._training.stacking.shared_dataset import SharedDataset
from boostcore._training.validation.cv_splitter import is_fold_count, make_cv_folds
from boostcore._training.validation.duplicates import find_input_duplicates
from boostcore._training.validation.holdout import split_holdout
from boostcore._training.validation.kfold import Fold
from boostcore._typing import IndexArray


def make_stack_folds(
    cv: Any,
    holdout_fraction: float | None,
    dataset: SharedDataset,
    estimators: Iterable[Any],
    groups: NDArray[Any] | None,
    seed: int,
) -> list[Fold]:
    """Return one fold that tests `holdout_fraction` of the rows or, without it, the folds of `cv`.

    The user's own splitter or splits apply to all rows. A holdout or a number of folds omits the
    rows of weight zero, and keeps each group, or else each set of duplicate rows, on one side.
    """
    stratify = dataset.classes is not None
    if not holdout_fraction and not is_fold_count(cv):
        return make_cv_folds(cv, dataset.X, dataset.y, groups, stratify)
    rows = np.arange(len(dataset.y)) if dataset.weights is None else np.flatnonzero(dataset.weights)
    if holdout_fraction and groups is None:
        data = dataset.to_training_data(rows, estimators)
        sides = split_holdout(data, holdout_fraction, seed, stratify, "Set holdout=None.")
        return [Fold(*(np.asarray(side.input_row_indices, np.intp) for side in sides))]

    # These folds index `rows`. The splitters read only the length of X, so y replaces it.
    y, groups = dataset.y[rows], None if groups is None else groups[rows]
    if holdout_fraction:
        splitter = GroupShuffleSplit(1, test_size=holdout_fraction, random_state=seed % 2**32)
        folds = [Fold(*next(splitter.split(y, y, groups)))]
    else:
        duplicate_groups = None
        if groups is None:
            first_rows = find_input_duplicates(
                dataset.to_training_data(rows, estimators), dataset.X
            )
            duplicate_groups = np.searchsorted(rows, first_rows[rows])
        with warnings.catch_warnings():
            # `StackMethod` handles a class that is missing from a fold.
            warnings.filterwarnings("ignore", "The least populated class")
            folds = make_cv_folds(cv, y, y, groups, stratify, duplicate_groups)
    return [Fold(rows[train], rows[test]) for train, test in folds]


def make_next_layer_cv(cv: Any, folds: list[Fold] | None, rows: IndexArray) -> Any:
    """Return the `cv` parameter of the next layer, which is trained on the ascending `rows`.

    `folds` are this layer's cross-validation folds, or None after a holdout split. The next layer
    reuses them, so a test fold is held out in every layer. Explicit splits are returned as plain
    tuples, because the nested stack's pickle contains them.
    """
    splits: Iterable[tuple[Any, Any]]
    if folds is not None:
        splits = folds
    elif isinstance(cv, PredefinedSplit):
        splits = cv.split()
    elif is_fold_count(cv) or hasattr(cv, "split"):
        return cv
    else:
        splits = cv

    def remap_indices(indices: Any) -> IndexArray:
        indices = np.asarray(indices)
        return np.searchsorted(rows, indices[np.isin(indices, rows)])

    return [(remap_indices(train), remap_indices(test)) for train, test in splits]
