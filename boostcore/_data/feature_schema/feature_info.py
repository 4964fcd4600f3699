"""`FeatureInfo`: the type of one column, inferred in training and applied to every later table.

A feature encodes its column as numbers, which binning then maps to bins. A feature is one of:

- Numeric: the encoded value is the number itself, or a timestamp or duration in seconds.
- Ordinal (an ordered categorical dtype): the encoded value is the index of the category, and trees
  split on it by threshold.
- Categorical: the encoded value is the index of the category, and trees split on sets of indices.

The `categorical_features` parameter reaches this module as one "categorical flag" per column: True
if the parameter lists the column, False if it does not, and None for "from_dtype".
"""

from collections.abc import Hashable, Iterable
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from boostcore._data.feature_schema.large_integers import select_integer_origin, subtract_origin
from boostcore._data.inputs.columns import Category, ColumnData, DictionaryColumn, dictionary_encode
from boostcore._data.inputs.datetimes import (
    TIME_KINDS,
    TimeKind,
    convert_to_seconds,
    select_time_origin,
)
from boostcore._data.limits import MAX_CATEGORIES
from boostcore._typing import BoolArray, FloatArray

# (values, lookup), the input of `ColumnReader`. The encoded value of a row is `values[row]` if
# `lookup` is None, and `lookup[values[row]]` otherwise.
type EncodedColumn = tuple[NDArray[Any], FloatArray | None]

# LightGBM treats values up to this magnitude as zero (its kZeroThreshold).
_LIGHTGBM_ZERO_THRESHOLD = 1e-35


class _FeatureFields(NamedTuple):
    # A tuple is much faster to create and compare than a dataclass, and a table can have millions
    # of columns. The subclass adds the `__dict__` that `cached_property` requires.
    name: Hashable
    categories: tuple[Category, ...] | None = None
    is_categorical: bool = False
    time_kind: TimeKind | None = None
    origin: int = 0
    numeric_categories: tuple[Category, ...] | None = None
    is_category_code: bool = False
    missing_value: float | None = None


