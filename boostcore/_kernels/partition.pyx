"""Stable partition of a list of row indices by the split of a tree node.

Tree growth uses it to divide a node's rows between its children, and `traversal` to move rows down
a large tree. Lists of rows are in ascending order, which a stable partition preserves.
"""

from libc.stdint cimport uint16_t
from libc.string cimport memcpy, memmove

from boostcore._kernels.sparse_transpose cimport find_lower_bound, get_entry_bin
from boostcore._kernels.types cimport Bin
from boostcore._runtime.simd.simd cimport HAS_PERMUTE, permute8, prefetch

cdef enum:
    # Bins are prefetched for lists of more than PREFETCH_MIN_ROWS rows whose indices are on average
    # more than PREFETCH_MIN_SPACING apart, since the hardware prefetcher cannot predict those.
    PREFETCH_MIN_ROWS = 16
    PREFETCH_MIN_SPACING = 8
    PREFETCH_DISTANCE_ROWS = 72


cdef void fill_bit_position_table() noexcept:
    cdef int mask, bit
    for mask in range(256):
        for bit in range(8):
            if mask >> bit & 1:
                BIT_POSITIONS.positions[mask][BIT_POSITIONS.counts[mask]] = bit
                BIT_POSITIONS.counts[mask] += 1


fill_bit_position_table()


cdef inline Py_ssize_t partition_dense(
    const Bin* bins, Py_ssize_t row_padding, SplitTest test, bint uses_bitset, uint32_t* rows,
    Py_ssize_t n_rows, uint32_t* right_rows,
) noexcept nogil:
    """Call `partition_strided`, so that the compiler specializes it for a stride of 1."""
    if row_padding:
        return partition_strided(bins, row_padding + 1, test, uses_bitset, rows, n_rows, right_rows)
    return partition_strided(bins, 1, test, uses_bitset, rows, n_rows, right_rows)


cdef inline Py_ssize_t partition_strided(
    const Bin* bins, Py_ssize_t stride, SplitTest test, bint uses_bitset, uint32_t* rows,
    Py_ssize_t n_rows, uint32_t* right_rows,
) noexcept nogil:
    """Implement `extract_right_rows` for a dense column, without data-dependent branches."""
    cdef Py_ssize_t i = 0, n_left = 0
    cdef uint32_t row, left_mask
    cdef Py_ssize_t lane, n_prefetched = n_rows
    if n_rows > PREFETCH_MIN_ROWS and rows[n_rows - 1] - rows[0] > PREFETCH_MIN_SPACING * n_rows:
        n_prefetched = 0
    while HAS_PERMUTE and i + 8 <= n_rows:
        while n_prefetched < min(i + PREFETCH_DISTANCE_ROWS, n_rows):
            prefetch(bins + rows[n_prefetched] * stride)
            n_prefetched += 1
        left_mask = 0
        for lane in range(7, -1, -1):
            left_mask = 2 * left_mask + goes_left(bins[rows[i + lane] * stride], test, uses_bitset)
        # Each permutation moves one side's rows to the first lanes. All 8 lanes are stored, and
        # later stores overwrite the surplus. The left side is last, as it overwrites the source.
        permute8(right_rows + i - n_left, rows + i, BIT_POSITIONS.positions[left_mask ^ 255])
        permute8(rows + n_left, rows + i, BIT_POSITIONS.positions[left_mask])
        n_left += BIT_POSITIONS.counts[left_mask]
        i += 8
    while i < n_rows:
        # Write the row to both sides; only the side whose count advances keeps it.
        row = rows[i]
        right_rows[i - n_left] = row
        rows[n_left] = row
        n_left += goes_left(bins[row * stride], test, uses_bitset)
        i += 1
    return n_left


