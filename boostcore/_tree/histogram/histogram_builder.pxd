"""Declarations of `histogram_builder.pyx`."""

from libc.stdint cimport uint32_t

from boostcore._kernels.types cimport Span
from boostcore._runtime.memory cimport Arena
from boostcore._tree.histogram.data_partition cimport DataPartition
from boostcore._tree.kernels.fixed_point cimport GradientView, PackingFormat, WeightedGradientStats
from boostcore._tree.kernels.histogram cimport BinAccumulators, ColumnSelection, FeatureBlock


cdef struct HistogramInput:
    # The values that the rows add to the accumulators.
    const void* packed_gradients  # one element per row, in the format of `packing`
    const PackingFormat* packing
    # The unquantized values, which are read for outliers. NULL if there are no outliers: a packed
    # word of 0 is then a row that adds nothing.
    const GradientView* source


cdef struct BuilderWorkspace:
    # The state of one thread. The first three fields are the arguments of `accumulate_node`.
    const FeatureBlock* block
    const ColumnSelection* selection
    HistogramInput input
    BinAccumulators accumulators
    Py_ssize_t rows_until_flush  # can be added without overflow, even if all have the same code
    bint has_flushed
    uint32_t* row_buffer  # collects row indices from several shards into one batch
    uint32_t* outliers  # the row indices of the current batch's outliers
    WeightedGradientStats* outlier_stats  # their quantized values
    char padding[72]  # prevents false sharing between threads


cdef class HistogramBuilder:
    cdef BuilderWorkspace* workspaces  # one per thread
    cdef DataPartition partition
    cdef Arena arena

    cdef BinAccumulators* accumulate_node(
        self, const FeatureBlock* block, const ColumnSelection* selection, Py_ssize_t node,
        Span row_range, HistogramInput input, int thread_index,
    ) noexcept nogil
    cdef void add_rows(
        self, BuilderWorkspace* workspace, const uint32_t* rows, Py_ssize_t first_row,
        Py_ssize_t n_rows,
    ) noexcept nogil
