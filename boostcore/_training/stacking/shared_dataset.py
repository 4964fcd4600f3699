"""The training data of a voting or stacking ensemble, shared by all its estimators and folds.

boostcore's estimators receive a `Dataset`, which is binned once for each distinct binning
configuration. The bins depend only on X and the sample weights, so they leak nothing of y into a
test fold. All other estimators receive X as it was passed.
"""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import get_tags

from boostcore._data.config import BinningConfig
from boostcore._data.inputs.targets import (
    check_target,
    convert_to_floats,
    encode_labels,
    find_classes,
)
from boostcore._data.sources.dataset import BaseDataset
from boostcore._data.sources.raw_input import RawInput
from boostcore._training.external.groups import route_groups
from boostcore._training.fit_inputs import FitInputs, validate_inputs
from boostcore._training.stacking.class_weights import clone_with_class_indices
from boostcore._training.training_data import TrainingData
from boostcore._typing import IndexArray

type EstimatorInput = BaseDataset | RawInput
# The keyword arguments of one estimator's `fit`, such as `sample_weight`.
type FitKwargs = Mapping[str, Any]


class SharedDataset:
    """The validated arguments of `fit`.

    Unlike `TrainingData`, it retains the rows of weight zero and does not rescale the weights,
    because each estimator applies its own rules to them.

    Attributes
    ----------
    X : object
        As it was passed.
    y : ndarray of shape (n_rows,)
        Class indices, or float targets.
    weights : ndarray of shape (n_rows,) or None
    groups : ndarray of shape (n_rows,) or None
    classes : ndarray or None
        None in regression.
    """

    def __init__(self, inputs: FitInputs, *, is_classification: bool, n_jobs: int | None) -> None:
        validated = validate_inputs(inputs, keep_raw=not isinstance(inputs.X, BaseDataset))
        self.X = inputs.X
        self.weights = validated.weights
        groups = inputs.groups
        self.groups = None if groups is None else check_target(groups, len(validated.y), "groups")
        self.classes: NDArray[Any] | None = None
        self.y: NDArray[Any]
        if is_classification:
            self.classes = find_classes(validated.y, allow_single_class=True)
            self.y = encode_labels(validated.y, self.classes, "y").astype(int)
        else:
            self.y = convert_to_floats(validated.y, "The target y")
        self._input: EstimatorInput = validated.X if isinstance(validated.X, RawInput) else inputs.X
        self._n_jobs = n_jobs
        self._datasets_by_binning: dict[str, BaseDataset] = {}

    def is_readable_by(self, estimator: Any) -> bool:
        """Return False if X is a `Dataset`, and `estimator` cannot use its bins."""
        return isinstance(self._input, RawInput) or _get_binning(estimator) is not None

    def get_input(self, estimator: Any) -> EstimatorInput:
        """Return X in the form for `estimator`, and bin it on first use."""
        binning = _get_binning(estimator)
        if binning is None or isinstance(self._input, BaseDataset):
            return self._input
        # `categorical_features` can be a list or an array, which is not hashable.
        values = (binning.max_bins, binning.categorical_features)
        cache_key = repr([np.asarray(value).tolist() for value in values])
        if cache_key not in self._datasets_by_binning:
            self._datasets_by_binning[cache_key] = BaseDataset(
                self._input.data,
                None,
                self.weights,
                max_bins=binning.max_bins,
                categorical_features=binning.categorical_features,
                n_jobs=self._n_jobs,
            )
        return self._datasets_by_binning[cache_key]

    def prepare_estimator(self, estimator: Any, fit_kwargs: FitKwargs) -> tuple[Any, FitKwargs]:
        """Return a clone of `estimator` that suits `y`, and `fit_kwargs` with the groups added."""
        estimator = clone_with_class_indices(estimator, self.classes)
        return estimator, {**route_groups(estimator, self.groups), **fit_kwargs}

    def to_training_data(self, rows: IndexArray, estimators: Iterable[Any]) -> TrainingData[Any]:
        """Return unweighted `rows` for the functions that split data and detect duplicates.

        Those need binned rows, so this reuses the bins of the first estimator that has any.
        """
        inputs = map(self.get_input, estimators)
        source = next((item for item in inputs if isinstance(item, BaseDataset)), self._input)
        X: Any
        if isinstance(source, BaseDataset):
            X = source[rows]._to_binned_matrix()
        else:
            X = source.take_rows(rows)
        return TrainingData(
            X=X,
            targets=self.y[rows],
            input_row_indices=rows.astype(np.int32),
            n_input_rows=len(self.y),
        )


def _get_binning(estimator: Any) -> BinningConfig | None:
    if not hasattr(estimator, "_get_shareable_binning"):
        return None
    return estimator._get_shareable_binning()


def select_rows(
    estimator: Any, source: EstimatorInput, rows: IndexArray, train_rows: IndexArray
) -> Any:
    """Return `rows` of X; of a precomputed kernel or distance matrix, the `train_rows` columns."""
    if isinstance(source, BaseDataset):
        return source[rows]
    is_pairwise = hasattr(estimator, "__sklearn_tags__") and get_tags(estimator).input_tags.pairwise
    return source.take_rows(rows).select_columns(train_rows if is_pairwise else None).data


def fit_estimator(
    estimator: Any,
    source: EstimatorInput,
    y: NDArray[Any],
    fit_kwargs: FitKwargs,
    rows: IndexArray | None = None,
) -> Any:
    """Fit `estimator` on `rows`, or on all rows if it is None, and return it."""
    if rows is None:
        estimator.fit(source if isinstance(source, BaseDataset) else source.data, y, **fit_kwargs)
        return estimator
    subset_kwargs = {
        name: _take_rows_if_aligned(value, len(y), rows) for name, value in fit_kwargs.items()
    }
    estimator.fit(select_rows(estimator, source, rows, rows), y[rows], **subset_kwargs)
    return estimator


def _take_rows_if_aligned(value: Any, n_rows: int, rows: IndexArray) -> Any:
    """Subset an argument of `fit` that has one entry per row, and return any other unchanged."""
    if np.shape(value)[:1] != (n_rows,):
        return value
    return RawInput.from_input(value).take_rows(rows).data
