"""The row indices of each node of the tree in training.

The rows are divided into *shards* of `rows_per_shard` consecutive rows. Each shard permutes only
its own section of the array `rows`, so threads partition different shards without synchronization,
and a shard's raw scores stay in cache. A node has one *span* (a range of `rows`) in each shard, in
ascending row order. Splitting the node divides that span between its children::

            shard 0                          shard 1
    rows: [ node 1 | node 2 | unsampled ]  [ node 1 | node 2 | unsampled ] ...

*Unsampled* rows are those that row subsampling has left out of the root.

Most of the partitioning work is on the path that starts at the root and always follows the larger
child. The last node of that path, the *bitset node*, stores its rows as one bit per row instead.
Splitting it writes only the smaller child's indices, and clears their bits. Its spans have the
correct lengths, but their contents are undefined until `materialize_bitset`.

The task functions receive objects as `void*` and cast them at each use, because a Cython object
variable would need the GIL for reference counting.
"""

cimport cython
from libc.stdlib cimport free
from libc.string cimport memcpy, memset

from boostcore._kernels.partition cimport (
    SCRATCH_MARGIN,
    add_to_rows,
    partition_by_leaf,
    partition_span,
)
from boostcore._kernels.row_bitsets cimport extract_child_rows, list_bitset_rows
from boostcore._kernels.sparse_transpose cimport find_lower_bound
from boostcore._kernels.types cimport TreeView, decode_leaf
from boostcore._runtime.memory cimport reserve_bytes
from boostcore._runtime.random cimport derive_seed
from boostcore._runtime.simd.simd cimport prefetch_range
from boostcore._runtime.thread_pool cimport count_blocks

from boostcore._thresholds import speed

cdef Py_ssize_t TARGET_SHARD_ROWS = speed.TARGET_SHARD_ROWS
cdef Py_ssize_t MAX_PARTITION_SPANS = speed.MAX_PARTITION_SPANS
cdef Py_ssize_t MIN_PARALLEL_PARTITION_ROWS = speed.MIN_PARALLEL_PARTITION_ROWS
cdef Py_ssize_t MAX_BITSET_SPACING_ROWS = speed.MAX_BITSET_SPACING_ROWS
cdef Py_ssize_t MIN_ROW_MAJOR_SPACING_ROWS = speed.MIN_ROW_MAJOR_SPACING_ROWS

cdef enum:
    # Shards start at a multiple of this many rows, which is one cache line of the bitset.
    SHARD_ALIGNMENT_ROWS = 512
    # Prefetch only the start of a span; the hardware prefetcher continues from there.
    MAX_PREFETCH_BYTES = 512


cdef struct PartitionContext:
    # The arguments of the per-shard tasks. Each method sets only the fields that its task reads.
    void* partition  # DataPartition
    void* tree  # TreeBuffer
    const PartitionTask* tasks
    int n_tasks
    const int32_t* partition_nodes
    double* scores
    const uint64_t* row_values
    double fraction
    uint64_t seed
    const uint32_t* global_row_indices


