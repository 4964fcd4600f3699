"""The histogram kernel: add each row's gradient, hessian and count to the bins of its features.

This is the innermost loop of training. `HistogramBuilder` calls it with the rows of one node and
one feature block, and `prefix_sums.pyx` converts the result to a histogram per feature.

Input
-----
A *feature block* is a row-major matrix with a few columns, built by `RowMajorBins`. A *column* is
one feature or a bundle of features, and its values are *codes*: the feature's bins, or the indices
of the bundle's bin combinations. There are three formats:

DENSE_UINT8, DENSE_UINT16
    The code of a row in a column is `codes[row * row_stride + column]`.
SPARSE_CSR
    `codes[row_starts[row]:row_starts[row + 1]]` has an entry for each column whose code is not
    the column's *default code*. An entry is the accumulator index, `first_accumulator + code`.

The gradient, hessian and count of a row are the bit fields of one *packed word*; see
`fixed_point.pyx`.

Output
------
There is one *accumulator* per column and code, at index `first_accumulator + code`::

    [ column 0: n_codes, padding | column 1: n_codes, padding | ... | total, if SPARSE_CSR ]

Each accumulator has two parts, and its value is their sum:

packed
    One packed word, so that a single integer addition updates all three statistics. The fields
    can hold the sums of `2**count_bits - 1` rows.
unpacked
    Three 64-bit integers, one in each *stat array* (gradients, hessians, row counts). Before a
    packed field can overflow, it is *flushed*: added to this part, and reset. Outliers, which are
    rows too large for the packed fields, are added here directly.

If the sums of all training rows fit in one packed word, the unpacked part is never used.
"""

from libc.stdint cimport uint8_t, uint16_t
from libc.string cimport memcpy, memset

from boostcore._kernels.types cimport N_STAT_ARRAYS, Bin
from boostcore._runtime.simd.simd cimport bits_to_double, prefetch, unlikely
from boostcore._tree.kernels.fixed_point cimport COMPACT_OUTLIER, expand_compact_row

# The element type of `packed_gradients`: the compact format, or a packed word.
ctypedef fused PackedRow:
    int32_t
    uint64_t

# A C enum constant is not a module attribute; `feature_blocks.py` imports this one.
globals()["MAX_BLOCK_COLUMNS"] = MAX_BLOCK_COLUMNS


cdef Py_ssize_t accumulate_rows(
    const FeatureBlock* block, const ColumnSelection* selection, const HistogramRows* batch,
    BinAccumulators* accumulators,
) noexcept nogil:
    """Add the rows of `batch` to the packed accumulators of the selected columns.

    Outliers are skipped and written to `batch.outliers`. Return their number.
    """
    if batch.packing.compact_shift:
        return dispatch_block_format(
            <int32_t*>batch.packed_gradients, block, selection, batch, accumulators.packed
        )
    return dispatch_block_format(
        <uint64_t*>batch.packed_gradients, block, selection, batch, accumulators.packed
    )


cdef inline bint record_if_outlier(
    const PackedRow* gradients, Py_ssize_t row, uint32_t* outliers, Py_ssize_t* n_outliers
) noexcept nogil:
    """If `row` is an outlier, append it to `outliers` and return True."""
    if unlikely(gradients[row] == <PackedRow>(COMPACT_OUTLIER if sizeof(PackedRow) == 4 else 0)):
        outliers[n_outliers[0]] = <uint32_t>row
        n_outliers[0] += 1
        return True
    return False


cdef inline uint64_t load_packed_word(
    const PackedRow* gradients, Py_ssize_t row, PackingFormat packing
) noexcept nogil:
    if PackedRow is int32_t:
        return expand_compact_row(gradients[row], packing)
    else:
        return gradients[row]


cdef inline Py_ssize_t get_row_and_prefetch(
    HistogramRows batch, Py_ssize_t i, bint has_row_list, const PackedRow* gradients,
    const void* matrix, Py_ssize_t row_bytes,
) noexcept nogil:
    """Return the `i`-th row index of `batch`.

    The CPU cannot predict the addresses of a row list, so prefetch a later row of `gradients`, and
    of `matrix`, which has `row_bytes` bytes per row.
    """
    if not has_row_list:
        return batch.first_row + i
    prefetch(<const char*>matrix + batch.rows[i + PREFETCH_DISTANCE] * row_bytes)
    prefetch(gradients + batch.rows[i + PREFETCH_DISTANCE])
    return batch.rows[i]


