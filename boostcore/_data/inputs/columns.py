"""The representations of one input column, and the conversion of arrays and objects to them.

`ColumnView.get_column` returns a `ColumnData`, which is one of:

- A numeric array. Missing floats are NaN. Integers with missing values are a masked array, because
  float64 cannot represent every int64. Integers beyond 64 bits have dtype object.
- A datetime64 (timestamp) or timedelta64 (duration) array. Missing values are NaT.
- A `DictionaryColumn`, for strings and categorical dtypes.

pandas types are recognized by their class names, to avoid importing pandas.
"""

from collections.abc import Hashable
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from boostcore._typing import BoolArray, IndexArray

type Category = str | int | float

# float64 represents every integer up to this magnitude.
MAX_EXACT_INTEGER = 2**53
# From this magnitude on, an integer is called "large": float64 cannot represent a bin edge halfway
# between it and the next integer.
MIN_LARGE_INTEGER = 2**52

_NUMBER_TYPES = (Real, Decimal, np.bool_)
_TIMESTAMP_TYPES = (date, np.datetime64)
_DURATION_TYPES = (time, timedelta, np.timedelta64)
_MAX_FLOAT_EXPONENT = 1023


@dataclass(frozen=True)
class DictionaryColumn:
    """A dictionary-encoded column, like a pandas Categorical."""

    codes: NDArray[Any]  # for each row, an index into `categories`, or -1 if the value is missing
    categories: list[Any]
    is_ordered: bool = False

    def find_used_codes(self, row_mask: BoolArray | None) -> IndexArray:
        """Return the sorted codes that occur in the rows of `row_mask`, or in all rows if None."""
        is_used = np.zeros(len(self.categories) + 1, bool)  # code -1 selects the extra element
        is_used[self.codes if row_mask is None else self.codes[row_mask]] = True
        return np.flatnonzero(is_used[:-1])


type ColumnData = NDArray[Any] | DictionaryColumn


def is_missing(value: Any) -> bool:
    """Return whether `value` is None, NaN, NaT or pandas.NA (for which `==` returns NA)."""
    return (
        value is None or not isinstance(is_equal := value == value, bool | np.bool_) or not is_equal
    )


def sort_distinct(values: NDArray[Any]) -> NDArray[Any]:
    """Return the sorted distinct values.

    `np.unique` hashes integers, which is slower than sorting if many of them are distinct.
    """
    sorted_values = np.sort(values)
    is_first = np.ones(len(values), bool)
    is_first[1:] = sorted_values[1:] != sorted_values[:-1]
    return sorted_values[is_first]


def dictionary_encode(values: NDArray[Any]) -> DictionaryColumn:
    """Encode an array with sorted categories. Masked elements, NaN and NaT are missing."""
    is_valid = ~np.ma.getmaskarray(values) & (np.asarray(values) == np.asarray(values))
    codes = np.full(len(values), -1, np.int32)
    categories, codes[is_valid] = np.unique(np.asarray(values)[is_valid], return_inverse=True)
    return DictionaryColumn(codes, categories.tolist())


def convert_dictionary_column(
    codes: NDArray[Any], categories: list[Any], is_ordered: bool, name: Hashable
) -> ColumnData:
    """Convert a dictionary-encoded column whose categories are arbitrary objects.

    Timestamps and durations are decoded to an array. Other categories are converted to str, int or
    float, and those that denote a missing value are removed.
    """
    value_types = set(map(type, categories))
    if value_types <= {str, int, bool}:
        return DictionaryColumn(codes, categories, is_ordered)
    if any(value_type.__name__ == "Period" for value_type in value_types):
        timestamps = list(map(_normalize_scalar, categories))
        return convert_dictionary_column(codes, timestamps, is_ordered, name)
    if all(map(_is_time_type, value_types)):
        return _convert_time_objects([*categories, None], name)[codes]  # code -1 selects NaT
    # The extra element makes code -1 map to -1.
    is_valid = np.array([not is_missing(category) for category in categories] + [False])
    if not is_valid[:-1].all():
        codes = np.where(is_valid, is_valid.cumsum() - 1, -1)[codes]
    valid_categories = [_convert_category(categories[i]) for i in np.flatnonzero(is_valid)]
    return DictionaryColumn(codes, valid_categories, is_ordered)


def _is_time_type(value_type: type) -> bool:
    return issubclass(value_type, _TIMESTAMP_TYPES + _DURATION_TYPES)


def _normalize_scalar(value: Any) -> Any:
    """Convert a Period to its start, a Decimal to int or float, and an Interval to str."""
    type_name = type(value).__name__
    if type_name == "Period":
        return value.to_timestamp()
    if type_name == "Decimal":
        return int(value) if value.is_finite() and value == value.to_integral() else float(value)
    return str(value) if type_name == "Interval" else value


def _convert_category(value: Any) -> Category:
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, _NUMBER_TYPES):
        value = _normalize_scalar(value)
        return int(value) if isinstance(value, Integral) else float(value)
    # A subclass of str, such as an enum, may override __str__; the category is its string value.
    return str.__str__(value) if isinstance(value, str) else str(value)


