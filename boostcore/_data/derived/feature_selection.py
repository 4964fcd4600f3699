"""`FeatureSelection`: reads some tree features, which may be derived, from the user's table."""

from collections.abc import Sequence

import numpy as np

from boostcore._data.binning.binned_matrix import BinEdges, BinnedMatrix
from boostcore._data.binning.in_memory import apply_bin_edges, bin_dense_columns
from boostcore._data.binning.kernels.column_reader import ColumnReader
from boostcore._data.config import ExecutionConfig
from boostcore._data.derived.derived_feature import DerivedFeature, extend_schema
from boostcore._data.derived.evaluation import CompiledExpressions, DerivedReader, read_columns
from boostcore._data.feature_schema.feature_info import EncodedColumn
from boostcore._data.feature_schema.schema import Schema
from boostcore._data.inputs.column_view import ColumnView
from boostcore._typing import FloatArray


class FeatureSelection:
    """The layout of a `ColumnReader` for the tree features at the indices `features`.

    Immutable, so threads can share it.

    Attributes
    ----------
    reader_features : list of int
        The tree feature of each column of a reader: `features`, and then the other columns that
        the derived ones among them read.
    reader_schema : Schema
        The schema of `reader_features`.
    compiled_expressions : CompiledExpressions or None
        None if no selected feature is derived.
    """

    def __init__(
        self, schema: Schema, derived_features: Sequence[DerivedFeature], features: list[int]
    ) -> None:
        self._schema, self._derived_features = schema, derived_features
        self._n_selected = len(features)
        n_columns = len(schema.features)
        selected_derived = {i: derived_features[i - n_columns] for i in features if i >= n_columns}
        self.reader_features, self.compiled_expressions = features, None
        if selected_derived:
            operands = {i for feature in selected_derived.values() for i in feature.columns}
            self.reader_features = features + sorted(operands.difference(features))
            columns = [selected_derived.get(i, i) for i in self.reader_features]
            self.compiled_expressions = CompiledExpressions(columns)
        tree_schema = extend_schema(schema, derived_features)
        self.reader_schema = tree_schema.select_features(self.reader_features)

    def create_reader(self, view: ColumnView) -> ColumnReader:
        """Return the reader of `reader_features` from the user's table `view`."""
        column_indices, schema = self._locate_columns(view)
        columns: list[EncodedColumn | None] = []
        for feature, column_index in zip(schema.features, column_indices, strict=True):
            if column_index < 0:
                columns.append((np.broadcast_to(np.nan, view.n_rows), None))  # never read
            elif view.to_csc and feature.is_raw_numeric:
                columns.append(None)  # read directly from the sparse matrix
            else:
                columns.append(feature.encode_column(view.get_column(column_index)))
        if self.compiled_expressions is None:
            reader = ColumnReader(columns, view.n_rows)
        else:
            reader = DerivedReader(columns, view.n_rows)
            reader.compiled_expressions = self.compiled_expressions
        if view.to_csc:
            reader.set_sparse_columns(view.to_csc(), column_indices, view.implicit_value)
        return reader

    def read_values(self, view: ColumnView) -> FloatArray:
        """Return the encoded values of the selected features, with shape (n_features, n_rows)."""
        return read_columns(self.create_reader(view), range(self._n_selected))

    def bin_features(
        self, view: ColumnView, edges: list[BinEdges], n_jobs: int | None
    ) -> BinnedMatrix:
        """Bin the first `len(edges)` selected features, of which the derived ones must be last."""
        column_indices, schema = self._locate_columns(view)
        n_plain = sum(index >= 0 for index in column_indices[: len(edges)])
        matrix = apply_bin_edges(
            view,
            column_indices[:n_plain],
            schema.select_features(range(n_plain)),
            edges[:n_plain],
            ExecutionConfig(n_jobs=n_jobs),
        )
        if n_plain == len(edges):
            return matrix
        derived_indices = self.reader_features[n_plain : len(edges)]
        derived_selection = FeatureSelection(self._schema, self._derived_features, derived_indices)
        reader = derived_selection.create_reader(view)
        features = schema.features[n_plain : len(edges)]
        bins = bin_dense_columns(reader, features, edges[n_plain:])
        return matrix.append_columns(features, edges[n_plain:], bins)

    def _locate_columns(self, view: ColumnView) -> tuple[list[int], Schema]:
        """Return each reader column's index in `view` (-1 if derived), and the encoding schema."""
        indices = self._schema.locate_features(view)
        schema = self.reader_schema.positional_schema if view.names is None else self.reader_schema
        return [indices[i] if i < len(indices) else -1 for i in self.reader_features], schema
