"""Prepare the training data of one fit for `ImpurityTreeLearner`, and decide on histograms."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from boostcore._data.binning.binned_matrix import BinnedMatrix
from boostcore._runtime.thread_pool import ThreadPool
from boostcore._thresholds.model import (
    IMPURITY_MAX_HISTOGRAM_SPARSITY_RATIO,
    IMPURITY_MIN_HISTOGRAM_ROWS,
    IMPURITY_MIN_POOLED_HISTOGRAMS,
)
from boostcore._thresholds.speed import (
    IMPURITY_MIN_NODE_ROWS_PER_BUNDLE_CODE,
    IMPURITY_ROW_MAJOR_MIN_DEPTH,
)
from boostcore._tree.growth.config import ImpurityTreeConfig
from boostcore._tree.histogram.feature_blocks import BlockPlan, plan_feature_blocks
from boostcore._tree.histogram.row_major_bins import RowMajorBins
from boostcore._typing import FloatArray, IndexArray

# The limit on (classes or targets) * (bins of one feature). A thread's search buffers take
# 32 bytes for each, which is 512 MiB per buffer at the limit.
MAX_OUTPUT_BINS = 2**24
# The joint codes of a feature bundle are stored as uint8.
_MAX_BUNDLE_CODES = 256
_HISTOGRAM_BYTES_PER_SUM = 8


class ImpurityData:
    """The bins and targets of one fit. It is read-only, so concurrent learners can share it.

    Parameters
    ----------
    binned_matrix : BinnedMatrix
        The binned features. In classification, its rows must be sorted by class.
    targets : ndarray
        In classification, ascending class indices of shape (n_rows,). In regression, values of
        shape (n_rows,) or (n_rows, n_targets).
    n_classes : int
        The number of classes, or 0 in regression.
    n_effective_rows : float
        The number of rows, where an integer weight of k counts as k rows.
    config : ImpurityTreeConfig
        The tree parameters.
    uses_all_features : bool
        False if each tree is restricted to a subset of the features.
    n_threads : int
        The number of threads that will grow one tree together.
    thread_pool : ThreadPool
        Builds the row-major bins.

    Attributes
    ----------
    n_outputs : int
        The number of classes or targets.
    n_effective_rows : float
        The parameter of that name.
    bin_edges : list
        The bin edges of each feature, or None for a categorical feature.
    classes, class_starts : ndarray or None
        The class of each row; the first row of each class, followed by n_rows. None in regression.
    targets : ndarray of shape (n_targets, n_rows) or None
        None in classification.
    target_midpoints : ndarray of shape (n_targets,) or None
        The midpoint of each target's range. Histograms sum the deviations from it.
    max_target_deviation : float
        The largest such deviation.
    columns, row_major_columns : BinnedColumns
        The bins, and a row-major copy for the small nodes of deep trees (else the same object).
    row_major_bins : RowMajorBins
        The input of the histogram builder. It has no feature blocks if histograms are not used.
    min_histogram_rows : float
        Nodes with fewer rows are searched directly from their rows.
    max_histogram_leaves : int
        An estimate of the number of leaves that the histogram phase produces.

    Raises
    ------
    ValueError
        If `n_outputs` times the number of bins of a feature exceeds `MAX_OUTPUT_BINS`.
    """

    def __init__(
        self,
        binned_matrix: BinnedMatrix,
        targets: NDArray[Any],
        n_classes: int,
        n_effective_rows: float,
        config: ImpurityTreeConfig,
        uses_all_features: bool,
        n_threads: int,
        thread_pool: ThreadPool,
    ) -> None:
        n_rows, n_bins = binned_matrix.n_rows, binned_matrix.n_bins
        self.n_effective_rows = n_effective_rows
        self.classes: NDArray[np.uint16] | None = None
        self.class_starts: IndexArray | None = None
        self.targets: FloatArray | None = None
        self.target_midpoints: FloatArray | None = None
        self.n_outputs, self.max_target_deviation = n_classes, 1.0
        if n_classes:
            self.classes = targets.astype(np.uint16, copy=False)
            self.class_starts = np.r_[0, np.bincount(targets, minlength=n_classes).cumsum()]
        else:
            self.targets = np.ascontiguousarray(targets.reshape(n_rows, -1).T)
            minima, maxima = self.targets.min(axis=1), self.targets.max(axis=1)
            self.n_outputs, self.target_midpoints = len(minima), (minima + maxima) / 2
            self.max_target_deviation = (maxima - minima).max() / 2
        if max(n_bins) * self.n_outputs > MAX_OUTPUT_BINS:
            feature_name = binned_matrix.schema.features[np.argmax(n_bins)].name
            raise ValueError(
                f"{self.n_outputs:,} classes or targets times the {max(n_bins):,} bins of column "
                f"{feature_name!r} exceed {MAX_OUTPUT_BINS:,}."
            )
        self.bin_edges = binned_matrix.edges
        self.columns = self.row_major_columns = binned_matrix.to_binned_columns()
        if config.max_depth >= IMPURITY_ROW_MAJOR_MIN_DEPTH:
            self.row_major_columns = self.columns.to_row_major()

        # Each bin has a sum per output and, in regression, one more for the weight.
        n_histogram_sums = sum(n_bins) * (self.n_outputs + (not n_classes))
        # A histogram is useful for a node that has more rows than an average feature has sums.
        self.min_histogram_rows = max(IMPURITY_MIN_HISTOGRAM_ROWS, n_histogram_sums / len(n_bins))
        self.max_histogram_leaves = min(
            config.max_leaves, int(n_rows // self.min_histogram_rows) + 1
        )
        plan = BlockPlan(bins=binned_matrix.bins)
        if (
            uses_all_features
            and n_rows >= self.min_histogram_rows
            and _should_use_histograms(binned_matrix, config, n_histogram_sums)
        ):
            mean_leaf_rows = n_rows // self.max_histogram_leaves
            plan = plan_feature_blocks(
                binned_matrix,
                min_rows=config.min_rows,
                max_bundle_codes=min(
                    _MAX_BUNDLE_CODES, mean_leaf_rows // IMPURITY_MIN_NODE_ROWS_PER_BUNDLE_CODE
                ),
                n_threads=n_threads,
                use_sparse_index=False,
            )
        self.row_major_bins = RowMajorBins(self.columns, plan, thread_pool)


def _should_use_histograms(
    binned_matrix: BinnedMatrix, config: ImpurityTreeConfig, n_histogram_sums: int
) -> bool:
    """Return whether nodes search all thresholds of all features, at an acceptable cost."""
    n_bins = binned_matrix.n_bins
    if config.random_thresholds or config.features_per_node != len(n_bins):
        return False
    histogram_bytes = _HISTOGRAM_BYTES_PER_SUM * n_histogram_sums
    if IMPURITY_MIN_POOLED_HISTOGRAMS * histogram_bytes > config.histogram_pool_bytes:
        return False
    return binned_matrix.sparse_bins is None or (
        sum(n_bins) * binned_matrix.n_rows
        <= IMPURITY_MAX_HISTOGRAM_SPARSITY_RATIO * binned_matrix.n_stored_elements
    )
