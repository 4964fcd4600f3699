"""Find the leaf of each row in a range of consecutive rows, and read the leaves' values.

Training uses this for new trees, and prediction for trees that are too large to compile.
`find_leaves` selects one of two algorithms:

- A small tree evaluates every split on every row, with byte vectors.
- A large tree partitions a list of the rows, depth first. Partitioning is inefficient for a node
  with only a few rows, so those become *pending rows*. The pending rows of many nodes then descend
  together, one level per pass.
"""

from libc.stdint cimport int8_t, int32_t, uint8_t
from libc.string cimport memcpy, memset

from boostcore._kernels.partition cimport (
    extract_right_rows,
    fill_row_range,
    goes_left,
    make_split_test,
)
from boostcore._kernels.row_bitsets cimport flag_left_rows
from boostcore._kernels.sparse_transpose cimport find_sparse_bin
from boostcore._kernels.types cimport Leaf, Node, decode_leaf
from boostcore._runtime.simd.simd cimport prefetch, prefetch_range

cdef enum:
    SMALL_TREE_MAX_NODES = 255  # a node index must fit in a byte
    SMALL_TREE_BLOCK_ROWS = 4096  # the per-row byte arrays stay in the L1 cache
    MAX_PENDING_NODE_ROWS = 4  # a node with more rows is partitioned
    PENDING_BATCH_ROWS = 512  # pending rows descend once there are more than this
    # The smaller child is visited first, so the depth of the stack is about log2(n_rows) at worst.
    MAX_STACK_DEPTH = 34


cdef struct PendingRows:
    Py_ssize_t n_rows
    uint32_t rows[PENDING_BATCH_ROWS + MAX_PENDING_NODE_ROWS]
    uint32_t node_indices[PENDING_BATCH_ROWS + MAX_PENDING_NODE_ROWS]  # each row's current node


cdef struct TraversalFrame:
    # A node whose rows are still to be partitioned.
    uint32_t* rows
    uint32_t* scratch  # unused memory for `n_rows` elements
    Py_ssize_t n_rows, node_index


cdef void evaluate_all_splits(
    const TreeView* tree, const BinnedColumn* columns, Py_ssize_t first_row, Py_ssize_t n_rows,
    uint32_t* leaves,
) noexcept nogil:
    """Evaluate each split on all rows, and move the rows that are at its node to a child.

    Nodes precede their children, so one pass over the nodes takes every row to its leaf.
    """
    cdef uint8_t row_nodes[SMALL_TREE_BLOCK_ROWS]  # each row's current node
    cdef uint8_t flags[SMALL_TREE_BLOCK_ROWS]
    cdef uint8_t node_index, right, child, first_bin, max_offset
    cdef unsigned long long prefetched_features = 0  # a bitset, indexed by feature % 64
    cdef const BinnedColumn* column
    cdef const uint8_t* bins
    cdef const Node* node
    cdef Py_ssize_t i
    memset(row_nodes, 0, n_rows)
    for node_index in range(<uint8_t>tree.n_nodes):
        node = &tree.nodes[node_index]
        if node.feature < 0:
            continue
        column, right = &columns[node.feature], <uint8_t>(node.left + 1)
        if column.is_uint16 or column.sparse_rows != NULL or node.bitset_start >= 0:
            flag_left_rows(node, tree.category_bitsets, columns, first_row, n_rows, flags)
            for i in range(n_rows):
                row_nodes[i] = (
                    <uint8_t>(right - (<int8_t>flags[i] < 0))
                    if row_nodes[i] == node_index else row_nodes[i]
                )
            continue
        # A threshold split on a dense uint8 column: test and update in one loop.
        bins, first_bin = <const uint8_t*>column.bins + first_row, not node.missing_left
        max_offset = <uint8_t>(min(node.last_left_bin, 255) - first_bin)
        for i in range(n_rows):
            child = right - (<uint8_t>(bins[i] - first_bin) <= max_offset)
            row_nodes[i] = child if row_nodes[i] == node_index else row_nodes[i]
        # Prefetch the column's next block of rows, once per feature.
        if not prefetched_features >> node.feature % 64 & 1:
            prefetch_range(bins + n_rows, n_rows)
            prefetched_features |= 1ULL << node.feature % 64
    for i in range(n_rows):
        leaves[i] = row_nodes[i]


