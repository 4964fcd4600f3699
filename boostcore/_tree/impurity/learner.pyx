"""Train one impurity tree for each array of row weights.

A decision tree passes its sample weights, bagging and forests their bootstrap counts, and AdaBoost
the weights of the current round. The package docstring describes the phases of growing a tree.
"""

from libc.stdint cimport int32_t, int64_t, uint16_t, uint64_t

from boostcore._data.binning.kernels.bin_mapper cimport BinnedColumns
from boostcore._runtime.memory cimport Arena
from boostcore._runtime.random cimport derive_seed
from boostcore._runtime.simd.simd cimport round_to_int64
from boostcore._runtime.thread_pool cimport ThreadPool
from boostcore._tree.growth.grower cimport FEATURE_SAMPLING_STREAM, ROOT_STREAM, TreeGrower
from boostcore._tree.histogram.data_partition cimport DataPartition
from boostcore._tree.histogram.tree_buffer cimport TreeBuffer
from boostcore._tree.impurity.impurity_splitter cimport ImpuritySplitter
from boostcore._tree.impurity.kernels.impurity_types cimport ImpurityProblem
from boostcore._tree.impurity.pruning cimport prune_tree
from boostcore._tree.impurity.stump cimport StumpBuilder
from boostcore._tree.impurity.subtree_builder cimport SubtreeBuilder

import numpy as np


cdef class ImpurityTreeLearner:
    """Grow trees on the same data, one at a time, each with all threads of `thread_pool`.

    An instance reuses its buffers, so trees that grow concurrently need an instance each.

    Parameters
    ----------
    data : ImpurityData
        The bins and targets. Several learners can share it.
    config : ImpurityTreeConfig
        The tree parameters.
    thread_pool : ThreadPool
        Runs the parallel tasks.
    """

    cdef ImpurityProblem problem
    cdef object data  # owns the columns that `problem` points to
    cdef object config, all_features
    # Relative to the total weight of a tree.
    cdef double min_weight_fraction, min_gain_fraction, min_category_fraction
    cdef TreeGrower grower
    cdef ImpuritySplitter splitter
    cdef SubtreeBuilder subtree_builder
    cdef StumpBuilder stump_builder  # None unless it applies
    cdef TreeBuffer tree
    cdef Arena arena

    def __cinit__(self, data, config, ThreadPool thread_pool):
        cdef ImpurityProblem* problem = &self.problem
        cdef BinnedColumns columns = data.columns, row_major_columns = data.row_major_columns
        self.arena, self.data, self.config, self.tree = Arena(), data, config, TreeBuffer()
        self.all_features = np.arange(columns.n_columns, dtype=np.int32)
        self.min_weight_fraction = config.min_weight_fraction
        self.min_gain_fraction = config.min_gain
        # A category is ranked if its weight exceeds that of min_category_rows - 1 average rows.
        self.min_category_fraction = (config.min_category_rows - 1) / data.n_effective_rows
        problem.criterion = config.criterion
        problem.n_rows, problem.n_outputs = columns.n_rows, data.n_outputs
        problem.columns, problem.row_major_columns = columns.items, row_major_columns.items
        problem.classes = <const uint16_t*>self.arena.pin_array(data.classes, "u2")
        problem.class_starts = <const int64_t*>self.arena.pin_array(data.class_starts, "i8")
        problem.targets = <const double*>self.arena.pin_array(data.targets, "f8")
        problem.random_tie_breaking = config.random_tie_breaking
        if config.random_thresholds:
            problem.bin_centers = compute_bin_centers(columns, data.bin_edges, self.arena)
        problem.min_rows, problem.min_split_rows = config.min_rows, config.min_split_rows
        partition = DataPartition(columns, data.max_histogram_leaves, thread_pool)
        self.subtree_builder = SubtreeBuilder(partition, config)
        self.subtree_builder.allocate_workspaces(problem)
        self.splitter = ImpuritySplitter(data, self.subtree_builder, config)
        self.grower = TreeGrower(self.splitter, config)
        if (
            config.max_depth == 1
            and problem.classes != NULL
            and config.min_split_rows <= 2 * config.min_rows  # StumpBuilder tests only min_rows
            and self.splitter.row_major_bins.n_blocks
        ):
            self.stump_builder = StumpBuilder(self.splitter)

    def grow_tree(
        self, weights, double weight_unit, uint64_t seed, features=None, double total_weight=0
    ):
        """Grow one tree, without holding the GIL.

        Parameters
        ----------
        weights : ndarray of float64, shape (n_rows,)
            Non-negative integers with a sum of at most 2**50. Rows with weight 0 are excluded.
        weight_unit : float
            The user's sample weight that corresponds to a weight of 1. It scales covers and gains.
        seed : int
            Determines the sampled features, random thresholds and tie-breaking.
        features : ndarray of int32, optional
            Restricts the tree to these features. It requires `uses_all_features=False` in the data.
        total_weight : float, optional
            The sum of `weights`, which saves a pass over them. Pass it only if no weight is 0.

        Returns
        -------
        TreeBuffer
            The tree. The next call can overwrite it.
        """
        cdef bint has_zero_weights = False
        cdef Arena pinned_inputs = Arena()
        cdef ImpurityProblem* problem = &self.problem
        cdef uint64_t root_seed = derive_seed(
            derive_seed(seed, ROOT_STREAM), FEATURE_SAMPLING_STREAM
        )  # the seed that TreeGrower would pass to the root's search
        features = self.all_features if features is None else features
        problem.weights = <const double*>pinned_inputs.pin_array(weights, "f8")
        problem.features = <const int32_t*>pinned_inputs.pin_array(features, "i4")
        problem.n_features = len(features)
        problem.features_per_node = min(self.config.features_per_node, problem.n_features)
        problem.weight_unit = weight_unit
        with nogil:
            if total_weight == 0:
                total_weight = sum_row_weights(problem.weights, problem.n_rows, &has_zero_weights)
            # With the tolerance, rounding cannot reject a value that equals the minimum.
            problem.min_weight = self.min_weight_fraction * total_weight * (1 - 1e-12)
            problem.min_gain = self.min_gain_fraction * total_weight * weight_unit * (1 - 1e-12)
            problem.min_category_weight = self.min_category_fraction * total_weight
            self.subtree_builder.reset_feature_orders(derive_seed(seed, FEATURE_SAMPLING_STREAM))
            if self.stump_builder is None or not self.stump_builder.grow_stump(
                total_weight, root_seed, self.tree
            ):
                self.grow_both_phases(total_weight, has_zero_weights, seed)
            self.tree.finalize_nodes()
        if self.config.ccp_alpha:
            return prune_tree(
                self.tree, self.config.ccp_alpha * total_weight * weight_unit, problem.n_outputs
            )
        return self.tree

    cdef int grow_both_phases(
        self, double total_weight, bint has_zero_weights, uint64_t seed
    ) except -1 nogil:
        self.splitter.pack_rows(total_weight, False)
        if has_zero_weights:
            self.grower.partition.select_nonzero_rows(self.problem.weights)
        else:
            self.grower.partition.sample_rows(1, 0, NULL)  # a fraction of 1: all rows
        self.grower.grow_tree(seed, self.tree)
        return self.subtree_builder.complete_leaves(
            self.tree, self.grower.speculative_nodes, self.grower.expand_entries
        )


