"""Assign features to feature blocks, and select the storage format of each block.

A *feature block* is a group of columns that the histogram kernel processes in one pass over the
rows of a node. A *column* is a `FeatureBundle`: one feature, or several that share a byte. Its
values are *codes*, and the kernel has one *accumulator* per code; `kernels/histogram.pyx` describes
the formats. Blocks are sized so that their accumulators stay in cache.

`plan_feature_blocks` runs once per fit, and `RowMajorBins` copies the bins as its result specifies.
"""

from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from boostcore._data.binning.binned_matrix import BinnedMatrix
from boostcore._distributed.distributed_context import LOCAL_CONTEXT, DistributedContext
from boostcore._thresholds.speed import (
    HISTOGRAM_OVERHEAD_BINS,
    MAX_FEATURE_PARALLEL_ROWS,
    MAX_SPARSE_BLOCK_ACCUMULATORS,
    MAX_SPARSE_COLUMN_FRACTION,
    MAX_UINT16_BLOCK_ACCUMULATORS,
    MIN_BLOCK_COLUMNS_PER_THREAD,
    MIN_HISTOGRAM_ENTRIES_PER_BIN,
    MIN_SPARSE_BLOCK_COLUMNS,
    MIN_SPARSE_INDEX_BLOCK_ENTRIES,
    MIN_SPARSE_INDEX_ENTRIES_PER_ROW,
)
from boostcore._tree.histogram.bundling import (
    FeatureBundle,
    bundle_features,
    estimate_mode,
)
from boostcore._tree.kernels.histogram import MAX_BLOCK_COLUMNS
from boostcore._tree.kernels.prefix_sums import BIN_PADDING_MULTIPLE
from boostcore._typing import BoolArray

_MAX_UINT8_CODES = 256
# A block of the sparse index identifies its features by uint16.
_MAX_SPARSE_INDEX_BLOCK_FEATURES = 65_536

type _Block = list[FeatureBundle]


@dataclass(frozen=True, slots=True, kw_only=True)
class BlockPlan:
    """The assignment of features to blocks. A feature that is in none is not searched.

    Attributes
    ----------
    bins : list of (ndarray or None)
        The column-major bins of each feature; None for a sparse input column.
    dense_blocks : list of list of FeatureBundle
        The columns of each dense block. Either all of a block's codes are uint8, or all are uint16.
    sparse_blocks : list of list of FeatureBundle
        The columns of each block in CSR format.
    sparse_index_groups : list of list of int
        The features of each block of the `SparseRowIndex`. They have no histograms.
    min_rows : int
        The minimum number of rows in a leaf, for the `SparseRowIndex`.
    """

    bins: list[NDArray[Any] | None]
    dense_blocks: list[_Block] = field(default_factory=list)
    sparse_blocks: list[_Block] = field(default_factory=list)
    sparse_index_groups: list[list[int]] = field(default_factory=list)
    min_rows: int = 1


def plan_feature_blocks(
    binned: BinnedMatrix,
    *,
    min_rows: int,
    max_bundle_codes: int,
    n_threads: int,
    use_sparse_index: bool,
    context: DistributedContext = LOCAL_CONTEXT,
) -> BlockPlan:
    """Assign every feature that can be split to a feature block or to the sparse index.

    Parameters
    ----------
    binned : BinnedMatrix
        The training rows of this process.
    min_rows : int
        The minimum number of rows in a leaf. A feature with fewer rows outside one of its bins has
        no valid split, and is omitted.
    max_bundle_codes : int
        The maximum number of codes in a bundle of several features; at most 256.
    n_threads : int
        The number of threads that grow one tree.
    use_sparse_index : bool
        Whether the splitter can search very sparse features without histograms.
    context : DistributedContext, default=LOCAL_CONTEXT
        On a cluster, `min_rows` and `use_sparse_index` are ignored: the workers sum their
        histograms, so each must have a histogram of every feature.

    Returns
    -------
    BlockPlan
    """
    if not context.has_all_rows:
        min_rows, use_sparse_index = 0, False
    dense_features = [
        feature
        for feature, bins in binned.dense_bins.items()
        if np.count_nonzero(bins != estimate_mode(bins)) >= min_rows
    ]
    bundles = bundle_features(dense_features, binned.bins, binned.n_bins, max_bundle_codes)
    dense_blocks, sparse_blocks = _assign_dense_inputs(bundles, n_threads)
    if binned.sparse_bins is None:
        return BlockPlan(bins=binned.bins, dense_blocks=dense_blocks, sparse_blocks=sparse_blocks)

    entry_counts, default_bins = binned.sparse_bins.entry_counts, binned.sparse_bins.default_bins
    is_sparse_input = np.array([bins is None for bins in binned.bins])
    is_splittable = is_sparse_input & (entry_counts >= min_rows)
    prefers_histogram = _is_histogram_faster(entry_counts, np.array(binned.n_bins), binned.n_rows)
    is_indexed = is_splittable & use_sparse_index & ~prefers_histogram
    sparse_columns = [
        FeatureBundle(feature, None, binned.n_bins[feature], int(default_bins[feature]))
        for feature in np.flatnonzero(is_splittable & ~is_indexed).tolist()
    ]
    sparse_blocks += _fill_blocks(
        sparse_columns, MAX_SPARSE_BLOCK_ACCUMULATORS, len(sparse_columns)
    )
    return BlockPlan(
        bins=binned.bins,
        dense_blocks=dense_blocks,
        sparse_blocks=sparse_blocks,
        sparse_index_groups=_group_indexed_features(
            np.flatnonzero(is_indexed).tolist(),
            int(entry_counts[is_indexed].sum()),
            binned.n_rows,
            n_threads,
        ),
        min_rows=min_rows,
    )


