"""Kernels that several packages share. Each is compiled once per instruction set.

- `types`: the C structs for binned columns and trees.
- `partition`: splits a list of row indices at a node.
- `row_bitsets`: the same for rows that are stored as a bitset.
- `traversal`: finds each row's leaf in a tree.
- `linear_terms`: adds the terms of linear leaves to raw scores.
- `sparse_transpose`: lookups in sparse columns, and their conversion to row-major order.
- `selection`: weighted quantiles without sorting.
- `exp_log`: exponential and logarithm with identical results on every CPU.
- `link`: inverse link functions, from raw scores to predictions.
"""

from boostcore._runtime.dispatch import extend_kernel_path

extend_kernel_path(__path__)
