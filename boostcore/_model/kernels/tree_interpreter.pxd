from libc.stdint cimport uint8_t, uint32_t

from boostcore._model.kernels.ensemble_view cimport BinnedBlock
from boostcore._model.kernels.tree_compiler cimport CompiledTrees
from boostcore._runtime.memory cimport Arena


cdef class TreeInterpreter:
    cdef CompiledTrees compiled_trees
    cdef BinnedBlock block
    cdef const uint8_t** registers  # by register id: its bytes in register_data
    # `stride` bytes per register. The last byte is 1 if the feature is missing in some row.
    cdef uint8_t* register_data
    cdef uint8_t* leaf_ordinals  # the results of several trees, `stride` bytes apart
    cdef uint8_t* stack  # results of pending left subtrees, for one tile
    cdef Py_ssize_t stride
    cdef Py_ssize_t n_rows  # in the current block
    cdef Arena arena

    cdef void fill_registers(self, Py_ssize_t n_rows) noexcept nogil
    cdef void execute_tree(self, Py_ssize_t tree_index, uint8_t* leaf_ordinals) noexcept nogil
    cdef void find_leaves(self, Py_ssize_t tree_index, uint32_t* leaves) noexcept nogil
    cdef void add_cyclic_trees(
        self, Py_ssize_t first_tree, Py_ssize_t stop_tree, double* scores
    ) noexcept nogil
