"""The weighted distribution of one column's values, from which `bin_edges` selects the edges.

This takes the role of the quantile sketch in other libraries, but its counts are exact. Each value
is converted to a "key", an unsigned integer with the same sort order. A "bucket" covers a range of
keys, and stores the total weight and the minimum and maximum key of its values.

The buckets form a radix tree. The first pass over the column fills the roots, one for each sign and
exponent. After each pass, every leaf that is too heavy for one bin is split into children of equal
key range, which the next pass fills. Bins are lighter in the tails (see `bin_edges`), so the leaves
there are too. The histogram is complete when no leaf is split.

Integer sums, minima and maxima do not depend on the order of the rows, so the result is the same
for any division into batches or among workers.
"""

from cpython.buffer cimport PyBUF_WRITE
from cpython.memoryview cimport PyMemoryView_FromMemory
from libc.stdint cimport INT64_MAX, int64_t, uint32_t
from libc.stdlib cimport free
from libc.string cimport memcpy, memset

from boostcore._data.binning.kernels.bucket_counts cimport (
    IGNORED_BUCKET,
    LEAF_SHIFT,
    MAX_BLOCK_VALUES,
    N_ROOT_GROUPS,
    N_ROOTS,
    ROOT_SHIFT,
    accumulate_values,
    decode_key,
    select_values_outside,
)
from boostcore._data.binning.kernels.column_reader cimport ColumnSource
from boostcore._runtime.memory cimport Arena, reserve_bytes

import numpy as np

from boostcore._thresholds import model, speed

cdef Py_ssize_t CHILD_BUCKETS_PER_BIN = model.CHILD_BUCKETS_PER_BIN
cdef Py_ssize_t BASE_CHILD_BUCKETS = model.BASE_CHILD_BUCKETS
cdef double TAIL_FRACTION = model.TAIL_FRACTION
cdef Py_ssize_t MAX_BINS_WITHOUT_TAILS = model.MAX_BINS_WITHOUT_TAILS
cdef Py_ssize_t BINS_PER_TAIL_EDGE = model.BINS_PER_TAIL_EDGE
cdef double TAIL_LEAF_MAX_FRACTION = model.TAIL_LEAF_MAX_FRACTION
cdef double TAIL_LEAF_MIN_FRACTION = model.TAIL_LEAF_MIN_FRACTION
cdef double MAX_TAIL_BINS_PER_BUCKET = model.MAX_TAIL_BINS_PER_BUCKET
cdef Py_ssize_t STABLE_RANGE_VALUES_PER_BUCKET = speed.STABLE_RANGE_VALUES_PER_BUCKET

cdef enum:
    N_UINT8_VALUES = 256
    N_COUNTER_LANES = 4


cdef inline Bucket make_empty_bucket(Py_ssize_t index) noexcept nogil:
    return Bucket(
        weight=0, min_key=<uint64_t>-1, max_key=0, first_child=<int32_t>index, shift=LEAF_SHIFT
    )


cdef inline Py_ssize_t list_occupied_buckets(
    const Bucket* buckets, Py_ssize_t start, Py_ssize_t n_buckets, int32_t* indices
) noexcept nogil:
    """Write the indices of the non-empty buckets in a range to `indices`, and return their number.

    The loop is branch-free, so it may write one element more.
    """
    cdef Py_ssize_t index, n_occupied = 0
    for index in range(start, start + n_buckets):
        indices[n_occupied] = <int32_t>index
        n_occupied += buckets[index].weight != 0
    return n_occupied


