from typing import Any

import numpy as np
from numpy.typing import NDArray

from boostcore._typing import FloatArray

def sum_fixed_point(
    values: FloatArray,
    group_ids: NDArray[Any] | None,
    n_groups: int,
    scale: float,
    remainder_scale: float,
) -> NDArray[np.int64]: ...
