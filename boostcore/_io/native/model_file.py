"""The model file, which docs/development/file-formats.md specifies.

A checkpoint is a model file with notes: named values that the trainer needs in order to resume,
and that this module stores without interpreting them.
"""

import io
from collections.abc import Mapping
from typing import IO, Any

import numpy as np

from boostcore._io.model_validation import check_model, require, wrap_parse_errors
from boostcore._io.native.container import ContainerFormat, EntryBytes, FileHeader, split_array
from boostcore._io.native.derived_codec import decode_derived, encode_derived
from boostcore._io.native.json_codec import decode_value, encode_value
from boostcore._io.native.schema_codec import (
    decode_bin_edges,
    decode_label_array,
    decode_schema,
    encode_bin_edges,
    encode_label_array,
    encode_schema,
)
from boostcore._model.kernels.ensemble_view import find_used_features
from boostcore._model.linear_terms import TERM_DTYPE, LinearTerms
from boostcore._model.tree_arrays import ARRAY_DTYPES, NODE_DTYPE, TreeArrays
from boostcore._model.tree_model import ModelFields, TreeModel
from boostcore._typing import FilePath

_MODEL_FORMAT = ContainerFormat(name="model", version=2, aligns_arrays=False)


def write_model(model: TreeModel, file: IO[bytes], notes: Mapping[str, Any] | None = None) -> None:
    """Write `model` and `notes`. Raise ValueError if `read_model` would reject the model."""
    with wrap_parse_errors("The model is invalid and cannot be saved"):
        check_model(model)
    trees = model.trees
    label_header, label_arrays = encode_label_array(model.classes)
    header = {
        "trees_per_round": model.trees_per_round,
        "link": model.link,
        "combining": model.combining,
        "n_initial_trees": model.n_initial_trees,
        **encode_schema(model.schema),
        "history": {metric: len(values) for metric, values in model.history.items()},
        "notes": {key: encode_value(value) for key, value in (notes or {}).items()},
        **label_header,
    }
    # Prediction does not need the edges of features that no split tests.
    used_features, empty = set(find_used_features(trees.nodes, len(trees.bin_edges))), np.empty(0)
    stored_edges = [
        edges if edges is None or feature in used_features else empty
        for feature, edges in enumerate(trees.bin_edges)
    ]
    arrays = {
        "nodes": trees.nodes,
        "cover": trees.cover,
        "gain": trees.gain,
        "value": trees.value,
        "sets": trees.category_bitsets,
        "starts": trees.offsets,
        **encode_bin_edges(stored_edges),
        "base": np.array(model.base, np.float64),
        "history": np.concatenate([empty, *model.history.values()]),
        **label_arrays,
    }
    if model.tree_weights is not None:
        arrays["tree_weights"] = model.tree_weights
    extension_header: FileHeader = {}  # the keys that format version 2 added
    if model.derived_features:
        extension_header["derived"], arrays["derived"] = encode_derived(model.derived_features)
    if (linear_terms := trees.linear_terms) is not None:
        extension_header["linear_leaves"] = True
        arrays["n_terms"], arrays["terms"] = linear_terms.counts.astype("u2"), linear_terms.terms
    # A model that needs no such key is written as version 1, which earlier releases read.
    _MODEL_FORMAT.write(file, header | (extension_header or {"version": 1}), arrays)


def read_model(path: FilePath) -> tuple[ModelFields, dict[str, Any]]:
    """Return the validated fields of the model in a file, and its notes, which may be empty."""
    with open(path, "rb") as file:
        return _MODEL_FORMAT.read(file, str(path), _decode_model)


def serialize_model(model: TreeModel) -> bytes:
    """Return the content of the model's file."""
    file = io.BytesIO()
    write_model(model, file)
    return file.getvalue()


def deserialize_model(data: bytes) -> ModelFields:
    """Invert `serialize_model`, with the same validation as for a file."""
    fields, _ = _MODEL_FORMAT.read(io.BytesIO(data), "The pickled model", _decode_model)
    return fields


def _decode_linear_terms(entries: EntryBytes) -> LinearTerms | None:
    terms = LinearTerms.from_counts(
        entries["n_terms"].view("u2"), entries["terms"].view(TERM_DTYPE)
    )
    require(terms is not None, "its entry 'terms' is empty")
    return terms


def _decode_model(header: FileHeader, entries: EntryBytes) -> tuple[ModelFields, dict[str, Any]]:
    bin_edges = decode_bin_edges(entries)
    derived_features = decode_derived(header["derived"], entries) if "derived" in header else ()
    history_lengths = header["history"]
    history_arrays = split_array(entries["history"].view("f8"), list(history_lengths.values()))
    fields = ModelFields(
        schema=decode_schema(header, len(bin_edges) - len(derived_features)),
        trees=TreeArrays(
            bin_edges=tuple(bin_edges),
            offsets=entries["starts"].view(np.int64).reshape(-1, len(ARRAY_DTYPES)),
            nodes=entries["nodes"].view(NODE_DTYPE),
            cover=entries["cover"].view(np.float64),
            gain=entries["gain"].view(np.float64),
            value=entries["value"].view(np.float64),
            category_bitsets=entries["sets"].view(np.uint32),
            linear_terms=_decode_linear_terms(entries) if header.get("linear_leaves") else None,
        ),
        trees_per_round=header["trees_per_round"],
        base=tuple(entries["base"].view("f8").tolist()),
        link=header["link"],
        classes=decode_label_array(header, entries),
        history=dict(zip(history_lengths, history_arrays, strict=True)),
        combining=header["combining"],
        tree_weights=entries["tree_weights"].view("f8") if "tree_weights" in entries else None,
        n_initial_trees=header["n_initial_trees"],
        derived_features=derived_features,
    )
    check_model(TreeModel(**fields))
    return fields, {key: decode_value(value) for key, value in header["notes"].items()}
