"""Train one tree of a gradient boosting round.

`RoundRunner` calls `GradientTreeLearner.grow_tree` for each tree, with the gradients that
`ScoreUpdater.evaluate_loss` has computed. The steps are: sample rows, project the gradients if the
leaves are vectors, quantize them, grow the tree, fit the leaf values, and add them to the scores.
"""

from libc.stdint cimport int32_t
from libc.stdlib cimport free

from boostcore._distributed.distributed_context cimport DistributedContext
from boostcore._loss.kernels.gradient cimport LossKernel
from boostcore._runtime.random cimport derive_seed
from boostcore._runtime.thread_pool cimport ThreadPool
from boostcore._tree.gradient.feature_screening cimport ScreeningSplitter
from boostcore._tree.gradient.leaf_values cimport FullDataLeafFitter
from boostcore._tree.gradient.monotonic cimport enforce_monotonicity
from boostcore._tree.gradient.quantizer cimport GradientQuantizer
from boostcore._tree.gradient.sparse_splitter cimport SparseSplitter
from boostcore._tree.growth.grower cimport ROW_SAMPLING_STREAM
from boostcore._tree.growth.interactions cimport InteractionConstraints
from boostcore._tree.histogram.data_partition cimport DataPartition
from boostcore._tree.histogram.row_major_bins cimport RowMajorBins

cdef enum:
    PROJECTION_STREAM = 16  # differs from the streams of `TreeGrower`


cdef class GradientTreeLearner:
    """Grow the trees of one fit, one at a time, each with all threads of `thread_pool`.

    An instance reuses its buffers, so trees that grow concurrently need an instance each.

    Parameters
    ----------
    row_major_bins : RowMajorBins
        The binned training rows of this worker. Several learners can share it.
    weights : SampleWeights
        The weights of those rows.
    loss : LossKernel
        Determines how hessians are obtained, and whether leaves need a line search.
    config : GradientTreeConfig
        The tree parameters.
    thread_pool : ThreadPool
        Runs the parallel tasks.
    context : DistributedContext
        Reduces sums over the workers.
    """

    def __cinit__(
        self, RowMajorBins row_major_bins, weights, loss, config, ThreadPool thread_pool,
        DistributedContext context,
    ):
        cdef GradientQuantizer quantizer
        self.row_fraction, self.n_sampled_rows = config.row_fraction, config.n_sampled_rows
        self.max_sampled_rows = config.max_sampled_rows
        self.n_constant_size_rounds = config.n_constant_size_rounds
        partition = DataPartition(row_major_bins.columns, config.max_leaves, thread_pool)
        if config.n_leaf_values > 1:
            self.projection = GradientProjection(partition, weights, loss, config, context)
            loss = LossKernel("identity", stores_hessians=self.projection.hessians != NULL)
        if config.n_sampled_rows:
            quantizer = self.sampler = GradientSampler(partition, weights, loss, context)
        else:
            quantizer = GradientQuantizer(partition, weights, loss, context)
        if config.n_screened_features:
            self.splitter = ScreeningSplitter(row_major_bins, quantizer, config)
        elif row_major_bins.sparse_index.n_blocks:
            self.splitter = SparseSplitter(row_major_bins, quantizer, config)
        else:
            self.splitter = GradientSplitter(row_major_bins, quantizer, config)
        self.grower = TreeGrower(self.splitter, config)
        self.full_data_leaf_fitter = FullDataLeafFitter(quantizer, config)
        if self.projection is None:
            self.leaf_fitter = LeafFitter(quantizer, config)
        else:
            self.leaf_fitter = self.full_data_leaf_fitter
            self.leaf_fitter.n_outputs = config.n_leaf_values
            self.leaf_fitter.sources = self.projection.sources
            self.leaf_fitter.leaf_scales = self.projection.leaf_scales
        if loss.uses_line_search:
            self.line_search = LineSearch(quantizer)
        if config.interaction_groups is not None or config.max_path_features:
            self.grower.interaction_constraints = InteractionConstraints(
                config.interaction_groups, config.max_path_features,
                row_major_bins.columns.n_columns, self.splitter.max_jobs,
            )

    def __dealloc__(self):
        free(self.monotonic_scratch.data)

    cdef void set_learning_rate(self, double learning_rate) noexcept:
        """Set the shrinkage factor of the leaf values of the following trees."""
        self.leaf_fitter.learning_rate = self.full_data_leaf_fitter.learning_rate = learning_rate
        if self.line_search is not None:
            self.line_search.learning_rate = learning_rate

    cdef int grow_tree(
        self, OutputView output, uint64_t round_index, uint64_t seed, TreeBuffer tree
    ) except -1 nogil:
        """Fit `tree` to the gradients of `output`, and add its leaf values to `output.scores`.

        With vector leaves, `output` is the first output. The arrays of the others follow its own.
        """
        # The signal-to-noise ratio of the gradients decreases, so after `n_constant_size_rounds`
        # the sample size grows linearly with `round_index`.
        cdef double sample_size = (
            self.n_sampled_rows * max(round_index / self.n_constant_size_rounds, 1.0)
        )
        cdef bint samples_by_gradient = 0 < sample_size <= self.max_sampled_rows
        cdef uint64_t row_seed = derive_seed(seed, ROW_SAMPLING_STREAM)
        cdef const int32_t* partition_nodes
        # A raw pointer, because an object variable needs the GIL for its reference count.
        cdef void* leaf_fitter = (
            <void*>self.full_data_leaf_fitter if samples_by_gradient else <void*>self.leaf_fitter
        )
        if self.sampler is not None:
            self.sampler.sample_size = sample_size if samples_by_gradient else 0
            self.sampler.seed = row_seed
        if samples_by_gradient:
            # Building the root's histogram brings the sample's row-major bins into cache, so
            # partitioning reads them from there.
            self.grower.partition.row_major_columns = self.splitter.row_major_bins.row_major_columns
        else:
            self.grower.partition.row_major_columns = NULL
            self.grower.partition.sample_rows(
                self.row_fraction, row_seed, self.splitter.context.global_row_indices
            )
        if self.projection is not None:
            self.projection.project_gradients(
                output, derive_seed(seed, PROJECTION_STREAM),
                self.splitter.quantizer.leaf_weight_scale,
            )
            output.gradients, output.hessians = self.projection.gradients, self.projection.hessians
        self.splitter.quantizer.quantize_gradients(output.gradients, output.hessians)
        self.splitter.rescale_params()
        self.grower.grow_tree(seed, tree)
        # The index in the `DataPartition` of each node of `tree`; see `growth/grower.pyx`.
        partition_nodes = self.grower.speculative_nodes
        (<LeafFitter>leaf_fitter).fit_leaves(tree, partition_nodes, output.index)
        if self.line_search is not None:
            self.line_search.refit_leaves(tree, partition_nodes, output)
        if self.splitter.monotonic_cst != NULL:
            enforce_monotonicity(
                tree, self.splitter.monotonic_cst, (<LeafFitter>leaf_fitter).leaf_sums,
                &self.monotonic_scratch,
            )
        tree.finalize_nodes()
        return (<LeafFitter>leaf_fitter).update_scores(tree, partition_nodes, output.scores)
