from boostcore._kernels.types cimport Span
from boostcore._tree.growth.splitter cimport NodeTask, Splitter
from boostcore._tree.impurity.kernels.class_histograms cimport ChannelLayout, ChannelWorkspace
from boostcore._tree.impurity.kernels.impurity_types cimport ImpurityProblem
from boostcore._tree.impurity.subtree_builder cimport SubtreeBuilder
from boostcore._tree.kernels.fixed_point cimport PackingFormat


cdef class ImpuritySplitter(Splitter):
    cdef const ImpurityProblem* problem
    cdef ChannelLayout channel_layout  # of the current tree
    cdef double max_target_deviation
    cdef bint best_first
    cdef bint packs_differences  # the argument of the current `pack_rows` call, for its tasks
    cdef PackingFormat packing  # tells the histogram builder that the sums cannot overflow
    cdef ChannelWorkspace* channel_workspaces  # one per thread
    cdef SubtreeBuilder subtree_builder

    cdef int pack_rows(self, double total_weight, bint as_differences) except -1 nogil
    cdef void build_histogram(
        self, const NodeTask* task, int block_index, Span row_range, double* histogram,
        int thread_index,
    ) noexcept nogil
