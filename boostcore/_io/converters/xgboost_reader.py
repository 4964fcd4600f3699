"""The implementation of `from_xgboost`: a reader of XGBoost's JSON and UBJSON model documents.

Both encode the same document. Each tree in it is an object of parallel lists with one entry per
node. XGBoost computes in float32, so thresholds are converted such that float64 input takes the
same path as it would after rounding to float32.
"""

import json
import os
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from boostcore._data.feature_schema.feature_info import FeatureInfo
from boostcore._data.feature_schema.schema import Schema
from boostcore._data.limits import MAX_CLASSES
from boostcore._io.converters.tree_import import (
    CategorySets,
    ImportedTrees,
    Int64Array,
    compute_segment_starts,
    convert_trees,
    enumerate_segments,
    locate_set_entries,
)
from boostcore._io.converters.ubjson import parse_ubjson
from boostcore._io.model_validation import (
    UnsupportedModelError,
    check_model,
    require,
    wrap_parse_errors,
)
from boostcore._model.tree_model import ModelFields, TreeModel
from boostcore._typing import FloatArray

type _JsonObject = dict[str, Any]
type _EstimatorType = Literal["classifier", "regressor"] | None  # None for a booster

_LINKS_BY_OBJECTIVE = {
    **dict.fromkeys(["reg:squarederror", "reg:linear", "reg:squaredlogerror"], "identity"),
    **dict.fromkeys(["reg:pseudohubererror", "reg:absoluteerror", "reg:normal"], "identity"),
    **dict.fromkeys(["rank:pairwise", "rank:ndcg", "rank:map"], "identity"),
    **dict.fromkeys(["binary:logitraw", "binary:hinge"], "identity"),
    **dict.fromkeys(["count:poisson", "reg:gamma", "reg:tweedie"], "log"),
    **dict.fromkeys(["survival:cox", "survival:aft"], "log"),
    **dict.fromkeys(["binary:logistic", "reg:logistic"], "logit"),
    **dict.fromkeys(["multi:softprob", "multi:softmax"], "softmax"),
    "reg:quantileerror": "sorted",
}
# A tiny file can declare any number of features, and each one costs time and memory here.
_MAX_FEATURES = 2**21
# The first XGBoost versions that sort several quantiles, and that preserve non-ASCII categories.
_SORTED_QUANTILES_VERSION = [3, 3]
_UNICODE_CATEGORIES_VERSION = [3, 4]
# "{", then the type marker of the first key's length. JSON has a quote or white space there.
_UBJSON_PREFIXES = (b"{L", b"{i", b"{U")


def read_xgboost(source: Any) -> ModelFields:
    """Return the validated model of an estimator, a booster or a file."""
    is_estimator, is_file = hasattr(source, "get_booster"), isinstance(source, str | os.PathLike)
    booster = source.get_booster() if is_estimator else source
    if is_file:
        source_name, data = str(source), Path(source).read_bytes()
    elif hasattr(booster, "save_raw"):
        source_name, data = "The booster", bytes(booster.save_raw("ubj"))
    else:
        raise TypeError(
            f"from_xgboost takes a fitted estimator, a booster or a path, not {type(source)}."
        )
    missing = getattr(source, "missing", np.nan)
    with wrap_parse_errors(
        f"{source_name} is corrupt, truncated or not an XGBoost model in JSON or UBJSON"
    ):
        document = parse_ubjson(data) if data.startswith(_UBJSON_PREFIXES) else json.loads(data)
        estimator_type: _EstimatorType = None
        if is_estimator:
            estimator_type = "classifier" if hasattr(source, "predict_proba") else "regressor"
        elif is_file and (metadata := document["learner"]["attributes"].get("scikit_learn")):
            estimator_type = json.loads(metadata).get("_estimator_type", "regressor")
        missing_value = None if missing != missing else float(missing)  # NaN is always missing
        fields = _parse_model(document, estimator_type, missing_value)
        check_model(TreeModel(**fields))
    return fields


