"""Convert a model's linear terms to the groups that `boostcore._kernels.linear_terms` evaluates."""

from libc.stdint cimport int64_t

from boostcore._kernels.linear_terms cimport GROUP_TERMS
from boostcore._kernels.types cimport Leaf, Node, decode_leaf

import numpy as np

from boostcore._model.tree_arrays import NODE_COLUMN, VALUE_COLUMN


cdef class TermTable:
    """The term groups of a `TreeArrays` that has `linear_terms`. Read-only after construction."""

    def __cinit__(self, trees, list used_features):
        linear_terms, offsets = trees.linear_terms, trees.offsets
        features, term_columns = np.unique(linear_terms.terms["feature"], return_inverse=True)
        self.arena, self.n_columns = Arena(), len(features)
        self.column_features = <const int32_t*>self.arena.pin_array(features, "i4")
        self.reader_columns = <const int32_t*>self.arena.pin_array(
            np.searchsorted(used_features, features).astype("i4"), "i4"
        )
        self.has_terms = <const uint8_t*>self.arena.pin_array(
            np.diff(linear_terms.starts[offsets[:, VALUE_COLUMN]]) > 0, "?"
        )
        cdef Py_ssize_t n_groups = 1 + np.ceil(linear_terms.counts / GROUP_TERMS).astype(int).sum()
        self.groups = <TermGroup*>self.arena.allocate_zeros(n_groups * sizeof(TermGroup))
        self.node_groups = <int32_t*>self.arena.allocate_zeros(len(trees.nodes) * sizeof(int32_t))

        cdef Arena arena = Arena()
        cdef const Node* nodes = <const Node*>arena.pin_array(trees.nodes.view("u1"), "u1")
        cdef const LinearTerm* terms = <const LinearTerm*>arena.pin_array(
            linear_terms.terms.view("u1"), "u1"
        )
        cdef const int64_t* starts = <const int64_t*>arena.pin_array(linear_terms.starts, "i8")
        cdef const int32_t* columns = <int32_t*>arena.pin_array(term_columns.astype("i4"), "i4")
        cdef int32_t* value_groups = <int32_t*>arena.allocate_zeros(4 * len(trees.value))
        cdef Py_ssize_t tree_index, node, first_node, stop_node, value, first_value, i, lane
        cdef Py_ssize_t group_index = 0
        cdef TermGroup* group
        cdef Leaf leaf
        for value in range(len(trees.value)):
            for i in range(starts[value], starts[value + 1]):
                lane = (i - starts[value]) % GROUP_TERMS
                if lane == 0:
                    self.groups[group_index].has_next = i > starts[value]
                    group_index += 1
                if i == starts[value]:
                    value_groups[value] = <int32_t>group_index
                group = &self.groups[group_index]
                group.columns[lane], group.slopes[lane] = columns[i], terms[i].slope
                group.lows[lane], group.highs[lane] = terms[i].low, terms[i].high
                group.centers[lane] = terms[i].center
                group.required_lanes |= terms[i].is_required << lane
                group.n_terms += 1
        for tree_index in range(len(trees)):
            first_value = offsets[tree_index, VALUE_COLUMN]
            first_node, stop_node = offsets[tree_index:tree_index + 2, NODE_COLUMN]
            for node in range(first_node, stop_node):
                if nodes[node].feature < 0:
                    leaf = decode_leaf(nodes[node])
                    self.node_groups[node] = value_groups[first_value + leaf.value_start]
                    if self.node_groups[node]:
                        self.groups[self.node_groups[node]].output = leaf.first_output
