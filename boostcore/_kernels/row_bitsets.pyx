"""Split a node whose rows are stored as a bitset, with one bit per row of the dataset.

For a node that holds a large fraction of the rows, testing consecutive bins with vector
instructions is faster than gathering them through a list of row indices, as `partition` does.

A *flag* is one byte per row whose most significant bit is set if the row goes left; its other bits
are unspecified. Spans are ranges of row indices that start at a multiple of 64. Output lists need
capacity for 8 additional elements, because vector stores overrun them.
"""

from libc.stdint cimport uint16_t
from libc.string cimport memset

from boostcore._kernels.partition cimport (
    BIT_POSITIONS,
    BitPositionTable,
    SplitTest,
    goes_left,
    make_split_test,
)
from boostcore._kernels.sparse_transpose cimport find_lower_bound, get_entry_bin
from boostcore._kernels.types cimport Bin
from boostcore._runtime.simd.simd cimport add_offset8, pack_sign_bits

cdef enum:
    CHUNK_ROWS = 4096  # rows whose flags are computed at a time; they stay in the L1 cache
    # If a split's left categories occupy more bytes than this, a scalar bitset lookup per row is
    # faster than one vector comparison per category.
    MAX_COMPARED_CATEGORY_BYTES = 24


cdef inline Py_ssize_t list_set_bits(
    uint64_t word, uint32_t first_row, uint32_t* rows, const BitPositionTable* table
) noexcept nogil:
    """Write `first_row` + the position of each set bit of `word`, and return their number."""
    cdef Py_ssize_t byte_index, n_rows = 0
    cdef uint8_t bits
    for byte_index in range(8):
        bits = <uint8_t>(word >> 8 * byte_index)
        add_offset8(rows + n_rows, table.positions[bits], first_row + 8 * <uint32_t>byte_index)
        n_rows += table.counts[bits]
    return n_rows