def _parse_model(
    document: _JsonObject, estimator_type: _EstimatorType, missing_value: float | None
) -> ModelFields:
    learner = document["learner"]
    booster, objective = learner["gradient_booster"], learner["objective"]["name"]
    if booster["name"] not in ("gbtree", "dart"):
        raise UnsupportedModelError(f"XGBoost's booster {booster['name']!r} is not supported.")
    if objective not in _LINKS_BY_OBJECTIVE:
        raise UnsupportedModelError(f"XGBoost's objective {objective!r} is not supported.")
    link, params = _LINKS_BY_OBJECTIVE[objective], learner["learner_model_param"]
    model = booster.get("gbtree", booster)["model"]  # a "dart" booster wraps a "gbtree" one
    n_outputs = max(int(params["num_class"]), int(params.get("num_target", 1)))
    n_features = int(params["num_feature"])
    require(0 < n_outputs <= MAX_CLASSES, f"it has {n_outputs} outputs")
    if n_features > _MAX_FEATURES:
        raise UnsupportedModelError(
            f"The model has {n_features:,} features; the limit is {_MAX_FEATURES:,}."
        )
    if link == "sorted" and (
        n_outputs == 1 or list(document["version"]) < _SORTED_QUANTILES_VERSION
    ):
        link = "identity"

    json_trees, tree_outputs = model["trees"], np.array(model["tree_info"], np.int64)
    # Dropout (DART) weights the trees. The key's location depends on the XGBoost version.
    tree_weights = booster.get("weight_drop", model.get("weight_drop", np.ones(len(json_trees))))
    if not json_trees:
        raise UnsupportedModelError("The model has no trees.")
    require(len(json_trees) == len(tree_outputs) == len(tree_weights), "some trees are missing")
    trees_per_round = int(model["gbtree_model_param"].get("num_parallel_tree", 1))
    trees_per_round *= n_outputs // _get_leaf_size(json_trees[0])
    if estimator_type and "best_iteration" in learner["attributes"]:
        n_rounds = int(learner["attributes"]["best_iteration"]) + 1
        json_trees = json_trees[: n_rounds * trees_per_round]
    n_trees = len(json_trees)
    trees = _parse_trees(json_trees, tree_outputs[:n_trees], _to_floats(tree_weights)[:n_trees])

    schema = _build_schema(document, model, n_features, trees, missing_value)
    base = _parse_base_score(params["base_score"], link, n_outputs)
    classes = _resolve_classes(objective, link, n_outputs, estimator_type)
    return ModelFields(
        schema=schema,
        # In XGBoost, no negative value is a category code.
        trees=convert_trees(trees, schema.features, float(np.nextafter(0, -1))),
        trees_per_round=trees_per_round,
        base=base,
        link=link,
        classes=classes,
    )


def _to_floats(values: Any) -> FloatArray:
    """Return exactly the float32 values that XGBoost uses, as float64."""
    return np.array(values, np.float32).astype(np.float64)


def _parse_base_score(text: str, link: str, n_outputs: int) -> tuple[float, ...]:
    """Convert `base_score`, a number or list in the units of the predictions, to raw scores."""
    base = np.broadcast_to(_to_floats(json.loads(text)), n_outputs)
    if (link == "softmax" and n_outputs == 1) or (link == "logit" and np.isin(base, (0, 1)).any()):
        raise UnsupportedModelError("The model was trained on only one class; two are needed.")
    if link == "logit":
        base = np.log(base / (1 - base))
    elif link == "log":
        if not base.all():
            raise UnsupportedModelError(
                "The model was trained on only zeros, which have no logarithm."
            )
        base = np.log(base)
    return tuple(base.tolist())


