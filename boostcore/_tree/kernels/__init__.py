"""The inner loops of tree training, compiled once per instruction set.

In the order of the data flow:

fixed_point
    Quantizes each row's gradient and hessian to integers, and packs them into one word.
histogram
    Adds the packed rows of a node to one accumulator per bin.
prefix_sums
    Converts the accumulators to each feature's cumulative histogram; adds and subtracts histograms.
split
    Finds the best numerical or categorical split of one feature from its histogram.
category_order
    Selects the categories with the lowest keys, for categorical splits. Inline only.
sparse_types
    The structs for split finding on very sparse features. Declarations only.
"""

from boostcore._runtime.dispatch import extend_kernel_path

extend_kernel_path(__path__)