cdef inline uint32_t find_child(
    const Node* node, const uint32_t* category_bitsets, const BinnedColumn* column, Py_ssize_t row,
    bint is_uint8_threshold,
) noexcept nogil:
    """Return the index of the child that `row` goes to. The result is meaningless for a leaf.

    `is_uint8_threshold` is a compile-time constant: whether all splits of the tree are thresholds
    on dense uint8 columns. Otherwise, masks replace the unpredictable branches on the bin type and
    the type of split.
    """
    cdef const uint8_t* bin_bytes = <uint8_t*>column.bins + (
        row if is_uint8_threshold else row << column.is_uint16
    )
    if not is_uint8_threshold and column.sparse_rows != NULL:
        return node.left + 1 - goes_left(find_sparse_bin(column, row), make_split_test(node), False)
    cdef uint32_t bin = bin_bytes[0], uses_bitset
    if is_uint8_threshold:
        return node.left + 1 - goes_left(bin, make_split_test(node), False)
    bin |= (bin_bytes[column.is_uint16] << 8) * column.is_uint16
    # 1 if both are non-negative: a categorical split, and not a leaf. If 0, word 0 is read below.
    uses_bitset = (node.bitset_start | node.feature) >= 0
    return node.left + 1 - (
        goes_left(bin, make_split_test(node), False) & ~uses_bitset
        | category_bitsets[(node.bitset_start + (bin >> 5)) * uses_bitset] >> (bin & 31)
        & uses_bitset
    )


cdef inline void descend_by_level(
    const TreeView* tree, const BinnedColumn* columns, PendingRows* pending, uint32_t* leaves,
    Py_ssize_t first_row, bint is_uint8_threshold,
) noexcept nogil:
    """Move all pending rows down one level per pass, until each has reached its leaf.

    The iterations of a pass are independent, so their cache misses overlap.
    """
    cdef uint32_t row, child, empty_bitset = 0
    cdef const uint32_t* category_bitsets = (
        tree.category_bitsets if tree.has_category_bitsets else &empty_bitset
    )
    cdef const Node* nodes = tree.nodes
    cdef const Node* node
    cdef Py_ssize_t i, n_remaining, n_rows = pending.n_rows
    cdef int32_t feature, leaf_mask, root_feature = nodes[0].feature
    while n_rows:
        n_remaining = 0
        for i in range(n_rows):
            row, node = pending.rows[i], &nodes[pending.node_indices[i]]
            # leaf_mask is -1 in a leaf, and 0 otherwise. A leaf tests the root's feature, which is
            # a valid column, and then discards the row by not advancing n_remaining.
            leaves[row - first_row], leaf_mask = pending.node_indices[i], node.feature >> 31
            feature = node.feature + ((root_feature + 1) & leaf_mask)
            child = find_child(node, category_bitsets, &columns[feature], row, is_uint8_threshold)
            pending.rows[n_remaining], pending.node_indices[n_remaining] = row, child
            prefetch(nodes + (child & ~leaf_mask))
            n_remaining += 1 + leaf_mask
        n_rows = n_remaining
    pending.n_rows = 0


cdef void flush_pending_rows(
    const TreeView* tree, const BinnedColumn* columns, bint has_mixed_storage, PendingRows* pending,
    uint32_t* leaves, Py_ssize_t first_row,
) noexcept nogil:
    """Write the leaves of the pending rows, with the loop that is specialized for the tree."""
    if tree.has_category_bitsets or has_mixed_storage:
        descend_by_level(tree, columns, pending, leaves, first_row, False)
    else:
        descend_by_level(tree, columns, pending, leaves, first_row, True)


