from collections.abc import Iterable, Sequence
from typing import Any

from numpy.typing import NDArray

from boostcore._runtime.thread_pool import ThreadPool
from boostcore._typing import FloatArray

class ColumnReader:
    n_rows: int
    n_columns: int
    def __init__(
        self,
        columns: Sequence[tuple[NDArray[Any], FloatArray | None] | None],
        n_rows: int,
        pool: ThreadPool | None = None,
    ) -> None: ...
    def set_sparse_columns(
        self, matrix: Any, column_indices: Iterable[int], implicit_value: float
    ) -> None: ...
    def select_columns(self, columns: list[int], pool: ThreadPool) -> ColumnReader: ...