cdef Py_ssize_t partition_sparse(
    const BinnedColumn* column, SplitTest test, uint32_t* rows, Py_ssize_t n_rows,
    uint32_t* right_rows,
) noexcept nogil:
    """Implement `extract_right_rows` for a sparse column, by merging `rows` with its entries.

    The rows between two entries are all in the default bin, so they move as one run.
    """
    cdef uint32_t* write_pointers[2]  # indexed by the result of `goes_left`
    cdef uint32_t side, default_side = goes_left(column.default_bin, test, False)
    cdef Py_ssize_t run_length, i = 0
    cdef Py_ssize_t entry = find_lower_bound(column.sparse_rows, column.n_sparse_entries, rows[0])
    write_pointers[0], write_pointers[1] = right_rows, rows
    while i < n_rows:
        run_length = n_rows - i
        if entry < column.n_sparse_entries:
            run_length = find_lower_bound(rows + i, run_length, column.sparse_rows[entry])
        memmove(write_pointers[default_side], rows + i, sizeof(uint32_t) * run_length)
        write_pointers[default_side] += run_length
        i += run_length
        if i == n_rows:
            break
        if rows[i] == column.sparse_rows[entry]:
            side = goes_left(get_entry_bin(column, entry), test, False)
            write_pointers[side][0] = rows[i]
            write_pointers[side] += 1
            i, entry = i + 1, entry + 1
        else:
            # Skip the entries of rows that are not in the list.
            entry += find_lower_bound(
                column.sparse_rows + entry, column.n_sparse_entries - entry, rows[i]
            )
    return write_pointers[1] - rows


cdef Py_ssize_t extract_right_rows(
    const Node* node, const uint32_t* category_bitsets, const BinnedColumn* columns, uint32_t* rows,
    Py_ssize_t n_rows, uint32_t* right_rows,
) noexcept nogil:
    """Move the rows that go right at `node` to `right_rows`, and return the number that go left.

    The left rows are compacted at the start of `rows`. `n_rows` must be positive.
    """
    cdef const BinnedColumn* column = &columns[node.feature]
    cdef Py_ssize_t padding = column.row_padding
    cdef SplitTest test = make_split_test(node)
    if column.sparse_rows != NULL:
        return partition_sparse(column, test, rows, n_rows, right_rows)
    # Each call inlines a loop that is specialized for the bin type and the type of split.
    if node.bitset_start >= 0:
        test.category_bitset = category_bitsets + node.bitset_start
        if column.is_uint16:
            return partition_dense(
                <uint16_t*>column.bins, padding, test, True, rows, n_rows, right_rows
            )
        return partition_dense(<uint8_t*>column.bins, padding, test, True, rows, n_rows, right_rows)
    if column.is_uint16:
        return partition_dense(
            <uint16_t*>column.bins, padding, test, False, rows, n_rows, right_rows
        )
    return partition_dense(<uint8_t*>column.bins, padding, test, False, rows, n_rows, right_rows)


cdef void partition_span(
    const Node* node, const uint32_t* category_bitsets, const BinnedColumn* columns, uint32_t* rows,
    Span span, uint32_t* scratch, Span* left, Span* right,
) noexcept nogil:
    """Partition the `span` of `rows` in place, and write the children's spans."""
    cdef Py_ssize_t n_left = 0, n_rows = span.stop - span.start
    if n_rows:
        n_left = extract_right_rows(
            node, category_bitsets, columns, rows + span.start, n_rows, scratch
        )
        memcpy(rows + span.start + n_left, scratch, sizeof(uint32_t) * (n_rows - n_left))
    left.start, right.stop = span.start, span.stop
    left.stop = right.start = span.start + <uint32_t>n_left


cdef void partition_by_leaf(
    const TreeView* tree, const BinnedColumn* columns, uint32_t* rows, Span span, uint32_t* scratch,
    Span* node_spans,
) noexcept nogil:
    """Group the `span` of `rows` by leaf, and write the span of every node to `node_spans`."""
    cdef Py_ssize_t node_index
    cdef const Node* node
    node_spans[0] = span
    for node_index in range(tree.n_nodes):
        node = &tree.nodes[node_index]
        if node.feature >= 0:
            partition_span(
                node, tree.category_bitsets, columns, rows, node_spans[node_index], scratch,
                &node_spans[node.left], &node_spans[node.left + 1],
            )


cdef void fill_row_range(uint32_t* rows, uint32_t first_row, Py_ssize_t n_rows) noexcept nogil:
    """Write `n_rows` consecutive row indices, starting at `first_row`."""
    cdef Py_ssize_t i
    for i in range(n_rows):
        rows[i] = first_row + <uint32_t>i


cdef void add_to_rows(
    double* scores, const uint32_t* rows, Span span, double value
) noexcept nogil:
    """Add `value` to the score of each row in the `span` of `rows`."""
    cdef Py_ssize_t i
    for i in range(<Py_ssize_t>span.start, <Py_ssize_t>span.stop):
        scores[rows[i]] += value
