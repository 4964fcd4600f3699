"""Convert timestamps and durations to float64 seconds, independently of their unit.

float64 seconds since 1970 resolve microseconds but not nanoseconds. A column with sub-microsecond
values is therefore measured from an "origin": a whole second near its median, which is stored in
`FeatureInfo.origin`.
"""

from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from boostcore._data.hashing import mix_hash
from boostcore._data.inputs.columns import sort_distinct
from boostcore._thresholds.model import TIME_ORIGIN_SAMPLE_VALUES
from boostcore._typing import FloatArray

# Model files store these strings.
type TimeKind = Literal["dates", "times or durations"]

# By `numpy.dtype.kind`.
TIME_KINDS: dict[str, TimeKind] = {"M": "dates", "m": "times or durations"}

_SUB_MICROSECOND_UNITS = ("ns", "ps", "fs", "as")
_SUB_SECOND_UNITS = ("ms", "us", *_SUB_MICROSECOND_UNITS)


def _split_seconds(values: NDArray[Any]) -> tuple[NDArray[np.int64], NDArray[np.int64], int]:
    """Return (integer seconds, remainders in ticks, ticks per second). A tick is the dtype unit."""
    unit = np.datetime_data(values.dtype)[0]
    unit = unit if unit in _SUB_SECOND_UNITS else "s"
    ticks_per_second = int(np.timedelta64(1, "s").astype(f"m8[{unit}]").astype(np.int64))
    ticks = values.astype(f"{values.dtype.kind}8[{unit}]", copy=False).view(np.int64)
    return (*np.divmod(ticks, ticks_per_second), ticks_per_second)


def sample_sub_microsecond_values(values: NDArray[Any]) -> NDArray[Any]:
    """Return a sample of the distinct values that are not a multiple of a microsecond.

    The values with the smallest hashes are selected. Sampling the union of several batches'
    samples therefore gives the same result as sampling all rows at once.
    """
    if np.datetime_data(values.dtype)[0] not in _SUB_MICROSECOND_UNITS:
        return values[:0]
    values = sort_distinct(values[~np.isnat(values)].view(np.int64)).view(values.dtype)
    _, ticks, ticks_per_second = _split_seconds(values)
    candidates = values[ticks % (ticks_per_second // 1_000_000) > 0]
    if len(candidates) <= TIME_ORIGIN_SAMPLE_VALUES:
        return candidates
    order = np.argpartition(mix_hash(candidates.astype(np.uint64)), TIME_ORIGIN_SAMPLE_VALUES)
    return candidates[order[:TIME_ORIGIN_SAMPLE_VALUES]]


def select_time_origin(values: NDArray[Any]) -> int:
    """Return the median second of the sub-microsecond values, or 0 if there are none."""
    sample = np.sort(sample_sub_microsecond_values(values))
    return int(_split_seconds(sample)[0][(len(sample) - 1) // 2]) if len(sample) else 0


def convert_to_seconds(values: NDArray[Any], origin: int) -> FloatArray:
    """Return the seconds since `origin`, with NaN for NaT."""
    seconds, ticks, ticks_per_second = _split_seconds(values)
    result = ticks / ticks_per_second
    result += seconds - origin
    result[np.isnat(values)] = np.nan
    return result
