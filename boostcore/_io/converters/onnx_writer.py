"""The implementation of `Model.to_onnx`.

The graph has three stages: encode the inputs as one float64 matrix, compute raw scores with a
TreeEnsembleRegressor operator, and apply the inverse link. An ONNX value is referred to by its
name, so the functions here pass strings between the stages.
"""

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from boostcore._data.binning.binned_matrix import BinEdges
from boostcore._data.feature_schema.feature_info import FeatureInfo
from boostcore._io.converters.category_thresholds import RankTable, convert_to_rank_splits
from boostcore._io.converters.decoded_nodes import (
    DecodedLeaf,
    DecodedSplit,
    DecodedTree,
    check_exportable,
    decode_trees,
)
from boostcore._model.kernels.ensemble_view import find_used_features
from boostcore._model.tree_model import TreeModel

_ML_DOMAIN = "ai.onnx.ml"
_OPSET_VERSIONS = {"": 17, _ML_DOMAIN: 3}
_IR_VERSION = 8
_NO_CATEGORY = 0.5  # equal to no category code


class _GraphOutput(NamedTuple):
    value: str
    element_type: int  # a TensorProto constant
    shape: list[int | None]  # None is the row count


class _OnnxTreeNode(NamedTuple):
    """One entry of the "nodes_*" attributes of TreeEnsembleRegressor."""

    node_id: int
    mode: str
    feature: int = 0
    value: float = 0.0
    true_node_id: int = 0
    false_node_id: int = 0
    missing_is_true: bool = False


class _GraphBuilder:
    """Collects the operators of a graph, and generates names for their results."""

    def __init__(self, input_names: list[str]) -> None:
        self.nodes: list[Any] = []
        # With more leading underscores than any input has, a generated name cannot collide.
        self._prefix = "_" * (1 + max(len(name) - len(name.lstrip("_")) for name in input_names))

    def add_node(self, operator: str, *inputs: Any, domain: str = "", **attributes: Any) -> str:
        """Append an operator, and return its result. Inputs that are not names become constants."""
        input_names = [
            value if isinstance(value, str) else self.add_constant(value) for value in inputs
        ]
        result = f"{self._prefix}{len(self.nodes)}"
        node = helper.make_node(operator, input_names, [result], domain=domain, **attributes)
        self.nodes.append(node)
        return result

    def add_constant(self, values: Any) -> str:
        return self.add_node("Constant", value=_make_tensor(values))

    def cast_to_double(self, value: str) -> str:
        return self.add_node("Cast", value, to=TensorProto.DOUBLE)


def build_onnx_model(model: TreeModel, dtype: Any) -> Any:
    """Return an `onnx.ModelProto`. Raise ValueError if ONNX cannot represent the model."""
    model._require_exportable("ONNX")
    if model.trees.linear_terms is not None:
        raise ValueError(
            "ONNX's tree operators have only constant leaves, but this model has linear leaves. "
            "Use to_lightgbm, or train with linear_leaves=False."
        )
    used_features = find_used_features(model.trees.nodes, len(model.schema.features))
    if dtype is None:
        used_edges = (model.trees.bin_edges[feature] for feature in used_features)
        dtype = np.float64 if any(map(_needs_float64, used_edges)) else np.float32
    dtype = np.dtype(dtype)
    if dtype not in (np.float32, np.float64):
        raise ValueError(f"dtype must be float32 or float64, not {dtype}.")
    graph, inputs, matrix = _create_inputs(model, dtype)
    for feature in used_features:
        check_exportable(model.schema.features[feature], "ONNX")
    scores = _add_raw_scores(graph, model, matrix)
    add_outputs = _add_regression_outputs if model.classes is None else _add_classification_outputs
    outputs = []
    for name, output in add_outputs(graph, model, scores).items():
        graph.nodes.append(helper.make_node("Identity", [output.value], [name]))
        outputs.append(helper.make_tensor_value_info(name, output.element_type, output.shape))
    return helper.make_model(
        helper.make_graph(graph.nodes, "boostcore", inputs, outputs),
        producer_name="boostcore",
        ir_version=_IR_VERSION,
        opset_imports=[helper.make_opsetid(*opset) for opset in _OPSET_VERSIONS.items()],
    )


def _needs_float64(edges: BinEdges) -> bool:
    """Return whether some bin between two of the edges contains no float32 value."""
    if edges is None:
        return False
    with np.errstate(over="ignore", under="ignore"):
        nearest = edges.astype(np.float32)
        floors = np.where(nearest > edges, np.nextafter(nearest, np.float32(-np.inf)), nearest)
    return bool((floors[1:] == floors[:-1]).any())


def _make_tensor(values: Any) -> Any:
    return numpy_helper.from_array(np.asarray(values))


