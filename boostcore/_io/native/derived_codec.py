"""The header key and the array that store a model's derived features."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from boostcore._data.derived.derived_feature import DerivedFeature
from boostcore._io.native.container import EntryBytes, split_array
from boostcore._typing import FloatArray


def encode_derived(features: Sequence[DerivedFeature]) -> tuple[list[Any], FloatArray]:
    """Return a JSON object for each feature, and the parameters of all features."""
    objects = [
        {"operation": item.operation, "columns": item.columns, "size": item.parameters.size}
        for item in features
    ]
    return objects, np.concatenate([feature.parameters.ravel() for feature in features])


def decode_derived(objects: list[Any], entries: EntryBytes) -> tuple[DerivedFeature, ...]:
    """Invert `encode_derived`. The caller must validate the result with `check_model`."""
    arrays = split_array(entries["derived"].view("f8"), [item["size"] for item in objects])
    return tuple(
        DerivedFeature(
            item["operation"], tuple(item["columns"]), array.reshape(-1, len(item["columns"]))
        )
        for item, array in zip(objects, arrays, strict=True)
    )
