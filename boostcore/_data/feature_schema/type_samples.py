"""Type inference for columns that are read in batches or held by several workers.

A "type sample" is a short column without missing values for which `FeatureInfo.from_column` returns
the same feature as for the full column. Each batch is reduced to a type sample, and the samples are
merged and reduced again, so memory does not grow with the number of rows.
"""

from collections.abc import Hashable

import numpy as np

from boostcore._data.feature_schema.feature_info import check_category_count
from boostcore._data.feature_schema.large_integers import (
    can_hold_large_integers,
    sample_distinct_integers,
)
from boostcore._data.inputs.columns import ColumnData, DictionaryColumn, sort_distinct
from boostcore._data.inputs.datetimes import TIME_KINDS, sample_sub_microsecond_values
from boostcore._typing import BoolArray


def extract_type_sample(
    column: ColumnData, name: Hashable, categorical_flag: bool | None, row_mask: BoolArray | None
) -> ColumnData:
    """Return the type sample of `column`. The arguments are those of `FeatureInfo.from_column`."""
    if isinstance(column, DictionaryColumn):
        codes = column.find_used_codes(row_mask)
        # Numeric categories have no limit if the column is going to be treated as numeric.
        if len(codes) and (
            categorical_flag is not False or isinstance(column.categories[codes[0]], str)
        ):
            check_category_count(len(codes), name)
        return DictionaryColumn(codes, column.categories, column.is_ordered)
    values = column if row_mask is None else column[row_mask]
    values = np.ma.compressed(values) if np.ma.isMaskedArray(values) else values
    if categorical_flag:
        categories = sort_distinct(values[values == values])  # `==` excludes NaN and NaT
        check_category_count(len(categories), name)
        return categories
    if can_hold_large_integers(values):
        return sample_distinct_integers(values)
    # Only the dtype matters now, so one valid value suffices. Testing row 0 first avoids a scan.
    first_valid = values[:1] if (values[:1] == values[:1]).all() else values[values == values][:1]
    if values.dtype.kind not in TIME_KINDS:
        return first_valid.copy()
    sample = sample_sub_microsecond_values(values)
    return sample if len(sample) else np.zeros_like(first_valid)


def merge_type_samples(first: ColumnData, second: ColumnData, name: Hashable) -> ColumnData:
    """Concatenate two type samples of column `name`. An empty sample matches any value type."""
    if isinstance(first, DictionaryColumn) and isinstance(second, DictionaryColumn):
        return _merge_dictionaries(first, second, name)
    if _is_empty(second):
        return first
    if _is_empty(first):
        return second
    if (
        isinstance(first, DictionaryColumn)
        or isinstance(second, DictionaryColumn)
        or _describe_value_type(first) != _describe_value_type(second)
    ):
        raise _make_mismatch_error(first, second, name)
    has_floats = "f" in (first.dtype.kind, second.dtype.kind)
    return np.concatenate([first, second], dtype=float if has_floats else None, casting="unsafe")


def _merge_dictionaries(
    first: DictionaryColumn, second: DictionaryColumn, name: Hashable
) -> DictionaryColumn:
    if not (first.categories and second.categories):
        return first if first.categories else second
    if _describe_value_type(first) != _describe_value_type(second):
        raise _make_mismatch_error(first, second, name)
    if first.is_ordered != second.is_ordered or (
        first.is_ordered and first.categories != second.categories
    ):
        raise ValueError(
            f"The categories of column {name!r} are ordered differently in some batches."
        )
    # The categories of `first` keep their codes.
    categories = list(dict.fromkeys(first.categories + second.categories))
    new_codes = {category: code for code, category in enumerate(categories)}
    second_codes = [new_codes[second.categories[code]] for code in second.codes.tolist()]
    codes = np.r_[first.codes, np.array(second_codes, np.intp)]
    return DictionaryColumn(codes, categories, first.is_ordered)


def _is_empty(column: ColumnData) -> bool:
    return not len(column.codes if isinstance(column, DictionaryColumn) else column)


def _describe_value_type(column: ColumnData) -> str:
    if isinstance(column, DictionaryColumn):
        return "text" if str in set(map(type, column.categories)) else "numeric categories"
    return TIME_KINDS.get(column.dtype.kind, "numbers")


def _make_mismatch_error(first: ColumnData, second: ColumnData, name: Hashable) -> TypeError:
    return TypeError(
        f"Column {name!r} contains {_describe_value_type(first)} in one batch, but "
        f"{_describe_value_type(second)} in another."
    )
