"""The file of a `Dataset`, which docs/development/file-formats.md specifies.

It holds the bins of all rows, and the targets and weights. Its arrays are aligned, so that training
can read the bins from a memory mapping. The arrays "listed/*" hold the sparse columns: a CSC
matrix, and in "listed/common" each column's default bin.
"""

from dataclasses import replace
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from boostcore._data.binning.binned_matrix import BinnedMatrix, allocate_bins, count_bins
from boostcore._data.binning.sparse_bins import SparseBins
from boostcore._data.config import resolve_max_bins
from boostcore._data.inputs.adapt_input import adapt_input
from boostcore._data.inputs.column_view import check_shape
from boostcore._data.inputs.targets import check_target
from boostcore._data.inputs.weights import check_weights
from boostcore._data.sources.dataset import DatasetState
from boostcore._io.model_validation import check_columns, require
from boostcore._io.native.container import ByteArray, ContainerFormat, EntryBytes, FileHeader
from boostcore._io.native.schema_codec import (
    JSON_LABEL_KINDS,
    decode_bin_edges,
    decode_label_array,
    decode_schema,
    encode_bin_edges,
    encode_label_array,
    encode_schema,
)
from boostcore._typing import FilePath

_DATASET_FORMAT = ContainerFormat(name="dataset", version=1, aligns_arrays=True)


def write_dataset(state: DatasetState, file: IO[bytes]) -> None:
    """Write a dataset to a seekable binary file."""
    matrix = state.matrix
    arrays = encode_bin_edges(matrix.edges)
    arrays |= {f"bins/{feature}": bins for feature, bins in matrix.dense_bins.items()}
    if sparse_bins := matrix.sparse_bins:
        arrays["listed/common"] = sparse_bins.default_bins
        arrays["listed/data"] = np.require(sparse_bins.entries.data, "u2")
        arrays["listed/indices"] = np.require(sparse_bins.entries.indices, "i4")
        arrays["listed/indptr"] = np.require(sparse_bins.entries.indptr, "i4")
    if state.sample_weight is not None:
        arrays["weights"] = state.sample_weight
    labels = None if state.y is None else state.y.ravel()
    if labels is not None and labels.dtype.kind in JSON_LABEL_KINDS:
        # The header lists each distinct label once, and "codes" holds every row's index into it.
        row_labels = labels.tolist()
        codes_by_label = {label: code for code, label in enumerate(dict.fromkeys(row_labels))}
        arrays["codes"] = np.fromiter(map(codes_by_label.__getitem__, row_labels), "u4")
        labels = np.fromiter(codes_by_label, object)
    label_header, label_arrays = encode_label_array(labels)
    header = {
        **encode_schema(replace(matrix.schema, target_name=state.target_name)),
        "n_rows": matrix.n_rows,
        "max_bins": state.max_bins,
        **label_header,
    }
    _DATASET_FORMAT.write(file, header, arrays | label_arrays)


def read_dataset(path: FilePath, mmap: bool) -> DatasetState:
    """Return the validated content of a dataset file, as views of a memory mapping if `mmap`."""
    with open(path, "rb") as file:
        return _DATASET_FORMAT.read(file, str(path), _decode_dataset, mmap)


def _decode_dataset(header: FileHeader, entries: EntryBytes) -> DatasetState:
    matrix = _decode_matrix(header, entries)
    y = decode_label_array(header, entries)
    if y is not None:
        if y.dtype == object:
            y = y[entries["codes"].view("u4")]
        y = check_target(y.reshape(matrix.n_rows, -1), matrix.n_rows, allow_multi_output=True)
    sample_weight = None
    if "weights" in entries:
        sample_weight = check_weights(entries["weights"].view("f8"), matrix.n_rows)
    max_bins = resolve_max_bins(header["max_bins"])
    return DatasetState(matrix, max_bins, y, sample_weight, matrix.schema.target_name)


def _decode_matrix(header: FileHeader, entries: EntryBytes) -> BinnedMatrix:
    bin_edges = decode_bin_edges(entries)
    schema = decode_schema(header, len(bin_edges))
    check_columns(schema.features, bin_edges)
    is_imported_schema = schema.implicit_is_missing or any(
        feature.is_category_code or feature.missing_value is not None for feature in schema.features
    )
    require(not is_imported_schema, "its schema has settings that only imported models may have")
    n_rows = header["n_rows"]
    require(type(n_rows) is int and n_rows > 0, "its n_rows is not a positive integer")
    check_shape((n_rows, len(bin_edges)), "its table")
    bins = [
        _decode_dense_column(entries.get(f"bins/{feature}"), n_rows, n_bins)
        for feature, n_bins in enumerate(map(count_bins, schema.features, bin_edges, strict=True))
    ]
    matrix = BinnedMatrix(schema, bin_edges, bins, n_rows)
    if len(matrix.dense_bins) < len(bins):
        matrix = replace(matrix, sparse_bins=_decode_sparse_columns(entries, matrix))
    return matrix


def _decode_dense_column(data: ByteArray | None, n_rows: int, n_bins: int) -> NDArray[Any] | None:
    if data is None:  # the column is sparse
        return None
    bins = data.view(allocate_bins(0, n_bins).dtype)
    require(len(bins) == n_rows and bins.max() < n_bins, "a dense column's bins are invalid")
    return bins


def _decode_sparse_columns(entries: EntryBytes, matrix: BinnedMatrix) -> SparseBins:
    """Return the bins of the columns that `matrix` has no dense bins for."""
    from scipy.sparse import csc_array

    csc_matrix = csc_array(
        (
            entries["listed/data"].view("u2"),
            entries["listed/indices"].view("i4"),
            entries["listed/indptr"].view("i4"),
        ),
        (matrix.n_rows, matrix.n_columns),
    )
    adapt_input(csc_matrix, "its sparse matrix")  # raises if an index is out of range
    require(
        csc_matrix.has_canonical_format and csc_matrix.data.all(), "its sparse entries are invalid"
    )
    sparse_bins = SparseBins(csc_matrix, entries["listed/common"].view("u2"))
    entry_counts, default_bins = sparse_bins.entry_counts, sparse_bins.default_bins
    is_dense = np.array([bins is not None for bins in matrix.bins])
    is_raw_numeric = np.array([feature.is_raw_numeric for feature in matrix.schema.features])
    require((is_dense | is_raw_numeric).all(), "a sparse column is not numeric")
    require(not entry_counts[is_dense].any(), "a dense column has sparse entries")
    bins_of_zero = [
        0 if is_dense_column or edges is None else edges.searchsorted(0) + 1
        for is_dense_column, edges in zip(is_dense, matrix.edges, strict=True)
    ]
    require(
        default_bins.tolist() == bins_of_zero,
        "a sparse column's default bin is not the bin of zero",
    )
    # An entry stores its bin XOR the default bin of its column.
    entry_bins = csc_matrix.data ^ default_bins.repeat(entry_counts)
    require(
        (entry_bins < np.array(matrix.n_bins).repeat(entry_counts)).all(),
        "a sparse column's bins are invalid",
    )
    return sparse_bins