cdef inline Py_ssize_t accumulate_uint8_loop(
    const PackedRow* gradients, const uint8_t* codes, Py_ssize_t row_stride, Py_ssize_t n_columns,
    bint has_row_list, HistogramRows batch, uint64_t* sums,
) noexcept nogil:
    """Add `batch` to `n_columns` adjacent uint8 columns, and return the number of outliers.

    This is the hot loop. `n_columns` and `has_row_list` are constants after inlining.
    """
    cdef const uint8_t* row_codes
    cdef Py_ssize_t i, row, group, column, n_outliers = 0
    cdef uint64_t word
    cdef uint32_t four_codes = 0
    for i in range(batch.n_rows):
        row = get_row_and_prefetch(batch, i, has_row_list, gradients, codes, row_stride)
        if record_if_outlier(gradients, row, batch.outliers, &n_outliers):
            continue
        row_codes, word = codes + row * row_stride, load_packed_word(gradients, row, batch.packing)
        for group in range(n_columns // 4):
            # Load throughput limits this loop, so read four codes with one little-endian load.
            memcpy(&four_codes, row_codes + 4 * group, 4)
            for column in range(4):
                (sums + (4 * group + column) * COLUMN_STRIDE)[
                    <size_t>four_codes >> 8 * column & 255
                ] += word
        for column in range(n_columns // 4 * 4, n_columns):
            (sums + column * COLUMN_STRIDE)[row_codes[column]] += word
    return n_outliers


cdef inline Py_ssize_t accumulate_uint8(
    const PackedRow* gradients, const uint8_t* codes, Py_ssize_t row_stride, Py_ssize_t n_columns,
    HistogramRows batch, uint64_t* sums,
) noexcept nogil:
    """Specialize the loop for consecutive rows and for a row list."""
    if batch.rows == NULL:
        return accumulate_uint8_loop(gradients, codes, row_stride, n_columns, False, batch, sums)
    return accumulate_uint8_loop(gradients, codes, row_stride, n_columns, True, batch, sums)


cdef Py_ssize_t dispatch_column_count(
    const PackedRow* gradients, const uint8_t* codes, Py_ssize_t row_stride, int n_columns,
    HistogramRows batch, uint64_t* sums,
) noexcept nogil:
    """Specialize the loop for each `n_columns` from 1 to MAX_COLUMNS_PER_PASS.

    The compiler then unrolls it, and the offset of an accumulator is a code plus a constant.
    """
    if n_columns == 1:
        return accumulate_uint8(gradients, codes, row_stride, 1, batch, sums)
    if n_columns == 2:
        return accumulate_uint8(gradients, codes, row_stride, 2, batch, sums)
    if n_columns == 3:
        return accumulate_uint8(gradients, codes, row_stride, 3, batch, sums)
    if n_columns == 4:
        return accumulate_uint8(gradients, codes, row_stride, 4, batch, sums)
    if n_columns == 5:
        return accumulate_uint8(gradients, codes, row_stride, 5, batch, sums)
    if n_columns == 6:
        return accumulate_uint8(gradients, codes, row_stride, 6, batch, sums)
    if n_columns == 7:
        return accumulate_uint8(gradients, codes, row_stride, 7, batch, sums)
    if n_columns == 8:
        return accumulate_uint8(gradients, codes, row_stride, 8, batch, sums)
    if n_columns == 9:
        return accumulate_uint8(gradients, codes, row_stride, 9, batch, sums)
    if n_columns == 10:
        return accumulate_uint8(gradients, codes, row_stride, 10, batch, sums)
    if n_columns == 11:
        return accumulate_uint8(gradients, codes, row_stride, 11, batch, sums)
    if n_columns == 12:
        return accumulate_uint8(gradients, codes, row_stride, 12, batch, sums)
    if n_columns == 13:
        return accumulate_uint8(gradients, codes, row_stride, 13, batch, sums)
    if n_columns == 14:
        return accumulate_uint8(gradients, codes, row_stride, 14, batch, sums)
    if n_columns == 15:
        return accumulate_uint8(gradients, codes, row_stride, 15, batch, sums)
    return accumulate_uint8(gradients, codes, row_stride, MAX_COLUMNS_PER_PASS, batch, sums)


cdef inline Py_ssize_t accumulate_all_columns(
    const PackedRow* gradients, const FeatureBlock* block, HistogramRows batch, uint64_t* sums
) noexcept nogil:
    """Add `batch` to all columns of a DENSE_UINT8 block, in one pass or two."""
    cdef const uint8_t* codes = <const uint8_t*>block.codes
    cdef int n_first_pass = 0
    if block.n_columns > MAX_COLUMNS_PER_PASS:
        # Divide the columns about evenly, at a multiple of four. The second pass finds the rows in
        # cache, and records the same outliers.
        n_first_pass = MAX_COLUMNS_PER_PASS if block.n_columns > 24 else 12
        dispatch_column_count(gradients, codes, block.row_stride, n_first_pass, batch, sums)
    return dispatch_column_count(
        gradients, codes + n_first_pass, block.row_stride, block.n_columns - n_first_pass, batch,
        sums + n_first_pass * COLUMN_STRIDE,
    )


cdef inline Py_ssize_t accumulate_selected_columns(
    const PackedRow* gradients, const Bin* codes, const FeatureBlock* block,
    ColumnSelection selection, HistogramRows batch, uint64_t* sums,
) noexcept nogil:
    """Add `batch` to any subset of the columns of a dense block. This loop is not unrolled."""
    cdef uint64_t* column_sums[MAX_BLOCK_COLUMNS]
    cdef Py_ssize_t i, j, row, n_outliers = 0, row_stride = block.row_stride
    cdef uint64_t word
    for j in range(selection.n_columns):
        column_sums[j] = sums + block.columns[selection.indices[j]].first_accumulator
    for i in range(batch.n_rows):
        row = get_row_and_prefetch(
            batch, i, batch.rows != NULL, gradients, codes, row_stride * sizeof(Bin)
        )
        if record_if_outlier(gradients, row, batch.outliers, &n_outliers):
            continue
        word = load_packed_word(gradients, row, batch.packing)
        for j in range(selection.n_columns):
            column_sums[j][(codes + row * row_stride)[selection.indices[j]]] += word
    return n_outliers


cdef inline Py_ssize_t accumulate_sparse(
    const PackedRow* gradients, const FeatureBlock* block, HistogramRows batch, uint64_t* sums
) noexcept nogil:
    """Add `batch` to a SPARSE_CSR block. Its last accumulator receives the total of the rows."""
    cdef const uint16_t* entries = <uint16_t*>block.codes
    cdef const int64_t* row_starts = block.row_starts
    cdef uint64_t word, total = 0
    cdef Py_ssize_t i, j, row, n_outliers = 0
    for i in range(batch.n_rows):
        row = get_row_and_prefetch(batch, i, batch.rows != NULL, gradients, row_starts, 8)
        if batch.rows != NULL:
            # Use a shorter distance, at which the element of `row_starts` is already in cache.
            prefetch(entries + row_starts[batch.rows[i + PREFETCH_DISTANCE // 4]])
        if record_if_outlier(gradients, row, batch.outliers, &n_outliers):
            continue
        word = load_packed_word(gradients, row, batch.packing)
        total += word
        for j in range(row_starts[row], row_starts[row + 1]):
            sums[entries[j]] += word
    sums[block.n_accumulators - 1] += total
    return n_outliers


cdef Py_ssize_t dispatch_block_format(
    const PackedRow* gradients, const FeatureBlock* block, const ColumnSelection* selection,
    const HistogramRows* batch, uint64_t* sums,
) noexcept nogil:
    """Run the loop that suits the block's format and the selection."""
    if block.format == SPARSE_CSR:
        return accumulate_sparse(gradients, block, batch[0], sums)
    if block.format == DENSE_UINT16:
        return accumulate_selected_columns(
            gradients, <uint16_t*>block.codes, block, selection[0], batch[0], sums
        )
    if selection.n_columns < block.n_columns:
        return accumulate_selected_columns(
            gradients, <uint8_t*>block.codes, block, selection[0], batch[0], sums
        )
    return accumulate_all_columns(gradients, block, batch[0], sums)


cdef inline void add_unpacked(
    uint64_t* accumulator, Py_ssize_t n_accumulators, WeightedGradientStats row_stats
) noexcept nogil:
    """Add one row to an unpacked accumulator, whose stat arrays are `n_accumulators` apart."""
    accumulator[0] += <uint64_t><int64_t>row_stats.gradient
    accumulator[n_accumulators] += <uint64_t><int64_t>row_stats.hessian
    accumulator[2 * n_accumulators] += 1


cdef void accumulate_outliers(
    const FeatureBlock* block, const ColumnSelection* selection, const uint32_t* rows,
    Py_ssize_t n_rows, const WeightedGradientStats* row_stats, BinAccumulators* accumulators,
) noexcept nogil:
    """Add `rows`, whose quantized values are `row_stats`, to the unpacked accumulators."""
    cdef Py_ssize_t i, j, offset, code, index, n_accumulators = block.n_accumulators
    accumulators.has_unpacked = True
    if block.format == SPARSE_CSR:
        for i in range(n_rows):
            add_unpacked(accumulators.unpacked + n_accumulators - 1, n_accumulators, row_stats[i])
            for j in range(block.row_starts[rows[i]], block.row_starts[rows[i] + 1]):
                index = (<uint16_t*>block.codes)[j]
                add_unpacked(accumulators.unpacked + index, n_accumulators, row_stats[i])
        return
    for i in range(n_rows):
        for j in range(selection.n_columns):
            offset = rows[i] * block.row_stride + selection.indices[j]
            if block.format == DENSE_UINT16:
                code = (<uint16_t*>block.codes)[offset]
            else:
                code = (<uint8_t*>block.codes)[offset]
            index = block.columns[selection.indices[j]].first_accumulator + code
            add_unpacked(accumulators.unpacked + index, n_accumulators, row_stats[i])


cdef struct PackedFields:
    uint64_t biased_gradient, hessian, n_rows


cdef inline PackedFields extract_fields(uint64_t word, PackingFormat packing) noexcept nogil:
    """Return the bit fields of a packed word.

    AVX2 has no arithmetic right shift of 64-bit lanes. Flipping the sign bit makes the gradient
    unsigned, and adds a bias to it: the `biased_gradient` of the word 0.
    """
    return PackedFields(
        (word ^ 1ULL << 63) >> <uint64_t>packing.gradient_shift,
        word >> <uint64_t>packing.hessian_shift & (1ULL << packing.hessian_bits) - 1,
        word & (1ULL << packing.count_bits) - 1,
    )


cdef inline double convert_to_double(uint64_t field, double bias) noexcept nogil:
    """Return `field - bias`, for `field < 2**52`.

    With the exponent bits of 2**52, the mantissa `field` represents 2**52 + field. Unlike a cast
    from a 64-bit integer, this vectorizes on every instruction set.
    """
    return bits_to_double(<int64_t>(field | 0x4330000000000000ULL)) - (4503599627370496.0 + bias)


cdef void unpack_sums(
    const uint64_t* words, Py_ssize_t n_words, const PackingFormat* packing, double* stat_arrays
) noexcept nogil:
    """Write the gradients, hessians and counts of `words` to `stat_arrays`, shape (3, n_words)."""
    # A local copy cannot alias the output, so the compiler hoists the shifts out of the loop.
    cdef PackingFormat local_packing = packing[0]
    cdef double bias = <double>extract_fields(0, local_packing).biased_gradient
    cdef PackedFields fields
    cdef Py_ssize_t i
    for i in range(n_words):
        fields = extract_fields(words[i], local_packing)
        stat_arrays[i] = convert_to_double(fields.biased_gradient, bias)
        stat_arrays[n_words + i] = convert_to_double(fields.hessian, 0)
        stat_arrays[2 * n_words + i] = convert_to_double(fields.n_rows, 0)


cdef inline void flush_range(
    BinAccumulators accumulators, Py_ssize_t start, Py_ssize_t length, Py_ssize_t n_accumulators,
    PackingFormat packing,
) noexcept nogil:
    """Add `length` packed accumulators, from `start` on, to the unpacked ones, and reset them."""
    cdef uint64_t bias = extract_fields(0, packing).biased_gradient
    cdef PackedFields fields
    cdef Py_ssize_t i
    for i in range(start, start + length):
        fields = extract_fields(accumulators.packed[i], packing)
        accumulators.unpacked[i] += fields.biased_gradient - bias
        accumulators.unpacked[n_accumulators + i] += fields.hessian
        accumulators.unpacked[2 * n_accumulators + i] += fields.n_rows
    memset(accumulators.packed + start, 0, 8 * length)


cdef inline uint64_t bound_row_count(
    const uint64_t* words, BlockColumn column, PackingFormat packing
) noexcept nogil:
    """Return an upper bound on the row count of every packed accumulator of `column`.

    The bitwise OR of the counts is at least their maximum, and is faster to compute.
    """
    cdef uint64_t combined_bits = 0
    cdef Py_ssize_t i
    for i in range(column.first_accumulator, column.first_accumulator + column.n_codes):
        combined_bits |= words[i]
    return extract_fields(combined_bits, packing).n_rows


cdef Py_ssize_t flush_accumulators(
    const FeatureBlock* block, const ColumnSelection* selection, const PackingFormat* packing,
    bint flush_all, BinAccumulators* accumulators,
) noexcept nogil:
    """Move the packed sums of the selected columns to the unpacked accumulators.

    Unless `flush_all` is set, skip the columns in which no row count exceeds 1/8 of the maximum.
    Return the number of rows that can then be added to any one accumulator without overflow.
    """
    cdef uint64_t max_rows = (1ULL << packing.count_bits) - 1
    cdef BlockColumn column
    cdef int j
    accumulators.has_unpacked = True
    for j in range(selection.n_columns):
        column = block.columns[selection.indices[j]]
        if flush_all or bound_row_count(accumulators.packed, column, packing[0]) > max_rows // 8:
            flush_range(
                accumulators[0], column.first_accumulator, column.n_codes, block.n_accumulators,
                packing[0],
            )
    if block.format == SPARSE_CSR:
        flush_range(accumulators[0], block.n_accumulators - 1, 1, block.n_accumulators, packing[0])
    return max_rows - max_rows // 8


cdef void fill_default_codes(
    const FeatureBlock* block, BinAccumulators* accumulators
) noexcept nogil:
    """Complete the sums of a SPARSE_CSR block, and reset its total.

    The sum of a column's default code is the total of the rows minus the sums of its other codes.
    """
    cdef Py_ssize_t stat, j
    cdef uint64_t* sums
    cdef uint64_t total
    cdef BlockColumn column
    # Index -1 is the packed array; the others are the unpacked stat arrays.
    for stat in range(-1, N_STAT_ARRAYS if accumulators.has_unpacked else 0):
        sums = (
            accumulators.packed if stat < 0 else accumulators.unpacked + stat * block.n_accumulators
        )
        total, sums[block.n_accumulators - 1] = sums[block.n_accumulators - 1], 0
        for j in range(block.n_columns):
            column = block.columns[j]
            sums[column.first_accumulator + column.default_code] += (
                total - sum_column_accumulators(sums, column)
            )


cdef void clear_accumulators(
    const FeatureBlock* block, const ColumnSelection* selection, BinAccumulators* accumulators
) noexcept nogil:
    """Reset the accumulators of the selected columns to zero."""
    cdef int j, stat, start, n_codes
    for j in range(selection.n_columns):
        start = block.columns[selection.indices[j]].first_accumulator
        n_codes = block.columns[selection.indices[j]].n_codes
        memset(accumulators.packed + start, 0, 8 * n_codes)
        if accumulators.has_unpacked:
            for stat in range(N_STAT_ARRAYS):
                memset(accumulators.unpacked + stat * block.n_accumulators + start, 0, 8 * n_codes)
    accumulators.has_unpacked = False
