"""The header keys and arrays that model and dataset files share: schema, bin edges and labels."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from boostcore._data.binning.binned_matrix import BinEdges
from boostcore._data.feature_schema.feature_info import DEFAULT_FIELDS, FeatureInfo
from boostcore._data.feature_schema.schema import Schema
from boostcore._io.model_validation import require
from boostcore._io.native.container import EntryBytes, FileHeader, split_array
from boostcore._io.native.json_codec import decode_value, encode_name, encode_value

# The stored keys of a feature, each with the value that is implied if the key is omitted.
_FEATURE_DEFAULTS: dict[str, Any] = {
    "levels": None,
    "is_categorical": False,
    "time": None,
    "origin": 0,
    "numbers": None,
    "is_code": False,
    "missing": None,
}
# NumPy dtype kinds of labels: stored as a JSON list (objects, variable-width strings), or as bytes.
JSON_LABEL_KINDS = "OT"
_BINARY_LABEL_KINDS = "biufcSUmM"
_MAX_CODE_POINT = 0x10FFFF


def encode_schema(schema: Schema) -> FileHeader:
    """Return the header keys that describe the features and the target's name."""
    names = [feature.name for feature in schema.features]
    return {
        "names": None if names == list(range(len(names))) else list(map(encode_name, names)),
        "has_names": schema.has_names,
        "absent_is_missing": schema.implicit_is_missing,
        "target": encode_name(schema.target_name),
        "features": {
            str(index): _encode_feature(feature)
            for index, feature in enumerate(schema.features)
            if feature[1:] != DEFAULT_FIELDS
        },
    }


def decode_schema(header: FileHeader, n_features: int) -> Schema:
    """Invert `encode_schema`. The caller must validate the result with `check_columns`."""
    names = range(n_features) if header["names"] is None else map(decode_value, header["names"])
    features = list(map(FeatureInfo, names))
    for index, encoded_feature in header["features"].items():
        features[int(index)] = _decode_feature(features[int(index)].name, encoded_feature)
    return Schema(
        tuple(features),
        has_names=bool(header["has_names"]),
        implicit_is_missing=bool(header["absent_is_missing"]),
        target_name=decode_value(header["target"]),
    )


def _encode_feature(feature: FeatureInfo) -> dict[str, Any]:
    values = {
        "levels": feature.categories,
        "is_categorical": feature.is_categorical,
        "time": feature.time_kind,
        "origin": feature.origin,
        "numbers": feature.numeric_categories,
        "is_code": feature.is_category_code,
        "missing": feature.missing_value,
    }
    return {
        key: encode_value(value) for key, value in values.items() if value != _FEATURE_DEFAULTS[key]
    }


def _decode_feature(name: Hashable, encoded_feature: dict[str, Any]) -> FeatureInfo:
    unknown_keys = encoded_feature.keys() - _FEATURE_DEFAULTS.keys()
    require(not unknown_keys, f"its feature {name!r} has the unknown keys {sorted(unknown_keys)}")
    values = _FEATURE_DEFAULTS | {key: decode_value(item) for key, item in encoded_feature.items()}
    return FeatureInfo(
        name,
        categories=values["levels"],
        is_categorical=values["is_categorical"],
        time_kind=values["time"],
        origin=values["origin"],
        numeric_categories=values["numbers"],
        is_category_code=values["is_code"],
        missing_value=values["missing"],
    )


def encode_bin_edges(bin_edges: Sequence[BinEdges]) -> dict[str, NDArray[Any]]:
    """Return each feature's edge count (-1 if it is categorical), and all edges concatenated."""
    edge_counts = [-1 if edges is None else len(edges) for edges in bin_edges]
    edge_arrays = [edges for edges in bin_edges if edges is not None]
    return {
        "n_edges": np.array(edge_counts, np.int32),
        "edges": np.concatenate([np.empty(0), *edge_arrays]),
    }


def decode_bin_edges(entries: EntryBytes) -> list[BinEdges]:
    """Invert `encode_bin_edges`."""
    edge_counts = entries["n_edges"].view("i4")
    edge_arrays = split_array(entries["edges"].view("f8"), edge_counts.clip(0).tolist())
    return [
        None if edge_count < 0 else edges
        for edge_count, edges in zip(edge_counts.tolist(), edge_arrays, strict=True)
    ]


def encode_label_array(labels: NDArray[Any] | None) -> tuple[FileHeader, dict[str, NDArray[Any]]]:
    """Return the header key and the arrays that store class labels or targets."""
    if labels is None:
        return {"labels": None}, {}
    if labels.dtype.kind in JSON_LABEL_KINDS:
        return {"labels": list(map(encode_value, labels.tolist()))}, {}
    return {"labels": labels.dtype.str}, {"labels": labels}


def decode_label_array(header: FileHeader, entries: EntryBytes) -> NDArray[Any] | None:
    """Invert `encode_label_array`. Labels that are stored as a JSON list get dtype object."""
    match header["labels"]:
        case None:
            return None
        case list(encoded_labels):
            return np.fromiter(map(decode_value, encoded_labels), object)
        # A dtype string such as "<U5" starts with the byte order and the kind.
        case str(dtype) if dtype[1] in _BINARY_LABEL_KINDS:
            labels = entries["labels"].view(dtype)
            if labels.dtype.kind == "U":
                code_points = labels.view(f"{dtype[0]}u4")
                require((code_points <= _MAX_CODE_POINT).all(), "its labels are not valid Unicode")
            return labels
    raise ValueError("its labels have an invalid dtype")
