"""`BinnedMatrix`: a table of bin indices, the result of binning and the input of training."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from boostcore._data.binning.kernels.bin_mapper import BinnedColumns
from boostcore._data.binning.raw_values import RawValues
from boostcore._data.binning.sparse_bins import SparseBins
from boostcore._data.feature_schema.feature_info import FeatureInfo
from boostcore._data.feature_schema.schema import Schema
from boostcore._data.hashing import HashArray
from boostcore._distributed.distributed_context import DistributedContext
from boostcore._runtime.parallel_policy import resolve_n_threads
from boostcore._runtime.thread_pool import ThreadPool
from boostcore._thresholds.speed import MIN_PARALLEL_TAKE_ROWS
from boostcore._typing import FloatArray, IndexArray

# The ascending bin edges of a feature, or None if it is categorical.
type BinEdges = FloatArray | None

# 2**64 divided by the golden ratio. Checkpoints store row hashes, so it must not change.
_ROW_HASH_BASE = np.uint64(0x9E3779B97F4A7C15)


def count_bins(feature: FeatureInfo, edges: BinEdges) -> int:
    """Return the number of bins of a feature, including the bin for missing values."""
    return len(feature.categories or ()) + 1 if edges is None else len(edges) + 2


def _get_bin_dtype(n_bins: int) -> type[np.uint8 | np.uint16]:
    return np.uint16 if n_bins > 256 else np.uint8


def allocate_bins(n_rows: int, n_bins: int) -> NDArray[Any]:
    """Return an uninitialized column of the smallest dtype that holds `n_bins` bin indices."""
    return np.empty(n_rows, _get_bin_dtype(n_bins))


@dataclass(frozen=True)
class BinnedMatrix:
    """The bin index of each row and feature, stored by column. In a cluster, the local rows only.

    Attributes
    ----------
    schema : Schema
    edges : list
        For each feature, its `BinEdges`.
    bins : list
        For each feature, a uint8 or uint16 array of shape (n_rows,), or None if it is sparse.
    n_rows : int
    sparse_bins : SparseBins or None
        The sparse columns. None if the input table was dense.
    raw_values : RawValues or None
        The unbinned numeric features, if the fit may use linear leaves.
    """

    schema: Schema
    edges: list[BinEdges]
    bins: list[NDArray[Any] | None]
    n_rows: int
    sparse_bins: SparseBins | None = None
    raw_values: RawValues | None = None

    @property
    def n_columns(self) -> int:
        return len(self.bins)

    @cached_property
    def n_bins(self) -> list[int]:
        """The number of bins of each feature, including the bin for missing values."""
        return list(map(count_bins, self.schema.features, self.edges, strict=True))

    @property
    def dense_bins(self) -> dict[int, NDArray[Any]]:
        """The dense columns, by feature index."""
        return {index: column for index, column in enumerate(self.bins) if column is not None}

    @property
    def n_stored_elements(self) -> int:
        """The elements of the dense columns plus the entries of the sparse columns."""
        n_entries = self.sparse_bins.entries.nnz if self.sparse_bins else 0
        return self.n_rows * len(self.dense_bins) + n_entries

    def has_same_binning(self, other: Self) -> bool:
        """Return whether both matrices have the same features and bin edges."""
        return self.schema == other.schema and all(
            edges is other_edges or np.array_equal(np.asarray(edges), np.asarray(other_edges))
            for edges, other_edges in zip(self.edges, other.edges, strict=True)
        )

    def take_rows(self, rows: IndexArray, n_jobs: int | None = 1) -> Self:
        """Return a copy of the rows at the indices `rows`."""
        bins, dense_columns = list(self.bins), list(self.dense_bins.items())

        def take_column(task_index: int) -> None:
            feature_index, column = dense_columns[task_index]
            bins[feature_index] = column.take(rows)

        max_useful_threads = len(dense_columns) if len(rows) >= MIN_PARALLEL_TAKE_ROWS else 0
        with ThreadPool(resolve_n_threads(n_jobs, max_useful_threads)) as thread_pool:
            thread_pool.map_indices(take_column, len(dense_columns))
        sparse_bins = self.sparse_bins and self.sparse_bins.take_rows(rows)
        raw_values = self.raw_values and self.raw_values.take_rows(rows)
        return replace(
            self, bins=bins, n_rows=len(rows), sparse_bins=sparse_bins, raw_values=raw_values
        )

    def select_columns(self, columns: list[int]) -> Self:
        """Return the features at `columns`, without `raw_values`. Dense columns are not copied."""
        return type(self)(
            self.schema.select_features(columns),
            [self.edges[i] for i in columns],
            [self.bins[i] for i in columns],
            self.n_rows,
            self.sparse_bins and self.sparse_bins.select_columns(columns),
        )

    def append_columns(
        self, features: Sequence[FeatureInfo], edges: list[BinEdges], bins: list[NDArray[Any]]
    ) -> Self:
        """Return the matrix with further dense columns. Existing columns are not copied."""
        return type(self)(
            replace(self.schema, features=(*self.schema.features, *features)),
            self.edges + edges,
            [*self.bins, *bins],
            self.n_rows,
            self.sparse_bins and self.sparse_bins.append_empty_columns(len(bins)),
            self.raw_values,
        )

    def rebin(self, edges: list[BinEdges]) -> Self | None:
        """Return the matrix binned by `edges`, which must be subsets of the current edges.

        Returns None if one is not: it would divide a bin, which requires the raw values.
        """
        bins, sparse_bin_maps = list(self.bins), {}
        for index, (old_edges, new_edges) in enumerate(zip(self.edges, edges, strict=True)):
            if old_edges is None or new_edges is None or old_edges is new_edges:
                continue
            if not np.isin(new_edges, old_edges).all():
                return None
            # The new bin of each old bin: the missing bin, the bins that end at an edge, the last.
            inner_bins = np.searchsorted(new_edges, old_edges) + 1
            bin_map = np.r_[0, inner_bins, len(new_edges) + 1].astype(np.uint16)
            if (column := bins[index]) is None:
                sparse_bin_maps[index] = bin_map
            elif len(new_edges) < len(old_edges):
                bins[index] = bin_map.astype(_get_bin_dtype(len(new_edges) + 2))[column]
        sparse_bins = self.sparse_bins
        if sparse_bins and sparse_bin_maps:
            sparse_bins = sparse_bins.remap_bins(sparse_bin_maps)
        return replace(self, edges=edges, bins=bins, sparse_bins=sparse_bins)

    def hash_rows(self) -> HashArray:
        """Return a polynomial hash of each row's bins, equal for dense and sparse storage."""
        factors = np.cumprod(np.full(self.n_columns, _ROW_HASH_BASE), dtype=np.uint64)[::-1].copy()
        hashes = self.to_binned_columns().compute_weighted_sums(factors)
        if self.sparse_bins:
            return hashes + self.sparse_bins.compute_weighted_sums(factors)
        return hashes

    def estimate_duplicate_probability(self, context: DistributedContext) -> float:
        """Return the probability that two random rows are equal, assuming independent columns."""
        probability, n_rows = 1.0, context.allreduce_count(self.n_rows)
        if self.sparse_bins:
            # Nearly all matches in a sparse column are between two rows in the default bin.
            probability = float(np.prod((1 - self.sparse_bins.entry_counts / n_rows) ** 2))
        for index, column in self.dense_bins.items():
            counts = context.allreduce(np.bincount(column, minlength=self.n_bins[index]), np.add)
            probability *= float(np.square(counts / n_rows).sum())
        return probability

    def to_binned_columns(self) -> BinnedColumns:
        """Return the C view of the matrix that the kernels read."""
        is_categorical = [feature.is_categorical for feature in self.schema.features]
        return BinnedColumns(self.bins, self.n_bins, is_categorical, self.n_rows, self.sparse_bins)
