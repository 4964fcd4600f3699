import numpy as np
from numpy.typing import NDArray

from boostcore._data.binning.kernels.bin_mapper import BinnedColumns
from boostcore._data.binning.kernels.column_reader import ColumnReader
from boostcore._model.kernels.ensemble_view import EnsembleView
from boostcore._runtime.thread_pool import ThreadPool
from boostcore._typing import FloatArray

class ShapKernel:
    def __init__(
        self,
        ensemble: EnsembleView,
        max_depth: int,
        rule_sizes: NDArray[np.int32],
        rule_starts: NDArray[np.int32],
        points: FloatArray,
        weights: FloatArray,
    ) -> None: ...
    def add_shap_values(
        self,
        source: ColumnReader | BinnedColumns | tuple[BinnedColumns, ColumnReader],
        first_row: int,
        tree_range: range,
        out: FloatArray,
        thread_pool: ThreadPool,
    ) -> None: ...
