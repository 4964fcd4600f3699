"""The growable arrays of one tree in training.

`TreeGrower` adds the splits, the tree learner adds the leaf values and covers and calls
`finalize_nodes`, and the trainer copies the result into the model with `export_arrays`. The nodes
already have the model's format, `Node` in `_kernels/types.pxd`: they compare bins instead of raw
values, and the right child directly follows the left child.
"""

cimport cython
from cpython.bytes cimport PyBytes_FromStringAndSize
from libc.stdint cimport INT32_MAX
from libc.stdlib cimport free
from libc.string cimport memcpy, memset

from boostcore._kernels.types cimport Leaf, encode_leaf
from boostcore._runtime.memory cimport reserve_bytes

cdef enum:
    # The value of `Node.missing_left` until `finalize_nodes`, if the node has no missing values.
    MISSING_DIRECTION_UNSET = 2


@cython.final
cdef class TreeBuffer:
    """The nodes, node statistics, category bitsets and leaf values of a tree.

    Call `reset` before each tree; the memory is reused. Only one thread at a time may append.
    """

    def __dealloc__(self):
        free(self.node_memory.data)
        free(self.stats_memory.data)
        free(self.bitset_memory.data)
        free(self.value_memory.data)

    def export_arrays(self):
        """Return copies of the arrays, in the formats of `TreeArrays`.

        Returns
        -------
        tuple of bytes
            The nodes, the cover of each node, the gain of each split, the leaf values and the
            category bitsets.
        """
        cdef bytes cover_bytes = PyBytes_FromStringAndSize(NULL, 8 * self.n_nodes)
        cdef bytes gain_bytes = PyBytes_FromStringAndSize(NULL, 8 * (self.n_nodes // 2))
        cdef double* covers = <double*><char*>cover_bytes
        cdef double* gains = <double*><char*>gain_bytes
        cdef Py_ssize_t node, n_splits = 0
        for node in range(self.n_nodes):
            covers[node] = self.stats[node].cover
            # A leaf's gain is overwritten by the next split; this avoids an unpredictable branch.
            if n_splits < self.n_nodes // 2:
                gains[n_splits] = self.stats[node].gain
            n_splits += self.nodes[node].feature >= 0
        return (
            (<char*>self.nodes)[:self.n_nodes * sizeof(Node)],
            cover_bytes,
            gain_bytes,
            (<char*>self.values)[:8 * self.n_values],
            (<char*>self.category_bitsets)[:4 * self.n_bitset_words]
            if self.n_bitset_words else b"",
        )

    cdef int reset(self) except -1 nogil:
        """Make the tree a single leaf without values."""
        self.n_nodes = self.n_bitset_words = self.n_values = 0
        return self.add_nodes(1)

    cdef int add_nodes(self, Py_ssize_t n_nodes) except -1 nogil:
        """Append `n_nodes` leaves without values, and return the index of the first."""
        cdef Py_ssize_t node, start = self.n_nodes, stop = self.n_nodes + n_nodes
        check_array_length(stop)
        self.nodes = <Node*>reserve_bytes(&self.node_memory, stop * sizeof(Node))
        self.stats = <NodeStats*>reserve_bytes(&self.stats_memory, stop * sizeof(NodeStats))
        self.n_nodes = stop
        for node in range(start, stop):
            self.nodes[node] = encode_leaf(Leaf(0, 0, 0))
            self.stats[node] = NodeStats(0, 0)
        return <int>start

    cdef uint32_t* add_bitset_words(self, Py_ssize_t n_words) except NULL nogil:
        """Append `n_words` uninitialized words to `category_bitsets`, and return their address."""
        check_array_length(self.n_bitset_words + n_words)
        self.category_bitsets = <uint32_t*>reserve_bytes(
            &self.bitset_memory, 4 * (self.n_bitset_words + n_words)
        )
        self.n_bitset_words += n_words
        return self.category_bitsets + self.n_bitset_words - n_words

    cdef double* add_values(self, Py_ssize_t n_values) except NULL nogil:
        """Append `n_values` uninitialized elements to `values`, and return their address."""
        check_array_length(self.n_values + n_values)
        self.values = <double*>reserve_bytes(&self.value_memory, 8 * (self.n_values + n_values))
        self.n_values += n_values
        return self.values + self.n_values - n_values

    cdef int split_leaf(
        self, Py_ssize_t node, const SplitInfo* split, const BinnedColumn* columns
    ) except -1 nogil:
        """Apply `split` to the leaf `node`, and return the index of its new left child."""
        cdef int32_t i, bitset_start = -1, left = self.add_nodes(2)
        cdef Py_ssize_t n_words
        cdef uint32_t* bitset
        if split.n_categories:
            bitset_start = <int32_t>self.n_bitset_words
            n_words = count_bitset_words(columns[split.feature].n_bins)
            bitset = <uint32_t*>memset(self.add_bitset_words(n_words), 0, 4 * n_words)
            for i in range(split.n_categories):
                bitset[split.category_bins[i] // 32] |= 1U << split.category_bins[i] % 32
        self.nodes[node] = Node(
            split.feature, left, bitset_start, split.last_left_bin, MISSING_DIRECTION_UNSET
        )
        if split.has_missing:
            self.nodes[node].missing_left = split.missing_left
        self.stats[node].gain = split.gain
        return left

    cdef double* allocate_leaf_values(
        self, Py_ssize_t node, int first_output, int n_values
    ) except NULL nogil:
        """Make `node` a leaf for `n_values` outputs, starting at `first_output`.

        Return the address of its values, which the caller must write.
        """
        self.nodes[node] = encode_leaf(Leaf(<int32_t>self.n_values, first_output, n_values))
        return self.add_values(n_values)

    cdef BufferOffsets get_offsets(self) noexcept nogil:
        """Return the current lengths of the arrays, to delimit a subtree for `attach_subtree`."""
        return BufferOffsets(
            <int32_t>self.n_nodes, <int32_t>self.n_bitset_words, <int32_t>self.n_values
        )

    cdef int attach_subtree(
        self, Py_ssize_t leaf, TreeBuffer source, BufferOffsets start, BufferOffsets stop
    ) except -1 nogil:
        """Replace `leaf` with the subtree that `source` stores between `start` and `stop`.

        The subtree's first node, its root, overwrites `leaf`. The rest is appended.
        """
        cdef int32_t node_shift = <int32_t>self.n_nodes - start.n_nodes - 1
        cdef int32_t word_shift = <int32_t>self.n_bitset_words - start.n_bitset_words
        cdef int32_t value_shift = <int32_t>self.n_values - start.n_values
        cdef Py_ssize_t n_values = stop.n_values - start.n_values
        cdef Py_ssize_t n_words = stop.n_bitset_words - start.n_bitset_words
        cdef Py_ssize_t source_index, target_index
        cdef Node node
        memcpy(self.add_values(n_values), source.values + start.n_values, 8 * n_values)
        if n_words:
            memcpy(
                self.add_bitset_words(n_words), source.category_bitsets + start.n_bitset_words,
                4 * n_words,
            )
        self.add_nodes(stop.n_nodes - start.n_nodes - 1)
        for source_index in range(start.n_nodes, stop.n_nodes):
            node = source.nodes[source_index]
            # The mask ~(x >> 31) is 0 for the sentinel -1, which is therefore not shifted. In a
            # leaf, the field bitset_start holds the offset of the values.
            node.left += node_shift & ~(node.left >> 31)
            node.bitset_start += (
                (value_shift if node.feature < 0 else word_shift) & ~(node.bitset_start >> 31)
            )
            target_index = source_index + node_shift if source_index > start.n_nodes else leaf
            self.nodes[target_index], self.stats[target_index] = node, source.stats[source_index]
        return 0

    cdef void finalize_nodes(self) noexcept nogil:
        """Compute the covers of the internal nodes from those of the leaves.

        A node that had no missing values in training sends them to the child with the larger cover.
        """
        cdef Node* node
        cdef Py_ssize_t index
        cdef double left_cover, right_cover
        for index in range(self.n_nodes - 1, -1, -1):
            node = &self.nodes[index]
            if node.feature < 0:
                continue
            left_cover, right_cover = self.stats[node.left].cover, self.stats[node.left + 1].cover
            self.stats[index].cover = left_cover + right_cover
            if node.missing_left == MISSING_DIRECTION_UNSET:
                node.missing_left = left_cover > right_cover
                if node.bitset_start >= 0:
                    # Bit 0 of a category bitset is the missing bin.
                    self.category_bitsets[node.bitset_start] = (
                        self.category_bitsets[node.bitset_start] | node.missing_left
                    )

    cdef TreeView get_view(self) noexcept nogil:
        """Return a view for the kernels, which is valid until the tree is next modified."""
        return TreeView(
            self.nodes, self.n_nodes, self.category_bitsets, self.values, self.n_bitset_words > 0
        )


cdef inline int check_array_length(Py_ssize_t length) except -1 nogil:
    """Raise MemoryError if `length` exceeds the range of the int32 indices in a node."""
    return raise_tree_too_large() if length > INT32_MAX else 0


cdef int raise_tree_too_large() except -1 with gil:
    raise MemoryError(
        "A single tree requires more than 8 GB. Decrease max_depth or increase min_samples_leaf."
    )
