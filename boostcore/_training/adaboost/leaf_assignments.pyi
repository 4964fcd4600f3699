from typing import Any

from numpy.typing import NDArray

from boostcore._data.binning.kernels.bin_mapper import BinnedColumns
from boostcore._runtime.thread_pool import ThreadPool
from boostcore._tree.histogram.tree_buffer import TreeBuffer
from boostcore._typing import FloatArray

class LeafAssignments:
    def __init__(
        self, columns: BinnedColumns | None, y_true: NDArray[Any], thread_pool: ThreadPool
    ) -> None: ...
    def assign_leaves(self, tree: TreeBuffer, leaf_indices: NDArray[Any] | None = None) -> None: ...
    def add_to_scores(self, scores: FloatArray) -> FloatArray: ...
