from boostcore._data.inputs.weights import SampleWeights
from boostcore._distributed.distributed_context import DistributedContext
from boostcore._loss.kernels.gradient import LossKernel
from boostcore._runtime.thread_pool import ThreadPool
from boostcore._tree.growth.config import GradientTreeConfig
from boostcore._tree.histogram.row_major_bins import RowMajorBins

class GradientTreeLearner:
    def __init__(
        self,
        row_major_bins: RowMajorBins,
        weights: SampleWeights,
        loss: LossKernel,
        config: GradientTreeConfig,
        thread_pool: ThreadPool,
        context: DistributedContext,
    ) -> None: ...
