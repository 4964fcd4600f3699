from libc.stdint cimport uint8_t, uint64_t

from boostcore._tree.impurity.kernels.impurity_split cimport LaneBatch
from boostcore._tree.impurity.kernels.impurity_types cimport (
    ImpurityNode,
    ImpurityProblem,
    TargetQuantization,
)
from boostcore._tree.kernels.prefix_sums cimport BlockFeature
from boostcore._tree.kernels.split cimport SplitInfo


cdef struct ChannelLayout:
    # The encoding of rows and histograms. The docstring of class_histograms.pyx describes it.
    int n_channels
    int low_bits  # the width of the low field
    bint is_joint
    double weight_scale  # <= 1: reduces the weights if they would not fit beside the row count
    TargetQuantization quantization
    const double* target_midpoints  # by target
    uint64_t* packed_rows  # shape (n_channels, n_rows); in classification, (n_rows,)


cdef struct ChannelWorkspace:
    # Scratch memory of one thread.
    ImpurityNode node
    LaneBatch batch
    int* sum_channels  # the channel that holds each of the node's sums
    char padding[128]  # prevents false sharing


cdef void pack_channels(
    const ImpurityProblem* problem, const ChannelLayout* shared_layout, Py_ssize_t start,
    Py_ssize_t stop, bint as_differences,
) noexcept nogil
cdef void search_channels(
    const ImpurityProblem* problem, const ChannelLayout* layout, const uint64_t* histogram,
    const BlockFeature** features, Py_ssize_t n_features, uint64_t seed,
    ChannelWorkspace* workspace, uint8_t* is_splittable, SplitInfo* best_split,
) noexcept nogil
cdef uint64_t sum_left_child(const uint64_t* prefix_sums, const SplitInfo* split) noexcept nogil
