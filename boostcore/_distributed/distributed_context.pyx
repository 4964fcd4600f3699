"""The interface through which training code reaches the rows of other workers.

This module also implements it for a single process, where most operations are the identity.
`cluster_context` overrides them, so callers run the same code in both cases.
"""

import numpy as np

from boostcore._distributed.shuffle import LocalRowShuffle
from boostcore._kernels.selection import compute_weighted_quantile


cdef class DistributedContext:
    """The relation of this process's *local* rows to the full dataset.

    A row's *global index* is its position in the full dataset. A context belongs to one set of
    rows: the training set and each validation set have their own.

    Except for the `get_` methods and `resolve_row_count`, every method is a *collective operation*:
    all workers must call it, in the same order. Floating-point values that are summed must be
    integers with a total below 2**53, so that the order of the additions cannot change the result.

    Attributes
    ----------
    has_all_rows : bool
        Whether the local rows are the full dataset. It enables the few algorithms that read rows
        directly, where the general algorithm uses only reduced sums. To compute a value over all
        rows, call an operation instead of testing this.
    """

    def __cinit__(self):
        self.has_all_rows = True

    def __reduce__(self):
        return DistributedContext, ()

    # Row indices

    def get_global_row_count(self, n_local_rows):
        """Return the number of rows on all workers, given the number of local rows."""
        return n_local_rows

    def get_global_row_indices(self, n_local_rows):
        """Return the global index of each local row, as uint32. Do not modify the result."""
        return np.arange(n_local_rows, dtype=np.uint32)

    def select_rows(self, rows):
        """Return the context of the dataset in which this worker retains only the local `rows`."""
        return self

    def partition_by_group(self, sorted_group_ids):
        """Return the context of a dataset that is ordered by group id.

        `sorted_group_ids` has the id of each local row, after `colocate_groups` and a local sort.
        """
        return self

    # Reductions

    def allreduce(self, values, ufunc):
        """Return an array of all workers' `values`, combined elementwise by `ufunc`."""
        return np.asarray(values)

    def allreduce_count(self, local_count):
        """Return the sum of an integer over all workers."""
        return local_count

    def allgather(self, item):
        """Return the list of every worker's `item`, by rank."""
        return [item]

    def allreduce_object(self, value, merge, max_length=None):
        """Return `merge` of the list of every worker's `value`; for one worker, `value` itself.

        With `max_length`, each worker sends only `value[:max_length]`.
        """
        return value

    def allreduce_states(self, items, get_state, set_state, items_per_message):
        """Merge each of `items` in place with the corresponding item of the other workers.

        `get_state(item)` returns two arrays of equal length, `(sums, maxima)`. They are reduced by
        addition and by maximum, and passed to `set_state(item, sums, maxima)`.
        """

    cdef int allreduce_sum(self, double* values, Py_ssize_t n_values) except -1 nogil:
        """Replace `values` by their elementwise sum over all workers."""
        return 0

    cdef int allreduce_max(self, double* values, Py_ssize_t n_values) except -1 nogil:
        """Replace `values` by their elementwise maximum over all workers."""
        return 0

    cdef int allreduce_histograms(
        self, void** histograms, Py_ssize_t n_histograms, Py_ssize_t n_values, bint is_integer
    ) except -1 nogil:
        """Replace each histogram by its sum over all workers, in a single reduction.

        Each has `n_values` elements: uint64 if `is_integer`, else doubles.
        """
        return 0

    cdef double resolve_row_count(self, double local_count, double reduced_count) noexcept nogil:
        """Return the row count of a tree node on which all workers agree.

        `local_count` is the exact number of its local rows, which is preferred if there are no
        others. `reduced_count` must be equal on all workers, like a count from a reduced histogram.
        """
        return local_count

    # Order statistics

    def select_kth(self, groups, ranks):
        """Return, for each group, the values at the given zero-based ranks of its sorted order.

        `groups[i]` holds the local values of group i, as float64 or uint64. `ranks[i]` is an
        integer or an array of them, and result i has its shape.
        """
        results = []
        for values, group_ranks in zip(groups, ranks, strict=True):
            indices = np.asarray(group_ranks, np.intp)
            # NumPy's vectorized sort is faster than a partition at several indices.
            ordered_values = np.sort(values) if indices.ndim else np.partition(values, indices)
            results.append(ordered_values[indices])
        return results

    def compute_weighted_quantile(self, values, integer_weights, quantile):
        """Return the `quantile` of all workers' `values`, as `select_quantile` defines it."""
        return compute_weighted_quantile(values, integer_weights, quantile)

    # Moving rows

    def create_broadcast_shuffle(self, rows=slice(None)):
        """Return a `RowShuffle` that sends the local `rows` to every worker."""
        return LocalRowShuffle(rows)

    def create_strided_shuffle(self, step, n_local_rows):
        """Return a `RowShuffle` that sends every `step`-th row of the dataset to every worker."""
        return LocalRowShuffle(slice(None, None, step))

    def create_key_shuffle(self, keys):
        """Return a `RowShuffle` that sends rows with equal integer `keys` to the same worker."""
        return LocalRowShuffle(slice(None))

    def replicate_rows(self, data, apply_shuffle):
        """Return `data` with the rows of all workers.

        `data` is any container of the local rows, and `apply_shuffle(data, shuffle)` returns a new
        container with the received rows. It is called only if there are other workers.
        """
        return data

    def colocate_groups(self, data, group_ids, apply_shuffle):
        """Return `data` after moving rows so that each group is entirely on one worker.

        `group_ids` has a non-negative integer per local row. See `replicate_rows` for the rest.
        """
        return data


LOCAL_CONTEXT = DistributedContext()
