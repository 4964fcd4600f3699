"""Kernels that several ensemble methods share. Each is compiled once per instruction set.

- `resample`: samples rows or features, with or without replacement.
"""

from boostcore._runtime.dispatch import extend_kernel_path

extend_kernel_path(__path__)
