"""Classification and regression trees (CART), for decision trees, forests, bagging and AdaBoost.

These trees minimize Gini impurity, entropy, misclassification error or squared error on weighted
rows. A tree is grown in two phases. `TreeGrower` first splits the large nodes with histograms and
all threads. `SubtreeBuilder` then completes each of its leaves in one thread, directly from the
rows. Without histograms, as when nodes sample features, the second phase starts at the root.

A *shard* is a fixed range of consecutive rows, the unit of parallel work (`DataPartition`). A *job*
is a node whose histogram is built from its rows, together with the sibling that is obtained by
subtraction (`Splitter`). A `NodeTask` describes one node of a job.

Structs that are shared with gradient trees keep their field names: here `SplitInfo.hessian` holds
the children's weights, and `HistogramInput.packed_gradients` the packed weights or targets.

impurity_data
    `ImpurityData`: the bins and targets of one fit, and the decision whether to use histograms.
learner
    `ImpurityTreeLearner`, the entry point, which grows one tree for each array of weights.
impurity_splitter
    The first phase: builds and searches histograms, for `TreeGrower`.
subtree_builder
    The second phase, which also computes all leaf values.
stump
    A faster replacement for both phases, for classification trees of depth 1.
pruning
    Minimal cost-complexity pruning of the finished tree.
kernels
    The vectorized split finding of both phases.
"""
