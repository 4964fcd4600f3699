import numpy as np
from numpy.typing import NDArray

from boostcore._model.tree_arrays import TreeArrays

def find_invalid_tree(
    trees: TreeArrays, n_bins: NDArray[np.int32], allows_bitsets: NDArray[np.uint8], n_outputs: int
) -> int: ...