# __dealloc__ reads memory that `arena` owns, so the garbage collector must not clear it first.
@cython.no_gc_clear
cdef class DataPartition:
    """The rows of each node.

    A tree starts with `sample_rows` or `select_nonzero_rows`, or with `reset_root` if the caller
    writes the root's rows itself.

    Parameters
    ----------
    columns : BinnedColumns
        The column-major bins of this process's rows.
    max_leaves : int
        The expected maximum number of leaves, which limits the number of shards.
    thread_pool : ThreadPool
        Runs one task per shard.
    """

    def __cinit__(self, BinnedColumns columns, Py_ssize_t max_leaves, ThreadPool thread_pool):
        cdef Py_ssize_t n_rows = max(columns.n_rows, 1)  # a distributed worker may have no rows
        cdef int n_threads = thread_pool.n_threads
        cdef Py_ssize_t min_shards = min(
            count_blocks(n_rows, TARGET_SHARD_ROWS),
            count_blocks(MAX_PARTITION_SPANS, 2 * max_leaves),
        )
        self.arena, self.columns, self.thread_pool = Arena(), columns, thread_pool
        self.n_shards = count_blocks(min_shards, n_threads) * n_threads
        self.rows_per_shard = SHARD_ALIGNMENT_ROWS * count_blocks(
            count_blocks(n_rows, self.n_shards), SHARD_ALIGNMENT_ROWS
        )
        self.scratch_size = self.rows_per_shard + 2 * SCRATCH_MARGIN
        self.rows = <uint32_t*>self.arena.allocate_zeros(4 * columns.n_rows)
        # The padding of an arena allocation covers the last, partial word.
        self.row_bitset = <uint64_t*>self.arena.allocate_zeros(columns.n_rows // 8)
        self.scratch = <uint32_t*>self.arena.allocate_zeros(4 * self.scratch_size * n_threads)
        self.unsampled_span_memory = <GrowableBuffer*>self.arena.allocate_zeros(
            n_threads * sizeof(GrowableBuffer)
        )
        self.n_threads = n_threads

    def __dealloc__(self):
        cdef int thread_index
        free(self.span_memory.data)
        for thread_index in range(self.n_threads):
            free(self.unsampled_span_memory[thread_index].data)

    cdef Span get_shard_range(self, Py_ssize_t shard) noexcept nogil:
        """Return the range of row indices of `shard`, which is also its section of `rows`."""
        return Span(
            <uint32_t>min(shard * self.rows_per_shard, self.columns.n_rows),
            <uint32_t>min((shard + 1) * self.rows_per_shard, self.columns.n_rows),
        )

    cdef Py_ssize_t count_rows(self, Py_ssize_t node) noexcept nogil:
        """Return the number of rows of `node` in this process."""
        cdef Py_ssize_t index, n_rows = 0
        for index in range(node * self.n_shards, (node + 1) * self.n_shards):
            n_rows += self.spans[index].stop - self.spans[index].start
        return n_rows

    cdef uint32_t get_row_at_rank(self, Py_ssize_t node, Py_ssize_t rank) noexcept nogil:
        """Return the `rank`-th lowest row index of `node`, or `columns.n_rows` if it has too few.

        If `node` is the bitset node, it must be a root that contains every row.
        """
        cdef Py_ssize_t index
        cdef Span span
        for index in range(node * self.n_shards, (node + 1) * self.n_shards):
            span = self.spans[index]
            if rank < span.stop - span.start:
                rank += span.start
                return <uint32_t>rank if node == self.bitset_node else self.rows[rank]
            rank -= span.stop - span.start
        return <uint32_t>self.columns.n_rows

    cdef Span clip_span(self, Py_ssize_t node, Py_ssize_t shard, Span row_range) noexcept nogil:
        """Return the span of `node` in `shard`, restricted to the row indices in `row_range`.

        If `node` is the bitset node, it must be a root that contains every row.
        """
        cdef Span span = self.spans[node * self.n_shards + shard]
        cdef Span shard_range = self.get_shard_range(shard)
        if node == self.bitset_node:
            return Span(max(span.start, row_range.start), min(span.stop, row_range.stop))
        if row_range.start > shard_range.start:
            span.start = search_span(self.rows, span, row_range.start)
        if row_range.stop < shard_range.stop:
            span.stop = search_span(self.rows, span, row_range.stop)
        return span

    cdef void copy_sorted_rows(self, Py_ssize_t node, uint32_t* output) noexcept nogil:
        """Write the rows of `node`, which must not be the bitset node, in ascending order.

        The grower may have split a leaf speculatively. Each of its spans then consists of two
        ascending runs, which are merged here.
        """
        cdef Py_ssize_t index
        cdef const uint32_t* rows = self.rows
        cdef uint32_t first, second, middle, stop, takes_second
        for index in range(node * self.n_shards, (node + 1) * self.n_shards):
            first, stop = self.spans[index].start, self.spans[index].stop
            middle = min(first + 1, stop)
            while middle < stop and rows[middle - 1] < rows[middle]:
                middle += 1
            second = middle
            while first < middle and second < stop:
                takes_second = rows[second] < rows[first]
                output[0] = rows[second if takes_second else first]
                output, first, second = output + 1, first + 1 - takes_second, second + takes_second
            if first == middle:
                first, middle = second, stop
            memcpy(output, rows + first, 4 * <size_t>(middle - first))
            output += middle - first

    cdef int reset_root(self, bint uses_bitset) except -1 nogil:
        """Start a tree. The caller must write the root's spans, and its rows or the bitset."""
        self.spans = <Span*>reserve_bytes(&self.span_memory, self.n_shards * sizeof(Span))
        self.bitset_node = 0 if uses_bitset else -1
        return 0

    cdef int select_nonzero_rows(self, const void* row_values) except -1 nogil:
        """Start a tree whose root has the rows in which the 8-byte `row_values` has any bit set.

        The other rows are not stored, so `add_leaf_values` cannot be used for this tree.
        """
        cdef PartitionContext arguments
        arguments.partition, arguments.row_values = <void*>self, <const uint64_t*>row_values
        self.reset_root(False)
        return self.thread_pool.run_parallel(select_nonzero_task, &arguments, self.n_shards)

    cdef int sample_rows(
        self, double fraction, uint64_t seed, const uint32_t* global_row_indices
    ) except -1 nogil:
        """Start a tree whose root contains each row with probability `fraction`.

        The outcome for a row depends only on `seed` and its index among the rows of all workers.
        `global_row_indices` is NULL if that equals the local index.
        """
        cdef PartitionContext arguments
        arguments.partition, arguments.fraction, arguments.seed = <void*>self, fraction, seed
        arguments.global_row_indices = global_row_indices
        self.reset_root(fraction >= 1)
        return self.thread_pool.run_parallel(sample_rows_task, &arguments, self.n_shards)

    cdef int split_nodes(
        self, TreeBuffer tree, const PartitionTask* tasks, int n_tasks
    ) except -1 nogil:
        """Divide the rows of the nodes in `tasks` between their children in `tree`."""
        cdef PartitionContext arguments
        cdef Py_ssize_t i, n_node_rows, n_rows = 0
        arguments.partition, arguments.tree = <void*>self, <void*>tree
        arguments.tasks, arguments.n_tasks = tasks, n_tasks
        self.spans = <Span*>reserve_bytes(
            &self.span_memory, tree.n_nodes * self.n_shards * sizeof(Span)
        )
        for i in range(n_tasks):
            n_node_rows = self.count_rows(tasks[i].node)
            if (
                tasks[i].node == self.bitset_node
                and n_node_rows * MAX_BITSET_SPACING_ROWS < self.columns.n_rows
            ):
                self.materialize_bitset()
            n_rows += n_node_rows
        if n_rows < MIN_PARALLEL_PARTITION_ROWS:
            self.thread_pool.run_serial(split_nodes_task, &arguments, self.n_shards)
        else:
            self.thread_pool.run_parallel(split_nodes_task, &arguments, self.n_shards)
        for i in range(n_tasks):
            if tasks[i].node == self.bitset_node:
                self.bitset_node = tree.nodes[self.bitset_node].left + 1 - tasks[i].smaller_child
        return 0

    cdef int materialize_bitset(self) except -1 nogil:
        """Write the row indices of the bitset node, if any, so that `rows` is valid for all."""
        if self.bitset_node >= 0:
            self.thread_pool.run_parallel(materialize_bitset_task, <void*>self, self.n_shards)
        self.bitset_node = -1
        return 0

    cdef int add_leaf_values(
        self, TreeBuffer tree, const int32_t* partition_nodes, double* scores
    ) except -1 nogil:
        """Add the value of each row's leaf to `scores`, for sampled and unsampled rows.

        `partition_nodes` maps the node indices of `tree` to those that `split_nodes` has used.
        """
        cdef PartitionContext arguments
        arguments.partition, arguments.tree = <void*>self, <void*>tree
        arguments.partition_nodes, arguments.scores = partition_nodes, scores
        return self.thread_pool.run_parallel(add_leaf_values_task, &arguments, self.n_shards)


cdef inline uint32_t search_span(const uint32_t* rows, Span span, uint32_t row) noexcept nogil:
    """Return the first index in `span` at which `rows` is at least `row`, or `span.stop`."""
    return span.start + <uint32_t>find_lower_bound(rows + span.start, span.stop - span.start, row)


cdef inline uint32_t* get_scratch(void* partition, int thread_index) noexcept nogil:
    cdef Py_ssize_t offset = thread_index * (<DataPartition>partition).scratch_size
    return (<DataPartition>partition).scratch + offset


cdef int select_nonzero_task(
    void* task_context, Py_ssize_t shard, int thread_index
) except -1 nogil:
    cdef PartitionContext arguments = (<PartitionContext*>task_context)[0]
    cdef void* partition = arguments.partition
    cdef Span shard_range = (<DataPartition>partition).get_shard_range(shard)
    cdef uint32_t* rows = (<DataPartition>partition).rows
    cdef uint32_t row, stop = shard_range.start
    for row in range(shard_range.start, shard_range.stop):
        # Branch-free: always write the row, and advance only if it is selected.
        rows[stop] = row
        stop += arguments.row_values[row] != 0
    (<DataPartition>partition).spans[shard] = Span(shard_range.start, stop)
    return 0


cdef int sample_rows_task(void* task_context, Py_ssize_t shard, int thread_index) except -1 nogil:
    cdef PartitionContext arguments = (<PartitionContext*>task_context)[0]
    cdef void* partition = arguments.partition
    cdef Span shard_range = (<DataPartition>partition).get_shard_range(shard)
    cdef uint32_t* rows = (<DataPartition>partition).rows
    cdef uint32_t* unsampled_rows = get_scratch(partition, thread_index)
    cdef const uint32_t* global_indices = arguments.global_row_indices
    # A row is sampled if its 53 random bits are less than fraction * 2**53.
    cdef uint64_t limit = <uint64_t>(arguments.fraction * 9007199254740992.0)
    cdef uint32_t row, global_row, stop = shard_range.start
    cdef uint64_t* bitset = (<DataPartition>partition).row_bitset
    if arguments.fraction >= 1:
        stop = shard_range.stop
        memset(bitset + shard_range.start // 64, 255, (stop - shard_range.start) // 64 * 8)
        if (stop - shard_range.start) % 64:
            bitset[stop // 64] = (1ULL << stop % 64) - 1
    else:
        for row in range(shard_range.start, shard_range.stop):
            # Branch-free: write the row to the end of both lists. Either `stop` advances, or
            # `row - stop`, which is the number of unsampled rows.
            rows[stop] = unsampled_rows[row - stop] = row
            global_row = global_indices[row] if global_indices else row
            stop += derive_seed(arguments.seed, global_row) >> 11 < limit
        for row in range(stop, shard_range.stop):
            rows[row] = unsampled_rows[row - stop]
    (<DataPartition>partition).spans[shard] = Span(shard_range.start, stop)
    return 0


cdef int split_nodes_task(void* task_context, Py_ssize_t shard, int thread_index) except -1 nogil:
    cdef PartitionContext arguments = (<PartitionContext*>task_context)[0]
    cdef void* partition = arguments.partition
    cdef TreeView tree = (<TreeBuffer>arguments.tree).get_view()
    cdef Span* spans = (<DataPartition>partition).spans + shard  # node i is at i * n_shards
    cdef const BinnedColumn* columns = (<DataPartition>partition).columns.items
    cdef const BinnedColumn* row_major_columns = (<DataPartition>partition).row_major_columns
    cdef uint32_t* rows = (<DataPartition>partition).rows
    cdef uint32_t* scratch = get_scratch(partition, thread_index)
    cdef Py_ssize_t i, node, left, smaller_child, n_shards = (<DataPartition>partition).n_shards
    cdef Span span
    cdef bint is_row_major
    cdef uint32_t n_extracted, row_major_limit = 0  # a shorter span reads row_major_columns
    if row_major_columns != NULL:
        row_major_limit = <uint32_t>(
            (<DataPartition>partition).rows_per_shard // MIN_ROW_MAJOR_SPACING_ROWS
        )
    for i in range(arguments.n_tasks):
        span = spans[arguments.tasks[i].node * n_shards]
        prefetch_range(
            rows + span.start, min(4 * (span.stop - span.start) + 63, MAX_PREFETCH_BYTES)
        )
    for i in range(arguments.n_tasks):
        node, smaller_child = arguments.tasks[i].node, arguments.tasks[i].smaller_child
        left, span = tree.nodes[node].left, spans[node * n_shards]
        if node != (<DataPartition>partition).bitset_node:
            is_row_major = span.stop - span.start < row_major_limit
            partition_span(
                &tree.nodes[node], tree.category_bitsets,
                row_major_columns if is_row_major else columns, rows, span, scratch,
                &spans[left * n_shards], &spans[(left + 1) * n_shards],
            )
            continue
        n_extracted = <uint32_t>extract_child_rows(
            &tree.nodes[node], tree.category_bitsets, columns, smaller_child == 0,
            (<DataPartition>partition).row_bitset,
            (<DataPartition>partition).get_shard_range(shard), scratch,
        )
        memcpy(rows + span.start, scratch, 4 * n_extracted)
        spans[(left + smaller_child) * n_shards] = Span(span.start, span.start + n_extracted)
        spans[(left + 1 - smaller_child) * n_shards] = Span(span.start + n_extracted, span.stop)
    return 0


cdef int materialize_bitset_task(
    void* partition, Py_ssize_t shard, int thread_index
) except -1 nogil:
    cdef Py_ssize_t node = (<DataPartition>partition).bitset_node
    cdef Py_ssize_t n_shards = (<DataPartition>partition).n_shards
    cdef Span span = (<DataPartition>partition).spans[node * n_shards + shard]
    cdef Span shard_range = (<DataPartition>partition).get_shard_range(shard)
    cdef uint32_t* scratch = get_scratch(partition, thread_index)
    # The kernel may write past the last row, which in `rows` would overwrite another span.
    list_bitset_rows((<DataPartition>partition).row_bitset, shard_range, scratch)
    memcpy((<DataPartition>partition).rows + span.start, scratch, 4 * (span.stop - span.start))
    return 0


cdef int add_leaf_values_task(
    void* task_context, Py_ssize_t shard, int thread_index
) except -1 nogil:
    cdef PartitionContext arguments = (<PartitionContext*>task_context)[0]
    cdef void* partition = arguments.partition
    cdef TreeView tree = (<TreeBuffer>arguments.tree).get_view()
    cdef uint32_t* rows = (<DataPartition>partition).rows
    cdef const Span* spans = (<DataPartition>partition).spans + shard  # spans[0] is the root's
    cdef Span unsampled = Span(
        spans[0].stop, (<DataPartition>partition).get_shard_range(shard).stop
    )
    cdef Span* unsampled_spans = NULL
    cdef Py_ssize_t node, n_shards = (<DataPartition>partition).n_shards
    cdef double* scores = arguments.scores
    cdef double value
    # The loop below accesses the shard's scores in random order; a sequential prefetch is faster.
    prefetch_range(scores + spans[0].start, 8 * (unsampled.stop - spans[0].start))
    if unsampled.start < unsampled.stop:
        unsampled_spans = <Span*>reserve_bytes(
            &(<DataPartition>partition).unsampled_span_memory[thread_index],
            tree.n_nodes * sizeof(Span),
        )
        partition_by_leaf(
            &tree, (<DataPartition>partition).columns.items, rows, unsampled,
            get_scratch(partition, thread_index), unsampled_spans,
        )
    for node in range(tree.n_nodes):
        if tree.nodes[node].feature < 0:
            value = tree.values[decode_leaf(tree.nodes[node]).value_start]
            add_to_rows(scores, rows, spans[arguments.partition_nodes[node] * n_shards], value)
            if unsampled_spans != NULL:
                add_to_rows(scores, rows, unsampled_spans[node], value)
    return 0
