"""Gather the bins of four features for a node's rows, and map them to compact positions.

A small node leaves most bins empty. *Ranking* replaces each bin by a small position of the same
order, so that the cost of the search depends on the number of rows, not of bins. Missing values
(bin 0) keep position 0.

`bins` and `positions` have the shape (row, lane). They need capacity for seven extra rows, because
`rank_by_comparison` processes eight at a time.
"""

from libc.stdint cimport int32_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from boostcore._kernels.types cimport BinnedColumn
from boostcore._runtime.simd.simd_f64x4 cimport (
    Int16x16,
    increment_if_greater,
    load_int16,
    load_repeated_int16,
    store_int16,
    zero_int16,
)
from boostcore._tree.impurity.kernels.impurity_types cimport N_LANES

cdef enum:
    # Up to this many rows, the quadratic `rank_by_comparison` is the fastest method.
    MAX_COMPARISON_ROWS = 80
    # It compares signed 16-bit integers.
    MAX_COMPARISON_BINS = 32768
    # A bitset of all 65,536 possible bins.
    MAX_BITSET_WORDS = 1024


cdef inline void gather_uint8_lanes(
    const BinnedColumn* columns, const int32_t* features, const uint32_t* rows, Py_ssize_t n_rows,
    uint16_t* bins,
) noexcept nogil:
    """Gather four uint8 columns of equal stride, with one 64-bit store per row."""
    cdef const uint8_t* lane_0 = <uint8_t*>columns[features[0]].bins
    cdef const uint8_t* lane_1 = <uint8_t*>columns[features[1]].bins
    cdef const uint8_t* lane_2 = <uint8_t*>columns[features[2]].bins
    cdef const uint8_t* lane_3 = <uint8_t*>columns[features[3]].bins
    cdef Py_ssize_t i, offset, stride = columns[features[0]].row_padding + 1
    cdef uint64_t row_bins
    for i in range(n_rows):
        offset = rows[i] * stride
        row_bins = lane_0[offset] | <uint64_t>lane_1[offset] << 16 | <uint64_t>lane_2[offset] << 32
        row_bins |= <uint64_t>lane_3[offset] << 48
        memcpy(bins + N_LANES * i, &row_bins, 8)


cdef inline void gather_lane(
    const BinnedColumn* column, const uint32_t* rows, Py_ssize_t n_rows, uint16_t* lane_bins
) noexcept nogil:
    """Gather one dense column. `lane_bins` points to its lane of the first row."""
    cdef Py_ssize_t i, stride = column.row_padding + 1
    if column.is_uint16:
        for i in range(n_rows):
            lane_bins[N_LANES * i] = (<uint16_t*>column.bins)[rows[i] * stride]
    else:
        for i in range(n_rows):
            lane_bins[N_LANES * i] = (<uint8_t*>column.bins)[rows[i] * stride]


cdef inline int32_t gather_dense_bins(
    const BinnedColumn* columns, const int32_t* features, const uint32_t* rows, Py_ssize_t n_rows,
    uint16_t* bins,
) noexcept nogil:
    """Gather four dense columns into `bins`, and return the largest of their `n_bins`."""
    cdef Py_ssize_t lane
    cdef int32_t n_bins = 0
    for lane in range(N_LANES):
        n_bins = max(n_bins, columns[features[lane]].n_bins)
    if n_bins <= 256:
        gather_uint8_lanes(columns, features, rows, n_rows, bins)
        return n_bins
    for lane in range(N_LANES):
        gather_lane(&columns[features[lane]], rows, n_rows, bins + lane)
    return n_bins


cdef inline void rank_by_comparison(
    const uint16_t* bins, Py_ssize_t n_rows, uint16_t* positions
) noexcept nogil:
    """Set each position to 1 + the number of rows in lower bins, or to 0 for a missing value.

    Equal bins get equal positions, and the largest is at most n_rows. A vector holds all lanes of
    four rows; two vectors at a time are compared with every row, without branches.
    """
    cdef Int16x16 first_bins, second_bins, first_ranks, second_ranks, row_bins, zero = zero_int16()
    cdef Py_ssize_t block, row
    for block in range((n_rows + 7) // 8):
        first_bins, second_bins = load_int16(bins + 32 * block), load_int16(bins + 32 * block + 16)
        first_ranks = increment_if_greater(zero, first_bins, zero)
        second_ranks = increment_if_greater(zero, second_bins, zero)
        for row in range(n_rows):
            row_bins = load_repeated_int16(bins + N_LANES * row)
            first_ranks = increment_if_greater(first_ranks, first_bins, row_bins)
            second_ranks = increment_if_greater(second_ranks, second_bins, row_bins)
        store_int16(positions + 32 * block, first_ranks)
        store_int16(positions + 32 * block + 16, second_ranks)


cdef inline uint64_t count_set_bits(uint64_t word) noexcept nogil:
    # The portable population count: sum adjacent fields of 1, 2 and 4 bits, then all bytes.
    word -= word >> 1 & 0x5555555555555555ULL
    word = (word & 0x3333333333333333ULL) + (word >> 2 & 0x3333333333333333ULL)
    return (word + (word >> 4) & 0x0F0F0F0F0F0F0F0FULL) * 0x0101010101010101ULL >> 56


cdef inline Py_ssize_t rank_by_bitset(
    const uint16_t* lane_bins, Py_ssize_t n_rows, int32_t n_bins, uint16_t* lane_positions
) noexcept nogil:
    """Set each position of one lane to the number of lower non-empty bins.

    Return the number of non-empty bins. The missing bin always counts as non-empty.
    """
    cdef uint64_t bitset[MAX_BITSET_WORDS]
    cdef uint16_t word_ranks[MAX_BITSET_WORDS]  # the number of set bits in all previous words
    cdef Py_ssize_t i, bin, n_positions = 0, n_words = (n_bins + 63) // 64
    memset(bitset, 0, 8 * n_words)
    bitset[0] = 1
    for i in range(n_rows):
        bin = lane_bins[N_LANES * i]
        bitset[bin >> 6] |= 1ULL << (bin & 63)
    for i in range(n_words):
        word_ranks[i] = <uint16_t>n_positions
        n_positions += count_set_bits(bitset[i])
    for i in range(n_rows):
        bin = lane_bins[N_LANES * i]
        lane_positions[N_LANES * i] = word_ranks[bin >> 6] + <uint16_t>count_set_bits(
            bitset[bin >> 6] & (1ULL << (bin & 63)) - 1
        )
    return n_positions
