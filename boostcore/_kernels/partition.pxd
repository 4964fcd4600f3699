from libc.stdint cimport uint8_t, uint32_t

from boostcore._kernels.types cimport BinnedColumn, Node, Span, TreeView

cdef enum:
    # A scratch list needs this many elements beyond the row count, as vector stores overrun it.
    SCRATCH_MARGIN = 8


cdef struct BitPositionTable:
    # For each byte value: the positions of its set bits in ascending order, and their number.
    uint32_t positions[256][8]
    uint8_t counts[256]

cdef BitPositionTable BIT_POSITIONS  # filled at import, and read-only afterwards


cdef struct SplitTest:
    # The bins that go left: a bitset for a categorical split, or else a contiguous range.
    const uint32_t* category_bitset
    uint32_t first_bin, n_bins


cdef inline SplitTest make_split_test(const Node* node) noexcept nogil:
    """Return the range of left bins of a threshold split. It includes bin 0 if `missing_left`."""
    cdef uint32_t first_bin = node.missing_left == 0
    return SplitTest(NULL, first_bin, node.last_left_bin + 1 - first_bin)


cdef inline uint32_t goes_left(uint32_t bin, SplitTest test, bint uses_bitset) noexcept nogil:
    """Return 1 if `bin` goes to the left child, else 0."""
    if uses_bitset:
        return test.category_bitset[bin >> 5] >> (bin & 31) & 1
    # A bin below `first_bin` wraps around to a large value, so one comparison tests both bounds.
    return bin - test.first_bin < test.n_bins


cdef Py_ssize_t extract_right_rows(
    const Node* node, const uint32_t* category_bitsets, const BinnedColumn* columns, uint32_t* rows,
    Py_ssize_t n_rows, uint32_t* right_rows,
) noexcept nogil

cdef void partition_span(
    const Node* node, const uint32_t* category_bitsets, const BinnedColumn* columns, uint32_t* rows,
    Span span, uint32_t* scratch, Span* left, Span* right,
) noexcept nogil

cdef void partition_by_leaf(
    const TreeView* tree, const BinnedColumn* columns, uint32_t* rows, Span span, uint32_t* scratch,
    Span* node_spans,
) noexcept nogil

cdef void fill_row_range(uint32_t* rows, uint32_t first_row, Py_ssize_t n_rows) noexcept nogil
cdef void add_to_rows(
    double* scores, const uint32_t* rows, Span span, double value
) noexcept nogil
