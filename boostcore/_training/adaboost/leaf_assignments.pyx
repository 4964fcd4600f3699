"""The leaf that each row of a training or validation set reaches in the current weak learner.

The rows traverse each tree once. All later steps of the round compute one value per node, the
*node table*, and gather it by leaf index. They run in parallel on *blocks* of `BLOCK_ROWS` rows.
"""

from libc.stdlib cimport free

from boostcore._kernels.traversal cimport (
    TRAVERSAL_MARGIN,
    add_leaf_values,
    find_leaves,
    gather_node_values,
)
from boostcore._kernels.types cimport TreeView, decode_leaf
from boostcore._runtime.memory cimport reserve_bytes
from boostcore._runtime.thread_pool cimport count_blocks

import numpy as np


cdef class LeafAssignments:
    """The leaf indices and the true targets of a set of rows. One thread uses it at a time.

    Parameters
    ----------
    columns : BinnedColumns or None
        None for an external estimator, for which `assign_leaves` requires `leaf_indices`.
    y_true : ndarray of shape (n_rows,)
        uint16 class indices, or float64 targets.
    thread_pool : ThreadPool
    """

    def __cinit__(self, BinnedColumns columns, y_true, ThreadPool thread_pool):
        self.arena, self.columns, self.thread_pool = Arena(), columns, thread_pool
        self.n_rows, self.n_blocks = len(y_true), count_blocks(len(y_true), BLOCK_ROWS)
        if y_true.dtype == "u2":
            self.classes = <const uint16_t*>self.arena.pin_array(y_true, "u2")
        else:
            self.targets = <const double*>self.arena.pin_array(y_true, "f8")
        self.leaf_array = np.zeros(self.n_rows, "u4")
        self.leaves = <uint32_t*>self.arena.pin_array(self.leaf_array, "u4")
        self.block_results = <double*>self.arena.allocate_zeros(sizeof(double) * self.n_blocks)

    def __dealloc__(self):
        free(self.node_table_buffer.data)

    def assign_leaves(self, TreeBuffer tree, leaf_indices=None):
        """Make `tree` the current weak learner, and traverse it unless `leaf_indices` is set."""
        self.tree = tree
        if leaf_indices is None:
            self.sum_over_blocks(find_block_leaves, <void*>self)
        else:
            self.leaf_array[:] = leaf_indices

    def add_to_scores(self, scores):
        """Add each row's leaf values to `scores` of shape (n_rows, n_outputs), and return it."""
        cdef Arena arena = Arena()
        cdef TreeView tree = self.tree.get_view()
        cdef double* score_data = <double*>arena.pin_array(scores, "f8")
        add_leaf_values(&tree, self.leaves, self.n_rows, score_data, scores.shape[1])
        return scores

    cdef double sum_over_blocks(self, BlockFunction function, void* task_context) except -1:
        """Run `function` on all blocks in parallel, and sum its results in block order."""
        cdef double total = 0
        cdef Py_ssize_t block_index
        self.block_function, self.block_context = function, task_context
        with nogil:
            self.thread_pool.run_parallel(run_block_task, <void*>self, self.n_blocks)
        for block_index in range(self.n_blocks):
            total += self.block_results[block_index]
        return total

    cdef double* allocate_node_table(self, Py_ssize_t values_per_node) except NULL:
        """Return an uninitialized node table of shape (n_nodes, values_per_node)."""
        self.node_table = <double*>reserve_bytes(
            &self.node_table_buffer, sizeof(double) * values_per_node * self.tree.n_nodes
        )
        return self.node_table

    cdef int tabulate_leaf_values(self) except -1:
        """Fill the node table with the first value of each leaf."""
        cdef double* table = self.allocate_node_table(1)
        cdef Py_ssize_t node
        for node in range(self.tree.n_nodes):
            if self.tree.nodes[node].feature < 0:
                table[node] = self.tree.values[decode_leaf(self.tree.nodes[node]).value_start]
        return 0

    cdef void gather_from_table(
        self, Py_ssize_t start, Py_ssize_t n_rows, double* values
    ) noexcept nogil:
        """Write each row's entry of a node table that has one value per node."""
        cdef TreeView tree = self.tree.get_view()
        gather_node_values(&tree, self.node_table, self.leaves + start, n_rows, values)


cdef int run_block_task(
    void* assignments, Py_ssize_t block_index, int thread_index
) except -1 nogil:
    cdef double scratch[BLOCK_ROWS + TRAVERSAL_MARGIN]
    cdef Py_ssize_t start = block_index * BLOCK_ROWS
    cdef Py_ssize_t n_rows = min(
        <Py_ssize_t>BLOCK_ROWS, (<LeafAssignments>assignments).n_rows - start
    )
    (<LeafAssignments>assignments).block_results[block_index] = (
        (<LeafAssignments>assignments).block_function(
            (<LeafAssignments>assignments).block_context, start, n_rows, scratch
        )
    )
    return 0


cdef double find_block_leaves(
    void* assignments, Py_ssize_t start, Py_ssize_t n_rows, double* scratch
) noexcept nogil:
    cdef TreeView tree = (<LeafAssignments>assignments).tree.get_view()
    find_leaves(
        &tree,
        (<LeafAssignments>assignments).columns.items,
        (<LeafAssignments>assignments).columns.has_mixed_storage,
        start,
        n_rows,
        (<LeafAssignments>assignments).leaves + start,
        <uint32_t*>scratch,
    )
    return 0
