import numpy as np
from numpy.typing import NDArray

from boostcore._model.kernels.ensemble_view import EnsembleView
from boostcore._typing import FloatArray

def compute_path_statistics(
    ensemble: EnsembleView, first_tree: int, stop_tree: int, max_depth: int
) -> tuple[FloatArray, NDArray[np.int32]]: ...
