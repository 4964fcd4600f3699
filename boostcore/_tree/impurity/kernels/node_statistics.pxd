from libc.stdint cimport int32_t, int64_t, uint16_t, uint32_t

from boostcore._kernels.types cimport BinnedColumn
from boostcore._runtime.memory cimport Arena, GrowableBuffer
from boostcore._tree.impurity.kernels.impurity_split cimport LaneBatch
from boostcore._tree.impurity.kernels.impurity_types cimport (
    ImpurityNode,
    ImpurityProblem,
    TargetQuantization,
)
from boostcore._tree.impurity.kernels.lane_prefix_sums cimport RowValues


cdef struct NodeWorkspace:
    # The state of one thread that searches a node from its rows. A *node row* is an index into
    # `rows`. See `impurity_types` for output, lane, sum and position.
    const ImpurityProblem* problem

    # Set by `load_node`.
    const BinnedColumn* columns  # the problem's copy of the bins that is faster for this node
    const uint32_t* rows  # ascending, and therefore sorted by class
    Py_ssize_t n_rows
    ImpurityNode node
    double* weights  # by node row
    double* targets  # shape (2, n_outputs, n_rows): the real values, then the quantized ones
    uint32_t* class_offsets  # see RowValues; shares its memory with `targets`
    uint16_t* present_classes  # the class of each sum
    double* min_targets  # by output
    double* max_targets

    # The current batch of features.
    LaneBatch batch
    RowValues values  # of the rows in `bins`
    uint16_t* bins  # shape (node row, lane)
    uint16_t* positions  # the same shape
    int64_t* accumulators  # shape (position, sum, lane); zero between uses

    int32_t* feature_order  # a permutation of the problem's features
    int32_t* swap_indices  # the swaps that sampling applied to feature_order, to undo them
    uint16_t* position_bins  # maps the positions of the best lane back to bins

    # Only if some column is sparse; otherwise node_row_indices is NULL. See `sparse_gather`.
    uint32_t* node_row_indices  # the inverse of `rows`; stale for rows outside the node
    void* sparse_entries  # SparseEntry, of shape (lane, n_rows + 1)
    double* merged_values  # the arrays of `values` after rows are merged

    GrowableBuffer row_buffer, sparse_buffer  # hold the arrays whose size depends on n_rows
    char padding[128]  # prevents false sharing


cdef int allocate_node_workspace(
    NodeWorkspace* workspace, const ImpurityProblem* problem, int n_columns, Arena arena
) except -1
cdef void free_node_workspace(NodeWorkspace* workspace) noexcept nogil
cdef int load_node(
    NodeWorkspace* workspace, const uint32_t* rows, Py_ssize_t n_rows
) except -1 nogil
cdef TargetQuantization quantize_node_targets(NodeWorkspace* workspace) noexcept nogil
cdef void write_leaf_values(const NodeWorkspace* workspace, double* values) noexcept nogil


# A classification leaf stores only the range from its lowest to its highest class.
cdef inline int get_first_leaf_output(const NodeWorkspace* workspace) noexcept nogil:
    return 0 if workspace.problem.classes == NULL else workspace.present_classes[0]


cdef inline int count_leaf_values(const NodeWorkspace* workspace) noexcept nogil:
    if workspace.problem.classes == NULL:
        return <int>workspace.problem.n_outputs
    return workspace.present_classes[workspace.node.n_sums - 1] - workspace.present_classes[0] + 1
