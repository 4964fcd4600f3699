"""Load the weights, classes and targets of a node's rows, and compute its leaf values.

`SubtreeBuilder` calls `load_node` once per node, and then either `row_splitter` or
`write_leaf_values`. The values are copied to contiguous arrays, which every batch of features
reads again.

Targets are quantized for each node, relative to its own range. An extreme target therefore costs
the other rows no precision once a split has separated it from them.
"""

from libc.stdlib cimport free

from boostcore._runtime.memory cimport reserve_bytes
from boostcore._runtime.simd.simd cimport round_to_int64
from boostcore._tree.impurity.kernels.bin_compaction cimport MAX_COMPARISON_ROWS
from boostcore._tree.impurity.kernels.impurity_split cimport allocate_lane_batch
from boostcore._tree.impurity.kernels.impurity_types cimport (
    N_LANES,
    make_target_quantization,
    quantize_target,
)

from boostcore._thresholds import speed

cdef Py_ssize_t IMPURITY_COLUMN_MAJOR_MAX_ROW_RATIO = speed.IMPURITY_COLUMN_MAJOR_MAX_ROW_RATIO


cdef int allocate_node_workspace(
    NodeWorkspace* workspace, const ImpurityProblem* problem, int n_columns, Arena arena
) except -1:
    """Allocate the fixed-size arrays of a zeroed workspace."""
    cdef int feature, max_positions = MAX_COMPARISON_ROWS + 1
    cdef Py_ssize_t n_outputs = problem.n_outputs
    cdef Py_ssize_t max_stats = n_outputs + 2  # the weight, the outputs and the row count
    for feature in range(n_columns):
        max_positions = max(max_positions, problem.columns[feature].n_bins)
        if problem.columns[feature].sparse_rows != NULL and workspace.node_row_indices == NULL:
            workspace.node_row_indices = <uint32_t*>arena.allocate_zeros(
                problem.n_rows * sizeof(uint32_t)
            )
    workspace.problem = problem
    workspace.node.totals = <double*>arena.allocate_zeros(max_stats * sizeof(double))
    workspace.present_classes = <uint16_t*>arena.allocate_zeros(n_outputs * sizeof(uint16_t))
    workspace.min_targets = <double*>arena.allocate_zeros(2 * n_outputs * sizeof(double))
    workspace.max_targets = workspace.min_targets + n_outputs
    workspace.feature_order = <int32_t*>arena.allocate_zeros(2 * sizeof(int32_t) * n_columns)
    workspace.swap_indices = workspace.feature_order + n_columns
    workspace.position_bins = <uint16_t*>arena.allocate_zeros(max_positions * sizeof(uint16_t))
    workspace.accumulators = <int64_t*>arena.allocate_zeros(
        max_positions * max_stats * N_LANES * sizeof(int64_t)
    )
    return allocate_lane_batch(&workspace.batch, n_outputs + 1, max_positions, arena)


cdef void free_node_workspace(NodeWorkspace* workspace) noexcept nogil:
    """Free the growable buffers. The arena owns the other arrays."""
    free(workspace.row_buffer.data)
    free(workspace.sparse_buffer.data)


cdef int prepare_sparse_gather(NodeWorkspace* workspace) except -1 nogil:
    """Reserve the arrays of `sparse_gather`, and fill `node_row_indices`."""
    cdef const ImpurityProblem* problem = workspace.problem
    cdef Py_ssize_t i, n_entries = N_LANES * (workspace.n_rows + 1)
    cdef Py_ssize_t n_targets = 1 if problem.classes != NULL else problem.n_outputs
    # Per row: weight, row count, source row, and the targets or the class offset. Each of these,
    # and each SparseEntry, takes at most 8 bytes.
    cdef Py_ssize_t n_values = workspace.n_rows * (3 + n_targets)
    workspace.sparse_entries = reserve_bytes(&workspace.sparse_buffer, 8 * (n_entries + n_values))
    workspace.merged_values = <double*>workspace.sparse_entries + n_entries
    for i in range(workspace.n_rows):
        workspace.node_row_indices[workspace.rows[i]] = <uint32_t>i
    return 0


