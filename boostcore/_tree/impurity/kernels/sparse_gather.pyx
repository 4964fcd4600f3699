"""Gather the bins of four features for a node's rows, if the data has sparse columns.

A sparse column stores an *entry* for each row outside its default bin. If all four features are
sparse, the rows without an entry in any of them have the same four bins. They are *merged* into
one row per class (or a single row, in regression), which carries their summed values. The prefix
sums do not change, and the cost of the search then depends on the entries, not on the rows.

A *node row* is an index into `NodeWorkspace.rows`.
"""

from libc.stdint cimport uint16_t, uint32_t

from boostcore._kernels.sparse_transpose cimport find_lower_bound, find_sparse_bin, get_entry_bin
from boostcore._kernels.types cimport BinnedColumn
from boostcore._tree.impurity.kernels.bin_compaction cimport gather_lane
from boostcore._tree.impurity.kernels.impurity_types cimport N_LANES
from boostcore._tree.impurity.kernels.lane_prefix_sums cimport RowValues

from boostcore._thresholds import speed

cdef Py_ssize_t SPARSE_GATHER_ENTRIES_PER_LOOKUP = speed.SPARSE_GATHER_ENTRIES_PER_LOOKUP


cdef struct SparseEntry:
    uint32_t node_row
    uint32_t bin


cdef Py_ssize_t find_node_entries(
    const NodeWorkspace* workspace, const BinnedColumn* column, SparseEntry* entries
) noexcept nogil:
    """Write the column's entries that are in the node, in ascending order, and return the count.

    A sentinel with node_row == n_rows follows them.
    """
    cdef Py_ssize_t i, n_entries = 0
    cdef uint32_t node_row
    if column.n_sparse_entries > SPARSE_GATHER_ENTRIES_PER_LOOKUP * workspace.n_rows:
        for i in range(workspace.n_rows):
            entries[n_entries] = SparseEntry(
                <uint32_t>i, find_sparse_bin(column, workspace.rows[i])
            )
            n_entries += entries[n_entries].bin != column.default_bin
    else:
        for i in range(column.n_sparse_entries):
            # node_row_indices is never cleared. A row is in the node only if `rows` maps it back.
            node_row = min(
                workspace.node_row_indices[column.sparse_rows[i]], <uint32_t>workspace.n_rows - 1
            )
            entries[n_entries] = SparseEntry(node_row, get_entry_bin(column, i))
            n_entries += workspace.rows[node_row] == column.sparse_rows[i]
    entries[n_entries].node_row = <uint32_t>workspace.n_rows
    return n_entries


cdef void merge_default_rows(
    NodeWorkspace* workspace, const BinnedColumn** columns, const SparseEntry** cursors
) noexcept nogil:
    """Write `bins` and `values` for the rows with entries, and a merged row for the rest.

    `cursors` points to each lane's entries. A *group* is the rows of one class, or all rows.
    """
    cdef RowValues source = workspace.values
    cdef Py_ssize_t i, k, lane, group, start, stop = 0, n_written = 0, n_rows = workspace.n_rows
    cdef Py_ssize_t n_targets = 0 if source.class_offsets else workspace.problem.n_outputs
    cdef double* weights = workspace.merged_values
    cdef double* row_counts = weights + n_rows
    cdef double* targets = row_counts + n_rows
    cdef uint32_t* class_offsets = <uint32_t*>targets  # only one of the two is read
    cdef uint32_t* source_rows = <uint32_t*>(targets + max(n_targets, 1) * n_rows)
    cdef uint32_t node_row
    cdef double remaining_weight, remaining_rows, remaining_target
    for group in range(workspace.node.n_sums if source.class_offsets else 1):
        start, stop = stop, n_rows
        if source.class_offsets:
            stop = find_lower_bound(source.class_offsets, n_rows, (group + 1) * N_LANES)
        remaining_weight, remaining_rows = workspace.node.totals[group], stop - start
        # A four-way merge of the entry lists. When node_row >= stop, the group has no more entries,
        # and the last row receives everything that remains.
        while remaining_rows:
            node_row = min(
                min(cursors[0].node_row, cursors[1].node_row),
                min(cursors[2].node_row, cursors[3].node_row),
            )
            for lane in range(N_LANES):
                workspace.bins[N_LANES * n_written + lane] = <uint16_t>columns[lane].default_bin
                if cursors[lane].node_row == node_row < stop:
                    workspace.bins[N_LANES * n_written + lane] = <uint16_t>cursors[lane].bin
                    cursors[lane] += 1
            weights[n_written] = source.weights[node_row] if node_row < stop else remaining_weight
            row_counts[n_written] = 1 if node_row < stop else remaining_rows
            class_offsets[n_written], source_rows[n_written] = <uint32_t>group * N_LANES, node_row
            remaining_weight -= weights[n_written]
            remaining_rows -= row_counts[n_written]
            n_written += 1
    for k in range(n_targets):
        remaining_target = workspace.node.totals[k + 1]
        for i in range(n_written):
            node_row = source_rows[i]
            targets[k * n_written + i] = (
                source.targets[k * n_rows + node_row] if node_row < n_rows else remaining_target
            )
            remaining_target -= targets[k * n_written + i]
    workspace.values = RowValues(n_written, weights, class_offsets, targets, row_counts)
    if n_targets:
        workspace.values.class_offsets = NULL


cdef int32_t gather_sparse_bins(NodeWorkspace* workspace) noexcept nogil:
    """Fill `bins` for the batch's features, and replace `values` if rows are merged.

    Return the largest of their `n_bins`, or 0 if all are sparse and have no entry in the node.
    """
    cdef const BinnedColumn* columns[N_LANES]
    cdef const SparseEntry* cursors[N_LANES]
    cdef SparseEntry* entries
    cdef Py_ssize_t i, lane, n_entries = 0, n_dense = 0
    cdef int32_t n_bins = 0
    for lane in range(N_LANES):
        columns[lane] = &workspace.columns[workspace.batch.features[lane]]
        entries = <SparseEntry*>workspace.sparse_entries + lane * (workspace.n_rows + 1)
        cursors[lane] = entries
        n_bins = max(n_bins, columns[lane].n_bins)
        if columns[lane].sparse_rows == NULL:
            n_dense += 1
        else:
            n_entries += find_node_entries(workspace, columns[lane], entries)
    if n_dense == 0:
        if n_entries == 0:
            return 0
        merge_default_rows(workspace, columns, cursors)
        return n_bins
    for lane in range(N_LANES):
        if columns[lane].sparse_rows == NULL:
            gather_lane(columns[lane], workspace.rows, workspace.n_rows, workspace.bins + lane)
            continue
        for i in range(workspace.n_rows):
            workspace.bins[N_LANES * i + lane] = <uint16_t>columns[lane].default_bin
        while cursors[lane].node_row < workspace.n_rows:
            workspace.bins[N_LANES * cursors[lane].node_row + lane] = <uint16_t>cursors[lane].bin
            cursors[lane] += 1
    return n_bins
