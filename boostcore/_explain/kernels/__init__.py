"""The TreeSHAP kernel, `tree_shap`, compiled once per instruction set."""

from boostcore._runtime.dispatch import extend_kernel_path

extend_kernel_path(__path__)
