from collections.abc import Callable
from typing import Literal

class LossKernel:
    link: Literal["identity", "log", "logit", "half_logit", "softmax"]
    domain: Literal["real", "non-negative", "positive"]
    hessian_factor: float
    max_leaf_value: float
    is_joint: bool
    stores_hessians: bool
    uses_line_search: bool
    loss_degree: Callable[[float], float]
    gradient_degree: int

REGRESSION_KERNELS: dict[str, LossKernel]
CLASSIFICATION_KERNEL_FACTORIES: dict[str, Callable[[int], LossKernel]]

def make_link_only_kernel(link: str) -> LossKernel: ...
