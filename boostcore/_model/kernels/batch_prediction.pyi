from typing import Any

from numpy.typing import NDArray

from boostcore._data.binning.kernels.bin_mapper import BinnedColumns
from boostcore._data.binning.kernels.column_reader import ColumnReader
from boostcore._model.kernels.tree_compiler import CompiledTrees
from boostcore._runtime.thread_pool import ThreadPool
from boostcore._typing import FloatArray

def predict_rows(
    compiled_trees: CompiledTrees,
    source: ColumnReader | BinnedColumns | tuple[BinnedColumns, ColumnReader],
    first_row: int,
    tree_range: range,
    out: NDArray[Any],
    thread_pool: ThreadPool,
    median_tables: tuple[FloatArray, FloatArray] | None = None,
) -> None: ...
