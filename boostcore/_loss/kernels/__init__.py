"""Kernels of the losses and metrics. Each is compiled once per instruction set.

- `gradient`: the losses that depend on one row at a time.
- `lambdarank`: the DCG and LambdaMART gradients of one query.
- `auc`: the area under the ROC curve.
"""

from boostcore._runtime.dispatch import extend_kernel_path

extend_kernel_path(__path__)
