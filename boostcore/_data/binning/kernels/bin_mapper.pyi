from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from boostcore._data.binning.kernels.column_reader import ColumnReader
from boostcore._typing import FloatArray

class BinnedColumns:
    n_rows: int
    n_columns: int
    def __init__(
        self,
        bins: Sequence[NDArray[Any] | None],
        n_bins: Iterable[int],
        is_categorical: Iterable[bool],
        n_rows: int,
        sparse_bins: Any = None,
    ) -> None: ...
    def compute_weighted_sums(self, factors: NDArray[np.uint64]) -> NDArray[np.uint64]: ...
    def to_row_major(self) -> BinnedColumns: ...

class BinMapper:
    def __init__(self, edges: list[FloatArray | None]) -> None: ...
    def fill_columns(self, reader: ColumnReader, columns: BinnedColumns) -> None: ...

def bin_sparse_entries(
    reader: ColumnReader, edges: list[Any], entry_starts: NDArray[Any], bins: NDArray[np.uint16]
) -> NDArray[np.uint16]: ...