def _has_text(feature: FeatureInfo) -> bool:
    return any(isinstance(category, str) for category in feature.categories or ())


def _create_inputs(model: TreeModel, dtype: np.dtype[Any]) -> tuple[_GraphBuilder, list[Any], str]:
    """Return a new graph, the declarations of its inputs, and the matrix of encoded features."""
    features, number_type = model.schema.features, helper.np_dtype_to_tensor_dtype(dtype)
    if any(map(_has_text, features)):  # a tensor has one type, so each column is its own input
        columns = [str(feature.name) for feature in features]
        are_distinct = len({*columns, "prediction", "probabilities"}) == len(columns) + 2
        if not (all(columns) and are_distinct):
            columns = [f"column_{index}" for index in range(len(columns))]
        graph = _GraphBuilder(columns)
        inputs = [
            helper.make_tensor_value_info(
                column, TensorProto.STRING if _has_text(feature) else number_type, [None, 1]
            )
            for column, feature in zip(columns, features, strict=True)
        ]
    else:
        graph = _GraphBuilder(["X"])
        inputs = [helper.make_tensor_value_info("X", number_type, [None, len(features)])]
        if all(feature.categories is None and not feature.is_category_code for feature in features):
            return graph, inputs, graph.cast_to_double("X")
        columns = [graph.add_node("Gather", "X", [index], axis=1) for index in range(len(features))]
    encoded_columns = [
        _encode_column(graph, column, feature)
        for column, feature in zip(columns, features, strict=True)
    ]
    return graph, inputs, graph.add_node("Concat", *encoded_columns, axis=1)


def _encode_column(graph: _GraphBuilder, column: str, feature: FeatureInfo) -> str:
    """Return a float64 column of numbers, or of category indices with NaN for unknown values."""
    categories, has_text = feature.categories, _has_text(feature)
    if not has_text:
        column = graph.cast_to_double(column)
    if categories is None:
        return graph.add_node("Floor", column) if feature.is_category_code else column
    keys: list[Any]
    if has_text:
        keys_attribute, keys = "keys_strings", list(map(str, categories))
    else:  # in this opset, LabelEncoder has no float64 keys
        keys_attribute, keys = "keys_floats", np.array(categories, np.float32).tolist()
        column = graph.add_node("Cast", column, to=TensorProto.FLOAT)
    if len(set(keys)) < len(keys):
        raise ValueError(f"ONNX cannot distinguish the categories of column {feature.name!r}.")
    if not categories:  # every value is unknown
        return graph.add_node("Add", graph.cast_to_double(column), np.nan)
    indices = graph.add_node(
        "LabelEncoder",
        column,
        domain=_ML_DOMAIN,
        values_floats=np.arange(len(categories), dtype=np.float32),
        default_float=np.nan,
        **{keys_attribute: keys},
    )
    return graph.cast_to_double(indices)


def _add_raw_scores(graph: _GraphBuilder, model: TreeModel, matrix: str) -> str:
    """Return the raw scores, of shape (n_rows, n_outputs), doubled for a "half_" link."""
    zero_tree: DecodedTree = [DecodedLeaf(first_output=0, values=[0.0], cover=1)]
    trees = list(decode_trees(model)) or [zero_tree]  # the operator requires a tree
    trees, rank_tables = convert_to_rank_splits(trees, model.schema.features)
    if rank_tables:
        rank_columns = [_add_rank_column(graph, matrix, table) for table in rank_tables]
        matrix = graph.add_node("Concat", matrix, *rank_columns, axis=1)
    attributes = _build_tree_attributes(trees)
    leaf_values = np.array(attributes.pop("target_weights"))
    thresholds = np.array(attributes.pop("nodes_values"), np.float64)
    # The operator returns float32. To keep its range and precision, leaf values are divided by a
    # power of two that brings them near 1, and the base score is added afterwards.
    value_scale = 2.0 ** np.frexp(abs(leaf_values).max())[1]
    scaled_sums = graph.add_node(
        "TreeEnsembleRegressor",
        matrix,
        domain=_ML_DOMAIN,
        n_targets=len(model.base),
        target_weights_as_tensor=_make_tensor(leaf_values / value_scale),
        nodes_values_as_tensor=_make_tensor(thresholds),
        **attributes,
    )
    sums = graph.add_node("Mul", graph.cast_to_double(scaled_sums), value_scale)
    scores = graph.add_node("Add", sums, np.array(model.base))
    link_factor = 2 if model.link.startswith("half_") else 1
    return graph.add_node("Mul", scores, link_factor / model._get_divisor(range(len(model.trees))))


