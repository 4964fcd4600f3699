"""The leaf-wise growth loop, which gradient trees and impurity trees share.

grower
    `TreeGrower`: selects the leaves to split, and builds the tree's structure.
splitter
    `Splitter`: the base class that builds histograms and finds best splits in parallel.
frontier
    `Frontier`: the priority queue of the leaves that can be split.
column_sampler
    `ColumnSampler`: random feature subsets per tree and per node.
interactions
    `InteractionConstraints`: the features that may occur on one path from the root.
config
    The typed parameters of tree growth.
criterion
    `Criterion`: the enum of impurity criteria.
"""
