"""Split finding for impurity trees, compiled once per instruction set.

Most nodes use too few bins to fill a SIMD vector along the bins. These kernels therefore search
four features at a time, one in each *lane* of a `Float64x4`. `impurity_types` defines the terms.

Shared by both ways of searching a node:

impurity_types
    The structs that describe a tree and a node, and the quantization of targets.
impurity_gain
    The gain formulas of the four criteria.
impurity_split
    Selects the best split from the prefix sums of four features.

From a histogram, for `ImpuritySplitter`:

class_histograms
    Packs rows for the histogram builder, and decodes its prefix sums into lanes.

From the node's rows, for `SubtreeBuilder`, in the order of use:

node_statistics
    Loads the weights, classes and targets of a node, and computes its leaf values.
row_splitter
    Samples features, and passes them through the following steps in batches of four.
bin_compaction, sparse_gather
    Gather the features' bins, and remove the bins that are empty in the node.
threshold_scan
    Tries all thresholds, or one random threshold, of each feature.
lane_prefix_sums
    Computes the prefix sums that `threshold_scan` searches.
"""

from boostcore._runtime.dispatch import extend_kernel_path

extend_kernel_path(__path__)
