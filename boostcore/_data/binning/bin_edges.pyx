"""Fill the `ValueHistogram` of each numeric column, and select the bin edges from it.

A value belongs to the first bin whose upper edge it does not exceed. An edge always lies in a
"gap", the interval between two adjacent non-empty leaves of the histogram. Gap i follows leaf i.
A leaf is "heavy" if its weight exceeds the target weight of one bin, and "light" otherwise.

As in `value_histogram.pyx`, a "leaf" is a bucket without children, a "key" is an unsigned integer
with the sort order of its value, and a histogram is "complete" once a pass splits no leaf.

A "tail" is the weight of a few bins at either end of a column's range. Equal-weight bins would
merge a rare class that lies there with its neighbors, so each tail bin instead has a fixed fraction
of the weight beyond it.

`find_edges` does all the work for in-memory columns. Streaming calls `add_batch` for each batch of
each pass, and then `compute_edges`.
"""

from libc.float cimport DBL_MAX
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.stdlib cimport free
from libc.string cimport memcpy, memset

from boostcore._data.binning.kernels.bucket_counts cimport MAX_BLOCK_VALUES, Bucket, decode_key
from boostcore._data.binning.kernels.column_reader cimport DTYPE_UINT8, ColumnReader, ColumnSource
from boostcore._data.binning.value_histogram cimport ValueHistogram
from boostcore._runtime.memory cimport Arena, GrowableBuffer, reserve_bytes

import numpy as np

from boostcore._thresholds import model, speed

cdef Py_ssize_t BINS_PER_OUTLIER_EDGE = model.BINS_PER_OUTLIER_EDGE
cdef Py_ssize_t OUTLIER_GAP_TRIM_DIVISOR = model.OUTLIER_GAP_TRIM_DIVISOR
cdef double OUTLIER_GAP_MIN_FRACTION = model.OUTLIER_GAP_MIN_FRACTION
cdef double TAIL_MAX_FREE_BIN_FRACTION = model.TAIL_MAX_FREE_BIN_FRACTION
cdef double HEAVY_VALUE_GROWTH_FACTOR = model.HEAVY_VALUE_GROWTH_FACTOR
cdef Py_ssize_t MAX_COLUMNWISE_BINNING_ROWS = speed.MAX_COLUMNWISE_BINNING_ROWS

cdef enum:
    # The maximum number of columns in one pass over the rows: each has a bit in a uint64 mask.
    GROUP_CAPACITY = 64

MAX_GROUP_COLUMNS = GROUP_CAPACITY


cdef struct EdgeCandidate:
    Py_ssize_t gap
    double score  # the width of the gap times the weight of its lighter neighbor; -1 once selected


