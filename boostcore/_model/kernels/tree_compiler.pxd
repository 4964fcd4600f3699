from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t

from boostcore._kernels.types cimport TreeView
from boostcore._model.kernels.ensemble_view cimport EnsembleView
from boostcore._runtime.memory cimport Arena

# The terms used here are defined in tree_compiler.pyx.

cdef enum:
    MAX_COMPILED_LEAVES = 256  # a leaf ordinal must fit in one byte
    WINDOW_BINS = 254  # byte 254 stands for all higher bins, and 255 for a missing value
    SIGN_BIT = 128  # XOR with it maps unsigned byte order to the signed order that SIMD compares


cdef enum Opcode:
    # Where a split takes its children's results from.
    BOTH_LEAVES  # both are constants; the accumulator is first pushed on the stack
    LEFT_LEAF  # left is a constant, and right is the accumulator
    RIGHT_LEAF  # left is the accumulator, and right is a constant
    NO_LEAVES  # left is popped from the stack, and right is the accumulator
    # That child is a stump (a split with two leaves), given by the next instruction, and the other
    # child is the accumulator. Executing the two instructions together avoids a push and a pop.
    LEFT_STUMP
    RIGHT_STUMP


cdef struct Instruction:
    uint32_t register_id
    uint8_t threshold  # compared as a signed byte; rows with a greater byte go right
    uint8_t opcode
    uint8_t left, right  # leaf ordinals, for the children that are leaves


cdef struct InputRegister:
    # Each row's byte is clamp(bin - first_bin, 0, WINDOW_BINS) XOR SIGN_BIT.
    int32_t feature, first_bin
    bint missing_right  # whether a missing value gives 255 in place of 0
    # Index of a preceding register that differs only in missing_right, or -1. The two are equal
    # for a block without missing values.
    int32_t counterpart


cdef struct CompiledTree:
    int64_t first_instruction  # index into CompiledTrees.instructions
    int64_t first_leaf  # index into CompiledTrees.leaf_nodes
    int32_t n_instructions  # -1 for a tree that is too large to compile


cdef class CompiledTrees:
    cdef CompiledTree* trees
    cdef Instruction* instructions
    cdef uint16_t* leaf_nodes  # node index, by tree and leaf ordinal
    cdef InputRegister* registers  # those of threshold splits, shared by all trees
    cdef Py_ssize_t n_instructions, n_leaves, n_registers
    cdef Py_ssize_t max_bitset_splits  # in any one compiled tree
    # Whether all trees are compiled, and every leaf of tree t adds one value, at the index of its
    # leaf ordinal, to output t % n_outputs. This is the layout of gradient boosting.
    cdef bint has_cyclic_outputs

    # Used only during construction.
    cdef int32_t* register_table_offsets  # by feature: where it starts in register_table
    cdef int32_t* register_table  # by feature, window and missing_right: register index + 1, or 0
    # By node of the current tree: a leaf's ordinal, or a bitset split's index among those splits.
    cdef uint8_t ordinals[2 * MAX_COMPILED_LEAVES]

    cdef EnsembleView ensemble
    cdef Arena arena

    cdef void compile_tree(self, Py_ssize_t tree_index) noexcept nogil
    cdef void emit_subtree(self, const TreeView* tree, Py_ssize_t node_index) noexcept nogil
    cdef uint32_t get_or_add_register(
        self, int32_t feature, int window, bint missing_right
    ) noexcept nogil


# Register ids below MAX_COMPILED_LEAVES belong to the current tree's bitset splits, and the others
# to CompiledTrees.registers.

cdef inline uint32_t get_bitset_register_id(Py_ssize_t bitset_split_index) noexcept nogil:
    return <uint32_t>bitset_split_index


cdef inline uint32_t get_bin_register_id(Py_ssize_t register_index) noexcept nogil:
    return <uint32_t>(MAX_COMPILED_LEAVES + register_index)
