"""`Schema`: the features of the training table, and their locations in another table."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Integral
from typing import Any, Self

import numpy as np

from boostcore._data.feature_schema.feature_info import DEFAULT_FIELDS, FeatureInfo
from boostcore._data.inputs.column_view import ColumnView

# The pickle state's keys for the fields of `FeatureInfo` after `name`, in field order.
_FEATURE_STATE_KEYS = (
    "categories",
    "is_categorical",
    "time_kind",
    "origin",
    "numeric_categories",
    "is_category_code",
    "missing_value",
)


@dataclass(frozen=True)
class Schema:
    """The features of a model or a Dataset.

    Attributes
    ----------
    features : tuple of FeatureInfo
        In the column order of the training table.
    has_names : bool
        Whether the training table had column names. If so, data frames are matched by name.
    implicit_is_missing : bool
        Whether the unstored elements of a sparse matrix are missing (as in XGBoost) instead of 0.
    target_name : hashable or None
        The name of y, or a tuple of names for several targets. Ignored by `==`.
    """

    features: tuple[FeatureInfo, ...]
    has_names: bool
    implicit_is_missing: bool = False
    target_name: Hashable | None = field(default=None, compare=False)

    @property
    def implicit_value(self) -> float:
        """The value of the elements that a sparse matrix does not store."""
        return np.nan if self.implicit_is_missing else 0.0

    @cached_property
    def positional_schema(self) -> Self:
        """The schema for tables without column names.

        In such a table, an imported model expects category codes instead of category values.
        """
        features = (
            feature._replace(categories=None) if feature.is_category_code else feature
            for feature in self.features
        )
        return replace(self, features=tuple(features))

    def select_features(self, indices: Iterable[int]) -> Self:
        return replace(self, features=tuple(self.features[index] for index in indices))

    def locate_features(self, view: ColumnView, name: str = "X") -> list[int]:
        """Return the column index in `view` of each feature. `name` is for error messages."""
        is_sparse_matrix = view.to_csc and view.names is None
        if is_sparse_matrix and self.implicit_is_missing and view.implicit_value == 0:
            raise ValueError(
                f"{name} is sparse, but the model was imported from XGBoost, which treats unstored "
                "elements as missing. Pass a dense table."
            )
        return self.locate_columns(view.names, view.n_columns, name)

    def locate_columns(
        self, column_names: Sequence[Hashable] | None, n_columns: int, name: str = "X"
    ) -> list[int]:
        """Return the column index of each feature: by name if both sides have names, else in order.

        Raises
        ------
        ValueError
            If a name is not found, or if matching by order and `n_columns` is wrong.
        """
        if self.has_names and column_names is not None:
            indices = {column_name: index for index, column_name in enumerate(column_names)}
            unmatched = [feature.name for feature in self.features if feature.name not in indices]
            if unmatched:
                aliases = _index_name_aliases(indices)
                indices |= {key: aliases[str(key)] for key in unmatched if str(key) in aliases}
                unmatched = [key for key in unmatched if key not in indices]
            if unmatched:
                raise ValueError(
                    f"{name} lacks {len(unmatched)} training column(s): {unmatched[:10]}."
                )
            return [indices[feature.name] for feature in self.features]
        if n_columns != len(self.features):
            # scikit-learn's estimator checks match this wording.
            raise ValueError(
                f"{name} has {n_columns} features, but boostcore is expecting "
                f"{len(self.features)} features as input."
            )
        return list(range(n_columns))

    def to_state(self) -> dict[str, Any]:
        """Return the schema as built-in containers, for the pickle state of a public class.

        "feature_fields" has a dict for each feature that is not an ordinary numeric one, with its
        "index" and its non-default fields. Names and categories are stored as values, never as dict
        keys, because skops supports only a few key types.
        """
        feature_fields = []
        for index, feature in enumerate(self.features):
            if feature[1:] != DEFAULT_FIELDS:
                fields = zip(_FEATURE_STATE_KEYS, feature[1:], DEFAULT_FIELDS, strict=True)
                non_defaults = {key: value for key, value, default in fields if value != default}
                feature_fields.append({"index": index, **non_defaults})
        return {
            "names": [feature.name for feature in self.features],
            "has_names": self.has_names,
            "implicit_is_missing": self.implicit_is_missing,
            "target_name": self.target_name,
            "feature_fields": feature_fields,
        }

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self:
        """Invert `to_state`."""
        features = list(map(FeatureInfo, state["names"]))
        for fields in state["feature_fields"]:
            index = fields["index"]
            values = map(fields.get, _FEATURE_STATE_KEYS, DEFAULT_FIELDS, strict=True)
            features[index] = FeatureInfo(features[index].name, *values)
        return cls(
            tuple(features), state["has_names"], state["implicit_is_missing"], state["target_name"]
        )


def _index_name_aliases(indices: Mapping[Hashable, int]) -> dict[str, int]:
    """Return the column indices by the strings to which other libraries convert the column names.

    Only pandas supports non-string names; polars and file formats store `str(name)`. LightGBM
    replaces spaces with underscores, and XGBoost joins the parts of a MultiIndex with spaces.
    """
    aliases = {str(name): index for name, index in indices.items()}
    aliases = {text.replace(" ", "_"): index for text, index in aliases.items()} | aliases
    for name, index in indices.items():
        if isinstance(name, tuple):
            aliases.setdefault(" ".join(map(str, name)), index)
    return aliases


def resolve_categorical_flags(
    categorical_features: Any, names: Sequence[Hashable]
) -> list[bool | None]:
    """Return whether `categorical_features` lists each column, or all None for "from_dtype"."""
    if isinstance(categorical_features, str) and categorical_features == "from_dtype":
        return [None] * len(names)
    if categorical_features is None:
        categorical_features = []
    if isinstance(categorical_features, str) or not np.iterable(categorical_features):
        raise ValueError(
            "categorical_features must be 'from_dtype', None, or a list of names, indices or "
            f"booleans, not {categorical_features!r}."
        )
    items = list(categorical_features)
    if items and all(isinstance(item, bool | np.bool_) for item in items):
        if len(items) != len(names):
            raise ValueError(
                f"categorical_features has {len(items)} booleans for {len(names)} columns."
            )
        return [bool(item) for item in items]
    flags: list[bool | None] = [False] * len(names)
    for item in items:
        flags[find_column_index(item, names, "categorical_features")] = True
    return flags


def find_column_index(column: Any, names: Sequence[Hashable], parameter_name: str) -> int:
    """Resolve `column`, an integer index or a string name in the parameter `parameter_name`."""
    if isinstance(column, Integral) and 0 <= int(column) < len(names):
        return int(column)
    if isinstance(column, str) and column in names:
        return names.index(column)
    raise ValueError(f"{parameter_name} contains {column!r}, which is not a column of X.")
