from typing import Any

import numpy as np
from numpy.typing import NDArray

class FeatureBundle:
    features: list[int]
    codes: NDArray[Any]  # None for a sparse input column
    n_codes: int
    default_code: int
    representative_rows: NDArray[np.int64] | None
    def __init__(
        self, feature: int, bins: NDArray[Any] | None, n_bins: int, default_bin: int = 0
    ) -> None: ...
    def is_sparser_than(self, fraction: float) -> bool: ...

def estimate_mode(codes: NDArray[Any]) -> int: ...
def bundle_features(
    features: list[int], bins: list[NDArray[Any] | None], n_bins: list[int], max_codes: int
) -> list[FeatureBundle]: ...
