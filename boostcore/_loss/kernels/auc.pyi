import numpy as np
from numpy.typing import NDArray

from boostcore._typing import FloatArray

def compute_auc(
    scores: FloatArray, class_indices: NDArray[np.uint16], weights: FloatArray | None
) -> float: ...
