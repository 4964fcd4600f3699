"""Find the bin edges of each feature, and convert tables to bin indices.

Bin 0 holds missing values. A numeric value is in bin 1 + (the number of edges below it), and the
category with index i is in bin 1 + i. Edges are computed from all rows, not from a sample, and do
not depend on the order or the batching of the rows.

- `in_memory`: fits and applies bins for one `ColumnView`.
- `streaming`: the same result in several passes over batches, possibly on several workers.
- `column_groups`: divides the columns among threads, for both of those modules.
- `binned_matrix`, `sparse_bins`: the result, `BinnedMatrix`, and its sparse columns.
- `raw_values`: the unbinned values that it also holds for linear leaves.
- `value_histogram`: the distribution of one column's values.
- `bin_edges`: selects the edges from that distribution.
- `kernels`: the loops over rows.
"""
