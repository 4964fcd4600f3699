"""Reduce the gradients of all outputs to one number per row, for a tree with *vector leaves*.

Such a tree holds a value for every output in each leaf. Its splits are selected as for a single
output, from

    g = sum(v[k] * g[k]),    h = sum(v[k]**2 * h[k]),

where the *direction* v is random, and is drawn again for each tree. This is a random projection of
dimension 1, as in SketchBoost (Iosipoi and Vakhrushev, 2022): in expectation, the square of a
node's projected gradient sum is proportional to the sum of those of its outputs. The leaf values
are the Newton steps of the outputs themselves.
"""

from libc.math cimport ldexp, sqrt
from libc.string cimport memset

from boostcore._kernels.types cimport Span
from boostcore._runtime.random cimport derive_seed
from boostcore._tree.gradient.kernels.projection cimport add_projected_output
from boostcore._tree.gradient.quantizer cimport ceil_to_power_of_two
from boostcore._tree.kernels.fixed_point cimport find_max_abs

cdef enum:
    BLOCK_ROWS = 2048  # the projected values of a block stay in the L1 cache


cdef class GradientProjection:
    """Provide the projected gradients for the splits, and those of each output for the leaves."""

    def __cinit__(self, DataPartition partition, weights, loss, config, DistributedContext context):
        cdef Py_ssize_t n_outputs = config.n_leaf_values
        cdef Py_ssize_t output, n_row_bytes = sizeof(float) * partition.columns.n_rows
        self.arena, self.partition, self.context = Arena(), partition, context
        self.n_outputs, self.is_softmax = n_outputs, loss.is_joint
        self.sources = <GradientView*>self.arena.allocate_zeros(n_outputs * sizeof(GradientView))
        self.leaf_scales = <QuantizationScale*>self.arena.allocate_zeros(
            n_outputs * sizeof(QuantizationScale)
        )
        self.thread_maxima = <QuantizationScale*>self.arena.allocate_zeros(
            partition.thread_pool.n_threads * n_outputs * sizeof(QuantizationScale)
        )
        self.direction = <float*>self.arena.allocate_zeros(n_outputs * sizeof(float))
        self.output_scales = <const double*>self.arena.pin_array(config.output_scales, "f8")
        self.gradients = <float*>self.arena.allocate_zeros(n_row_bytes)
        if loss.hessian_factor or loss.stores_hessians:
            self.hessians = <float*>self.arena.allocate_zeros(n_row_bytes)
        self.sources[0].weights = <const double*>self.arena.pin_array(weights.values, "f8")
        self.sources[0].hessian_factor = loss.hessian_factor
        for output in range(1, n_outputs):
            self.sources[output] = self.sources[0]

    cdef int project_gradients(
        self, OutputView first_output, uint64_t seed, double weight_scale
    ) except -1 nogil:
        """Prepare one tree. `weight_scale` is the quantizer's `leaf_weight_scale`."""
        cdef Py_ssize_t output, n_rows = self.partition.columns.n_rows
        for output in range(self.n_outputs):
            self.sources[output].gradients = first_output.gradients + output * n_rows
            if first_output.hessians != NULL:
                self.sources[output].hessians = first_output.hessians + output * n_rows
        self.draw_direction(seed)
        self.partition.thread_pool.run_parallel(project_shard, <void*>self, self.partition.n_shards)
        return self.measure_leaf_scales(weight_scale)

    cdef void draw_direction(self, uint64_t seed) noexcept nogil:
        """Set `direction` to uniform random numbers times `output_scales`, with unit length.

        At that length, the projected gradient and hessian have the magnitude of one output's, so
        the penalties and the limits on hessians and gains keep their meaning.
        """
        cdef Py_ssize_t output
        cdef double mean = 0, squared_length = 0
        for output in range(self.n_outputs):
            # 24 random bits give a float32 in [-1, 1).
            self.direction[output] = <float>(ldexp(derive_seed(seed, output) >> 40, -23) - 1)
            mean += self.direction[output] / <double>self.n_outputs
        for output in range(self.n_outputs):
            if self.is_softmax:
                # The gradients of a row sum to 0, so the mean would only inflate the hessian.
                self.direction[output] -= <float>mean
            if self.output_scales != NULL:
                self.direction[output] *= <float>self.output_scales[output]
            squared_length += <double>self.direction[output] * self.direction[output]
        for output in range(self.n_outputs if squared_length else 0):
            self.direction[output] = <float>(self.direction[output] / sqrt(squared_length))

    cdef int measure_leaf_scales(self, double weight_scale) except -1 nogil:
        """Set `leaf_scales` from the maxima of |g| and h of each output, over all workers."""
        cdef Py_ssize_t i, n_maxima = self.partition.thread_pool.n_threads * self.n_outputs
        cdef QuantizationScale* maxima = self.thread_maxima
        cdef QuantizationScale* maximum
        if self.sources[0].hessian_factor:
            for i in range(self.n_outputs):
                maxima[i] = QuantizationScale(1, 0.25 * self.sources[0].hessian_factor)
        else:
            memset(maxima, 0, n_maxima * sizeof(QuantizationScale))
            self.partition.thread_pool.run_parallel(
                measure_shard_maxima, <void*>self, self.partition.n_shards
            )
            for i in range(self.n_outputs, n_maxima):
                maximum = &maxima[i % self.n_outputs]
                maximum.gradient = max(maximum.gradient, maxima[i].gradient)
                maximum.hessian = max(maximum.hessian, maxima[i].hessian)
            self.context.allreduce_max(<double*>maxima, 2 * self.n_outputs)
        for i in range(self.n_outputs):
            self.leaf_scales[i] = QuantizationScale(
                weight_scale / ceil_to_power_of_two(maxima[i].gradient),
                weight_scale / ceil_to_power_of_two(maxima[i].hessian),
            )
        return 0


