import numpy as np
from numpy.typing import NDArray

from boostcore._data.binning.kernels.bin_mapper import BinMapper
from boostcore._model.tree_arrays import TreeArrays

def find_used_features(nodes: NDArray[np.void], n_features: int) -> list[int]: ...

class EnsembleView:
    def __init__(
        self,
        trees: TreeArrays,
        n_outputs: int,
        used_features: list[int],
        bin_mapper: BinMapper,
        n_bins: list[int],
    ) -> None: ...