cdef double sum_row_weights(
    const double* weights, Py_ssize_t n_rows, bint* has_zero_weights
) noexcept nogil:
    """Return the sum of integer weights, and set whether any is 0."""
    # Unlike a floating-point sum and a comparison, these integer reductions vectorize.
    cdef int64_t weight, total = 0, sign_bits = 0
    cdef Py_ssize_t row
    for row in range(n_rows):
        weight = round_to_int64(weights[row])
        total += weight
        sign_bits |= weight - 1
    has_zero_weights[0] = sign_bits < 0
    return <double>total


cdef const double** compute_bin_centers(
    BinnedColumns columns, list bin_edges, Arena arena
) except NULL:
    """Return, for each feature, an array of the raw values at the centers of its bins.

    A categorical feature, or one with fewer than two edges, uses the bin indices instead.
    """
    cdef const double** feature_centers = <const double**>arena.allocate_zeros(
        columns.n_columns * sizeof(void*)
    )
    cdef Py_ssize_t feature, bin, n_bins, n_edges, total_bins = 0
    cdef const double* edges
    cdef double* centers
    for feature in range(columns.n_columns):
        total_bins += columns.items[feature].n_bins
    centers = <double*>arena.allocate_zeros(total_bins * sizeof(double))
    for feature, edge_array in enumerate(bin_edges):
        feature_centers[feature], n_bins = centers, columns.items[feature].n_bins
        n_edges = n_bins - 2  # bin 0 is for missing values; bin b is between edges b - 2 and b - 1
        if edge_array is None or n_edges < 2:
            for bin in range(n_bins):
                centers[bin] = bin
        else:
            edges = <const double*>arena.pin_array(edge_array, "f8")
            for bin in range(n_bins):
                centers[bin] = (
                    get_finite_edge(edges, n_edges, bin - 2)
                    + get_finite_edge(edges, n_edges, bin - 1)
                ) / 2
        centers += n_bins
    return feature_centers


cdef double get_finite_edge(const double* edges, Py_ssize_t n_edges, Py_ssize_t index) noexcept:
    """Return edges[index], clipped so that sums cannot overflow.

    An index outside the array is extrapolated, which makes each unbounded outer bin as wide as its
    neighbor.
    """
    cdef Py_ssize_t last = n_edges - 1
    if index < 0:
        return 2 * get_finite_edge(edges, n_edges, 0) - get_finite_edge(edges, n_edges, 1)
    if index > last:
        return 2 * get_finite_edge(edges, n_edges, last) - get_finite_edge(edges, n_edges, last - 1)
    return min(max(edges[index], -1e300), 1e300)