def _resolve_classes(
    objective: str, link: str, n_outputs: int, estimator_type: _EstimatorType
) -> NDArray[Any] | None:
    """Return XGBoost's labels, 0 to n_classes - 1, or None if the model predicts values."""
    is_binary = n_outputs == 1 and objective == "binary:hinge"
    if n_outputs == 1 and link == "logit":
        is_binary = estimator_type == "classifier" or (
            estimator_type is None and objective == "binary:logistic"
        )
    if is_binary or link == "softmax":
        return np.arange(max(n_outputs, 2))
    if estimator_type == "classifier":
        raise UnsupportedModelError(
            f"A classifier with {n_outputs} label(s) per row and the objective {objective!r} is "
            "not supported. Pass its get_booster(), whose predictions are scores or probabilities."
        )
    return None


def _build_schema(
    document: _JsonObject,
    model: _JsonObject,
    n_features: int,
    trees: ImportedTrees,
    missing_value: float | None,
) -> Schema:
    learner = document["learner"]
    names, feature_types = learner.get("feature_names") or [], learner.get("feature_types") or []
    require(len(names) in (0, n_features), "its feature_names do not match its num_feature")
    features = list(map(FeatureInfo, names or range(n_features)))
    categories = [
        _parse_categories(encoding, document["version"])
        for encoding in model.get("cats", {}).get("enc", [])
    ]
    set_nodes = trees.category_sets.nodes
    is_split = trees.left[set_nodes] >= 0  # a split that was pruned to a leaf still has its set
    code_features = set(trees.feature[set_nodes[is_split]].tolist())
    code_features.update(i for i, feature_type in enumerate(feature_types) if feature_type == "c")
    for index in code_features:
        features[index] = features[index]._replace(
            categories=categories[index] if categories else None, is_category_code=True
        )
    if missing_value is not None:
        features = [feature._replace(missing_value=missing_value) for feature in features]
    return Schema(tuple(features), has_names=bool(names), implicit_is_missing=True)


def _parse_categories(encoding: _JsonObject, version: Any) -> tuple[Any, ...] | None:
    """Return a feature's categories in the order of their codes, or None if they are unknown."""
    if "offsets" not in encoding:  # numeric categories
        return tuple(np.asarray(encoding["values"]).tolist())
    # Text categories are slices of one byte string. Before XGBoost 3.5, its key was "values", and
    # its bytes were signed.
    byte_values = encoding["utf8_bytes"] if "utf8_bytes" in encoding else encoding["values"]
    text = np.array(byte_values, np.int64).astype(np.uint8).tobytes()
    if not text.isascii() and list(version) < _UNICODE_CATEGORIES_VERSION:
        return None  # those versions counted characters as bytes, which corrupted the names
    offsets = encoding["offsets"]
    require((np.diff(offsets) >= 0).all(), "its categories overlap")
    return tuple(text[start:stop].decode() for start, stop in pairwise(offsets)) or None


def _convert_thresholds(conditions: NDArray[np.float32]) -> FloatArray:
    """Return thresholds such that `x <= threshold` is XGBoost's test `float32(x) < condition`."""
    predecessors = np.nextafter(conditions, np.float32(-np.inf))
    # Rounding switches at the midpoint of neighbouring float32 values, and treats an infinity as
    # the next power of two. The midpoint itself can round either way.
    neighbours = np.array([predecessors, conditions], np.float64).clip(-(2.0**128), 2.0**128)
    midpoints = neighbours.mean(axis=0)
    rounds_down = midpoints.astype(np.float32) < conditions
    return np.where(rounds_down, midpoints, np.nextafter(midpoints, -np.inf))


def _get_leaf_size(json_tree: _JsonObject) -> int:
    """Return the number of values in each leaf; more than 1 for a multi-output tree."""
    return max(int(json_tree["tree_param"].get("size_leaf_vector", 1)), 1)


def _concatenate_lists(
    json_trees: list[_JsonObject], key: str, dtype: type = np.int64
) -> tuple[NDArray[Any], Int64Array]:
    """Return the concatenation of all trees' lists under `key`, and the length of each list."""
    lists = [json_tree.get(key, []) for json_tree in json_trees]
    values: NDArray[Any] = np.concatenate(lists, dtype=dtype, casting="unsafe")
    require(values.ndim == 1, f"its {key} are not numbers")
    return values, np.array(list(map(len, lists)))


