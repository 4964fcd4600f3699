import numpy as np
from numpy.typing import NDArray

from boostcore._typing import IndexArray

N_SEARCH_COLUMNS: int

def find_nearest_rows(
    values: NDArray[np.uint8], tie_keys: NDArray[np.uint32], queries: IndexArray, gaps: IndexArray
) -> NDArray[np.int32]: ...
