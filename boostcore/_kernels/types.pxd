"""C structs that training and prediction kernels share. They point to memory that others own."""

from libc.stdint cimport int32_t, uint8_t, uint16_t, uint32_t

# The storage type of a column's bin indices.
ctypedef fused Bin:
    uint8_t
    uint16_t

cdef enum:
    # Bin 0 of every column holds its missing values.
    MISSING_BIN = 0
    # A gradient histogram has one array per statistic: gradient sum, hessian sum and row count.
    N_STAT_ARRAYS = 3


cdef struct BinnedColumn:
    # The bin indices of one feature. A dense column stores one per row. A sparse column stores an
    # *entry* only for each row outside `default_bin`, as the uint16 value bin XOR `default_bin`.
    void* bins
    int32_t n_bins
    int32_t row_padding  # stride between rows minus 1, in elements; nonzero in row-major storage
    bint is_uint16  # whether a dense column's elements are uint16 instead of uint8
    bint is_categorical
    const uint32_t* sparse_rows  # the entries' row indices, ascending; NULL in a dense column
    int32_t n_sparse_entries
    uint32_t default_bin  # the bin of the rows without an entry


cdef struct Node:
    # The layout must match the node dtype in _model/tree_arrays.py.
    int32_t feature  # -1 in a leaf
    int32_t left  # index of the left child within the tree; the right child is at left + 1
    # A categorical split sends the bins of a bitset left. This is the index of its first word in
    # the tree's `category_bitsets`, or -1 for a threshold split.
    int32_t bitset_start
    uint16_t last_left_bin  # a threshold split sends bins 1 to last_left_bin left
    uint16_t missing_left  # 1 if it also sends MISSING_BIN left, else 0


cdef struct Leaf:
    # Stored in the last three fields of a leaf's Node. The leaf adds the tree's
    # values[value_start + k] to output first_output + k, for each k below n_values.
    int32_t value_start
    uint16_t first_output, n_values


cdef struct Span:
    # The half-open range [start, stop) of rows, or of positions in a list of row indices.
    uint32_t start
    uint32_t stop


cdef struct OutputView:
    # One output (class, target or quantile) of a gradient boosting fit. Arrays are indexed by row.
    int index
    double* scores  # raw scores
    const float* gradients
    const float* hessians  # NULL unless the loss stores hessians
    # Used only by the line search, which sets each leaf to a quantile of its residuals.
    const double* targets
    double quantile, huber_delta  # huber_delta is 0 for other losses


cdef struct TreeView:
    const Node* nodes  # the root is first, and every node precedes its children
    Py_ssize_t n_nodes
    const uint32_t* category_bitsets  # see Node.bitset_start
    const double* values  # see Leaf
    bint has_category_bitsets


cdef inline Leaf decode_leaf(Node node) noexcept nogil:
    return Leaf(node.bitset_start, node.last_left_bin, node.missing_left)


cdef inline Node encode_leaf(Leaf leaf) noexcept nogil:
    return Node(-1, -1, leaf.value_start, leaf.first_output, leaf.n_values)
