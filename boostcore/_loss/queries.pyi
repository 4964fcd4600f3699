from typing import Any

import numpy as np
from numpy.typing import NDArray

from boostcore._distributed.distributed_context import DistributedContext
from boostcore._runtime.thread_pool import ThreadPool
from boostcore._typing import FloatArray

class QuerySet:
    def __init__(
        self,
        relevance: FloatArray,
        qid: NDArray[Any],
        weights: FloatArray | None,
        ndcg_at: int,
        thread_pool: ThreadPool,
        context: DistributedContext = ...,
    ) -> None: ...
    def compute_ndcg(
        self,
        scores: FloatArray,
        gradients: NDArray[np.float32] | None = None,
        hessians: NDArray[np.float32] | None = None,
    ) -> float: ...
