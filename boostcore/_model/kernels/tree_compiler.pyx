"""Compile trees of up to 256 leaves to instructions for `TreeInterpreter`.

The interpreter does not follow each row's path. It evaluates every split for many rows at once,
bottom up, with one SIMD comparison and one blend of byte vectors per split.

- The leaf ordinal of a leaf is its index among the leaves of its tree. It fits in one byte.
- The result of a node is, for each row, the ordinal of the leaf that the row would reach from
  that node. A split selects per row between its children's results. The root's is the tree's.
- An instruction computes the result of one split. Instructions are in post-order, for a stack
  machine whose accumulator holds the last result.
- An input register is an array of one byte per row, so that every split becomes the test
  `byte > threshold`. A feature's bins are divided into windows of 254, and there is a register for
  each combination of feature, window and missing-value direction that some split needs. A split
  on a category bitset has its own register, in which the rows that go left are negative.
"""

from boostcore._kernels.types cimport Leaf, Node, decode_leaf
from boostcore._model.kernels.ensemble_view cimport get_tree

MAX_COMPILED_TREE_LEAVES = MAX_COMPILED_LEAVES  # for Python callers


cdef class CompiledTrees:
    """The instructions of all small trees of an ensemble. Read-only after construction."""

    def __cinit__(self, EnsembleView ensemble):
        cdef Py_ssize_t i, feature, n_nodes, total_leaves = 0, max_registers = 0
        self.arena, self.ensemble, self.has_cyclic_outputs = Arena(), ensemble, True
        self.register_table_offsets = <int32_t*>self.arena.allocate_zeros(
            ensemble.n_features * sizeof(int32_t)
        )
        for i in range(ensemble.n_used_features):
            feature = ensemble.used_features[i]
            self.register_table_offsets[feature] = <int32_t>max_registers
            max_registers += 2 * (ensemble.n_bins[feature] // WINDOW_BINS + 1)
        for i in range(ensemble.n_trees):
            n_nodes = ensemble.offsets[i + 1].node - ensemble.offsets[i].node
            if n_nodes < 2 * MAX_COMPILED_LEAVES:
                total_leaves += (n_nodes + 1) // 2
        self.register_table = <int32_t*>self.arena.allocate_zeros(max_registers * sizeof(int32_t))
        self.registers = <InputRegister*>self.arena.allocate_zeros(
            max_registers * sizeof(InputRegister)
        )
        self.trees = <CompiledTree*>self.arena.allocate_zeros(
            ensemble.n_trees * sizeof(CompiledTree)
        )
        # A tree has fewer splits, and so fewer instructions, than leaves.
        self.instructions = <Instruction*>self.arena.allocate_zeros(
            total_leaves * sizeof(Instruction)
        )
        self.leaf_nodes = <uint16_t*>self.arena.allocate_zeros(total_leaves * sizeof(uint16_t))
        with nogil:
            for i in range(ensemble.n_trees):
                self.compile_tree(i)

    cdef void compile_tree(self, Py_ssize_t tree_index) noexcept nogil:
        cdef TreeView tree = get_tree(self.ensemble, tree_index)
        cdef CompiledTree* compiled_tree = &self.trees[tree_index]
        cdef Py_ssize_t node_index, n_leaves = 0, n_bitset_splits = 0
        cdef Leaf leaf
        compiled_tree[0] = CompiledTree(self.n_instructions, self.n_leaves, -1)
        if tree.n_nodes >= 2 * MAX_COMPILED_LEAVES:
            self.has_cyclic_outputs = False
            return
        for node_index in range(tree.n_nodes):
            if tree.nodes[node_index].feature >= 0:
                self.ordinals[node_index] = <uint8_t>n_bitset_splits
                n_bitset_splits += tree.nodes[node_index].bitset_start >= 0
                continue
            leaf = decode_leaf(tree.nodes[node_index])
            self.has_cyclic_outputs &= leaf.value_start == n_leaves and leaf.n_values == 1
            self.has_cyclic_outputs &= leaf.first_output == tree_index % self.ensemble.n_outputs
            self.ordinals[node_index] = <uint8_t>n_leaves
            self.leaf_nodes[self.n_leaves + n_leaves] = node_index
            n_leaves += 1
        self.n_leaves += n_leaves
        self.max_bitset_splits = max(self.max_bitset_splits, n_bitset_splits)
        if n_leaves > 1:
            self.emit_subtree(&tree, 0)
        compiled_tree.n_instructions = <int32_t>(
            self.n_instructions - compiled_tree.first_instruction
        )

    cdef void emit_subtree(self, const TreeView* tree, Py_ssize_t node_index) noexcept nogil:
        """Append the instructions of a split and of all splits below it."""
        cdef const Node* node = &tree.nodes[node_index]
        cdef Py_ssize_t left = node.left, right = left + 1, stump = -1
        cdef int threshold = node.last_left_bin - 1  # counted from bin 1, the first non-missing
        cdef Instruction instruction
        if node.bitset_start >= 0:
            instruction.register_id = get_bitset_register_id(self.ordinals[node_index])
            instruction.threshold = SIGN_BIT - 1  # becomes -1, so negative bytes go left
        elif threshold < 0:
            # Only missing values go left: send only them right, and swap the children.
            instruction.register_id = self.get_or_add_register(node.feature, 0, True)
            instruction.threshold = WINDOW_BINS
            left, right = right, left
        elif threshold >= self.ensemble.n_bins[node.feature] - 2:
            # All non-missing values go left.
            instruction.register_id = self.get_or_add_register(
                node.feature, 0, not node.missing_left
            )
            instruction.threshold = WINDOW_BINS
        else:
            instruction.register_id = self.get_or_add_register(
                node.feature, threshold // WINDOW_BINS, not node.missing_left
            )
            instruction.threshold = threshold % WINDOW_BINS
        instruction.threshold ^= SIGN_BIT
        instruction.left, instruction.right = self.ordinals[left], self.ordinals[right]
        if tree.nodes[left].feature < 0:
            instruction.opcode = BOTH_LEAVES if tree.nodes[right].feature < 0 else LEFT_LEAF
        elif tree.nodes[right].feature < 0:
            instruction.opcode = RIGHT_LEAF
        elif is_stump(tree, right):
            instruction.opcode, stump = RIGHT_STUMP, right
        elif is_stump(tree, left):
            instruction.opcode, stump = LEFT_STUMP, left
        else:
            instruction.opcode = NO_LEAVES
        if tree.nodes[left].feature >= 0 and left != stump:
            self.emit_subtree(tree, left)
        if tree.nodes[right].feature >= 0 and right != stump:
            self.emit_subtree(tree, right)
        self.instructions[self.n_instructions] = instruction
        self.n_instructions += 1
        if stump >= 0:
            self.emit_subtree(tree, stump)

    cdef uint32_t get_or_add_register(
        self, int32_t feature, int window, bint missing_right
    ) noexcept nogil:
        """Return the id of the input register with these properties, adding it if necessary."""
        cdef int32_t* pair = self.register_table + self.register_table_offsets[feature] + 2 * window
        if pair[missing_right] == 0:
            self.registers[self.n_registers] = InputRegister(
                feature, 1 + window * WINDOW_BINS, missing_right, pair[not missing_right] - 1
            )
            self.n_registers += 1
            pair[missing_right] = <int32_t>self.n_registers
        return get_bin_register_id(pair[missing_right] - 1)


cdef inline bint is_stump(const TreeView* tree, Py_ssize_t split_index) noexcept nogil:
    """Return whether both children of the split are leaves."""
    cdef const Node* children = tree.nodes + tree.nodes[split_index].left
    return children[0].feature < 0 and children[1].feature < 0
