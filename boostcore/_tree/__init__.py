"""Training of one decision tree on binned features.

The sub-packages, from the top layer down:

gradient
    Trees for gradient boosting, fitted to gradients and hessians.
impurity
    Trees for AdaBoost, forests and bagging, which minimize an impurity criterion.
growth
    The growth loop (`TreeGrower`) and the base class of split finding (`Splitter`), which both
    kinds of tree share.
histogram
    The data structures of growth: the row-major bins, the partition of rows by node, histogram
    construction and caching, and the buffers of the tree itself.
kernels
    The inner loops: quantization, histogram accumulation, prefix sums and split search.

The call chain of one gradient boosting tree is::

    GradientTreeLearner.grow_tree             quantizes the gradients; later fits the leaf values
      TreeGrower.grow_tree                    selects the leaves to split
        DataPartition.split_nodes             moves their rows to the children
        Splitter.run_jobs                     one parallel task per node and block of features
          GradientSplitter.build_histogram
            HistogramBuilder.accumulate_node  passes the node's rows to the kernel
              accumulate_rows                 kernels/histogram.pyx
            write_*_prefix_sums               kernels/prefix_sums.pyx
          GradientSplitter.find_best_splits
            find_*_split                      kernels/split.pyx

Every sum over rows is a sum of integers. A tree therefore does not depend on the order of
summation, and so not on the number of threads or distributed workers.
"""
