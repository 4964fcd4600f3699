"""The prediction kernels, compiled once per instruction set.

- `ensemble_view`: C views of a model's trees, and of a block of binned rows.
- `batch_prediction`: divides rows into blocks, and predicts the blocks on a thread pool.
- `tree_compiler`, `tree_interpreter`: translate small trees to SIMD instructions; execute them.
- `term_table`: the terms of linear leaves, in the layout that the kernels read.
- `single_row`: traverses several trees at once for one row.
- `weighted_median`: the weighted median of the trees' values, for AdaBoost regression.
"""

from boostcore._runtime.dispatch import extend_kernel_path

extend_kernel_path(__path__)
