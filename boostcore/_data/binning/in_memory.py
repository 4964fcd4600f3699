"""Convert a `ColumnView` to a `BinnedMatrix`.

To "fit" bins is to infer the features and select their edges; to "apply" bins is to use those of an
existing matrix or model. Each task takes a group of columns through all steps (read, infer, encode,
find edges, map to bins), so only a few converted columns exist at any time.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from boostcore._data.binning.bin_edges import find_edges
from boostcore._data.binning.binned_matrix import BinEdges, BinnedMatrix, allocate_bins, count_bins
from boostcore._data.binning.column_groups import (
    create_thread_pool,
    map_column_groups,
    split_columns,
)
from boostcore._data.binning.kernels.bin_mapper import BinMapper, BinnedColumns, bin_sparse_entries
from boostcore._data.binning.kernels.column_reader import ColumnReader
from boostcore._data.binning.sparse_bins import SparseBins
from boostcore._data.config import BinningConfig, ExecutionConfig, resolve_max_bins
from boostcore._data.feature_schema.feature_info import EncodedColumn, FeatureInfo
from boostcore._data.feature_schema.schema import Schema, resolve_categorical_flags
from boostcore._data.inputs.column_view import ColumnView
from boostcore._data.inputs.weights import quantize_weights
from boostcore._runtime.progress import track_items
from boostcore._runtime.thread_pool import ThreadPool
from boostcore._thresholds.model import MIN_DENSE_COLUMN_ENTRIES, MIN_DENSE_COLUMN_FRACTION
from boostcore._thresholds.speed import SPARSE_BINNING_ENTRIES_PER_TASK
from boostcore._typing import BoolArray, FloatArray

# The progress bar counts two steps per column: finding its edges, and mapping its values.
_STEPS_PER_COLUMN = 2


def fit_bins(
    view: ColumnView,
    weights: FloatArray | None,
    binning: BinningConfig,
    execution: ExecutionConfig,
    schema: Schema | None = None,
) -> BinnedMatrix:
    """Fit bins to the rows of `view` that have a positive weight, and bin all rows.

    If `schema` is not None, its features are used and only the edges are fitted.
    """
    max_bins = resolve_max_bins(binning.max_bins)
    names = view.names or range(view.n_columns)
    fit_params = _FitParams(
        names=names,
        categorical_flags=resolve_categorical_flags(binning.categorical_features, names),
        row_mask=None if weights is None else weights > 0,
        quantized_weights=quantize_weights(weights),
        max_bins=max_bins,
        has_tail_bins=binning.has_tail_bins,
    )
    column_indices = schema.locate_features(view) if schema else list(range(view.n_columns))
    edges: list[BinEdges] = [None] * len(column_indices)
    return _BinningTask(view, column_indices, schema, edges, fit_params).run(execution)


def apply_bins(
    view: ColumnView, reference: BinnedMatrix, execution: ExecutionConfig, name: str = "X"
) -> BinnedMatrix:
    """Bin `view` with the features and edges of `reference`. `name` is for error messages."""
    column_indices = reference.schema.locate_features(view, name)
    return apply_bin_edges(view, column_indices, reference.schema, reference.edges, execution)


def apply_bin_edges(
    view: ColumnView,
    column_indices: list[int],
    schema: Schema,
    edges: Sequence[BinEdges],
    execution: ExecutionConfig,
) -> BinnedMatrix:
    """Bin column `column_indices[i]` of `view` as feature i of `schema`, with `edges[i]`."""
    return _BinningTask(view, column_indices, schema, list(edges), None).run(execution)


def bin_dense_columns(
    reader: ColumnReader, features: Sequence[FeatureInfo], edges: list[BinEdges]
) -> list[NDArray[Any]]:
    """Return the bins of `features`, whose encoded values are the first columns of `reader`."""
    n_bins = list(map(count_bins, features, edges, strict=True))
    bins = [allocate_bins(reader.n_rows, bin_count) for bin_count in n_bins]
    output_columns = BinnedColumns(bins, n_bins, [False] * len(bins), reader.n_rows)
    BinMapper(edges).fill_columns(reader, output_columns)
    return bins


@dataclass(frozen=True, slots=True, kw_only=True)
class _FitParams:
    """The inputs of feature inference and edge selection."""

    names: Sequence[Hashable]
    categorical_flags: list[bool | None]
    row_mask: BoolArray | None  # the rows with a positive weight; None means all
    quantized_weights: FloatArray | None
    max_bins: int
    has_tail_bins: bool


@dataclass(frozen=True, slots=True, kw_only=True)
class _SparseColumnSelection:
    """The features of a sparse table that stay sparse, and those that are converted to dense."""

    matrix: Any  # a CSC array with one column per feature
    sparse_features: list[int]
    dense_features: list[int]


class _BinningTask:
    """The state of binning one table.

    Features are inferred if `schema` is None, and `edges` is filled in if `fit_params` is not None.
    All lists are indexed by feature, and each element is written by only one thread.
    """

    _advance_progress: Callable[[int], None]  # set by `run`

    def __init__(
        self,
        view: ColumnView,
        column_indices: list[int],
        schema: Schema | None,
        edges: list[BinEdges],
        fit_params: _FitParams | None,
    ) -> None:
        self.view, self.column_indices, self.schema = view, column_indices, schema
        self.edges, self.fit_params = edges, fit_params
        # An element is None until that feature is inferred.
        self.features: list[Any] = list(schema.features) if schema else [None] * len(edges)
        self.bins: list[NDArray[Any] | None] = [None] * len(edges)

    def run(self, execution: ExecutionConfig) -> BinnedMatrix:
        view, n_features = self.view, len(self.features)
        selection = self._select_sparse_columns()
        n_steps = _STEPS_PER_COLUMN * n_features
        with (
            track_items(execution.verbose, n_steps, "step", "binning") as self._advance_progress,
            create_thread_pool(view, n_features, execution.n_jobs) as thread_pool,
        ):
            dense_features = selection.dense_features if selection else list(range(n_features))
            map_column_groups(view, dense_features, thread_pool, self._bin_dense_group)
            sparse_bins = self._bin_sparse_columns(selection, thread_pool) if selection else None
        schema = self.schema or Schema(tuple(self.features), view.names is not None)
        return BinnedMatrix(schema, self.edges, self.bins, view.n_rows, sparse_bins)

    def _bin_dense_group(self, group: list[int], nested_pool: ThreadPool) -> None:
        """Bin the features in `group` into dense arrays. The input table may be sparse."""
        view, fit_params = self.view, self.fit_params
        column_indices = [self.column_indices[i] for i in group]
        encoded_columns: list[EncodedColumn | None] = []
        for i, column_index in zip(group, column_indices, strict=True):
            column = view.get_column(column_index)
            if fit_params and self.features[i] is None:
                self.features[i] = FeatureInfo.from_column(
                    fit_params.names[i],
                    column,
                    fit_params.categorical_flags[i],
                    fit_params.row_mask,
                )
            is_read_from_csc = view.to_csc and self.features[i].is_raw_numeric
            encoded_columns.append(
                None if is_read_from_csc else self.features[i].encode_column(column)
            )
        reader = ColumnReader(encoded_columns, view.n_rows, nested_pool)
        if view.to_csc:
            matrix = view.to_csc()[:, column_indices]
            reader.set_sparse_columns(matrix, range(len(group)), view.implicit_value)
        self._fit_edges(group, reader)
        self._advance_progress(len(group))
        features = [self.features[i] for i in group]
        bins = bin_dense_columns(reader, features, [self.edges[i] for i in group])
        for i, column_bins in zip(group, bins, strict=True):
            self.bins[i] = column_bins
        self._advance_progress(len(group))

    def _fit_edges(self, group: list[int], reader: ColumnReader) -> None:
        """If fitting, find the edges of the non-categorical features in `group`.

        Column k of `reader` is feature `group[k]`.
        """
        if params := self.fit_params:
            columns = [k for k, i in enumerate(group) if not self.features[i].is_categorical]
            group_edges = find_edges(
                reader, columns, params.quantized_weights, params.max_bins, params.has_tail_bins
            )
            for k, edges in zip(columns, group_edges, strict=True):
                self.edges[group[k]] = edges

    def _select_sparse_columns(self) -> _SparseColumnSelection | None:
        """Select the numeric columns with few entries, and infer their features if necessary.

        Returns None for a dense table.
        """
        if self.view.to_csc is None:
            return None
        matrix = self.view.to_csc()
        if self.column_indices != list(range(matrix.shape[1])):
            matrix = matrix[:, self.column_indices]
        min_entries = max(MIN_DENSE_COLUMN_ENTRIES, self.view.n_rows * MIN_DENSE_COLUMN_FRACTION)
        is_sparse = np.diff(matrix.indptr) < min_entries
        if self.fit_params and self.schema is None:
            is_sparse &= ~np.array(self.fit_params.categorical_flags, bool)
            for i in np.flatnonzero(is_sparse).tolist():
                self.features[i] = FeatureInfo(self.fit_params.names[i])
        else:
            is_numeric = [
                feature.is_raw_numeric and not feature.is_category_code for feature in self.features
            ]
            is_sparse &= np.array(is_numeric, bool)
        return _SparseColumnSelection(
            matrix=matrix,
            sparse_features=np.flatnonzero(is_sparse).tolist(),
            dense_features=np.flatnonzero(~is_sparse).tolist(),
        )

    def _bin_sparse_columns(
        self, selection: _SparseColumnSelection, thread_pool: ThreadPool
    ) -> SparseBins:
        matrix = selection.matrix
        n_rows, n_features = matrix.shape
        entry_bins, default_bins = np.zeros(matrix.nnz, np.uint16), np.zeros(n_features, np.uint16)
        matrix_reader = ColumnReader([None] * n_features, n_rows)
        matrix_reader.set_sparse_columns(matrix, range(n_features), self.view.implicit_value)
        min_groups = matrix.nnz // SPARSE_BINNING_ENTRIES_PER_TASK + 1
        groups = split_columns(selection.sparse_features, min_groups, thread_pool.n_threads)

        def bin_group(group_index: int) -> None:
            group = groups[group_index]
            reader = matrix_reader.select_columns(group, ThreadPool(1, thread_pool))
            self._fit_edges(group, reader)
            edges = [self.edges[i] for i in group]
            entry_starts = matrix.indptr[group]
            default_bins[group] = bin_sparse_entries(reader, edges, entry_starts, entry_bins)
            self._advance_progress(_STEPS_PER_COLUMN * len(group))

        thread_pool.map_indices(bin_group, len(groups))
        # `astype` copies, so that `eliminate_zeros` does not modify the user's index arrays. It
        # removes the entries in a default bin, and those of the dense features, which are still 0.
        indices, indptr = matrix.indices.astype(np.int32), matrix.indptr.astype(np.int32)
        entries = type(matrix)((entry_bins, indices, indptr), matrix.shape)
        entries.eliminate_zeros()
        return SparseBins(entries, default_bins)
