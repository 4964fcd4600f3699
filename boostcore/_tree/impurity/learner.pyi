import numpy as np
from numpy.typing import NDArray

from boostcore._runtime.thread_pool import ThreadPool
from boostcore._tree.growth.config import ImpurityTreeConfig
from boostcore._tree.histogram.tree_buffer import TreeBuffer
from boostcore._tree.impurity.impurity_data import ImpurityData
from boostcore._typing import FloatArray

class ImpurityTreeLearner:
    def __init__(
        self, data: ImpurityData, config: ImpurityTreeConfig, thread_pool: ThreadPool
    ) -> None: ...
    def grow_tree(
        self,
        weights: FloatArray,
        weight_unit: float,
        seed: int,
        features: NDArray[np.int32] | None = None,
        total_weight: float = 0,
    ) -> TreeBuffer: ...