def _add_rank_column(graph: _GraphBuilder, matrix: str, table: RankTable) -> str:
    """Return the column of each row's rank in `table`."""
    missing_index = len(table.ranks) - 1.0
    indices = graph.add_node("Gather", matrix, [table.feature], axis=1)
    indices = graph.add_node("Where", graph.add_node("IsNaN", indices), missing_index, indices)
    indices = graph.add_node("Clip", indices, 0.0, missing_index)
    indices = graph.add_node("Cast", indices, to=TensorProto.INT64)
    return graph.add_node("Gather", table.ranks, indices)


def _build_tree_attributes(trees: list[DecodedTree]) -> dict[str, Any]:
    """Return the parallel lists by which TreeEnsembleRegressor describes nodes and leaf values."""
    attributes: dict[str, list[Any]] = defaultdict(list)
    for tree_id, tree in enumerate(trees):
        next_free_id = len(tree)
        for node_id, node in enumerate(tree):
            if isinstance(node, DecodedLeaf):
                onnx_nodes = [_OnnxTreeNode(node_id, "LEAF")]
                for output, value in enumerate(node.values, node.first_output):
                    attributes["target_treeids"].append(tree_id)
                    attributes["target_nodeids"].append(node_id)
                    attributes["target_ids"].append(output)
                    attributes["target_weights"].append(value)
            else:
                onnx_nodes = _expand_split(node, node_id, next_free_id)
                next_free_id += len(onnx_nodes) - 1
            for onnx_node in onnx_nodes:
                attributes["nodes_treeids"].append(tree_id)
                attributes["nodes_nodeids"].append(onnx_node.node_id)
                attributes["nodes_modes"].append(onnx_node.mode)
                attributes["nodes_featureids"].append(onnx_node.feature)
                attributes["nodes_values"].append(onnx_node.value)
                attributes["nodes_truenodeids"].append(onnx_node.true_node_id)
                attributes["nodes_falsenodeids"].append(onnx_node.false_node_id)
                attributes["nodes_missing_value_tracks_true"].append(int(onnx_node.missing_is_true))
    return attributes


def _expand_split(split: DecodedSplit, node_id: int, next_free_id: int) -> list[_OnnxTreeNode]:
    """Return one threshold node, or a chain of one equality test per left category.

    Each test leads to the left child if true, and else to the next test or to the right child.
    """
    values: tuple[float, ...]
    if split.left_categories is None:
        mode, values = "BRANCH_LEQ", (split.threshold,)
    else:
        mode, values = "BRANCH_EQ", split.left_categories or (_NO_CATEGORY,)
    chain = [node_id, *range(next_free_id, next_free_id + len(values) - 1), split.right]
    return [
        _OnnxTreeNode(
            chain[i], mode, split.feature, value, split.left, chain[i + 1], split.missing_left
        )
        for i, value in enumerate(values)
    ]


def _add_regression_outputs(
    graph: _GraphBuilder, model: TreeModel, scores: str
) -> dict[str, _GraphOutput]:
    n_outputs, values = len(model.base), scores
    match model.link:
        case "sorted":
            values, k = f"{scores}_sorted", graph.add_constant([n_outputs])
            # TopK has a second result, the indices, so it cannot use `add_node`.
            graph.nodes.append(
                helper.make_node("TopK", [scores, k], [values, f"{values}_at"], largest=0)
            )
        case "log":
            values = graph.add_node("Exp", scores)
        case "logit":
            inverse_odds = graph.add_node("Exp", graph.add_node("Neg", scores))
            values = graph.add_node("Reciprocal", graph.add_node("Add", inverse_odds, 1.0))
    if n_outputs == 1:
        values = graph.add_node("Squeeze", values, [1])
    shape: list[int | None] = [None] if n_outputs == 1 else [None, n_outputs]
    return {"prediction": _GraphOutput(values, TensorProto.DOUBLE, shape)}


def _add_classification_outputs(
    graph: _GraphBuilder, model: TreeModel, scores: str
) -> dict[str, _GraphOutput]:
    labels = np.array(np.asarray(model.classes).tolist())  # infers a dtype for object labels
    if labels.dtype.kind not in "biuf":
        labels = labels.astype(str).astype(object)
    if len(model.base) < len(labels):  # one score for two classes: the first class gets 0
        scores = graph.add_node("Concat", graph.add_node("Mul", scores, 0.0), scores, axis=1)
    class_indices = graph.add_node("ArgMax", scores, axis=1, keepdims=0)
    predictions = graph.add_node("Gather", labels, class_indices)
    outputs = {"prediction": _GraphOutput(predictions, _make_tensor(labels).data_type, [None])}
    if model.link != "identity":
        probabilities = (
            scores if model.link == "shares" else graph.add_node("Softmax", scores, axis=1)
        )
        outputs["probabilities"] = _GraphOutput(
            probabilities, TensorProto.DOUBLE, [None, len(labels)]
        )
    return outputs