def _parse_trees(
    json_trees: list[_JsonObject], tree_outputs: Int64Array, tree_weights: FloatArray
) -> ImportedTrees:
    left, n_nodes = _concatenate_lists(json_trees, "left_children")

    def parse_node_field(key: str, dtype: type, default: float | None = None) -> NDArray[Any]:
        if default is not None and key not in json_trees[0]:
            return np.full(len(left), default)
        field, lengths = _concatenate_lists(json_trees, key, dtype)
        require((lengths == n_nodes).all(), f"its {key} have the wrong length")
        return field

    right = parse_node_field("right_children", np.int64)
    conditions = parse_node_field("split_conditions", np.float32)
    leaf_size, *other_leaf_sizes = set(map(_get_leaf_size, json_trees))
    require(not other_leaf_sizes, "its trees differ in size_leaf_vector")
    if leaf_size == 1:
        values = conditions.astype(np.float64)[:, None]  # a leaf stores its value there
    else:
        values = np.concatenate([_parse_leaf_vectors(tree, leaf_size) for tree in json_trees])
    category_sets = _parse_category_sets(json_trees, n_nodes)
    # XGBoost sends the codes in a set to the right, so swap the children of those splits.
    is_swapped = np.zeros(len(left), bool)
    is_swapped[category_sets.nodes] = left[category_sets.nodes] >= 0
    return ImportedTrees(
        n_nodes=n_nodes,
        first_outputs=tree_outputs,
        feature=parse_node_field("split_indices", np.int64),
        threshold=_convert_thresholds(conditions),
        missing_left=parse_node_field("default_left", bool) != is_swapped,
        left=np.where(is_swapped, right, left),
        right=np.where(is_swapped, left, right),
        cover=_to_floats(parse_node_field("sum_hessian", np.float32, default=1)),
        gain=_to_floats(parse_node_field("loss_changes", np.float32, default=0)),
        values=values * tree_weights.repeat(n_nodes)[:, None],
        category_sets=category_sets,
    )


def _parse_leaf_vectors(json_tree: _JsonObject, leaf_size: int) -> FloatArray:
    """Return a multi-output tree's values, of shape (n_nodes, leaf_size)."""
    is_leaf = np.asarray(json_tree["left_children"]) < 0
    if "leaf_weights" not in json_tree:  # older versions store a vector for every node
        return _to_floats(json_tree["base_weights"]).reshape(len(is_leaf), leaf_size)
    # A leaf's entry in "right_children" is its row in "leaf_weights".
    leaf_rows = np.where(is_leaf, json_tree["right_children"], 0)
    return _to_floats(json_tree["leaf_weights"]).reshape(-1, leaf_size)[leaf_rows]


def _parse_category_sets(json_trees: list[_JsonObject], n_nodes: Int64Array) -> CategorySets:
    set_nodes, n_sets = _concatenate_lists(json_trees, "categories_nodes")
    set_starts, _ = _concatenate_lists(json_trees, "categories_segments")
    set_lengths, _ = _concatenate_lists(json_trees, "categories_sizes")
    codes, n_codes = _concatenate_lists(json_trees, "categories")
    set_trees, _ = enumerate_segments(n_sets)
    require(
        len(set_nodes) == len(set_starts) == len(set_lengths), "its category sets are truncated"
    )
    require(
        ((set_nodes >= 0) & (set_nodes < n_nodes[set_trees])).all(),
        "a category set's node index is out of range",
    )
    set_indices, _, code_indices = locate_set_entries(set_trees, set_starts, set_lengths, n_codes)
    return CategorySets(
        nodes=compute_segment_starts(n_nodes)[set_trees] + set_nodes,
        codes=codes[code_indices],
        set_indices=set_indices,
    )