def fill_masked_with_nan(values: NDArray[Any]) -> NDArray[Any]:
    """Return `values` as an unmasked array, with NaN for the masked elements."""
    if np.ma.is_masked(values):
        return np.where(np.ma.getmaskarray(values), np.nan, np.asarray(values))
    return np.asarray(values)


def convert_array_column(values: NDArray[Any], name: Hashable) -> ColumnData:
    """Convert the 1-D array of column `name`. Numeric arrays are returned without a copy."""
    dtype_kind = values.dtype.kind
    if values.ndim != 1 or dtype_kind == "V":
        raise TypeError(
            f"Column {name!r} of X contains several values per row. Split it into scalar columns."
        )
    if dtype_kind in "fiub":
        return values
    if dtype_kind in "mM":
        return np.where(np.ma.getmask(values), np.array("NaT", values.dtype), np.asarray(values))
    if dtype_kind in "US":
        column = dictionary_encode(values)
        return convert_dictionary_column(column.codes, column.categories, False, name)
    if dtype_kind == "c":
        raise ValueError(f"Complex data not supported: column {name!r} of X is complex.")
    return _convert_objects(values.tolist(), name)


def _convert_objects(values: list[Any], name: Hashable) -> ColumnData:
    """Convert Python objects that are all text, all timestamps, all durations or all numbers."""
    value_types = set(map(type, values))
    if any(value_type.__name__ in ("Period", "Decimal", "Interval") for value_type in value_types):
        values = list(map(_normalize_scalar, values))
        value_types = set(map(type, values))
    if any(issubclass(value_type, str | bytes) for value_type in value_types):
        return _convert_text_objects(values, value_types, name)
    if value_types == {float}:
        return np.array(values)
    missing_mask = [is_missing(value) for value in values]
    value_types = {
        type(value) for value, is_null in zip(values, missing_mask, strict=True) if not is_null
    }
    if any(map(_is_time_type, value_types)):
        return _convert_time_objects(values, name)
    values = [0 if is_null else value for value, is_null in zip(values, missing_mask, strict=True)]
    for value_type in value_types:
        if not issubclass(value_type, _NUMBER_TYPES):
            # scikit-learn's estimator checks match "argument must be .* string.* number".
            raise TypeError(
                f"Column {name!r} of X contains a {value_type.__name__}, but each argument must be "
                "a string, a date or a real number."
            )
    are_integers = all(issubclass(value_type, Integral) for value_type in value_types)
    if any(isinstance(value, int) and value.bit_length() > _MAX_FLOAT_EXPONENT for value in values):
        raise ValueError(f"Column {name!r} of X contains an integer that is too large for a float.")
    numbers = list(map(int if are_integers else float, values))
    if are_integers and not -(2**63) <= min(numbers) <= max(numbers) < 2**63:
        return np.ma.array(numbers, object, mask=missing_mask)
    return np.ma.array(numbers, mask=missing_mask)


def _convert_text_objects(values: list[Any], value_types: set[type], name: Hashable) -> ColumnData:
    if not all(issubclass(value_type, str | bytes) for value_type in value_types):
        for value in values:
            if not isinstance(value, str | bytes) and not is_missing(value):
                raise TypeError(
                    f"Column {name!r} of X mixes text with other values, such as {value!r}."
                )
        values = [value if isinstance(value, str | bytes) else None for value in values]
    code_by_value = {value: code for code, value in enumerate(dict.fromkeys(values))}
    codes = np.fromiter(map(code_by_value.__getitem__, values), np.int32, len(values))
    return convert_dictionary_column(codes, list(code_by_value), False, name)


def _convert_time_objects(values: list[Any], name: Hashable) -> NDArray[Any]:
    """Return a datetime64 or timedelta64 array. At least one of `values` must not be missing."""
    valid_values = [value for value in values if not is_missing(value)]
    is_timestamp = isinstance(valid_values[0], _TIMESTAMP_TYPES)
    expected_types = _TIMESTAMP_TYPES if is_timestamp else _DURATION_TYPES
    if not all(isinstance(value, expected_types) for value in valid_values):
        raise TypeError(f"Column {name!r} of X mixes dates or durations with other values.")
    scalars = np.array(list(map(_convert_time_scalar, valid_values)))
    result = np.full(len(values), "NaT", scalars.dtype)
    result[[not is_missing(value) for value in values]] = scalars
    return result


def _convert_time_scalar(value: Any) -> Any:
    """Convert a timestamp to datetime64 in UTC, or a duration to timedelta64.

    A time of day becomes the duration since midnight UTC.
    """
    if hasattr(value, "asm8"):  # a pandas Timestamp or Timedelta, which has nanoseconds
        return value.asm8
    if isinstance(value, time):
        # Only a datetime can change its time zone. The modulo removes the arbitrary date again.
        utc_datetime = _convert_time_scalar(datetime.combine(date(2000, 1, 2), value)).item()
        return np.timedelta64((utc_datetime - datetime(2000, 1, 1)) % timedelta(days=1))
    if isinstance(value, datetime) and value.tzinfo:
        value = value.astimezone(UTC).replace(tzinfo=None)
    return np.datetime64(value) if isinstance(value, _TIMESTAMP_TYPES) else np.timedelta64(value)
