"""Convert `monotonic_cst` and `interaction_cst`, by column name or index, to per-feature arrays."""

from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from boostcore._data.feature_schema.schema import Schema, find_column_index
from boostcore._typing import BoolArray

# The maximum number of distinct features on a path from the root, for each named constraint.
_MAX_PATH_FEATURES = {"no_interactions": 1, "pairwise": 2}


def parse_monotonic_cst(
    monotonic_cst: Any, schema: Schema, n_classes: int
) -> NDArray[np.int8] | None:
    """Return 1 (increasing), -1 (decreasing) or 0 for each feature, or None if all are 0."""
    if monotonic_cst is None:
        return None
    names = [feature.name for feature in schema.features]
    if hasattr(monotonic_cst, "items"):
        entries = [
            (find_column_index(column, names, "monotonic_cst"), direction)
            for column, direction in monotonic_cst.items()
        ]
    elif not isinstance(monotonic_cst, str) and np.shape(monotonic_cst) == (len(names),):
        entries = list(enumerate(monotonic_cst))
    else:
        raise ValueError(
            f"monotonic_cst must be a dict, or have an entry for each of the {len(names)} columns, "
            f"not {monotonic_cst!r}."
        )
    directions = np.zeros(len(names), np.int8)
    for index, direction in entries:
        if not isinstance(direction, Real) or direction not in (-1, 0, 1):
            raise ValueError(
                f"monotonic_cst must be -1, 0 or 1 for {names[index]!r}, not {direction!r}."
            )
        if direction and schema.features[index].is_categorical:
            raise ValueError(
                f"monotonic_cst constrains the column {names[index]!r}, which is categorical and "
                "so has no order."
            )
        directions[index] = float(direction)
    if not directions.any():
        return None
    if n_classes > 2:
        raise ValueError(
            f"monotonic_cst requires two classes, but y has {n_classes}: if the probability of one "
            "class increases, that of another must decrease."
        )
    return directions


def parse_interaction_cst(interaction_cst: Any, schema: Schema) -> tuple[BoolArray | None, int]:
    """Return the interaction groups, and the maximum features on a path (0 means no limit).

    The groups have shape (n_groups, n_features); the features on a path from the root must all be
    in one group. As in scikit-learn, the features that no group lists form one more group.
    """
    if interaction_cst is None:
        return None, 0
    if isinstance(interaction_cst, str) and interaction_cst in _MAX_PATH_FEATURES:
        return None, _MAX_PATH_FEATURES[interaction_cst]
    if not _is_collection(interaction_cst) or not all(
        _is_collection(group) and len(group) for group in interaction_cst
    ):
        raise ValueError(
            "interaction_cst must be 'pairwise', 'no_interactions' or a list of groups of "
            f"columns, not {interaction_cst!r}."
        )
    names = [feature.name for feature in schema.features]
    groups = np.zeros((len(interaction_cst) + 1, len(names)), bool)
    for group_index, columns in enumerate(interaction_cst):
        features = [find_column_index(column, names, "interaction_cst") for column in columns]
        groups[group_index, features] = True
    groups[-1] = ~groups.any(axis=0)
    return groups, 0


def _is_collection(value: Any) -> bool:
    return np.iterable(value) and hasattr(value, "__len__") and not isinstance(value, str)
