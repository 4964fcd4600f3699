from boostcore._data.binning.kernels.bin_mapper import BinnedColumns
from boostcore._runtime.thread_pool import ThreadPool
from boostcore._tree.histogram.feature_blocks import BlockPlan

class RowMajorBins:
    columns: BinnedColumns
    n_blocks: int
    n_block_features: int
    def __init__(
        self, columns: BinnedColumns, plan: BlockPlan, thread_pool: ThreadPool
    ) -> None: ...