cdef class EdgeFinder:
    """Selects edges from complete histograms, and concatenates those of successive columns."""

    # The current column.
    cdef const Bucket* buckets
    cdef const int32_t* leaves  # indices into `buckets`, in ascending value order
    cdef Py_ssize_t n_leaves
    cdef uint8_t* has_edge  # for each gap
    cdef Py_ssize_t middle_start, middle_stop  # the range of the leaves between the tails

    cdef Py_ssize_t n_edges  # in `edge_buffer`, over all columns
    cdef GrowableBuffer flag_buffer, candidate_buffer, edge_buffer

    def __dealloc__(self):
        free(self.flag_buffer.data)
        free(self.candidate_buffer.data)
        free(self.edge_buffer.data)

    cdef int append_edges(self, ValueHistogram histogram) except -1 nogil:
        """Give each distinct value a bin if max_bins allows it, and otherwise equalize the bins."""
        cdef Py_ssize_t i, n_leaves = histogram.n_occupied_leaves
        cdef double lower, upper, midpoint
        cdef double* edges = <double*>reserve_bytes(
            &self.edge_buffer, (self.n_edges + n_leaves) * sizeof(double)
        )
        self.buckets, self.leaves = histogram.buckets, histogram.occupied_leaves
        self.n_leaves = n_leaves
        self.has_edge = <uint8_t*>reserve_bytes(&self.flag_buffer, n_leaves)
        memset(self.has_edge, n_leaves <= histogram.max_bins, n_leaves)
        if n_leaves > histogram.max_bins:
            self.mark_outlier_gaps(histogram.max_bins // BINS_PER_OUTLIER_EDGE)
            self.mark_tail_gaps(histogram)
            self.mark_quantile_gaps(histogram.target_bin_weight, histogram.max_bins)
        for i in range(n_leaves - 1):
            if self.has_edge[i]:
                lower = decode_key(get_leaf(self, i).max_key)
                upper = decode_key(get_leaf(self, i + 1).min_key)
                # Halving first avoids overflow. The clamp keeps +inf alone in the last bin.
                midpoint = lower / 2 + upper / 2
                midpoint = DBL_MAX if midpoint > DBL_MAX else midpoint
                # The midpoint can round to `upper`, and is NaN between -inf and +inf.
                edges[self.n_edges] = midpoint if lower <= midpoint < upper else lower
                self.n_edges += 1
        return 0

    cdef int mark_outlier_gaps(self, Py_ssize_t max_edges) except -1 nogil:
        """Put up to `max_edges` edges in unusually wide gaps.

        This separates outlying values, such as a sentinel of -999, however rare they are.
        """
        cdef Py_ssize_t i, best, n_candidates = 0
        cdef Py_ssize_t n_trimmed = self.n_leaves // OUTLIER_GAP_TRIM_DIVISOR
        cdef EdgeCandidate* candidates = <EdgeCandidate*>reserve_bytes(
            &self.candidate_buffer, self.n_leaves * sizeof(EdgeCandidate)
        )
        cdef double width
        cdef double inner_range = decode_key(get_leaf(self, self.n_leaves - 1 - n_trimmed).max_key)
        inner_range -= decode_key(get_leaf(self, n_trimmed).min_key)
        cdef double min_width = inner_range * OUTLIER_GAP_MIN_FRACTION
        for i in range(self.n_leaves - 1):
            width = decode_key(get_leaf(self, i + 1).min_key)
            width -= decode_key(get_leaf(self, i).max_key)
            if width >= min_width:
                candidates[n_candidates] = EdgeCandidate(
                    i, width * min(get_leaf(self, i).weight, get_leaf(self, i + 1).weight)
                )
                n_candidates += 1
        for _ in range(min(max_edges, n_candidates)):
            best = 0
            for i in range(n_candidates):
                best = i if candidates[i].score > candidates[best].score else best
            self.has_edge[candidates[best].gap], candidates[best].score = True, -1
        return 0

    cdef void mark_tail_gaps(self, ValueHistogram histogram) noexcept nogil:
        """Put edges in both tails, and set the range of the leaves between them."""
        cdef double bin_weight = histogram.target_bin_weight, ratio = histogram.tail_bin_ratio
        cdef Py_ssize_t n_free_bins = histogram.max_bins - self.count_reserved_edges(bin_weight)
        cdef Py_ssize_t max_edges = min(
            histogram.max_tail_edges, <Py_ssize_t>(n_free_bins * TAIL_MAX_FREE_BIN_FRACTION)
        )
        self.middle_start, self.middle_stop = 0, self.n_leaves
        if max_edges > 0:
            # The tails take bins from the middle, whose bins become this much heavier.
            bin_weight *= <double>n_free_bins / (n_free_bins - 2 * max_edges)
            self.middle_start += self.mark_geometric_gaps(False, bin_weight, ratio, max_edges)
            self.middle_stop -= self.mark_geometric_gaps(True, bin_weight, ratio, max_edges)

    cdef Py_ssize_t mark_geometric_gaps(
        self, bint is_upper, double bin_weight, double ratio, Py_ssize_t max_edges
    ) noexcept nogil:
        """Put up to `max_edges` edges in one tail, and return the number of leaves in the tail.

        Each bin has `ratio` times the weight beyond it, which is less than `bin_weight`. The edges
        are selected from the inside outwards, so a low `max_edges` omits the most extreme ones.
        """
        cdef Py_ssize_t end = self.n_leaves - 1 if is_upper else 0, step = -1 if is_upper else 1
        cdef Py_ssize_t i, leaf, n_tail_leaves = 0
        cdef double weight, outer_weight = 0, target_weight = bin_weight / ratio
        while n_tail_leaves < self.n_leaves // 2:
            weight = get_leaf(self, end + step * n_tail_leaves).weight
            if outer_weight + weight > target_weight:
                break
            outer_weight += weight
            n_tail_leaves += 1
        for i in range(n_tail_leaves - 1, -1, -1):
            leaf = end + step * i
            weight = get_leaf(self, leaf).weight
            # Of the leaf's two gaps, the inner one is nearer to `target_weight`.
            if max_edges and outer_weight - weight / 2 <= target_weight:
                self.has_edge[leaf - is_upper] = True
                target_weight = outer_weight / (1 + ratio)
                max_edges -= 1
            outer_weight -= weight
        return n_tail_leaves

    cdef Py_ssize_t count_reserved_edges(self, double bin_weight) noexcept nogil:
        """Count the gaps that have an edge or border a leaf above `bin_weight`."""
        cdef Py_ssize_t i, n_edges = 0
        for i in range(self.n_leaves - 1):
            n_edges += self.has_edge[i] | borders_heavy_leaf(self, i, bin_weight)
        return n_edges

    cdef void mark_quantile_gaps(self, double bin_weight, Py_ssize_t max_bins) noexcept nogil:
        """Give each leaf above `bin_weight` its own bin, and the middle equal-weight bins."""
        cdef Py_ssize_t i, bin, previous_bin = 0, n_quantile_bins = 0
        cdef double weight, light_weight = 0, cumulative_weight = 0
        # Raise the threshold until the heavy leaves and the marked gaps leave at least one bin.
        while True:
            n_quantile_bins = max_bins - self.count_reserved_edges(bin_weight)
            if n_quantile_bins > 0:
                break
            bin_weight *= HEAVY_VALUE_GROWTH_FACTOR
        for i in range(self.n_leaves):
            light_weight += get_light_weight(self, i, bin_weight)
        for i in range(self.n_leaves):
            weight = get_light_weight(self, i, bin_weight)
            cumulative_weight += weight
            # A leaf belongs to the quantile that contains the midpoint of its weight.
            bin = <Py_ssize_t>(
                (cumulative_weight - weight / 2) / max(light_weight, 1.0) * n_quantile_bins
            )
            bin = min(bin, n_quantile_bins - 1)
            if i:
                self.has_edge[i - 1] |= (
                    bin != previous_bin or borders_heavy_leaf(self, i - 1, bin_weight)
                )
            previous_bin = bin

    cdef object copy_edges(self):
        edges = np.empty(self.n_edges)
        if self.n_edges:
            memcpy(
                Arena().pin_array(edges, "f8"), self.edge_buffer.data, self.n_edges * sizeof(double)
            )
        return edges


cdef inline const Bucket* get_leaf(EdgeFinder finder, Py_ssize_t index) noexcept nogil:
    return &finder.buckets[finder.leaves[index]]


cdef inline int64_t get_light_weight(
    EdgeFinder finder, Py_ssize_t index, double bin_weight
) noexcept nogil:
    """Return the weight of a leaf, or 0 if it is heavy or in a tail."""
    cdef int64_t weight = get_leaf(finder, index).weight
    cdef bint is_in_middle = finder.middle_start <= index < finder.middle_stop
    return weight if is_in_middle and weight <= bin_weight else 0


cdef inline bint borders_heavy_leaf(
    EdgeFinder finder, Py_ssize_t gap, double bin_weight
) noexcept nogil:
    return max(get_leaf(finder, gap).weight, get_leaf(finder, gap + 1).weight) > bin_weight


def compute_edges(ValueHistogram histogram):
    """Return the ascending bin edges of a complete histogram."""
    cdef EdgeFinder finder = EdgeFinder()
    finder.append_edges(histogram)
    return finder.copy_edges()


cdef int add_columns(
    void** histograms, const int64_t* columns, Py_ssize_t n_columns, uint64_t skip_mask,
    ColumnReader reader, const double* weights, double total_weight,
) except -1 nogil:
    """Add all rows of `columns[i]` to `histograms[i]`, unless bit i of `skip_mask` is set.

    Dense columns advance together, a block of rows at a time, so that a row-major table passes
    through the cache only once. `total_weight` is used only for sparse columns.
    """
    cdef Py_ssize_t i, start = 0
    cdef uint64_t blockwise_mask = 0
    cdef const ColumnSource* source
    for i in range(n_columns):
        source = &reader.sources[columns[i]]
        if skip_mask >> i & 1:
            continue
        if source.rows != NULL:
            (<ValueHistogram>histograms[i]).add_sparse_column(
                reader, columns[i], weights, total_weight
            )
        elif (
            source.dtype == DTYPE_UINT8 and source.stride == 1 and source.lookup == weights == NULL
        ):
            (<ValueHistogram>histograms[i]).add_uint8_column(
                <const uint8_t*>source.data, reader.n_rows
            )
        else:
            blockwise_mask |= 1ULL << i
    while blockwise_mask and start < reader.n_rows:
        for i in range(n_columns):
            if blockwise_mask >> i & 1:
                (<ValueHistogram>histograms[i]).add_row_block(reader, columns[i], start, weights)
        start += MAX_BLOCK_VALUES
        reader.pool.check_interrupt()
    return 0


cdef int complete_histograms(
    void** histograms, const int64_t* columns, Py_ssize_t n_columns, ColumnReader reader,
    const double* weights, double total_weight,
) except -1 nogil:
    """Repeat passes over the rows until the histograms of all `columns` are complete."""
    cdef uint64_t complete_mask = 0
    cdef Py_ssize_t i, n_incomplete = n_columns
    while n_incomplete:
        add_columns(histograms, columns, n_columns, complete_mask, reader, weights, total_weight)
        for i in range(n_columns):
            if complete_mask >> i & 1:
                continue
            if not (<ValueHistogram>histograms[i]).split_heavy_leaves(allows_skipping=True):
                complete_mask |= 1ULL << i
                n_incomplete -= 1
    return reader.pool.check_interrupt()


def add_batch(list histograms, ColumnReader reader, weights):
    """Add column i of `reader` to `histograms[i]`, for up to MAX_GROUP_COLUMNS dense columns.

    `weights` holds an integer-valued float64 weight for each row, or is None.
    """
    cdef Arena arena = Arena()
    cdef const double* row_weights = <const double*>arena.pin_array(weights, "f8")
    cdef void* histogram_pointers[GROUP_CAPACITY]
    cdef int64_t columns[GROUP_CAPACITY]
    cdef Py_ssize_t i, n_columns = len(histograms)
    for i in range(n_columns):
        histogram_pointers[i], columns[i] = <void*><ValueHistogram?>histograms[i], i
    with nogil:
        add_columns(histogram_pointers, columns, n_columns, 0, reader, row_weights, 0)


def find_edges(ColumnReader reader, list columns, weights, Py_ssize_t max_bins, bint has_tail_bins):
    """Return a read-only array of edges for each of the `columns` of `reader`.

    `weights` holds an integer-valued float64 weight for each row, or is None.
    """
    cdef Arena arena = Arena()
    cdef EdgeFinder finder = EdgeFinder()
    cdef Py_ssize_t i, group_size, start = 0, n_columns = len(columns)
    cdef const int64_t* column_indices = <int64_t*>arena.pin_array(np.array(columns, "i8"), "i8")
    cdef const double* row_weights = <const double*>arena.pin_array(weights, "f8")
    cdef bint is_sparse = reader.is_sparse
    cdef double total_weight = weights.sum() if weights is not None and is_sparse else reader.n_rows
    cdef Py_ssize_t max_group_size = (
        1 if is_sparse or reader.n_rows <= MAX_COLUMNWISE_BINNING_ROWS else GROUP_CAPACITY
    )
    # The edges of column i are those from edge_offsets[i] to edge_offsets[i + 1].
    cdef int64_t* edge_offsets = <int64_t*>arena.allocate_zeros((n_columns + 1) * sizeof(int64_t))
    cdef void* histograms[GROUP_CAPACITY]
    # The list keeps the histograms alive. They are reused for each group of columns.
    histogram_objects = [
        ValueHistogram(max_bins, has_tail_bins) for _ in range(min(max_group_size, n_columns))
    ]
    for i, histogram in enumerate(histogram_objects):
        histograms[i] = <void*>histogram
    with nogil:
        while start < n_columns:
            group_size = min(max_group_size, n_columns - start)
            complete_histograms(
                histograms, column_indices + start, group_size, reader, row_weights, total_weight
            )
            for i in range(group_size):
                finder.append_edges(<ValueHistogram>histograms[i])
                (<ValueHistogram>histograms[i]).reset_buckets()
                edge_offsets[start + i + 1] = finder.n_edges
            start += group_size
    edges = finder.copy_edges()
    edges.flags.writeable = False
    no_edges = edges[:0]  # shared, because a wide sparse table has many constant columns
    return [
        edges[edge_offsets[i]:edge_offsets[i + 1]] if edge_offsets[i] < edge_offsets[i + 1]
        else no_edges
        for i in range(n_columns)
    ]