def _is_histogram_faster(
    entry_counts: NDArray[np.integer], n_bins: NDArray[np.integer], n_rows: int
) -> BoolArray:
    """Return for each sparse input column whether a histogram is faster than the sparse index.

    The entries must outweigh both the scan of the column's bins, and the column's fraction of the
    pass over all rows that its sparse block requires.
    """
    scan_cost = MIN_HISTOGRAM_ENTRIES_PER_BIN * (n_bins + HISTOGRAM_OVERHEAD_BINS)
    row_pass_cost = n_bins * (n_rows / MAX_SPARSE_BLOCK_ACCUMULATORS)
    return np.asarray(entry_counts >= np.maximum(scan_cost, row_pass_cost))


def _group_indexed_features(
    features: list[int], n_entries: int, n_rows: int, n_threads: int
) -> list[list[int]]:
    """Assign `features`, with `n_entries` in total, round-robin to blocks of the sparse index."""
    min_entries = max(MIN_SPARSE_INDEX_ENTRIES_PER_ROW * n_rows, MIN_SPARSE_INDEX_BLOCK_ENTRIES)
    n_useful_threads = min(n_threads, 1 + n_entries // min_entries)
    min_groups = _divide_rounding_up(len(features), _MAX_SPARSE_INDEX_BLOCK_FEATURES)
    n_groups = min(_round_up(min_groups, n_useful_threads), len(features))
    return [features[group::n_groups] for group in range(n_groups)]


def _assign_dense_inputs(
    bundles: list[FeatureBundle], n_threads: int
) -> tuple[list[_Block], list[_Block]]:
    """Return the dense blocks and the sparse blocks for the bundles of dense input columns."""
    # Histograms are ordered by feature. With adjacent features in one block, different threads
    # write to different cache lines.
    bundles = sorted(bundles, key=attrgetter("features"))
    uint8_columns = [bundle for bundle in bundles if bundle.n_codes <= _MAX_UINT8_CODES]
    uint16_columns = [bundle for bundle in bundles if bundle.n_codes > _MAX_UINT8_CODES]
    candidates = [
        bundle for bundle in uint8_columns if bundle.is_sparser_than(MAX_SPARSE_COLUMN_FRACTION)
    ]
    sparse_blocks = [
        block
        for block in _fill_blocks(candidates, MAX_SPARSE_BLOCK_ACCUMULATORS, len(candidates))
        if len(block) >= MIN_SPARSE_BLOCK_COLUMNS
    ]
    sparse_columns = {bundle for block in sparse_blocks for bundle in block}
    uint8_blocks = _split_evenly(
        [bundle for bundle in uint8_columns if bundle not in sparse_columns], n_threads
    )
    uint16_blocks = _fill_blocks(uint16_columns, MAX_UINT16_BLOCK_ACCUMULATORS, MAX_BLOCK_COLUMNS)
    return uint8_blocks + uint16_blocks, sparse_blocks


def _split_evenly(columns: list[FeatureBundle], n_threads: int) -> list[_Block]:
    """Divide uint8 `columns` into blocks of nearly equal size.

    With few rows and enough columns, the number of blocks is a multiple of `n_threads`, so that the
    threads can divide a node by features.
    """
    n_columns = len(columns)
    n_blocks = _divide_rounding_up(n_columns, MAX_BLOCK_COLUMNS)
    if (
        n_columns >= MIN_BLOCK_COLUMNS_PER_THREAD * n_threads
        and len(columns[0].codes) < MAX_FEATURE_PARALLEL_ROWS
    ):
        n_blocks = _round_up(n_blocks, n_threads)
    return [
        columns[n_columns * i // n_blocks : n_columns * (i + 1) // n_blocks]
        for i in range(n_blocks)
    ]


def _fill_blocks(
    columns: list[FeatureBundle], max_accumulators: int, max_columns: int
) -> list[_Block]:
    """Append `columns` to a block in order, and start a new block at either limit."""
    blocks: list[_Block] = []
    n_accumulators = 0
    for column in columns:
        n_padded_codes = _round_up(column.n_codes, BIN_PADDING_MULTIPLE)
        n_accumulators += n_padded_codes
        if not blocks or n_accumulators > max_accumulators or len(blocks[-1]) == max_columns:
            blocks.append([])
            n_accumulators = n_padded_codes
        blocks[-1].append(column)
    return blocks


def _divide_rounding_up(dividend: int, divisor: int) -> int:
    return -(-dividend // divisor)


def _round_up(value: int, multiple: int) -> int:
    return _divide_rounding_up(value, multiple) * multiple
