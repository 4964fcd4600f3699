"""Keep large integers, such as identifiers and epoch nanoseconds, distinct in float64.

Binning compares values as float64, which cannot separate adjacent integers of magnitude
`MIN_LARGE_INTEGER` or more. For a column with such values, an integer "origin" is selected during
training, stored in `FeatureInfo.origin`, and subtracted before every conversion to float64.
"""

from collections.abc import Hashable
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from boostcore._data.inputs.columns import MIN_LARGE_INTEGER, fill_masked_with_nan, sort_distinct
from boostcore._thresholds.model import INTEGER_ORIGIN_SAMPLE_VALUES, MAX_LOSSLESS_INTEGER_VALUES
from boostcore._typing import BoolArray


def can_hold_large_integers(values: NDArray[Any]) -> bool:
    """Return whether the dtype is int64, uint64 or object (Python integers)."""
    return values.dtype.kind in "iuO" and values.dtype.itemsize >= 8


def sample_distinct_integers(values: NDArray[Any]) -> NDArray[Any]:
    """Return the smallest distinct values of each range: large negative, small, large positive.

    Sampling the union of several batches' samples gives the same result as sampling all rows.
    """
    values = sort_distinct(values)
    boundaries = [
        0,
        np.count_nonzero(values <= -MIN_LARGE_INTEGER),
        np.count_nonzero(values < MIN_LARGE_INTEGER),
        len(values),
    ]
    return np.concatenate(
        [values[start:stop][:INTEGER_ORIGIN_SAMPLE_VALUES] for start, stop in pairwise(boundaries)]
    )


def select_integer_origin(values: NDArray[Any], row_mask: BoolArray | None, name: Hashable) -> int:
    """Return the origin that keeps the most values of the rows in `row_mask` distinct.

    The candidates are 0, the minimum large positive value and the minimum large negative value. A
    candidate is rejected if it would round two small integers together.

    Raises
    ------
    ValueError
        If column `name` has few enough values for a bin each, but no origin separates them all.
    """
    if not can_hold_large_integers(values):
        return 0
    contiguous = np.ascontiguousarray(values)  # one strided pass instead of two
    minimum, maximum = contiguous.min(initial=0), contiguous.max(initial=0)
    if minimum > -MIN_LARGE_INTEGER and maximum < MIN_LARGE_INTEGER:
        return 0
    used_values = values if row_mask is None else values[row_mask]
    sample = sample_distinct_integers(np.ma.compressed(used_values))
    small_values = sample[(sample > -MIN_LARGE_INTEGER) & (sample < MIN_LARGE_INTEGER)]
    n_distinct_by_origin = {0: len(np.unique(sample.astype(float)))}
    for large_values in (sample[sample >= MIN_LARGE_INTEGER], sample[sample <= -MIN_LARGE_INTEGER]):
        if not len(large_values):
            continue
        candidate = int(large_values[0])
        if len(np.unique(subtract_origin(small_values, candidate))) == len(small_values):
            n_distinct_by_origin[candidate] = len(np.unique(subtract_origin(sample, candidate)))
    origin = max(n_distinct_by_origin, key=n_distinct_by_origin.__getitem__)
    if n_distinct_by_origin[origin] < len(sample) <= MAX_LOSSLESS_INTEGER_VALUES:
        raise ValueError(
            f"Column {name!r} contains integers from {sample[0]} to {sample[-1]}, too far apart "
            "for float64 to keep all of them distinct. Name it in categorical_features, or "
            "convert it to float if the differences between adjacent values do not matter."
        )
    return origin


def subtract_origin(values: NDArray[Any], origin: int) -> NDArray[Any]:
    """Return `values - origin`, with NaN for masked elements.

    The result is exact wherever float64 can represent the difference.
    """
    data = np.asarray(values)
    if data.dtype == object:
        # The clamp prevents an OverflowError in `float`.
        data = np.array([float(min(max(value - origin, -1e308), 1e308)) for value in data.tolist()])
    elif origin and data.dtype.kind in "iu" and data.dtype.itemsize == 8:
        # A 64-bit subtraction could overflow. Each 32-bit half is subtracted exactly in float64.
        high, low = divmod(origin, 2**32)
        data = ((data >> 32) - float(high)) * 2**32 + ((data & 0xFFFFFFFF) - float(low))
    elif origin:
        # The last term is the rounding error of `float(origin)`.
        data = data.astype(np.float64) - float(origin) - (origin - int(float(origin)))
    else:
        return fill_masked_with_nan(values)
    return fill_masked_with_nan(np.ma.array(data, mask=np.ma.getmask(values)))
