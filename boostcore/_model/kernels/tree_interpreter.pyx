"""Execute compiled trees on a block of rows.

tree_compiler.pyx defines the instructions, input registers and leaf ordinals. The block is
processed in tiles of eight SIMD vectors of rows: a tile's accumulator stays in CPU registers, and
each instruction is decoded once for the entire tile.
"""

from libc.stdint cimport uint16_t
from libc.string cimport memset

from boostcore._kernels.row_bitsets cimport flag_left_rows
from boostcore._kernels.types cimport Bin, BinnedColumn, TreeView
from boostcore._model.kernels.ensemble_view cimport get_tree
from boostcore._model.kernels.tree_compiler cimport (
    BOTH_LEAVES,
    LEFT_LEAF,
    MAX_COMPILED_LEAVES,
    NO_LEAVES,
    RIGHT_LEAF,
    RIGHT_STUMP,
    SIGN_BIT,
    WINDOW_BINS,
    CompiledTree,
    InputRegister,
    Instruction,
    get_bin_register_id,
    get_bitset_register_id,
)
from boostcore._runtime.simd.simd_i8 cimport BYTE_LANES, Int8Vector, load, select, splat, store

cdef enum:
    TILE_VECTORS = 8
    TAIL_TILE_VECTORS = 2  # a smaller tile for the last few rows
    MAX_TILE_ROWS = 512  # TILE_VECTORS vectors of the widest instruction set
    CACHE_LINE_BYTES = 64
    TREES_PER_PASS = 8  # trees whose values are added in one pass over the scores


cdef inline bint fill_register(
    const Bin* bins, Py_ssize_t n_rows, InputRegister input_register, uint8_t* row_bytes
) noexcept nogil:
    """Write the register's byte for each row, and return whether any value is missing.

    The loop has no branches, so that the C compiler vectorizes it.
    """
    cdef Bin window_bin, min_bin = 1, first_bin = <Bin>input_register.first_bin
    cdef uint8_t missing_byte = 255 if input_register.missing_right else 0
    cdef Py_ssize_t i
    for i in range(n_rows):
        min_bin = bins[i] if bins[i] < min_bin else min_bin
        window_bin = (bins[i] if bins[i] > first_bin else first_bin) - first_bin
        window_bin = window_bin if window_bin < WINDOW_BINS else <Bin>WINDOW_BINS
        row_bytes[i] = (
            <uint8_t>window_bin | (missing_byte if bins[i] == 0 else <uint8_t>0)
        ) ^ SIGN_BIT
    return min_bin == 0


cdef inline void execute_tile(
    const Instruction* instruction, const Instruction* end, const uint8_t** registers,
    Py_ssize_t first_row, int n_vectors, uint8_t* stack, uint8_t* leaf_ordinals,
) noexcept nogil:
    """Execute one tree on `n_vectors` vectors of rows. Callers pass a constant, to unroll."""
    cdef Int8Vector accumulator[TILE_VECTORS]
    cdef Int8Vector threshold, stump_threshold
    cdef Int8Vector left = splat(instruction.left), right = splat(instruction.right)
    cdef const uint8_t* inputs = registers[instruction.register_id] + first_row
    cdef const uint8_t* stump_inputs
    cdef bint is_right_stump
    cdef int i
    # The first instruction is always BOTH_LEAVES, and has no accumulator to push.
    for i in range(n_vectors):
        accumulator[i] = select(
            load(inputs + i * BYTE_LANES), splat(instruction.threshold), left, right
        )
    instruction += 1
    while instruction < end:
        inputs = registers[instruction.register_id] + first_row
        threshold = splat(instruction.threshold)
        if instruction.opcode == LEFT_LEAF:
            left = splat(instruction.left)
            for i in range(n_vectors):
                accumulator[i] = select(
                    load(inputs + i * BYTE_LANES), threshold, left, accumulator[i]
                )
        elif instruction.opcode == RIGHT_LEAF:
            right = splat(instruction.right)
            for i in range(n_vectors):
                accumulator[i] = select(
                    load(inputs + i * BYTE_LANES), threshold, accumulator[i], right
                )
        elif instruction.opcode == BOTH_LEAVES:
            left, right = splat(instruction.left), splat(instruction.right)
            for i in range(n_vectors):
                store(stack + i * BYTE_LANES, accumulator[i])
                accumulator[i] = select(load(inputs + i * BYTE_LANES), threshold, left, right)
            stack += n_vectors * BYTE_LANES
        elif instruction.opcode == NO_LEAVES:
            stack -= n_vectors * BYTE_LANES
            for i in range(n_vectors):
                accumulator[i] = select(
                    load(inputs + i * BYTE_LANES), threshold, load(stack + i * BYTE_LANES),
                    accumulator[i],
                )
        else:
            is_right_stump = instruction.opcode == RIGHT_STUMP
            instruction += 1
            stump_inputs = registers[instruction.register_id] + first_row
            stump_threshold = splat(instruction.threshold)
            left, right = splat(instruction.left), splat(instruction.right)
            for i in range(n_vectors if is_right_stump else 0):
                accumulator[i] = select(
                    load(inputs + i * BYTE_LANES), threshold, accumulator[i],
                    select(load(stump_inputs + i * BYTE_LANES), stump_threshold, left, right),
                )
            for i in range(0 if is_right_stump else n_vectors):
                accumulator[i] = select(
                    load(inputs + i * BYTE_LANES), threshold,
                    select(load(stump_inputs + i * BYTE_LANES), stump_threshold, left, right),
                    accumulator[i],
                )
        instruction += 1
    for i in range(n_vectors):
        store(leaf_ordinals + first_row + i * BYTE_LANES, accumulator[i])


