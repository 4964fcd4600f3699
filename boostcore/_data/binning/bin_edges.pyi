from boostcore._data.binning.kernels.column_reader import ColumnReader
from boostcore._data.binning.value_histogram import ValueHistogram
from boostcore._typing import FloatArray

MAX_GROUP_COLUMNS: int

def compute_edges(histogram: ValueHistogram) -> FloatArray: ...
def add_batch(
    histograms: list[ValueHistogram], reader: ColumnReader, weights: FloatArray | None
) -> None: ...
def find_edges(
    reader: ColumnReader,
    columns: list[int],
    weights: FloatArray | None,
    max_bins: int,
    has_tail_bins: bool,
) -> list[FloatArray]: ...
