"""The `DistributedContext` of one of several workers. The base class documents the operations."""

from libc.stdint cimport uint32_t
from libc.string cimport memcpy

from boostcore._distributed.distributed_context cimport DistributedContext
from boostcore._runtime.memory cimport get_data_pointer

from itertools import batched

import numpy as np

from boostcore._distributed.distributed_context import LOCAL_CONTEXT
from boostcore._distributed.radix_select import SortedGroups
from boostcore._distributed.shuffle import ClusterRowShuffle
from boostcore._distributed.statistics import compute_group_max, compute_group_quantiles


def create_context(communicator, partition_ids, partition_sizes):
    """Return a `ClusterContext`, or the single-process context if `communicator` is None."""
    if communicator is None:
        return LOCAL_CONTEXT
    return ClusterContext(communicator, partition_ids, partition_sizes)


cdef class ClusterContext(DistributedContext):
    """One worker's rows of a dataset that is a sequence of *partitions*, each on one worker.

    Constructing it is a collective operation. Only one thread at a time may use it.

    Parameters
    ----------
    communicator : Communicator
        This worker's endpoint.
    partition_ids : array-like of int
        The positions of the local partitions in that sequence, ascending. It may be empty.
    partition_sizes : array-like of int
        The row count of each local partition. The local rows are their concatenation.
    """

    cdef object communicator, partition_ids
    cdef object partition_ends  # the local row index at which each local partition ends
    cdef object global_row_index_array  # owns the memory of `global_row_indices`
    cdef Py_ssize_t n_global_rows
    cdef list message_buffers  # two arrays, which `allreduce_arrays` uses alternately

    def __cinit__(self, communicator, partition_ids, partition_sizes):
        self.has_all_rows, self.communicator = False, communicator
        self.message_buffers = [np.empty(0), np.empty(0)]
        self.partition_ids = np.asarray(partition_ids, np.intp)
        local_sizes = np.asarray(partition_sizes, np.int64)
        self.partition_ends = local_sizes.cumsum()

        n_partitions = self.allreduce(self.partition_ids.max(initial=0), np.maximum) + 1
        global_sizes = np.zeros(n_partitions, np.int64)
        global_sizes[self.partition_ids] = local_sizes
        global_ends = self.allreduce(global_sizes, np.add).cumsum()
        self.n_global_rows = global_ends.max()

        # Within a partition, the global and the local index differ by a constant.
        offsets = global_ends[self.partition_ids] - self.partition_ends
        indices = np.repeat(offsets.astype(np.uint32), local_sizes)
        indices += np.arange(len(indices), dtype=np.uint32)
        indices.flags.writeable = False
        self.global_row_index_array = indices
        self.global_row_indices = <const uint32_t*>get_data_pointer(indices)

    def __reduce__(self):
        raise TypeError("Rows that are distributed over several workers cannot be pickled.")

    # Row indices

    def get_global_row_count(self, n_local_rows):
        return self.n_global_rows

    def get_global_row_indices(self, n_local_rows):
        return self.global_row_index_array

    def select_rows(self, rows):
        row_partitions = np.searchsorted(self.partition_ends, rows, "right")
        sizes = np.bincount(row_partitions, minlength=len(self.partition_ends))
        return ClusterContext(self.communicator, self.partition_ids, sizes)

    def partition_by_group(self, sorted_group_ids):
        return ClusterContext(self.communicator, *np.unique_counts(sorted_group_ids))

    # Reductions

    def allreduce(self, values, ufunc):
        # Peers may still read the input and the result, so copy both: the caller may modify them.
        return np.array(self.communicator.allreduce(np.array(values), ufunc))

    def allreduce_count(self, local_count):
        return int(self.allreduce(local_count, np.add))

    def allgather(self, item):
        return self.communicator.all_to_all([item] * self.communicator.n_workers)

    def allreduce_object(self, value, merge, max_length=None):
        return merge(self.allgather(value if max_length is None else value[:max_length]))

    def allreduce_states(self, items, get_state, set_state, items_per_message):
        for batch in batched(items, items_per_message):
            local_sums, local_maxima = zip(*map(get_state, batch), strict=True)
            boundaries = np.cumsum(list(map(len, local_sums)))[:len(batch) - 1]
            sums = np.split(self.allreduce(np.concatenate(local_sums), np.add), boundaries)
            maxima = np.split(self.allreduce(np.concatenate(local_maxima), np.maximum), boundaries)
            for item, item_sums, item_maxima in zip(batch, sums, maxima, strict=True):
                set_state(item, item_sums, item_maxima)

    cdef int allreduce_sum(self, double* values, Py_ssize_t n_values) except -1 nogil:
        with gil:
            return self.allreduce_arrays(<void**>&values, 1, n_values, "f8", np.add)

    cdef int allreduce_max(self, double* values, Py_ssize_t n_values) except -1 nogil:
        with gil:
            return self.allreduce_arrays(<void**>&values, 1, n_values, "f8", np.maximum)

    cdef int allreduce_histograms(
        self, void** histograms, Py_ssize_t n_histograms, Py_ssize_t n_values, bint is_integer
    ) except -1 nogil:
        with gil:
            return self.allreduce_arrays(
                histograms, n_histograms, n_values, "u8" if is_integer else "f8", np.add
            )

    cdef int allreduce_arrays(
        self, void** arrays, Py_ssize_t n_arrays, Py_ssize_t n_values, str dtype, object ufunc
    ) except -1:
        """Reduce `arrays` of `n_values` 8-byte elements each, in place and in one reduction."""
        cdef Py_ssize_t i, n_elements = n_arrays * n_values, array_bytes = 8 * n_values
        # Buffers are reused, since page faults on new memory would cost more than the message. They
        # alternate, since peers may read the previous buffer until this reduction returns.
        self.message_buffers.reverse()
        if len(self.message_buffers[0]) < 2 * n_elements:
            self.message_buffers[0] = np.empty(2 * n_elements)
        buffer = self.message_buffers[0][:2 * n_elements]
        local_values, scratch = buffer.view(dtype).reshape(2, n_elements)
        cdef char* data = <char*>get_data_pointer(local_values)
        for i in range(n_arrays):
            memcpy(data + array_bytes * i, arrays[i], array_bytes)
        reduced_values = self.communicator.allreduce(local_values, ufunc, scratch)
        data = <char*>get_data_pointer(reduced_values)
        for i in range(n_arrays):
            memcpy(arrays[i], data + array_bytes * i, array_bytes)
        return 0

    cdef double resolve_row_count(self, double local_count, double reduced_count) noexcept nogil:
        return reduced_count

    # Order statistics

    def select_kth(self, groups, ranks):
        # With unit weights, the value at zero-based rank k has the cumulative weight k + 1.
        target_weights = [
            np.asarray(group_ranks, np.intp).astype(np.float64) + 1 for group_ranks in ranks
        ]
        return SortedGroups(groups, None).select_by_weight(target_weights, self)[0]

    def compute_weighted_quantile(self, values, integer_weights, quantile):
        weights = None if integer_weights is None else [integer_weights]
        return compute_group_quantiles([values], weights, quantile, self)[0]

    # Moving rows

    def create_broadcast_shuffle(self, rows=slice(None)):
        return self.create_shuffle([rows] * self.communicator.n_workers)

    def create_strided_shuffle(self, step, n_local_rows):
        rows = np.flatnonzero(self.global_row_index_array % step == 0)
        return self.create_broadcast_shuffle(rows)

    def create_key_shuffle(self, keys):
        n_workers = self.communicator.n_workers
        row_ranks = keys % n_workers
        return self.create_shuffle([np.flatnonzero(row_ranks == rank) for rank in range(n_workers)])

    cdef object create_shuffle(self, list rows_by_destination):
        return ClusterRowShuffle(
            self.communicator, rows_by_destination, self.global_row_index_array
        )

    def replicate_rows(self, data, apply_shuffle):
        return apply_shuffle(data, self.create_broadcast_shuffle())

    def colocate_groups(self, data, group_ids, apply_shuffle):
        # A group goes to the highest rank that has any of its rows, so an undivided group stays.
        local_ranks = np.full(len(group_ids), self.communicator.rank)
        destination_ranks = compute_group_max(local_ranks, group_ids, self)
        return apply_shuffle(data, self.create_key_shuffle(destination_ranks))
