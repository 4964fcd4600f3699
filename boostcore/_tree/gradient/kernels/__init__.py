"""Inner loops of gradient trees, compiled once per instruction set.

gain_bound
    A float32 upper bound on the gain of a feature, from its packed histogram.
projection
    The weighted sum of the gradients of several outputs.
leaf_moments
    The sums over each leaf's rows from which its linear terms are fitted.
row_sampling
    Gradient-based row sampling, and the sums of all rows by leaf.
sparse_bounds
    Upper bounds on the gains of very sparse features, which a child inherits from its parent.
"""

from boostcore._runtime.dispatch import extend_kernel_path

extend_kernel_path(__path__)