cdef int project_shard(void* projection, Py_ssize_t shard, int thread_index) except -1 nogil:
    cdef Span row_range = (<GradientProjection>projection).partition.get_shard_range(shard)
    cdef float* gradients = (<GradientProjection>projection).gradients
    cdef float* hessians = (<GradientProjection>projection).hessians
    cdef Py_ssize_t output, stop, start = row_range.start
    while start < row_range.stop:
        stop = min(start + BLOCK_ROWS, <Py_ssize_t>row_range.stop)
        memset(gradients + start, 0, sizeof(float) * (stop - start))
        if hessians != NULL:
            memset(hessians + start, 0, sizeof(float) * (stop - start))
        for output in range((<GradientProjection>projection).n_outputs):
            add_projected_output(
                (<GradientProjection>projection).sources[output],
                (<GradientProjection>projection).direction[output], start, stop, gradients,
                hessians,
            )
        start = stop
    return 0


cdef int measure_shard_maxima(void* projection, Py_ssize_t shard, int thread_index) except -1 nogil:
    cdef Span row_range = (<GradientProjection>projection).partition.get_shard_range(shard)
    cdef Py_ssize_t output, n_outputs = (<GradientProjection>projection).n_outputs
    cdef Py_ssize_t n_rows = row_range.stop - row_range.start
    cdef QuantizationScale* maximum
    cdef GradientView source
    for output in range(n_outputs):
        source = (<GradientProjection>projection).sources[output]
        maximum = (<GradientProjection>projection).thread_maxima + thread_index * n_outputs + output
        maximum.gradient = max(
            maximum.gradient, <double>find_max_abs(source.gradients + row_range.start, n_rows)
        )
        maximum.hessian = max(
            maximum.hessian,
            <double>find_max_abs(source.hessians + row_range.start, n_rows)
            if source.hessians != NULL else 1.0,
        )
    return 0
