"""Trees for gradient boosting: fit one regression tree to per-row gradients and hessians.

Notation, as in LightGBM: g and h are the gradient and hessian of a row, G and H their weighted
sums over a set of rows, and lambda is the L2 penalty (`l2` in the code). Without an L1 penalty,
a leaf has the value -G / (H + lambda) and the *score* G**2 / (H + lambda). The *gain* of a split
is the sum of the children's scores minus the parent's score. This score is unrelated to the *raw
scores*, the rows' predictions, which the code names `scores`.

A *shard* is a fixed range of consecutive rows, the unit of parallel work (`DataPartition`). A *job*
is a node whose histogram is built from its rows, together with the sibling that is obtained by
subtraction (`Splitter`). A `NodeTask` describes one node of a job.

Modules, in the order in which one tree uses them:

learner
    `GradientTreeLearner`, the entry point, which runs the steps below.
gradient_projection
    For vector leaves, combines the gradients of all outputs into one number per row.
quantizer
    Rounds g and h to integers, so that their sums are exact in any order.
gradient_sampler
    Optionally samples the rows that determine the splits, by gradient magnitude.
gradient_splitter
    Builds histograms and finds the best split of each node, for `TreeGrower`.
sparse_splitter
    Extends it to very sparse features, which have no histograms.
feature_screening
    Extends it to restrict each tree to the features with the best gains at its root.
leaf_values
    Sets each leaf to its Newton step, and adds the tree to the raw scores.
line_search
    Replaces the leaf values for absolute error, Huber and quantile loss.
monotonic
    Enforces monotonic constraints on the final leaf values.
linear_leaves
    Optionally adds linear terms to the leaves of the finished tree.
kernels
    The vectorized loops of these modules.
"""