cdef class ValueHistogram:
    """The bucket tree of one column. Only one thread may use an instance at a time.

    Add all rows and call `refine_buckets`; repeat until that returns False. Weights are integers
    stored as doubles, and a NULL weight array means weights of 1.
    """

    def __cinit__(self, Py_ssize_t max_bins, bint has_tail_bins=True):
        self.max_bins = max_bins
        if has_tail_bins:
            self.max_tail_edges = max(max_bins - MAX_BINS_WITHOUT_TAILS, 0) // BINS_PER_TAIL_EDGE
        self.tail_bin_ratio = 1 / (TAIL_FRACTION * max_bins)
        self.append_buckets(N_ROOTS + 1)

    def __dealloc__(self):
        free(self.bucket_buffer.data)
        free(self.leaf_buffer.data)

    cdef void reset_buckets(self) noexcept nogil:
        """Clear a complete histogram for another column, writing only to the roots that it used."""
        cdef Py_ssize_t i, root
        for i in range(self.n_occupied_leaves):
            root = self.buckets[self.occupied_leaves[i]].min_key >> ROOT_SHIFT
            self.buckets[root] = make_empty_bucket(root)
        self.buckets[IGNORED_BUCKET] = make_empty_bucket(IGNORED_BUCKET)
        self.n_buckets, self.n_occupied_leaves = N_ROOTS + 1, 0
        self.depth, self.root_group_mask, self.skips_range = 0, 0, False

    cdef void add_values(
        self, const double* values, const double* weights, Py_ssize_t n_values
    ) noexcept nogil:
        """Add up to MAX_BLOCK_VALUES values."""
        cdef double selected_values[MAX_BLOCK_VALUES]
        cdef double selected_weights[MAX_BLOCK_VALUES]
        if self.skips_range:
            n_values = select_values_outside(
                values, weights, n_values, self.min_skipped_value, self.max_skipped_value,
                selected_values, selected_weights,
            )
            values, weights = &selected_values[0], &selected_weights[0] if weights else NULL
        cdef bint has_stable_ranges = (
            self.n_pass_values > STABLE_RANGE_VALUES_PER_BUCKET * self.n_buckets
        )
        self.checksum += accumulate_values(
            self.buckets, self.depth, values, weights, n_values, has_stable_ranges,
            &self.root_group_mask,
        )
        self.n_pass_values += n_values

    cdef void add_row_block(
        self, ColumnReader reader, Py_ssize_t column, Py_ssize_t start, const double* row_weights
    ) noexcept nogil:
        """Add up to MAX_BLOCK_VALUES rows of a dense column, from row `start` on."""
        cdef double values[MAX_BLOCK_VALUES]
        cdef Py_ssize_t n_values = min(<Py_ssize_t>MAX_BLOCK_VALUES, reader.n_rows - start)
        reader.read_values(column, start, n_values, values)
        self.add_values(values, row_weights + start if row_weights else NULL, n_values)

    cdef void add_uint8_column(self, const uint8_t* column, Py_ssize_t n_rows) noexcept nogil:
        """Add a contiguous, unweighted uint8 column as 256 values weighted by their counts."""
        cdef uint32_t counts[N_COUNTER_LANES][N_UINT8_VALUES]
        cdef double values[N_UINT8_VALUES]
        cdef double weights[N_UINT8_VALUES]
        cdef Py_ssize_t i, lane
        memset(counts, 0, sizeof(counts))
        # With a single counter per value, each increment in a run of equal values would wait for
        # the previous store.
        for i in range(n_rows // N_COUNTER_LANES):
            for lane in range(N_COUNTER_LANES):
                counts[lane][column[N_COUNTER_LANES * i + lane]] += 1
        for i in range(n_rows // N_COUNTER_LANES * N_COUNTER_LANES, n_rows):
            counts[0][column[i]] += 1
        for i in range(N_UINT8_VALUES):
            values[i], weights[i] = i, counts[0][i] + counts[1][i] + counts[2][i] + counts[3][i]
        self.add_values(values, weights, N_UINT8_VALUES)

    cdef void add_sparse_column(
        self, ColumnReader reader, Py_ssize_t column, const double* row_weights, double total_weight
    ) noexcept nogil:
        """Add the entries of a sparse column, and the value 0 with the rest of `total_weight`."""
        cdef const ColumnSource* source = &reader.sources[column]
        cdef double values[MAX_BLOCK_VALUES]
        cdef double weights[MAX_BLOCK_VALUES]
        cdef double zero_weight = total_weight
        cdef Py_ssize_t i, n_values, start = 0
        while start < source.n_entries:
            n_values = min(<Py_ssize_t>MAX_BLOCK_VALUES, source.n_entries - start)
            reader.read_values(column, start, n_values, values)
            for i in range(n_values if row_weights else 0):
                weights[i] = row_weights[source.rows[start + i]]
                zero_weight -= weights[i]
            zero_weight -= 0 if row_weights else n_values
            self.add_values(values, weights if row_weights else NULL, n_values)
            start += n_values
        values[0] = 0
        self.add_values(values, &zero_weight, 1)

    cdef int append_buckets(self, Py_ssize_t n_new_buckets) except -1 nogil:
        """Append empty leaves. This invalidates pointers into `buckets`."""
        cdef Py_ssize_t index
        self.buckets = <Bucket*>reserve_bytes(
            &self.bucket_buffer, (self.n_buckets + n_new_buckets) * sizeof(Bucket)
        )
        cdef Bucket* buckets = self.buckets
        for index in range(self.n_buckets, self.n_buckets + n_new_buckets):
            buckets[index] = make_empty_bucket(index)
        self.n_buckets += n_new_buckets
        return 0

    cdef int update_occupied_leaves(self) except -1 nogil:
        """Rebuild `occupied_leaves` after a pass.

        After the first pass, this scans the roots. After later passes, it scans only the previous
        leaves, and the children of those that were split.
        """
        cdef Py_ssize_t i, start, n_candidates, n_leaves = 0
        cdef const Bucket* buckets = self.buckets
        cdef Bucket bucket
        # The buffer has n_buckets + 1 elements for the new list, followed by a copy of the old one.
        self.occupied_leaves = <int32_t*>reserve_bytes(
            &self.leaf_buffer, (2 * self.n_buckets + 1) * sizeof(int32_t)
        )
        cdef const int32_t* previous_leaves = <int32_t*>memcpy(
            self.occupied_leaves + self.n_buckets + 1, self.occupied_leaves,
            self.n_occupied_leaves * sizeof(int32_t),
        )
        for i in range(0 if self.depth else N_ROOT_GROUPS):
            if self.root_group_mask >> i & 1:
                n_candidates = N_ROOTS // N_ROOT_GROUPS
                n_leaves += list_occupied_buckets(
                    buckets, i * n_candidates, n_candidates, self.occupied_leaves + n_leaves
                )
        for i in range(self.n_occupied_leaves):
            bucket, start, n_candidates = buckets[previous_leaves[i]], previous_leaves[i], 1
            if bucket.shift != LEAF_SHIFT:
                start = bucket.first_child
                n_candidates = (bucket.max_key - bucket.min_key >> bucket.shift) + 1
            n_leaves += list_occupied_buckets(
                buckets, start, n_candidates, self.occupied_leaves + n_leaves
            )
        self.n_occupied_leaves = n_leaves
        return 0

    cdef double compute_target_bin_weight(self) noexcept nogil:
        """Return the weight per bin if each heavy value has its own bin and the rest are equal.

        A value is "heavy" if its weight exceeds the result, so this iterates to a fixed point.
        """
        cdef const Bucket* bucket
        cdef double bin_weight = 1e300  # the result for a column without values
        cdef int64_t light_weight, is_heavy, max_light_weight = INT64_MAX
        cdef Py_ssize_t i, n_heavy, previous_n_heavy = -1
        while True:
            light_weight, n_heavy = 0, 0
            for i in range(self.n_occupied_leaves):
                bucket = &self.buckets[self.occupied_leaves[i]]
                is_heavy = (bucket.min_key == bucket.max_key) & (bucket.weight > max_light_weight)
                n_heavy += is_heavy
                light_weight += bucket.weight & is_heavy - 1  # the mask is 0 if heavy
            if n_heavy <= previous_n_heavy or light_weight == 0:
                return bin_weight
            bin_weight = <double>light_weight / max(self.max_bins - n_heavy, 1)
            previous_n_heavy, max_light_weight = n_heavy, <int64_t>bin_weight

    def get_pass_statistics(self):
        """Return the weights and key ranges of all buckets, for a reduction over workers.

        The weights are reduced by a sum, and the ranges by a maximum. A range is
        `(~min_key, max_key)`, because the maximum of the complements gives the minimum.
        """
        buckets = self.view_buckets()
        return buckets[:, 0].copy(), np.column_stack([~buckets[:, 1], buckets[:, 2]])

    def set_pass_statistics(self, weights, ranges):
        """Store the reduced results of `get_pass_statistics`."""
        buckets = self.view_buckets()
        buckets[:, 0], buckets[:, 1], buckets[:, 2] = weights, ~ranges[:, 0], ranges[:, 1]
        self.root_group_mask = <uint64_t>-1

    cdef object view_buckets(self):
        """Return a writable uint64 view of `buckets`, with one row per bucket."""
        cdef Py_ssize_t n_bytes = self.n_buckets * sizeof(Bucket)
        memory = PyMemoryView_FromMemory(<char*>self.buckets, n_bytes, PyBUF_WRITE)
        return np.frombuffer(memory, np.uint64).reshape(self.n_buckets, -1)

    def refine_buckets(self):
        """End a pass, and return whether another one is required."""
        self.checksum = 0
        return bool(self.split_heavy_leaves(allows_skipping=False))

    cdef int split_heavy_leaves(self, bint allows_skipping) except -1 nogil:
        """Split each leaf that is too coarse for edge selection. Return whether any was split.

        With `allows_skipping`, the next pass may omit values whose leaves are complete. Its
        statistics then cannot be reduced over workers, and its checksum is partial.
        """
        cdef Bucket* bucket
        cdef Py_ssize_t i, previous_n_buckets = self.n_buckets
        cdef double n_spanned_bins
        cdef int64_t lower_weight = 0, total_weight = 0
        cdef uint64_t key_range, max_children
        self.update_occupied_leaves()
        self.n_pass_values = 0
        self.target_bin_weight = self.compute_target_bin_weight()
        for i in range(self.n_occupied_leaves):
            total_weight += self.buckets[self.occupied_leaves[i]].weight
        for i in range(self.n_occupied_leaves):
            bucket = &self.buckets[self.occupied_leaves[i]]
            lower_weight += bucket.weight
            key_range = bucket.max_key - bucket.min_key
            if key_range == 0:
                continue
            n_spanned_bins = self.count_spanned_bins(
                bucket.weight, min(lower_weight - bucket.weight, total_weight - lower_weight)
            )
            # While the column might have at most max_bins distinct values, which would get one bin
            # each, every leaf with several values must be split.
            if n_spanned_bins > 1 or self.n_occupied_leaves <= self.max_bins:
                max_children = BASE_CHILD_BUCKETS + <uint64_t>(
                    n_spanned_bins * CHILD_BUCKETS_PER_BIN
                )
                bucket.first_child, bucket.shift = <int32_t>self.n_buckets, 0
                while key_range >> bucket.shift >= max_children:
                    bucket.shift += 1
                self.append_buckets((key_range >> bucket.shift) + 1)
        if self.n_buckets > previous_n_buckets:
            self.depth += 1
            self.begin_pass(total_weight // 2 if allows_skipping else total_weight)
        return self.n_buckets > previous_n_buckets

    cdef double count_spanned_bins(self, int64_t weight, int64_t outer_weight) noexcept nogil:
        """Return the `weight` of a leaf divided by the maximum weight of a leaf at its position.

        `outer_weight` is the weight between the leaf and the nearer end of the column's range.
        """
        cdef double bin_weight = self.target_bin_weight
        cdef double tail_bin_weight = outer_weight * self.tail_bin_ratio
        if self.max_tail_edges == 0 or tail_bin_weight >= bin_weight:
            return weight / bin_weight
        cdef double max_leaf_weight = max(
            tail_bin_weight * TAIL_LEAF_MAX_FRACTION, bin_weight * TAIL_LEAF_MIN_FRACTION
        )
        return max(weight / bin_weight, min(weight / max_leaf_weight, MAX_TAIL_BINS_PER_BUCKET))

    cdef void begin_pass(self, int64_t min_skipped_weight) noexcept nogil:
        """Clear the weights of the leaves whose values the next pass adds again.

        It skips the heaviest run of unsplit leaves, if that exceeds `min_skipped_weight`. This
        makes a pass that refines only the tails several times faster.
        """
        cdef Bucket* buckets = self.buckets
        cdef const int32_t* leaves = self.occupied_leaves
        cdef Py_ssize_t i, run_start = 0, skip_start = 0, skip_stop = 0
        cdef int64_t run_weight = 0, skipped_weight = min_skipped_weight
        for i in range(self.n_occupied_leaves):
            run_weight += buckets[leaves[i]].weight
            if buckets[leaves[i]].shift != LEAF_SHIFT:
                run_start, run_weight = i + 1, 0
            elif run_weight > skipped_weight:
                skip_start, skip_stop, skipped_weight = run_start, i + 1, run_weight
        self.skips_range = skip_stop > 0
        if self.skips_range:
            self.min_skipped_value = decode_key(buckets[leaves[skip_start]].min_key)
            self.max_skipped_value = decode_key(buckets[leaves[skip_stop - 1]].max_key)
        for i in range(skip_start):
            buckets[leaves[i]].weight = 0
        for i in range(skip_stop, self.n_occupied_leaves):
            buckets[leaves[i]].weight = 0

    def get_bucket_table(self):
        """Return the minimum values, maximum values and weights of the leaves, in three rows."""
        cdef Arena arena = Arena()
        cdef Py_ssize_t i, n_leaves = self.n_occupied_leaves
        result = np.empty((3, n_leaves))
        cdef double* table = <double*>arena.pin_array(result, "f8")
        cdef const Bucket* bucket
        for i in range(n_leaves):
            bucket = &self.buckets[self.occupied_leaves[i]]
            table[i], table[n_leaves + i] = decode_key(bucket.min_key), decode_key(bucket.max_key)
            table[2 * n_leaves + i] = bucket.weight
        return result
