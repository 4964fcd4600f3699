from boostcore._data.binning.kernels.column_reader import ColumnReader
from boostcore._data.derived.derived_feature import DerivedFeature
from boostcore._typing import FloatArray

class CompiledExpressions:
    def __init__(self, columns: list[int | DerivedFeature]) -> None: ...

class DerivedReader(ColumnReader):
    compiled_expressions: CompiledExpressions

def read_columns(reader: ColumnReader, columns: range) -> FloatArray: ...
