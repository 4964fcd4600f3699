"""The general prediction path, which accepts every supported type of input.

`Predictor` finds the used features (those that some split tests) in the input, and divides the
rows into batches so that temporary memory does not grow with the input. The kernels then divide
each batch into cache-sized blocks, which threads bin and route through the trees.

Costs are rough estimates in nanoseconds. They only select thread counts and batch sizes.
"""

import time
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from boostcore._data.binning.binned_matrix import BinnedMatrix, count_bins
from boostcore._data.binning.kernels.bin_mapper import BinMapper, BinnedColumns
from boostcore._data.binning.kernels.column_reader import ColumnReader
from boostcore._data.derived.derived_feature import DerivedFeature, extend_schema
from boostcore._data.derived.feature_selection import FeatureSelection
from boostcore._data.feature_schema.schema import Schema
from boostcore._data.inputs.adapt_input import adapt_input
from boostcore._data.sources.dataset import BaseDataset
from boostcore._model.kernels.batch_prediction import predict_rows
from boostcore._model.kernels.ensemble_view import EnsembleView, find_used_features
from boostcore._model.kernels.tree_compiler import MAX_COMPILED_TREE_LEAVES, CompiledTrees
from boostcore._model.small_batch import SmallBatchPredictor
from boostcore._model.tree_arrays import TreeArrays
from boostcore._runtime.parallel_policy import resolve_n_threads
from boostcore._runtime.progress import track_items
from boostcore._runtime.thread_pool import ThreadPool
from boostcore._thresholds.speed import (
    COMPILED_TREE_NODES_PER_NS,
    COMPILED_TREE_NS_PER_ROW,
    LARGE_TREE_NS_PER_ROW,
    LINEAR_TREE_NS_PER_ROW,
    MAX_PREDICTION_BATCH_ROWS,
    MIN_PREDICTION_BATCH_ROWS,
    MIN_SMALL_BATCH_CAPACITY_ROWS,
    PREDICTION_BATCH_ELEMENTS,
    PREDICTION_BINNING_NS_PER_VALUE,
    PREDICTION_NS_PER_THREAD,
    PREDICTION_PROGRESS_BATCH_NS,
    SMALL_BATCH_NS_PER_SCORE,
)
from boostcore._typing import FloatArray, IndexArray


class BinsWithRawValues(NamedTuple):
    """The binned input of a model with linear leaves. Both have a column per used feature."""

    columns: BinnedColumns
    raw_reader: ColumnReader

    @property
    def n_rows(self) -> int:
        return self.columns.n_rows


type BinnedInput = BinnedColumns | BinsWithRawValues


class RowBatch(NamedTuple):
    """A contiguous range of the input's rows, restricted to the used features."""

    source: ColumnReader | BinnedInput  # raw values, or bins if the input is already binned
    first_source_row: int  # where the batch starts in `source`
    input_rows: slice  # where the batch lies in the input
    n_input_rows: int  # of the entire input

    @property
    def n_rows(self) -> int:
        return self.input_rows.stop - self.input_rows.start


class MedianTables(NamedTuple):
    """What the kernels need to take the weighted median of trees in place of their sum."""

    tree_weights: FloatArray  # integer-valued, so that their sums are exact
    sorted_leaf_values: FloatArray  # of all trees; every median is one of them