cdef Py_ssize_t list_bitset_rows(
    const uint64_t* row_bitset, Span span, uint32_t* rows
) noexcept nogil:
    """Write the rows of `span` that are in `row_bitset` to `rows`, and return their number."""
    cdef const BitPositionTable* table = &BIT_POSITIONS
    cdef Py_ssize_t i, n_rows = 0
    for i in range(span.start // 64, (span.stop + 63) // 64 if span.start < span.stop else 0):
        n_rows += list_set_bits(row_bitset[i], <uint32_t>(64 * i), rows + n_rows, table)
    return n_rows


cdef inline void flag_equal_bins(
    const Bin* bins, Py_ssize_t n_rows, const Bin* categories, uint8_t* flags
) noexcept nogil:
    """Also set the flags of the rows whose bin is among the first four `categories`."""
    cdef Bin a = categories[0], b = categories[1], c = categories[2], d = categories[3]
    cdef Py_ssize_t i
    for i in range(n_rows):
        flags[i] |= -<uint8_t>((bins[i] == a) | (bins[i] == b) | (bins[i] == c) | (bins[i] == d))


cdef inline void flag_categorical(
    const Bin* bins, Py_ssize_t n_rows, const uint32_t* bitset, int n_bins, uint8_t* flags
) noexcept nogil:
    """Flag the rows whose bin is in `bitset`."""
    # The limit is checked after each 32-bit word, and the list is padded to a multiple of 4.
    cdef Bin categories[MAX_COMPARED_CATEGORY_BYTES + 32 + 4]
    cdef Py_ssize_t i, word_index, bit, n_categories = 0
    categories[0] = 0
    for word_index in range((n_bins + 31) // 32):
        for bit in range(32 if bitset[word_index] else 0):
            categories[n_categories] = <Bin>(32 * word_index + bit)
            n_categories += bitset[word_index] >> bit & 1
        if n_categories * sizeof(Bin) > MAX_COMPARED_CATEGORY_BYTES:
            for i in range(n_rows):
                flags[i] = <uint8_t>(bitset[bins[i] >> 5] >> (bins[i] & 31) << 7)
            return
    memset(flags, 0, n_rows)
    for i in range(n_categories, n_categories + 3):
        categories[i] = categories[0]
    for i in range((n_categories + 3) // 4):
        flag_equal_bins(bins, n_rows, categories + 4 * i, flags)


cdef inline void flag_dense(
    const Bin* bins, Py_ssize_t n_rows, const Node* node, const uint32_t* category_bitsets,
    int n_bins, uint8_t* flags,
) noexcept nogil:
    # The range test of `goes_left`, in the bin's type so that a vector holds more rows.
    cdef Bin first_bin = 0 if node.missing_left else 1
    cdef Bin max_offset = <Bin>(min(node.last_left_bin, n_bins - 1) - first_bin)
    cdef Py_ssize_t i
    if node.bitset_start < 0:
        for i in range(n_rows):
            flags[i] = 255 if <Bin>(bins[i] - first_bin) <= max_offset else 0
    else:
        flag_categorical(bins, n_rows, category_bitsets + node.bitset_start, n_bins, flags)


cdef inline void flag_sparse(
    const BinnedColumn* column, SplitTest test, Py_ssize_t first_row, Py_ssize_t n_rows,
    uint8_t* flags,
) noexcept nogil:
    """Give every row the flag of the default bin, and then overwrite those that have an entry."""
    cdef Py_ssize_t entry = find_lower_bound(column.sparse_rows, column.n_sparse_entries, first_row)
    memset(flags, 255 * goes_left(column.default_bin, test, False), n_rows)
    while entry < column.n_sparse_entries and column.sparse_rows[entry] < first_row + n_rows:
        flags[column.sparse_rows[entry] - first_row] = 255 * goes_left(
            get_entry_bin(column, entry), test, False
        )
        entry += 1


cdef void flag_left_rows(
    const Node* node, const uint32_t* category_bitsets, const BinnedColumn* columns,
    Py_ssize_t first_row, Py_ssize_t n_rows, uint8_t* flags,
) noexcept nogil:
    """Write the flags of `n_rows` consecutive rows. A dense column must have no `row_padding`."""
    cdef const BinnedColumn* column = &columns[node.feature]
    if column.sparse_rows != NULL:
        flag_sparse(column, make_split_test(node), first_row, n_rows, flags)
    elif column.is_uint16:
        flag_dense(
            <uint16_t*>column.bins + first_row, n_rows, node, category_bitsets, column.n_bins, flags
        )
    else:
        flag_dense(
            <uint8_t*>column.bins + first_row, n_rows, node, category_bitsets, column.n_bins, flags
        )


cdef Py_ssize_t extract_child_rows(
    const Node* node, const uint32_t* category_bitsets, const BinnedColumn* columns, bint is_left,
    uint64_t* row_bitset, Span span, uint32_t* rows,
) noexcept nogil:
    """Move one child's rows within `span` from `row_bitset` to `rows`, and return their number.

    `is_left` selects the child. Afterwards `row_bitset` holds the rows of its sibling.
    """
    cdef const BitPositionTable* table = &BIT_POSITIONS
    cdef uint8_t flags[CHUNK_ROWS]
    cdef Py_ssize_t i, n_chunk_rows, start = span.start, n_rows = 0
    cdef uint64_t child_bits, inversion_mask = 0 if is_left else <uint64_t>-1
    memset(flags, 0, CHUNK_ROWS)
    while start < span.stop:
        n_chunk_rows = min(<Py_ssize_t>CHUNK_ROWS, span.stop - start)
        flag_left_rows(node, category_bitsets, columns, start, n_chunk_rows, flags)
        for i in range((n_chunk_rows + 63) // 64):
            child_bits = row_bitset[start // 64 + i] & (
                pack_sign_bits(flags + 64 * i) ^ inversion_mask
            )
            if child_bits:
                row_bitset[start // 64 + i] ^= child_bits
                n_rows += list_set_bits(
                    child_bits, <uint32_t>(start + 64 * i), rows + n_rows, table
                )
        start += n_chunk_rows
    return n_rows
