"""AdaBoost kernels, compiled once per instruction set.

- `reweight`: the errors, losses and weight updates of a block of rows.
"""

from boostcore._runtime.dispatch import extend_kernel_path

extend_kernel_path(__path__)
