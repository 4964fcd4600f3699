from libc.stdint cimport uint16_t, uint32_t

from boostcore._data.binning.kernels.bin_mapper cimport BinnedColumns
from boostcore._runtime.memory cimport Arena, GrowableBuffer
from boostcore._runtime.thread_pool cimport ThreadPool
from boostcore._tree.histogram.tree_buffer cimport TreeBuffer

cdef enum:
    # Rows per task. One double for each row (16 KB) fits in the L1 cache.
    BLOCK_ROWS = 2048

# Processes the rows [start, start + n_rows) and returns one number for the block, such as a
# partial sum. `scratch` has capacity for one double per row.
ctypedef double (*BlockFunction)(
    void* task_context, Py_ssize_t start, Py_ssize_t n_rows, double* scratch
) noexcept nogil


cdef class LeafAssignments:
    cdef object leaf_array  # owns `leaves`
    cdef uint32_t* leaves  # node index in `tree` of each row
    cdef const uint16_t* classes  # true class indices; NULL in regression
    cdef const double* targets  # true targets; NULL in classification
    cdef Py_ssize_t n_rows, n_blocks
    cdef double* block_results  # of the last `sum_over_blocks` call
    cdef double* node_table  # points into `node_table_buffer`
    cdef GrowableBuffer node_table_buffer
    cdef BlockFunction block_function  # the arguments of the running `sum_over_blocks` call
    cdef void* block_context
    cdef TreeBuffer tree  # the current weak learner
    cdef BinnedColumns columns
    cdef ThreadPool thread_pool
    cdef Arena arena

    cdef double sum_over_blocks(self, BlockFunction function, void* task_context) except -1
    cdef double* allocate_node_table(self, Py_ssize_t values_per_node) except NULL
    cdef int tabulate_leaf_values(self) except -1
    cdef void gather_from_table(
        self, Py_ssize_t start, Py_ssize_t n_rows, double* values
    ) noexcept nogil
