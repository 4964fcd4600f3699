from collections.abc import Hashable
from typing import Any

from numpy.typing import NDArray

from boostcore._data.derived.evaluation import CompiledExpressions
from boostcore._model.kernels.tree_compiler import CompiledTrees
from boostcore._typing import FloatArray

class SmallBatchPredictor:
    def __init__(
        self,
        compiled_trees: CompiledTrees,
        base: tuple[float, ...],
        divisor: float,
        classes: NDArray[Any] | None,
        max_rows: int,
        n_array_columns: int,
        unused_names: list[Hashable] | None,
        inputs: list[tuple[int, int, Hashable, dict[Any, int] | None]],
        n_reader_columns: int,
        compiled_expressions: CompiledExpressions | None,
    ) -> None: ...
    def predict_scores(self, X: Any) -> FloatArray | None: ...
    def predict_labels(self, X: Any) -> NDArray[Any] | None: ...