cdef inline bint load_two_classes(NodeWorkspace* workspace, uint32_t class_1_start) noexcept nogil:
    """Load a binary node with both classes. The row index gives the class, so this vectorizes."""
    cdef const uint32_t* rows = workspace.rows
    cdef const double* all_weights = workspace.problem.weights
    cdef double* weights = workspace.weights
    cdef uint32_t* class_offsets = workspace.class_offsets
    cdef Py_ssize_t i, n_rows = workspace.n_rows
    cdef int64_t weight, total = 0, class_1_total = 0
    for i in range(n_rows):
        weights[i] = all_weights[rows[i]]
        class_offsets[i] = N_LANES if rows[i] >= class_1_start else 0
        weight = round_to_int64(weights[i])
        total += weight
        class_1_total += weight if rows[i] >= class_1_start else 0
    workspace.present_classes[0], workspace.present_classes[1] = 0, 1
    workspace.node.totals[0], workspace.node.totals[1] = total - class_1_total, class_1_total
    workspace.node.n_sums, workspace.node.weight = 2, total
    return True


cdef inline bint load_classes(NodeWorkspace* workspace) noexcept nogil:
    cdef const uint32_t* rows = workspace.rows
    cdef const uint16_t* classes = workspace.problem.classes
    cdef const double* all_weights = workspace.problem.weights
    cdef double* weights = workspace.weights
    cdef double* totals = workspace.node.totals
    cdef uint32_t* class_offsets = workspace.class_offsets
    cdef uint16_t* present_classes = workspace.present_classes
    cdef Py_ssize_t i, sum_index = 0
    cdef uint16_t row_class, previous_class = classes[rows[0]]
    cdef double cumulative_weight = 0
    # Rows are sorted by class. To avoid a branch at the class boundaries, every row overwrites its
    # class's total with the cumulative weight, and the differences are taken afterwards.
    for i in range(workspace.n_rows):
        row_class = classes[rows[i]]
        sum_index += row_class != previous_class
        present_classes[sum_index] = previous_class = row_class
        class_offsets[i], weights[i] = <uint32_t>sum_index * N_LANES, all_weights[rows[i]]
        cumulative_weight += weights[i]
        totals[sum_index] = cumulative_weight
    for i in range(sum_index, 0, -1):
        totals[i] -= totals[i - 1]
    workspace.node.n_sums, workspace.node.weight = <int>sum_index + 1, cumulative_weight
    return sum_index > 0


cdef inline bint load_targets(NodeWorkspace* workspace) noexcept nogil:
    cdef const uint32_t* rows = workspace.rows
    cdef const double* source = workspace.problem.weights
    cdef double* values = workspace.weights
    cdef Py_ssize_t i, output, n_rows = workspace.n_rows
    cdef double min_target, max_target, total_weight = 0
    cdef bint is_impure = False
    for i in range(n_rows):
        values[i] = source[rows[i]]
        total_weight += values[i]
    for output in range(workspace.problem.n_outputs):
        source = workspace.problem.targets + output * workspace.problem.n_rows
        values = workspace.targets + output * n_rows
        min_target = max_target = source[rows[0]]
        for i in range(n_rows):
            values[i] = source[rows[i]]
            min_target, max_target = min(min_target, values[i]), max(max_target, values[i])
        workspace.min_targets[output], workspace.max_targets[output] = min_target, max_target
        is_impure |= min_target < max_target
    workspace.node.n_sums = <int>workspace.problem.n_outputs + 1
    workspace.node.weight = total_weight
    return is_impure