class Predictor:
    """Runs the prediction kernels for one sequence of trees.

    Threads may share an instance: each call allocates its own scratch memory.
    """

    def __init__(
        self,
        schema: Schema,
        trees: TreeArrays,
        n_outputs: int,
        derived_features: tuple[DerivedFeature, ...] = (),
    ) -> None:
        self._schema, self._tree_schema = schema, extend_schema(schema, derived_features)
        self._n_trees = len(trees)
        self._used_features = find_used_features(trees.nodes, len(trees.bin_edges))
        self._selection = FeatureSelection(schema, derived_features, self._used_features)
        self._used_edges = [trees.bin_edges[feature] for feature in self._used_features]
        mean_tree_nodes = len(trees.nodes) / max(len(trees), 1)
        self._cost_per_tree = (
            COMPILED_TREE_NS_PER_ROW + mean_tree_nodes / COMPILED_TREE_NODES_PER_NS
            if mean_tree_nodes < 2 * MAX_COMPILED_TREE_LEAVES
            else LARGE_TREE_NS_PER_ROW
        )
        self._linear_terms = trees.linear_terms
        if trees.linear_terms is not None:
            self._cost_per_tree += LINEAR_TREE_NS_PER_ROW
        features = self._selection.reader_schema.features[: len(self._used_features)]
        n_bins = list(map(count_bins, features, self._used_edges, strict=True))
        self.ensemble_view = EnsembleView(
            trees, n_outputs, self._used_features, BinMapper(self._used_edges), n_bins
        )

    @cached_property
    def _compiled_trees(self) -> CompiledTrees:
        # Threads that race here each compile a copy. Copies are equal, and read-only once built.
        return CompiledTrees(self.ensemble_view)

    def estimate_row_cost(self, tree_range: range) -> float:
        """Return the cost of binning one row and routing it through the trees; at least 1."""
        binning_cost = PREDICTION_BINNING_NS_PER_VALUE * len(self._selection.reader_features)
        return len(tree_range) * self._cost_per_tree + binning_cost + 1

    def create_small_batch_predictor(
        self, base: tuple[float, ...], divisor: int, classes: NDArray[Any] | None
    ) -> SmallBatchPredictor:
        """Return the predictor for inputs that are too small to use a second thread."""
        schema, selection = self._schema, self._selection
        row_cost = self.estimate_row_cost(range(self._n_trees))
        row_cost += SMALL_BATCH_NS_PER_SCORE * len(base)
        max_rows = max(int(2 * PREDICTION_NS_PER_THREAD / row_cost), MIN_SMALL_BATCH_CAPACITY_ROWS)
        # The reader's columns that are not derived, by their index in the reader.
        input_columns = {
            i: column
            for i, column in enumerate(selection.reader_features)
            if column < len(schema.features)
        }
        positional_features = selection.reader_schema.positional_schema.features
        accepts_arrays = all(positional_features[i].is_raw_numeric for i in input_columns)
        features = [schema.features[column] for column in input_columns.values()]
        unused_names = None
        if schema.has_names and not any(feature.needs_conversion for feature in features):
            all_names = {feature.name for feature in schema.features}
            unused_names = list(all_names - {feature.name for feature in features})
        return SmallBatchPredictor(
            self._compiled_trees,
            base,
            divisor,
            classes,
            max_rows=max_rows,
            n_array_columns=len(schema.features) if accepts_arrays else 0,
            unused_names=unused_names,
            inputs=[
                (i, column, info.name, None if info.categories is None else info.category_indices)
                for (i, column), info in zip(input_columns.items(), features, strict=True)
            ],
            n_reader_columns=len(selection.reader_features),
            compiled_expressions=selection.compiled_expressions,
        )

    def map_batches(
        self,
        X: Any,
        process_batch: Callable[[RowBatch, ThreadPool], NDArray[Any]],
        elements_per_row: int,
        row_cost: float,
        n_jobs: int | None,
        verbose: int | str = 0,
    ) -> NDArray[Any]:
        """Call `process_batch` on the batches of `X` in order, and concatenate its results.

        `elements_per_row` is the number of temporary values that `process_batch` allocates for a
        row, and sets the batch size. `row_cost` sets the thread count. `verbose` controls the
        progress bar of SHAP values.
        """
        if verbose:
            # Shrink the batches so that the bar advances regularly, but keep enough rows in a
            # batch for every thread.
            min_batch_rows = MIN_PREDICTION_BATCH_ROWS * resolve_n_threads(n_jobs, row_cost)
            progress_elements_per_row = min(
                int(row_cost * PREDICTION_BATCH_ELEMENTS / PREDICTION_PROGRESS_BATCH_NS),
                PREDICTION_BATCH_ELEMENTS // min_batch_rows,
            )
            elements_per_row = max(elements_per_row, progress_elements_per_row)
        batches = self._iter_batches(X, elements_per_row, n_jobs)
        batch, start_time = next(batches), time.monotonic()
        n_rows = batch.n_input_rows
        n_threads = resolve_n_threads(n_jobs, n_rows * row_cost / PREDICTION_NS_PER_THREAD)
        with ThreadPool(n_threads) as thread_pool:
            first_result = process_batch(batch, thread_pool)
            if batch.n_rows == n_rows:
                return first_result
            result = np.empty((n_rows, *first_result.shape[1:]), first_result.dtype)
            result[batch.input_rows] = first_result
            del first_result
            with track_items(verbose, n_rows, "row", "explaining", start_time) as advance_progress:
                advance_progress(batch.n_rows)
                for batch in batches:
                    result[batch.input_rows] = process_batch(batch, thread_pool)
                    advance_progress(batch.n_rows)
        return result

    def predict_batch(
        self,
        batch: RowBatch,
        tree_range: range,
        out: NDArray[Any],
        thread_pool: ThreadPool,
        median_tables: MedianTables | None = None,
    ) -> None:
        """Add leaf values to a float64 `out`, or write leaf indices to an int32 `out`.

        With `median_tables`, whose weights must be those of `tree_range`, write the weighted
        median of the leaf values instead.
        """
        predict_rows(
            self._compiled_trees,
            batch.source,
            batch.first_source_row,
            tree_range,
            out,
            thread_pool,
            median_tables,
        )

    def bin_input(
        self, X: Any, n_jobs: int | None, row_indices: IndexArray | None = None
    ) -> BinnedInput:
        """Return the bins of the used features for all rows, for reuse by `add_tree_values`.

        `row_indices` selects rows, and applies only to a Dataset or a `BinnedMatrix`. Such an
        input must have the columns of the derived features, as in training.
        """
        if not isinstance(X, BaseDataset | BinnedMatrix):
            view = adapt_input(X, implicit_value=self._schema.implicit_value)
            columns = self._selection.bin_features(
                view, self._used_edges, n_jobs
            ).to_binned_columns()
            if self._linear_terms is None:
                return columns
            return BinsWithRawValues(columns, self._selection.create_reader(view))
        matrix = X if isinstance(X, BinnedMatrix) else X._to_binned_matrix()
        if self._linear_terms is not None and matrix.raw_values is None:
            raise ValueError(
                "X is a Dataset, which stores only bins, but this model has linear leaves, which "
                "read raw values. Pass the raw table."
            )
        rebinned = None
        if matrix.schema != self._tree_schema and self._selection.compiled_expressions:
            raise ValueError(
                "X is a Dataset, which stores only bins, but this model computes derived features "
                "from raw values. Pass the raw table."
            )
        if matrix.schema in (self._schema, self._tree_schema):
            rebinned = matrix.select_columns(self._used_features).rebin(self._used_edges)
        if rebinned is None:
            raise ValueError(
                "This Dataset is binned differently from the training data. Pass the raw table, "
                "or build the Dataset with reference= set to the training Dataset."
            )
        if row_indices is not None:
            rebinned = rebinned.take_rows(row_indices)
        if self._linear_terms is None or (raw_values := matrix.raw_values) is None:
            return rebinned.to_binned_columns()
        raw_values = raw_values if row_indices is None else raw_values.take_rows(row_indices)
        assert np.isin(self._linear_terms.terms["feature"], raw_values.features).all()
        raw_reader = raw_values.create_reader(self._used_features)
        return BinsWithRawValues(rebinned.to_binned_columns(), raw_reader)

    def add_tree_values(
        self, columns: BinnedInput, tree_range: range, scores: FloatArray, n_jobs: int | None
    ) -> None:
        """Add the trees' leaf values to `scores`, of shape (n_rows, n_outputs)."""
        cost = len(scores) * len(tree_range) * (self._cost_per_tree + 1)
        with ThreadPool(resolve_n_threads(n_jobs, cost / PREDICTION_NS_PER_THREAD)) as thread_pool:
            predict_rows(self._compiled_trees, columns, 0, tree_range, scores, thread_pool)

    def _iter_batches(
        self, X: Any, elements_per_row: int, n_jobs: int | None
    ) -> Iterator[RowBatch]:
        source: ColumnReader | BinnedInput
        implicit_value = self._schema.implicit_value
        if isinstance(X, BaseDataset | BinnedMatrix):
            source = self.bin_input(X, n_jobs)
        elif (view := adapt_input(X, implicit_value=implicit_value)).slice_rows is None:
            source = self._selection.create_reader(view)
        else:
            # Creating a reader may copy every used dense column, so each batch gets its own.
            elements_per_row += 0 if view.to_csc else len(self._selection.reader_features)
            for rows in _split_rows(view.n_rows, elements_per_row):
                is_only_batch = rows.stop - rows.start == view.n_rows
                batch_view = view if is_only_batch else view.slice_rows(rows)
                yield RowBatch(self._selection.create_reader(batch_view), 0, rows, view.n_rows)
            return
        for rows in _split_rows(source.n_rows, elements_per_row):
            yield RowBatch(source, rows.start, rows, source.n_rows)


def _split_rows(n_rows: int, elements_per_row: int) -> list[slice]:
    """Return the row range of each batch."""
    batch_rows = PREDICTION_BATCH_ELEMENTS // max(elements_per_row, 1)
    batch_rows = min(max(batch_rows, MIN_PREDICTION_BATCH_ROWS), MAX_PREDICTION_BATCH_ROWS)
    return [slice(start, min(start + batch_rows, n_rows)) for start in range(0, n_rows, batch_rows)]
