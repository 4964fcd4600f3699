"""Enforce monotonic constraints on the final leaf values of a tree.

The split search already respects the constraints, but the leaf values are then recomputed with
higher precision, from other rows, or by a line search, and can violate them.

A tree is monotonic if, at each split on a constrained feature, some *separator* is >= all leaves
of one subtree and <= all leaves of the other. Leaves on the wrong side are clipped to it. The
separator minimizes sum(H * (clipped value - value)**2), the second-order increase of the loss.
Splits are processed from the root down. Clipping at a descendant stays within the range of its
leaves, so it preserves the separation at its ancestors.
"""

from libc.math cimport INFINITY
from libc.stdint cimport int32_t

from boostcore._kernels.types cimport Node, Span, decode_leaf
from boostcore._runtime.memory cimport reserve_bytes

from boostcore._thresholds import model

cdef Py_ssize_t MONOTONIC_BISECTION_STEPS = model.MONOTONIC_BISECTION_STEPS


cdef struct LeafEntry:
    double* value
    double hessian  # quantized, plus 1 so that it is positive


cdef int enforce_monotonicity(
    TreeBuffer tree, const int8_t* monotonic_cst, const WeightedGradientStats* leaf_sums,
    GrowableBuffer* scratch,
) except -1 nogil:
    """Clip leaf values in place.

    `monotonic_cst` is 1 (increasing), -1 (decreasing) or 0 for each feature. `leaf_sums` is
    indexed by node.
    """
    # `leaves` is ordered from left to right, so the leaves below each node are one span of it.
    cdef LeafEntry* leaves = <LeafEntry*>reserve_bytes(
        scratch, tree.n_nodes * (sizeof(LeafEntry) + sizeof(Span))
    )
    cdef Span* spans = <Span*>(leaves + tree.n_nodes)
    cdef Py_ssize_t index
    cdef int32_t lower_child
    cdef Node node
    # Children follow their parent. Count the leaves bottom-up, then assign the spans top-down.
    for index in range(tree.n_nodes - 1, -1, -1):
        node, spans[index] = tree.nodes[index], Span(0, 1)
        if node.feature >= 0:
            spans[index].stop = spans[node.left].stop + spans[node.left + 1].stop
    for index in range(tree.n_nodes):
        node = tree.nodes[index]
        if node.feature < 0:
            leaves[spans[index].start] = LeafEntry(
                tree.values + decode_leaf(node).value_start, leaf_sums[index].hessian + 1
            )
        else:
            spans[node.left] = Span(spans[index].start, spans[index].start + spans[node.left].stop)
            spans[node.left + 1] = Span(spans[node.left].stop, spans[index].stop)
    for index in range(tree.n_nodes):
        node = tree.nodes[index]
        if node.feature >= 0 and monotonic_cst[node.feature]:
            lower_child = monotonic_cst[node.feature] < 0
            separate_subtrees(
                leaves, spans[node.left + lower_child], spans[node.left + 1 - lower_child]
            )
    return 0


cdef void separate_subtrees(LeafEntry* leaves, Span lower, Span upper) noexcept nogil:
    """Clip the values, so that no leaf in `lower` exceeds a leaf in `upper`."""
    # The separator lies in [low, high], the overlap of the two subtrees' values.
    cdef double separator, descent, low = INFINITY, high = -INFINITY
    cdef Py_ssize_t i, _step
    for i in range(lower.start, lower.stop):
        high = max(high, leaves[i].value[0])
    for i in range(upper.start, upper.stop):
        low = min(low, leaves[i].value[0])
    if high <= low:
        return
    # The cost is convex in the separator, so bisect on `descent`, its negative derivative.
    for _step in range(MONOTONIC_BISECTION_STEPS):
        separator, descent = low / 2 + high / 2, 0
        for i in range(lower.start, lower.stop):
            descent += leaves[i].hessian * max(leaves[i].value[0] - separator, 0.0)
        for i in range(upper.start, upper.stop):
            descent += leaves[i].hessian * min(leaves[i].value[0] - separator, 0.0)
        if descent > 0:
            low = separator
        else:
            high = separator
    for i in range(lower.start, lower.stop):
        leaves[i].value[0] = min(leaves[i].value[0], high)
    for i in range(upper.start, upper.stop):
        leaves[i].value[0] = max(leaves[i].value[0], high)