cdef void descend_by_partition(
    const TreeView* tree, const BinnedColumn* columns, bint has_mixed_storage, Py_ssize_t first_row,
    Py_ssize_t n_rows, uint32_t* leaves, uint32_t* scratch,
) noexcept nogil:
    """Implement `find_leaves` for a large tree."""
    cdef TraversalFrame stack[MAX_STACK_DEPTH]
    cdef TraversalFrame frame
    cdef PendingRows pending
    cdef const Node* node
    cdef Py_ssize_t i, n_left, is_right_smaller, top = 0
    pending.n_rows = 0
    fill_row_range(scratch, <uint32_t>first_row, n_rows)
    stack[0] = TraversalFrame(scratch, scratch + n_rows, n_rows, 0)
    while top >= 0:
        frame, node = stack[top], &tree.nodes[stack[top].node_index]
        top -= 1
        if frame.n_rows <= MAX_PENDING_NODE_ROWS:
            # Copying a constant number of elements avoids a branch; the surplus is overwritten.
            memcpy(
                pending.rows + pending.n_rows, frame.rows, sizeof(uint32_t) * MAX_PENDING_NODE_ROWS
            )
            for i in range(MAX_PENDING_NODE_ROWS):
                pending.node_indices[pending.n_rows + i] = <uint32_t>frame.node_index
            pending.n_rows += frame.n_rows
            if pending.n_rows > PENDING_BATCH_ROWS:
                flush_pending_rows(tree, columns, has_mixed_storage, &pending, leaves, first_row)
        elif node.feature < 0:
            for i in range(frame.n_rows):
                leaves[frame.rows[i] - first_row] = <uint32_t>frame.node_index
        else:
            prefetch(tree.nodes + node.left)
            n_left = extract_right_rows(
                node, tree.category_bitsets, columns, frame.rows, frame.n_rows, frame.scratch
            )
            # The right rows stay in the scratch memory. Each child uses the free end of its
            # sibling's array as scratch, and the smaller child goes on top of the stack.
            is_right_smaller = 2 * n_left > frame.n_rows
            top += 2
            stack[top - is_right_smaller] = TraversalFrame(
                frame.rows, frame.scratch + frame.n_rows - n_left, n_left, node.left
            )
            stack[top - 1 + is_right_smaller] = TraversalFrame(
                frame.scratch, frame.rows + n_left, frame.n_rows - n_left, node.left + 1
            )
    flush_pending_rows(tree, columns, has_mixed_storage, &pending, leaves, first_row)


cdef void find_leaves(
    const TreeView* tree, const BinnedColumn* columns, bint has_mixed_storage, Py_ssize_t first_row,
    Py_ssize_t n_rows, uint32_t* leaves, uint32_t* scratch,
) noexcept nogil:
    """Set leaves[i] to the node index of the leaf of row `first_row + i`, for `n_rows` rows.

    `has_mixed_storage` must be true if any column is uint16 or sparse.
    """
    cdef Py_ssize_t n_block_rows, offset = 0
    if tree.n_nodes > min(n_rows, <Py_ssize_t>SMALL_TREE_MAX_NODES):
        descend_by_partition(tree, columns, has_mixed_storage, first_row, n_rows, leaves, scratch)
        return
    while offset < n_rows:
        n_block_rows = min(n_rows - offset, <Py_ssize_t>SMALL_TREE_BLOCK_ROWS)
        evaluate_all_splits(tree, columns, first_row + offset, n_block_rows, leaves + offset)
        offset += n_block_rows


cdef void gather_node_values(
    const TreeView* tree, const double* node_values, const uint32_t* leaves, Py_ssize_t n_rows,
    double* row_values,
) noexcept nogil:
    """Set row_values[i] = node_values[leaves[i]]."""
    cdef Py_ssize_t i
    cdef double left_value, right_value
    if tree.n_nodes == 3 and tree.nodes[0].feature >= 0:
        # A stump needs only a vector blend, which is faster than a gather.
        left_value, right_value = node_values[1], node_values[2]
        for i in range(n_rows):
            row_values[i] = left_value if leaves[i] == 1 else right_value
    else:
        for i in range(n_rows):
            row_values[i] = node_values[leaves[i]]


cdef void add_leaf_values(
    const TreeView* tree, const uint32_t* leaves, Py_ssize_t n_rows, double* scores,
    Py_ssize_t n_outputs,
) noexcept nogil:
    """Add the values of each row's leaf to `scores`, of shape (n_rows, n_outputs)."""
    cdef const Node* nodes = tree.nodes
    cdef const double* values = tree.values
    cdef double* row_scores
    cdef Py_ssize_t i, k
    cdef Leaf leaf
    if n_outputs == 1:
        for i in range(n_rows):
            scores[i] += values[decode_leaf(nodes[leaves[i]]).value_start]
        return
    for i in range(n_rows):
        leaf = decode_leaf(nodes[leaves[i]])
        row_scores = scores + i * n_outputs + leaf.first_output
        if leaf.n_values == 1:
            row_scores[0] += values[leaf.value_start]
        else:
            for k in range(leaf.n_values):
                row_scores[k] += values[leaf.value_start + k]