cdef int load_node(
    NodeWorkspace* workspace, const uint32_t* rows, Py_ssize_t n_rows
) except -1 nogil:
    """Make the ascending, non-empty `rows` the current node. Return whether it is impure."""
    cdef const ImpurityProblem* problem = workspace.problem
    # A weight, and either a class offset or the real and the quantized targets.
    cdef Py_ssize_t row_bytes = 12 if problem.classes != NULL else 8 + 16 * problem.n_outputs
    cdef Py_ssize_t n_lane_bins = N_LANES * (n_rows + 7)  # see `bin_compaction`
    # The buffer holds bins | positions | weights | targets or class offsets.
    workspace.bins = <uint16_t*>reserve_bytes(
        &workspace.row_buffer, 4 * n_lane_bins + n_rows * row_bytes
    )
    workspace.positions = workspace.bins + n_lane_bins
    workspace.weights = <double*>(workspace.positions + n_lane_bins)
    workspace.targets = workspace.weights + n_rows
    workspace.class_offsets = <uint32_t*>workspace.targets
    workspace.rows, workspace.n_rows = rows, n_rows
    if workspace.node_row_indices != NULL:
        prepare_sparse_gather(workspace)
    workspace.columns = problem.row_major_columns
    if n_rows * IMPURITY_COLUMN_MAJOR_MAX_ROW_RATIO > problem.n_rows:
        workspace.columns = problem.columns
    if problem.classes == NULL:
        return load_targets(workspace)
    if problem.n_outputs == 2 and rows[0] < problem.class_starts[1] <= rows[n_rows - 1]:
        return load_two_classes(workspace, <uint32_t>problem.class_starts[1])
    return load_classes(workspace)


cdef void write_leaf_values(const NodeWorkspace* workspace, double* values) noexcept nogil:
    """Write the class probabilities or the weighted target means of the current node.

    `values` has `count_leaf_values` elements, for the outputs from `get_first_leaf_output` on.
    """
    cdef Py_ssize_t i, k, n_rows = workspace.n_rows
    cdef double total, min_target
    if workspace.problem.classes != NULL:
        for k in range(1, count_leaf_values(workspace) - 1):
            values[k] = 0
        for k in range(workspace.node.n_sums):
            i = workspace.present_classes[k] - workspace.present_classes[0]
            values[i] = workspace.node.totals[k] / workspace.node.weight
        return
    for k in range(workspace.problem.n_outputs):
        # Summing differences from the minimum makes the mean of equal targets exact.
        total, min_target = 0, workspace.min_targets[k]
        if min_target < workspace.max_targets[k]:
            for i in range(n_rows):
                total += workspace.weights[i] * (workspace.targets[k * n_rows + i] - min_target)
        values[k] = min_target + total / workspace.node.weight


cdef TargetQuantization quantize_node_targets(NodeWorkspace* workspace) noexcept nogil:
    """Fill the quantized half of `targets` and the node's totals. Return the quantization."""
    cdef Py_ssize_t i, k, n_rows = workspace.n_rows, n_outputs = workspace.problem.n_outputs
    cdef const double* weights = workspace.weights
    cdef const double* targets
    cdef double* quantized
    cdef double total, midpoint, max_deviation = 0
    # All targets share one scale, because their gains are added.
    for k in range(n_outputs):
        max_deviation = max(
            max_deviation, (workspace.max_targets[k] - workspace.min_targets[k]) / 2
        )
    cdef TargetQuantization quantization = make_target_quantization(
        max_deviation, workspace.node.weight, 2.0**50
    )
    workspace.node.totals[0] = workspace.node.weight
    for k in range(n_outputs):
        targets = workspace.targets + k * n_rows
        quantized = workspace.targets + (n_outputs + k) * n_rows
        total, midpoint = 0, (workspace.min_targets[k] + workspace.max_targets[k]) / 2
        for i in range(n_rows):
            quantized[i] = quantize_target(targets[i] - midpoint, weights[i], quantization)
            total += quantized[i]
        workspace.node.totals[k + 1] = total
    return quantization
