from libc.stdint cimport int32_t, uint16_t, uint32_t

from boostcore._model.kernels.ensemble_view cimport EnsembleView
from boostcore._runtime.memory cimport Arena


cdef struct CompactNode:
    # The next node is left + (row_bins[bin_slot] > threshold). A leaf is its own next node.
    uint32_t left  # index among the nodes of all trees
    uint16_t bin_slot, threshold


cdef class SingleRowPredictor:
    cdef EnsembleView ensemble
    cdef CompactNode* nodes  # in the order of ensemble.nodes
    cdef double* leaf_values  # by node; NULL with several outputs or linear leaves
    cdef uint16_t* row_bins  # two slots per used feature; see set_bin
    cdef uint16_t* used_feature_indices  # by feature: its index in ensemble.used_features
    cdef double* raw_values  # by column of ensemble.term_table, if there is one
    cdef Arena arena

    cdef void add_leaf_values(self, const double* row_values, double* scores) noexcept nogil


cdef bint supports_single_row(EnsembleView ensemble) noexcept


cdef inline void set_bin(SingleRowPredictor predictor, int32_t used_index, int bin) noexcept nogil:
    """Store the row's bin of feature `ensemble.used_features[used_index]`.

    The even slot holds the bin, so a missing value (bin 0) is the lowest and goes left. The odd
    slot holds bin - 1, which wraps a missing value to 65535, so it goes right. A node thus selects
    the direction of missing values by its slot, and needs no separate test for them.
    """
    predictor.row_bins[2 * used_index] = bin
    predictor.row_bins[2 * used_index + 1] = <uint16_t>(bin - 1)
