import numpy as np
from numpy.typing import NDArray

from boostcore._typing import FloatArray

def fit_intercepts(
    odds: FloatArray,
    class_indices: NDArray[np.uint16],
    weights: FloatArray,
    intercepts: FloatArray,
    free_classes: NDArray[np.uint16],
) -> float: ...
