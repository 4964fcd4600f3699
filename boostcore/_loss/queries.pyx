"""Run the `lambdarank` kernel over all queries of a dataset, for the NDCG and the gradients.

A query's NDCG is its discounted cumulative gain (DCG) divided by its *ideal DCG*, which is the DCG
of its rows in descending order of relevance.
"""

from libc.stdint cimport int64_t

from boostcore._kernels.exp_log cimport log_double
from boostcore._loss.kernels.lambdarank cimport (
    RANKS_PER_BLOCK,
    QueryView,
    compute_scratch_bytes,
    evaluate_query,
)
from boostcore._runtime.memory cimport Arena
from boostcore._runtime.thread_pool cimport ThreadPool, count_blocks

import numpy as np

from boostcore._distributed.distributed_context import LOCAL_CONTEXT
from boostcore._distributed.statistics import compute_mean
from boostcore._kernels.link import exp_array
from boostcore._thresholds import speed

cdef enum:
    SCRATCH_ALIGNMENT_BYTES = 128  # prevents false sharing between the threads' scratch memory

cdef double LN_2 = 0.6931471805599453
cdef Py_ssize_t QUERIES_PER_TASK = speed.RANKING_QUERIES_PER_TASK


cdef class QuerySet:
    """The local queries of a ranking dataset. Not thread-safe.

    Parameters
    ----------
    relevance : ndarray of shape (n_rows,)
        Relevance grades.
    qid : ndarray of shape (n_rows,)
        Non-negative query ids. The rows of a query must be consecutive, and on one worker.
    weights : ndarray of shape (n_rows,) or None
        Sample weights. A query's weight in the mean NDCG is the mean weight of its rows.
    ndcg_at : int
        The number of top ranks that count in the NDCG.
    thread_pool : ThreadPool
        Processes the queries in parallel.
    context : DistributedContext, optional
        Averages the NDCG over all workers.
    """

    cdef const int64_t* query_starts  # the first row of each query, followed by n_rows
    cdef const double* inverse_ideal_dcgs  # per query; see QueryView.inverse_ideal_dcg
    cdef double* dcgs  # the data of `dcg_array`
    cdef char* scratch
    cdef size_t thread_scratch_bytes
    cdef Py_ssize_t n_queries
    cdef QueryView all_rows  # its pointers refer to row 0, and `process_query` offsets them
    cdef object dcg_array  # per query: the result of the last evaluation
    cdef object ideal_dcgs  # per query, at `ndcg_at`
    cdef object query_weights, context
    cdef ThreadPool thread_pool
    cdef Arena arena

    def __cinit__(
        self, relevance, qid, weights, Py_ssize_t ndcg_at, ThreadPool thread_pool,
        context=LOCAL_CONTEXT,
    ):
        self.arena, self.thread_pool, self.context = Arena(), thread_pool, context
        # The sentinels differ from every id, and from each other if there are no rows.
        query_starts = np.flatnonzero(np.diff(qid, prepend=-1, append=-2)).astype("i8")
        query_sizes, self.n_queries = np.diff(query_starts), len(query_starts) - 1
        self.query_starts = <const int64_t*>self.arena.pin_array(query_starts, "i8")
        if weights is not None:
            weight_sums = np.add.reduceat(weights, query_starts[:self.n_queries])
            self.query_weights = weight_sums / query_sizes

        cdef Py_ssize_t rank, max_query_size = query_sizes.max(initial=1)
        cdef double* discounts = <double*>self.arena.allocate_zeros(sizeof(double) * max_query_size)
        for rank in range(max_query_size):
            discounts[rank] = LN_2 / log_double(rank + 2)
        gains = (exp_array(relevance * LN_2) - 1).astype("f4")
        self.all_rows.gains = <float*>self.arena.pin_array(gains, "f4")
        self.all_rows.discounts = discounts

        self.dcg_array = np.empty(self.n_queries)
        self.dcgs = <double*>self.arena.pin_array(self.dcg_array, "f8")
        self.thread_scratch_bytes = SCRATCH_ALIGNMENT_BYTES * count_blocks(
            compute_scratch_bytes(max_query_size), SCRATCH_ALIGNMENT_BYTES
        )
        self.scratch = <char*>self.arena.allocate_zeros(
            self.thread_scratch_bytes * thread_pool.n_threads
        )

        # Most pairs have no row in the top ranks and barely affect the NDCG, so they are skipped.
        self.all_rows.truncation_level = count_blocks(ndcg_at, RANKS_PER_BLOCK) * RANKS_PER_BLOCK
        # Ranking by gain yields the ideal DCG: first for the gradients, and then for the NDCG.
        self.all_rows.ndcg_at = self.all_rows.truncation_level
        ideal_dcgs = self.compute_dcgs(gains.astype("f8"), None, None)
        inverses = np.divide(1, ideal_dcgs, out=np.zeros(self.n_queries), where=ideal_dcgs > 0)
        self.inverse_ideal_dcgs = <const double*>self.arena.pin_array(inverses, "f8")
        self.all_rows.ndcg_at = ndcg_at
        self.ideal_dcgs = self.compute_dcgs(gains.astype("f8"), None, None).copy()

    def compute_ndcg(self, scores, gradients=None, hessians=None):
        """Return the weighted mean NDCG, and fill `gradients` and `hessians` if they are passed.

        A query without a relevant row has an NDCG of 1.
        """
        dcgs = self.compute_dcgs(scores, gradients, hessians)
        ndcgs = np.divide(
            dcgs, self.ideal_dcgs, out=np.ones(self.n_queries), where=self.ideal_dcgs > 0
        )
        return compute_mean(ndcgs, self.query_weights, self.context)

    cdef object compute_dcgs(self, scores, gradients, hessians):
        """Evaluate all queries, and return `dcg_array`, which the next call overwrites."""
        cdef Arena call_arena = Arena()
        self.all_rows.scores = <const double*>call_arena.pin_array(scores, "f8")
        self.all_rows.gradients = <float*>call_arena.pin_array(gradients, "f4")
        self.all_rows.hessians = <float*>call_arena.pin_array(hessians, "f4")
        with nogil:
            self.thread_pool.run_parallel(
                run_query_task, <void*>self, count_blocks(self.n_queries, QUERIES_PER_TASK)
            )
        return self.dcg_array

    cdef void process_query(self, Py_ssize_t query_index, int thread_index) noexcept nogil:
        cdef QueryView query = self.all_rows
        cdef Py_ssize_t start = self.query_starts[query_index]
        query.n_rows = self.query_starts[query_index + 1] - start
        query.scores, query.gains = query.scores + start, query.gains + start
        if query.gradients != NULL:
            query.gradients, query.hessians = query.gradients + start, query.hessians + start
            query.inverse_ideal_dcg = self.inverse_ideal_dcgs[query_index]
        self.dcgs[query_index] = evaluate_query(
            query, self.scratch + thread_index * self.thread_scratch_bytes
        )


cdef int run_query_task(void* query_set, Py_ssize_t task_index, int thread_index) except -1 nogil:
    cdef Py_ssize_t query_index, start = task_index * QUERIES_PER_TASK
    for query_index in range(start, min(start + QUERIES_PER_TASK, (<QuerySet>query_set).n_queries)):
        (<QuerySet>query_set).process_query(query_index, thread_index)
    return 0