class FeatureInfo(_FeatureFields):
    """The name, type and encoding of one training column.

    Attributes
    ----------
    name : hashable
        The column name, or the column index if the training table had no names.
    categories : tuple or None
        The categories of a categorical or ordinal feature, in the order of their indices.
    is_categorical : bool
        Whether trees split on sets of categories instead of thresholds.
    time_kind : {"dates", "times or durations"} or None
        Set if the column has timestamps or durations, which are encoded in seconds.
    origin : int
        Subtracted from every value, to keep large integers or nanoseconds distinct in float64.
    numeric_categories : tuple or None
        The sorted categories of the column's dtype, if that is categorical and they are numbers.
        The LightGBM exporter needs them, because LightGBM replaces such values with their codes.
    is_category_code : bool
        For imported models: whether the source library read this feature as category codes.
    missing_value : float or None
        For imported models: a number that the source library treats as missing.
    """

    @classmethod
    def from_column(
        cls,
        name: Hashable,
        column: ColumnData,
        categorical_flag: bool | None,
        row_mask: BoolArray | None,
    ) -> Self:
        """Infer the feature from the rows of `column` in `row_mask`, or from all rows if None."""
        time_kind, origin, numeric_categories = None, 0, None
        if not isinstance(column, DictionaryColumn):
            if time_kind := TIME_KINDS.get(column.dtype.kind):
                origin = select_time_origin(column if row_mask is None else column[row_mask])
            if not categorical_flag:
                origin = origin if time_kind else select_integer_origin(column, row_mask, name)
                return cls(name, time_kind=time_kind, origin=origin)
            column = dictionary_encode(convert_to_seconds(column, origin) if time_kind else column)
        elif _are_numeric(column.categories):
            # The column is numeric if its dtype's order is the numeric order, or if the dtype is
            # unordered and `categorical_features` excludes the column.
            numeric_categories = tuple(sorted(column.categories))
            if column.is_ordered:
                is_numeric = not categorical_flag and list(numeric_categories) == column.categories
            else:
                is_numeric = categorical_flag is False
            if is_numeric:
                return cls(name, numeric_categories=numeric_categories)
        if column.is_ordered and not categorical_flag:
            check_category_count(len(column.categories), name)
            return cls(name, tuple(column.categories), numeric_categories=numeric_categories)
        categories = [column.categories[code] for code in column.find_used_codes(row_mask)]
        check_category_count(len(categories), name)
        categories.sort(key=lambda category: (isinstance(category, str), category))
        return cls(name, tuple(categories), True, time_kind, origin, numeric_categories)

    @property
    def is_raw_numeric(self) -> bool:
        """Whether the encoded values are the input values themselves."""
        return self.categories is None and not self.needs_conversion

    @property
    def needs_conversion(self) -> bool:
        """Whether encoding converts to seconds, subtracts `origin` or replaces `missing_value`."""
        return bool(self.time_kind or self.origin) or self.missing_value is not None

    def conflicts_with_flag(self, categorical_flag: bool) -> bool:
        """Return whether `from_column` would have inferred another type with `categorical_flag`."""
        if categorical_flag:
            return not self.is_categorical
        # Text is categorical regardless of the flag.
        return self.is_categorical and _are_numeric(self.categories or ())

    @cached_property
    def category_indices(self) -> dict[Any, int]:
        """The index of each category.

        A non-integer category is also a key in the other float precision, so that 0.1 matches
        regardless of whether the column is float32 or float64.
        """
        indices = {category: index for index, category in enumerate(self.categories or ())}
        fractions = [value for value in indices if isinstance(value, float) and value % 1 > 0]
        alias_indices = {}
        for value, as_float32 in zip(fractions, np.array(fractions, np.float32), strict=True):
            # `str` gives the shortest decimal that identifies a float32, such as "0.1".
            alias = float(str(as_float32)) if float(as_float32) == value else float(as_float32)
            alias_indices[alias] = indices[value]
        return alias_indices | indices

    def encode_column(self, column: ColumnData) -> EncodedColumn:
        """Encode `column` for `ColumnReader`. Categories not seen in training become missing.

        Raises
        ------
        TypeError
            If the column has another value type (numbers, text, dates) than in training.
        """
        if (
            type(column) is np.ndarray
            and column.dtype.kind in "fiub"
            and self[1:] == DEFAULT_FIELDS
        ):
            return column, None
        if self.missing_value is not None:
            encoded = self._replace(missing_value=None).encode_column(column)
            return _replace_missing_value(encoded, self.missing_value)
        if isinstance(column, DictionaryColumn):
            if self.is_category_code and self.categories is None:
                raise TypeError(
                    f"The imported model does not store the categories of column {self.name!r}. "
                    "Pass the numeric codes that it was trained on."
                )
            if column.categories:
                self._check_value_type(_get_value_type(column.categories), column)
        else:
            time_kind = TIME_KINDS.get(column.dtype.kind)
            if not self._check_value_type(time_kind or "numbers", column):
                return np.broadcast_to(np.nan, len(column)), None
            if time_kind:
                column = convert_to_seconds(column, self.origin)
            if self.categories is None:
                return (column if time_kind else subtract_origin(column, self.origin)), None
            column = dictionary_encode(column)
        if self.categories is None:
            # Strings pass the type check only if the column is entirely missing or of mixed type.
            lookup = [
                value - self.origin for value in column.categories if not isinstance(value, str)
            ]
            lookup += [np.nan] * (len(column.categories) - len(lookup))
        else:
            lookup = [self.category_indices.get(value, np.nan) for value in column.categories]
        return column.codes, np.array([*lookup, np.nan], np.float64)  # code -1 selects the last NaN

    def _check_value_type(self, value_type: str, column: ColumnData) -> bool:
        """Return whether `value_type`, the type of `column`, matches the type in training.

        A mismatch is allowed only if all values are missing, because the dtype of such a column is
        arbitrary. Otherwise it raises TypeError: no value would match a category, so the entire
        column would silently be treated as missing.
        """
        expected_type = self.time_kind or _get_value_type(self.categories or ())
        if (
            value_type == expected_type
            or self.categories == ()
            or "mixed" in (value_type, expected_type)
        ):
            return True
        if isinstance(column, DictionaryColumn):
            examples = [column.categories[column.codes.max()]] if column.codes.max() >= 0 else []
        else:
            examples = list(np.ma.compressed(column[column == column])[:1])
        if examples:
            raise TypeError(
                f"Column {self.name!r} contained {expected_type} in training, but now contains "
                f"{value_type}, such as {str(examples[0])!r}."
            )
        return False


# The default values of all fields after `name`, which describe an ordinary numeric feature.
DEFAULT_FIELDS = FeatureInfo(None)[1:]


def check_category_count(n_categories: int, name: Hashable) -> None:
    """Raise ValueError if column `name` has too many categories."""
    if n_categories > MAX_CATEGORIES:
        raise ValueError(
            f"Column {name!r} has {n_categories:,} categories or more; the limit is "
            f"{MAX_CATEGORIES:,}. If it is a row identifier, drop it."
        )


def _get_value_type(categories: Iterable[Category]) -> str:
    """Return "numbers", "text" or "mixed"."""
    value_types = set(map(type, categories))
    return "numbers" if str not in value_types else "text" if len(value_types) == 1 else "mixed"


def _are_numeric(categories: Iterable[Category]) -> bool:
    return _get_value_type(categories) == "numbers"


def _replace_missing_value(encoded: EncodedColumn, missing_value: float) -> EncodedColumn:
    """Replace `missing_value` with NaN, using the comparisons of XGBoost (float32) and LightGBM."""
    values, lookup = encoded
    numbers = (values if lookup is None else lookup[values]).astype(np.float64)
    with np.errstate(over="ignore", invalid="ignore"):
        is_missing = numbers.astype(np.float32) == np.float32(missing_value)
        numbers[is_missing | (abs(numbers - missing_value) <= _LIGHTGBM_ZERO_THRESHOLD)] = np.nan
    return numbers, None
