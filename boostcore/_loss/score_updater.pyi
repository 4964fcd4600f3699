from typing import Any

import numpy as np
from numpy.typing import NDArray

from boostcore._data.inputs.weights import SampleWeights
from boostcore._distributed.distributed_context import DistributedContext
from boostcore._loss.losses import Loss
from boostcore._runtime.thread_pool import ThreadPool
from boostcore._typing import FloatArray

class ScoreUpdater:
    context: DistributedContext
    raw_scores: FloatArray
    gradient_array: NDArray[np.float32]
    hessian_array: NDArray[np.float32]
    huber_delta_array: FloatArray
    def __init__(
        self,
        loss: Loss,
        raw_scores: FloatArray,
        targets: NDArray[Any],
        weights: SampleWeights,
        keeps_gradients: bool,
        thread_pool: ThreadPool,
        context: DistributedContext,
    ) -> None: ...
    def evaluate_loss(self) -> float: ...
