from libc.stdint cimport int32_t, uint32_t

from boostcore._model.kernels.ensemble_view cimport BinnedBlock, EnsembleView
from boostcore._model.kernels.tree_compiler cimport CompiledTrees
from boostcore._model.kernels.tree_interpreter cimport TreeInterpreter
from boostcore._model.kernels.weighted_median cimport MedianInput
from boostcore._runtime.memory cimport Arena


cdef class BlockPredictor:
    cdef EnsembleView ensemble
    cdef BinnedBlock block
    cdef TreeInterpreter interpreter  # None if all trees use the general traversal
    cdef Py_ssize_t first_tree, stop_tree
    cdef uint32_t* leaves  # node index of each row's leaf in the current tree
    cdef uint32_t* traversal_scratch
    cdef MedianInput median_input  # all zeros unless the trees are combined by a median
    cdef Arena arena

    cdef void predict_block(
        self, Py_ssize_t first_row, Py_ssize_t n_rows, double* scores, int32_t* leaf_indices
    ) noexcept nogil


cdef Py_ssize_t choose_block_rows(
    CompiledTrees compiled_trees, Py_ssize_t first_tree, Py_ssize_t stop_tree
) noexcept
