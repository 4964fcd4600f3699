"""Find the best split of a node directly from its rows, without a stored histogram.

The cost depends only on the node's rows, its classes and the features that it samples. That is
faster than histogram subtraction for small nodes, and for random forests, in which parent and child
sample different features. The features are searched in batches of four, one per SIMD lane.

`constant_features` is a bitset of the features that have no valid split in the node, and therefore
none in its descendants.
"""

from libc.stdint cimport int32_t
from libc.string cimport memcpy

from boostcore._runtime.random cimport derive_seed, scale_to_range
from boostcore._tree.impurity.kernels.bin_compaction cimport gather_dense_bins
from boostcore._tree.impurity.kernels.impurity_split cimport LaneBatch
from boostcore._tree.impurity.kernels.impurity_types cimport (
    N_LANES,
    ImpurityProblem,
    TargetQuantization,
    allows_category_sets,
    set_node_params,
)
from boostcore._tree.impurity.kernels.lane_prefix_sums cimport RowValues
from boostcore._tree.impurity.kernels.node_statistics cimport quantize_node_targets
from boostcore._tree.impurity.kernels.sparse_gather cimport gather_sparse_bins
from boostcore._tree.impurity.kernels.threshold_scan cimport (
    try_all_thresholds,
    try_random_thresholds,
)
from boostcore._tree.kernels.split cimport reset_split

cdef enum:
    ALL_LANES_MASK = 0b1111


cdef void reset_feature_order(NodeWorkspace* workspace, uint64_t seed) noexcept nogil:
    """Set `feature_order` for a new tree: the problem's features, shuffled if ties are random."""
    cdef const ImpurityProblem* problem = workspace.problem
    cdef int32_t index
    memcpy(workspace.feature_order, problem.features, problem.n_features * sizeof(int32_t))
    if problem.random_tie_breaking:
        for index in range(problem.n_features):
            sample_feature(workspace, index, seed)


cdef inline int32_t sample_feature(
    NodeWorkspace* workspace, int32_t index, uint64_t seed
) noexcept nogil:
    """Do step `index` of a Fisher-Yates shuffle of `feature_order`, and return its feature."""
    cdef int32_t* order = workspace.feature_order
    cdef int32_t swap_index = index + scale_to_range(
        derive_seed(seed, index), workspace.problem.n_features - index
    )
    order[index], order[swap_index] = order[swap_index], order[index]
    workspace.swap_indices[index] = swap_index
    return order[index]


cdef inline RowValues get_row_values(const NodeWorkspace* workspace) noexcept nogil:
    cdef RowValues values = RowValues(
        workspace.n_rows, workspace.weights, workspace.class_offsets, NULL, NULL
    )
    if workspace.problem.classes == NULL:
        values.class_offsets = NULL
        values.targets = workspace.targets + workspace.problem.n_outputs * workspace.n_rows
    return values


cdef inline bint search_batch(
    NodeWorkspace* workspace, uint64_t seed, uint64_t* constant_features, SplitInfo* best_split
) noexcept nogil:
    """Search the features of `workspace.batch` and empty it. Return whether any has a split."""
    cdef LaneBatch* batch = &workspace.batch
    cdef int lane, non_constant_mask
    cdef int32_t feature, n_bins
    # Unused lanes repeat the first feature, so that they read valid memory.
    for lane in range(1, N_LANES):
        batch.features[lane] = batch.features[lane if lane < batch.n_used else 0]
    if workspace.node_row_indices == NULL:
        n_bins = gather_dense_bins(
            workspace.columns, batch.features, workspace.rows, workspace.n_rows, workspace.bins
        )
    else:
        workspace.values = get_row_values(workspace)  # the previous batch may have merged rows
        n_bins = gather_sparse_bins(workspace)
    if n_bins == 0:
        non_constant_mask = batch.splittable_mask = 0
    elif workspace.problem.bin_centers == NULL:
        non_constant_mask = try_all_thresholds(workspace, n_bins, best_split)
    else:
        non_constant_mask = try_random_thresholds(workspace, n_bins, seed, best_split)
    if non_constant_mask != ALL_LANES_MASK:
        for lane in range(N_LANES):
            feature = batch.features[lane]
            constant_features[feature >> 6] |= <uint64_t>(
                lane < batch.n_used and not non_constant_mask >> lane & 1
            ) << (feature & 63)
    batch.n_used = batch.categorical_mask = 0
    return batch.splittable_mask != 0


cdef int find_split_from_rows(
    NodeWorkspace* workspace, Criterion criterion, uint64_t seed, uint64_t* constant_features,
    SplitInfo* best_split,
) except -1 nogil:
    """Write the best split of the loaded node to `best_split`, whose feature is -1 if none exists.

    As in scikit-learn, the search visits `features_per_node` features, and then continues until one
    has a valid split. It skips the `constant_features`, and adds those that it detects. Ties go to
    the feature that is visited first.
    """
    cdef const ImpurityProblem* problem = workspace.problem
    cdef LaneBatch* batch = &workspace.batch
    cdef int32_t* order = workspace.feature_order
    cdef int32_t feature, swap_index, index = 0, n_visited = 0, n_features = problem.n_features
    # All splits of two rows have the same gain, so the first is sufficient.
    cdef int32_t n_required = problem.features_per_node if workspace.n_rows > 2 else 1
    cdef bint samples_features = problem.features_per_node < n_features, is_splittable = False
    cdef TargetQuantization quantization = (
        quantize_node_targets(workspace) if problem.classes == NULL else TargetQuantization(1, 1)
    )
    set_node_params(&workspace.node, problem, 1, quantization)
    workspace.node.criterion, workspace.values = criterion, get_row_values(workspace)
    workspace.node.totals[workspace.node.n_sums] = workspace.n_rows
    reset_split(0, best_split)
    if problem.random_tie_breaking and not samples_features:
        # A random rotation of the tree's shuffled order breaks ties, and costs less than a shuffle.
        index = scale_to_range(seed, n_features)
    while n_visited < n_features and (n_visited < n_required or not is_splittable):
        feature = sample_feature(workspace, index, seed) if samples_features else order[index]
        index = index + 1 if index + 1 < n_features else 0
        n_visited += 1
        batch.features[batch.n_used], batch.tie_ranks[batch.n_used] = feature, n_visited
        if not constant_features[feature >> 6] >> (feature & 63) & 1:
            batch.categorical_mask |= allows_category_sets(problem, feature) << batch.n_used
            batch.n_used += 1
        if batch.n_used == N_LANES or (batch.n_used and n_visited >= n_required):
            is_splittable |= search_batch(workspace, seed, constant_features, best_split)
    if samples_features:
        # Undo the swaps, so that no sample depends on the nodes that this thread searched before.
        for index in range(n_visited - 1, -1, -1):
            swap_index = workspace.swap_indices[index]
            order[index], order[swap_index] = order[swap_index], order[index]
    return 0
