"""The data structures of histogram-based tree growth.

Built once per fit, and read-only afterwards:

bundling
    Combines features whose bins occur in few combinations into one column.
feature_blocks
    Assigns the columns to feature blocks and selects each block's format: a `BlockPlan`.
row_major_bins
    `RowMajorBins`: the row-major copy of the bins that the histogram kernel reads.
sparse_index
    `SparseRowIndex`: a row-major index of the features that are too sparse for histograms.

Owned by one `TreeGrower`, and reused for each of its trees:

data_partition
    `DataPartition`: the row indices of each node.
histogram_builder
    `HistogramBuilder`: runs the histogram kernel on the rows of a node.
histogram_pool
    `HistogramPool`: caches the histograms of the leaves for sibling subtraction.
tree_buffer
    `TreeBuffer`: the nodes and leaf values of the tree in training.
"""
