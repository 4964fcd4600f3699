from boostcore._typing import FloatArray

def compute_weighted_quantile(
    values: FloatArray, integer_weights: FloatArray | None, quantile: float
) -> float: ...