cdef inline void add_tree_values(
    const double** tree_values, const uint8_t* leaf_ordinals, Py_ssize_t stride, int n_trees,
    Py_ssize_t n_rows, double* scores, Py_ssize_t n_outputs,
) noexcept nogil:
    """Add the leaf values of `n_trees` trees, a constant, to one output of the scores."""
    cdef const double* values[TREES_PER_PASS]  # a local copy, which can stay in CPU registers
    cdef Py_ssize_t row
    cdef double score
    cdef int i
    for i in range(n_trees):
        values[i] = tree_values[i]
    for row in range(n_rows):
        score = scores[row * n_outputs]
        for i in range(n_trees):
            score += values[i][leaf_ordinals[i * stride + row]]
        scores[row * n_outputs] = score


cdef class TreeInterpreter:
    """One thread's registers and stack, for a dense `block` of up to `max_rows` rows."""

    def __cinit__(self, CompiledTrees compiled_trees, BinnedBlock block, Py_ssize_t max_rows):
        cdef Py_ssize_t n_registers = compiled_trees.n_registers + compiled_trees.max_bitset_splits
        cdef Py_ssize_t i, n_tiles = (max_rows + MAX_TILE_ROWS - 1) // MAX_TILE_ROWS
        self.arena, self.compiled_trees, self.block = Arena(), compiled_trees, block
        # The extra cache line holds the missing-value flag, and spreads registers over cache sets.
        self.stride = n_tiles * MAX_TILE_ROWS + CACHE_LINE_BYTES
        self.register_data = <uint8_t*>self.arena.allocate_zeros(
            (n_registers + TREES_PER_PASS) * self.stride
        )
        self.leaf_ordinals = self.register_data + n_registers * self.stride
        # Only stumps push, and a tree has at most half as many stumps as leaves.
        self.stack = <uint8_t*>self.arena.allocate_zeros(
            MAX_COMPILED_LEAVES // 2 * TILE_VECTORS * BYTE_LANES
        )
        self.registers = <const uint8_t**>self.arena.allocate_zeros(
            get_bin_register_id(n_registers) * sizeof(void*)
        )
        for i in range(compiled_trees.max_bitset_splits):
            self.registers[get_bitset_register_id(i)] = (
                self.register_data + (compiled_trees.n_registers + i) * self.stride
            )

    cdef void fill_registers(self, Py_ssize_t n_rows) noexcept nogil:
        """Compute the threshold splits' registers from the rows that the block has loaded."""
        cdef Py_ssize_t i, counterpart, first_row = self.block.first_row
        cdef const BinnedColumn* column
        cdef uint8_t* row_bytes
        cdef bint has_missing
        cdef InputRegister input_register
        self.n_rows = n_rows
        for i in range(self.compiled_trees.n_registers):
            input_register = self.compiled_trees.registers[i]
            counterpart = input_register.counterpart
            if counterpart >= 0 and not self.register_data[(counterpart + 1) * self.stride - 1]:
                # No value is missing, so the counterpart's bytes serve both registers.
                self.registers[get_bin_register_id(i)] = (
                    self.registers[get_bin_register_id(counterpart)]
                )
                continue
            row_bytes = self.register_data + i * self.stride
            self.registers[get_bin_register_id(i)] = row_bytes
            column = &self.block.columns[input_register.feature]
            if column.is_uint16:
                has_missing = fill_register(
                    <uint16_t*>column.bins + first_row, n_rows, input_register, row_bytes
                )
            else:
                has_missing = fill_register(
                    <uint8_t*>column.bins + first_row, n_rows, input_register, row_bytes
                )
            row_bytes[self.stride - 1] = has_missing

    cdef void execute_tree(self, Py_ssize_t tree_index, uint8_t* leaf_ordinals) noexcept nogil:
        """Write each row's leaf ordinal in a compiled tree."""
        cdef CompiledTree compiled_tree = self.compiled_trees.trees[tree_index]
        cdef const Instruction* begin = (
            self.compiled_trees.instructions + compiled_tree.first_instruction
        )
        cdef const Instruction* end = begin + compiled_tree.n_instructions
        cdef TreeView tree = get_tree(self.compiled_trees.ensemble, tree_index)
        cdef Py_ssize_t i, n_bitset_splits = 0, row = 0
        if compiled_tree.n_instructions == 0:
            memset(leaf_ordinals, 0, self.n_rows)
            return
        # The registers of bitset splits are refilled for each tree.
        for i in range(tree.n_nodes if tree.has_category_bitsets else 0):
            if tree.nodes[i].feature >= 0 and tree.nodes[i].bitset_start >= 0:
                flag_left_rows(
                    &tree.nodes[i], tree.category_bitsets, self.block.columns, self.block.first_row,
                    self.n_rows, <uint8_t*>self.registers[get_bitset_register_id(n_bitset_splits)],
                )
                n_bitset_splits += 1
        # The last tile may extend past n_rows, into the padding of `stride`.
        while self.n_rows - row > TAIL_TILE_VECTORS * BYTE_LANES:
            execute_tile(begin, end, self.registers, row, TILE_VECTORS, self.stack, leaf_ordinals)
            row += TILE_VECTORS * BYTE_LANES
        if row < self.n_rows:
            execute_tile(
                begin, end, self.registers, row, TAIL_TILE_VECTORS, self.stack, leaf_ordinals
            )

    cdef void find_leaves(self, Py_ssize_t tree_index, uint32_t* leaves) noexcept nogil:
        """Write the node index of each row's leaf in a compiled tree."""
        cdef const uint16_t* leaf_nodes = (
            self.compiled_trees.leaf_nodes + self.compiled_trees.trees[tree_index].first_leaf
        )
        cdef const uint8_t* leaf_ordinals = self.leaf_ordinals
        cdef Py_ssize_t row
        self.execute_tree(tree_index, self.leaf_ordinals)
        for row in range(self.n_rows):
            leaves[row] = leaf_nodes[leaf_ordinals[row]]

    cdef void add_cyclic_trees(
        self, Py_ssize_t first_tree, Py_ssize_t stop_tree, double* scores
    ) noexcept nogil:
        """Add a range of trees to the scores. Requires `compiled_trees.has_cyclic_outputs`.

        Leaf ordinals then index the leaf values directly. Each output's trees are added in order.
        """
        cdef Py_ssize_t n_outputs = self.compiled_trees.ensemble.n_outputs
        cdef Py_ssize_t i, output_offset, tree_index, n_trees
        cdef const double* tree_values[TREES_PER_PASS]
        cdef double* output_scores
        for output_offset in range(n_outputs):
            tree_index = first_tree + output_offset
            output_scores = scores + tree_index % n_outputs
            while tree_index < stop_tree:
                n_trees = 1
                if tree_index + (TREES_PER_PASS - 1) * n_outputs < stop_tree:
                    n_trees = TREES_PER_PASS
                for i in range(n_trees):
                    self.execute_tree(tree_index, self.leaf_ordinals + i * self.stride)
                    tree_values[i] = get_tree(self.compiled_trees.ensemble, tree_index).values
                    tree_index += n_outputs
                if n_trees == 1:
                    add_tree_values(
                        tree_values, self.leaf_ordinals, self.stride, 1, self.n_rows,
                        output_scores, n_outputs,
                    )
                else:
                    add_tree_values(
                        tree_values, self.leaf_ordinals, self.stride, TREES_PER_PASS, self.n_rows,
                        output_scores, n_outputs,
                    )
