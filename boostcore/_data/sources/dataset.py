"""`BaseDataset`: a binned table with its targets and weights, which many fits can reuse.

The public `boostcore.Dataset` subclasses it to add file input and output, which are in a higher
layer. The engine depends only on this class.
"""

import copy
from collections.abc import Hashable
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from boostcore._data.binning.binned_matrix import BinnedMatrix
from boostcore._data.binning.in_memory import apply_bins, fit_bins
from boostcore._data.binning.sparse_bins import SparseBins
from boostcore._data.config import BinningConfig, ExecutionConfig, resolve_max_bins
from boostcore._data.feature_schema.schema import Schema, resolve_categorical_flags
from boostcore._data.inputs.adapt_input import adapt_input
from boostcore._data.inputs.targets import check_target, get_target_name
from boostcore._data.inputs.weights import check_weights, scale_to_counts
from boostcore._pickle_migration import STATE_VERSION, upgrade_state
from boostcore._typing import FloatArray, IndexArray

# The instance attributes that have explicit keys in the pickle state.
_STATE_ATTRIBUTES = ("_matrix", "max_bins", "_y", "_sample_weight", "target_name", "_row_indices")


class DatasetState(NamedTuple):
    """The contents of a Dataset, as read from batches or exchanged with a dataset file."""

    matrix: BinnedMatrix
    max_bins: int
    y: NDArray[Any] | None
    sample_weight: FloatArray | None
    target_name: Hashable | None


def resolve_dataset_max_bins(binning: BinningConfig, reference: Any) -> int:
    """Return the `max_bins` of a new Dataset, after checking `binning` against any `reference`."""
    if reference is None:
        return resolve_max_bins(binning.max_bins)
    if not isinstance(reference, BaseDataset):
        raise TypeError(f"reference must be a Dataset, not a {type(reference).__name__}.")
    reference._check_binning_config(binning)
    return reference.max_bins


