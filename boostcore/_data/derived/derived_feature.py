"""`DerivedFeature`: a function of the encoded values x[i] of some columns of a row.

| Operation | Value | Rows of `parameters` |
| --- | --- | --- |
| "difference", "product", "ratio" | x[0] - x[1], x[0] * x[1], x[0] / x[1] | None |
| "projection" | The sum of weight[i] * (x[i] - center[i]) | Weights, centers, shares |
| "distance" | The sum of the squares of those terms | Weights, centers, shares |
| "combination" | A category: the index of the key that equals x, or else missing | Keys |

Arithmetic follows IEEE 754, and NaN is a missing value: a missing operand, 0 / 0 and inf - inf give
a missing result, and 1 / 0 gives infinity, whatever the sign of the zero. The two sums instead omit
a missing term. Keys are in ascending lexicographic order, with infinity for a missing value. Shares
are the columns' relative credit in importances and SHAP values, which is otherwise equal.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

import numpy as np

from boostcore._data.feature_schema.feature_info import FeatureInfo
from boostcore._data.feature_schema.schema import Schema
from boostcore._typing import FloatArray

type Operation = Literal["difference", "product", "ratio", "projection", "distance", "combination"]

ARITHMETIC_SYMBOLS: dict[Operation, str] = {"difference": "-", "product": "*", "ratio": "/"}
_MAX_KEY_COLUMNS = 4  # the size of a stack buffer in evaluation.pyx
_MAX_SHARE = 1e100  # keeps the sum of the shares finite
_MAX_LISTED_COLUMNS = 4  # in the name of a projection or distance


@dataclass(frozen=True, eq=False)
class DerivedFeature:
    """An immutable definition. Instances with the same content are equal."""

    operation: Operation
    columns: tuple[int, ...]  # distinct indices into the user's columns
    parameters: FloatArray = field(default_factory=lambda: np.empty((0, 2)))  # one column each

    def __post_init__(self) -> None:
        self.parameters.flags.writeable = False

    def __eq__(self, other: object) -> bool:
        return isinstance(other, DerivedFeature) and self._content == other._content

    def __hash__(self) -> int:
        return hash(self._content)

    @cached_property
    def _content(self) -> tuple[str, tuple[int, ...], bytes]:
        return self.operation, self.columns, self.parameters.tobytes()

    @cached_property
    def column_shares(self) -> dict[int, float]:
        """Each column's share of the credit. The shares sum to 1."""
        has_shares = self.operation in ("projection", "distance")
        shares = self.parameters[2].tolist() if has_shares else [1.0] * len(self.columns)
        total = math.fsum(shares)
        return {column: share / total for column, share in zip(self.columns, shares, strict=True)}

    def is_valid(self, n_columns: int) -> bool:
        """Return whether the feature can be evaluated on a table with `n_columns` columns."""
        columns, parameters = self.columns, self.parameters
        if not (
            all(type(column) is int and 0 <= column < n_columns for column in columns)
            and 0 < len(columns) == len(set(columns))
            and parameters.shape[1:] == (len(columns),)
        ):
            return False
        if self.operation == "combination":
            return len(columns) <= _MAX_KEY_COLUMNS and _are_valid_keys(parameters)
        if self.operation in ("projection", "distance") and len(parameters) == 3:
            shares = parameters[2]
            return bool(np.isfinite(parameters).all() and all((shares > 0) & (shares < _MAX_SHARE)))
        return self.operation in ARITHMETIC_SYMBOLS and parameters.shape == (0, 2)

    def format_name(self, schema: Schema, index: int) -> str:
        """Return a name such as "price / area", for the derived feature at `index` of a model."""
        columns = sorted(self.columns, key=self.column_shares.__getitem__, reverse=True)
        names = [schema.features[column].name for column in columns]
        texts = [str(name) if schema.has_names else f"column {name}" for name in names]
        if self.operation in ARITHMETIC_SYMBOLS:
            return f" {ARITHMETIC_SYMBOLS[self.operation]} ".join(texts)
        if self.operation == "combination":
            return f"combination({', '.join(texts)})"
        if len(texts) > _MAX_LISTED_COLUMNS:
            texts[_MAX_LISTED_COLUMNS:] = [f"{len(texts) - _MAX_LISTED_COLUMNS} more"]
        return f"{self.operation}_{index}({', '.join(texts)})"

    def format_categories(self, schema: Schema) -> tuple[str, ...]:
        """Return the categories of a combination as text, such as "(red, 3)"."""
        features = [schema.features[column] for column in self.columns]
        return tuple(
            f"({', '.join(map(_format_key_value, key, features, strict=True))})"
            for key in self.parameters.tolist()
        )


def describe_derived_features(
    schema: Schema, derived_features: Sequence[DerivedFeature]
) -> list[FeatureInfo]:
    """Return the name and type of each feature. A combination's categories are its key indices."""
    return [
        FeatureInfo(feature.format_name(schema, i), tuple(range(len(feature.parameters))), True)
        if feature.operation == "combination"
        else FeatureInfo(feature.format_name(schema, i))
        for i, feature in enumerate(derived_features)
    ]


def extend_schema(schema: Schema, derived_features: Sequence[DerivedFeature]) -> Schema:
    """Return the schema of the tree features."""
    if not derived_features:
        return schema
    features = describe_derived_features(schema, derived_features)
    return replace(schema, features=(*schema.features, *features))


def divide_among_columns(
    values: FloatArray, derived_features: Sequence[DerivedFeature], axis: int = 0
) -> FloatArray:
    """Convert `values` by tree feature, along `axis`, to values by column with the same sum."""
    if not derived_features:
        return values
    feature_values = np.moveaxis(values, axis, 0)
    n_columns = len(feature_values) - len(derived_features)
    result = values.take(np.arange(n_columns), axis)
    column_values = np.moveaxis(result, axis, 0)
    for index, feature in enumerate(derived_features, n_columns):
        for column, share in feature.column_shares.items():
            column_values[column] += share * feature_values[index]
    return result


def _are_valid_keys(keys: FloatArray) -> bool:
    """Return whether there is a key, and the keys are in strictly ascending lexicographic order."""
    if not len(keys) or np.isnan(keys).any():
        return False
    is_ascending = np.zeros(len(keys) - 1, bool)
    for column in keys.T[::-1]:
        is_ascending = (column[:-1] < column[1:]) | ((column[:-1] == column[1:]) & is_ascending)
    return bool(is_ascending.all())


def _format_key_value(value: float, feature: FeatureInfo) -> str:
    if value == np.inf:
        return "missing"
    if feature.categories and value.is_integer() and 0 <= value < len(feature.categories):
        return str(feature.categories[int(value)])
    return f"{value + feature.origin:.15g}"