class BaseDataset:
    """The in-memory part of `boostcore.Dataset`, which documents the parameters and attributes.

    A view (`dataset[rows]`) shares the matrix, targets and weights of its parent, and differs only
    in `_row_indices`.
    """

    def __init__(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        max_bins: int | str = "auto",
        categorical_features: Any = "from_dtype",
        reference: BaseDataset | None = None,
        n_jobs: int | None = None,
        verbose: int | str = "auto",
    ) -> None:
        binning = BinningConfig(max_bins=max_bins, categorical_features=categorical_features)
        execution = ExecutionConfig(n_jobs=n_jobs, verbose=verbose)
        view = adapt_input(X)
        weights = check_weights(sample_weight, view.n_rows)
        targets = (
            None if y is None else check_target(y, view.n_rows, allow_multi_output=True).copy()
        )
        max_bins = resolve_dataset_max_bins(binning, reference)
        if reference is None:
            scaled_weights = None if weights is None else scale_to_counts(weights)
            matrix = fit_bins(view, scaled_weights, binning, execution)
        else:
            matrix = apply_bins(view, reference._matrix, execution)
        weights = None if weights is None else weights.copy()
        self._set_state(DatasetState(matrix, max_bins, targets, weights, get_target_name(y)))

    @classmethod
    def _from_state(cls, state: DatasetState) -> Self:
        dataset = cls.__new__(cls)
        dataset._set_state(state)
        return dataset

    def _set_state(self, state: DatasetState) -> None:
        self._matrix, self.max_bins, self._y, self._sample_weight, self.target_name = state
        self._row_indices: IndexArray | None = None  # the rows of a view; None means all rows

    @property
    def shape(self) -> tuple[int, int]:
        """The number of rows and the number of features."""
        n_rows = self._matrix.n_rows if self._row_indices is None else len(self._row_indices)
        return n_rows, self._matrix.n_columns

    @property
    def y(self) -> NDArray[Any] | None:
        """The target of each row, or None if the Dataset was built without `y`."""
        return self._select_view_rows(self._y)

    @property
    def sample_weight(self) -> FloatArray | None:
        """The weight of each row, or None if the Dataset was built without `sample_weight`."""
        return self._select_view_rows(self._sample_weight)

    def _select_view_rows(self, values: NDArray[Any] | None) -> NDArray[Any] | None:
        return values if values is None or self._row_indices is None else values[self._row_indices]

    def __array__(self, *args: Any, **kwargs: Any) -> NDArray[Any]:
        raise TypeError("A Dataset stores only bins, so it cannot be used as an array of values.")

    def __len__(self) -> int:
        return self.shape[0]

    def __repr__(self) -> str:
        return f"Dataset({len(self)} rows, {self.shape[1]} features, max_bins={self.max_bins})"

    def __getitem__(self, rows: Any) -> Self:
        """Return a view of some rows, without copying the bins.

        Parameters
        ----------
        rows : slice, array of int or array of bool
            The rows to select.

        Returns
        -------
        Dataset
        """
        # scikit-learn selects rows with `X[rows, ...]` or `X[rows, :]`.
        if isinstance(rows, tuple) and len(rows) == 2 and rows[1] in (Ellipsis, slice(None)):
            rows = rows[0]
        row_indices = np.arange(len(self)) if self._row_indices is None else self._row_indices
        view = copy.copy(self)
        view._row_indices = row_indices[rows]
        if view._row_indices.ndim != 1:
            raise TypeError("Index a Dataset by a slice, a list of rows or a mask.")
        return view

    def __copy__(self) -> Self:
        # The default implementation would rebuild the schema through the pickle state.
        clone = type(self).__new__(type(self))
        vars(clone).update(vars(self))
        return clone

    def __getstate__(self) -> dict[str, Any]:
        matrix, sparse_state = self._matrix, None
        if matrix.sparse_bins:
            sparse_state = {
                "data": matrix.sparse_bins.entries.data,
                "indices": matrix.sparse_bins.entries.indices,
                "indptr": matrix.sparse_bins.entries.indptr,
                "default_bins": matrix.sparse_bins.default_bins,
            }
        return {
            "state_version": STATE_VERSION,
            "schema": matrix.schema.to_state(),
            "edges": matrix.edges,
            "bins": matrix.bins,
            "n_rows": matrix.n_rows,
            "sparse_bins": sparse_state,
            "max_bins": self.max_bins,
            "y": self._y,
            "sample_weight": self._sample_weight,
            "target_name": self.target_name,
            "row_indices": self._row_indices,
            # Those that the user or a subclass has added.
            "attributes": {
                name: value for name, value in vars(self).items() if name not in _STATE_ATTRIBUTES
            },
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = upgrade_state(self, state)
        n_rows, bins, sparse_bins = state["n_rows"], state["bins"], None
        if sparse_state := state["sparse_bins"]:
            from scipy.sparse import csc_array

            buffers = (sparse_state["data"], sparse_state["indices"], sparse_state["indptr"])
            entries = csc_array(buffers, (n_rows, len(bins)))
            sparse_bins = SparseBins(entries, sparse_state["default_bins"])
        schema = Schema.from_state(state["schema"])
        matrix = BinnedMatrix(schema, state["edges"], bins, n_rows, sparse_bins)
        self._set_state(
            DatasetState(
                matrix, state["max_bins"], state["y"], state["sample_weight"], state["target_name"]
            )
        )
        self._row_indices = state["row_indices"]
        vars(self).update(state.get("attributes", {}))

    def _to_binned_matrix(self) -> BinnedMatrix:
        """Return the bins of the rows. For a view, this copies them."""
        if len(self) == 0:
            raise ValueError("The Dataset has 0 rows while a minimum of 1 is required.")
        if self._row_indices is None:
            return self._matrix
        return self._matrix.take_rows(self._row_indices)

    def _check_binning_config(self, binning: BinningConfig) -> None:
        """Raise ValueError if a non-default value in `binning` contradicts the existing bins."""
        if binning.max_bins != "auto" and resolve_max_bins(binning.max_bins) != self.max_bins:
            raise ValueError(
                f"max_bins is {binning.max_bins}, but the Dataset has {self.max_bins}."
            )
        features = self._matrix.schema.features
        names = [feature.name for feature in features]
        flags = resolve_categorical_flags(binning.categorical_features, names)
        for feature, flag in zip(features, flags, strict=True):
            if flag is not None and feature.conflicts_with_flag(flag):
                raise ValueError(
                    f"categorical_features contradicts the Dataset on column {feature.name!r}."
                )
