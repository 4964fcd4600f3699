"""Human-readable forms of a model: `Model.to_frame` and `Model.to_text`."""

from typing import Any

import numpy as np

from boostcore._data.feature_schema.feature_info import FeatureInfo
from boostcore._io.converters.decoded_nodes import (
    DecodedLeaf,
    DecodedSplit,
    DecodedTerm,
    decode_tree,
    decode_trees,
)
from boostcore._model.tree_model import TreeModel

_FRAME_COLUMNS = [
    "tree",
    "node",
    "depth",
    "feature",
    "threshold",
    "categories",
    "left",
    "right",
    "missing",
    "output",
    "value",
    "cover",
    "gain",
]
_MAX_DATETIME_SECONDS = 9e12  # about the range of datetime64 in microseconds


def describe_features(model: TreeModel) -> list[FeatureInfo]:
    """Return the tree features, with the categories of the derived ones as text."""
    features = list(model.tree_schema.features)
    for index, feature in enumerate(model.derived_features, len(model.schema.features)):
        if feature.operation == "combination":
            categories = feature.format_categories(model.schema)
            features[index] = features[index]._replace(categories=categories)
    return features


def get_left_categories(split: DecodedSplit, feature: FeatureInfo) -> tuple[Any, ...] | None:
    """Return the user's categories that go left, or None for a split on a number."""
    categories, left_indices = feature.categories, split.left_categories
    if categories is None:  # a numeric feature, or codes that an imported model does not name
        return left_indices
    if left_indices is None:  # ordered categories, split by a threshold on their index
        return tuple(category for i, category in enumerate(categories) if i <= split.threshold)
    return tuple(categories[index] for index in left_indices if index < len(categories))


def get_display_threshold(split: DecodedSplit, feature: FeatureInfo) -> np.datetime64 | str | float:
    """Return the threshold in the units of the user's column."""
    if feature.time_kind == "dates":
        seconds = split.threshold + feature.origin
        if abs(seconds) < _MAX_DATETIME_SECONDS:
            return np.datetime64(round(seconds * 1e6), "us")
    # Adding a large origin in floating point would round the threshold.
    return f"{feature.origin} + {split.threshold}" if feature.origin else split.threshold


def build_node_frame(model: TreeModel) -> Any:
    """Return a pandas DataFrame with one row per node."""
    import pandas as pd

    depths, features = iter(model.trees.compute_depths().tolist()), describe_features(model)
    rows = [
        {"tree": tree_index, "node": node_index, "depth": next(depths)}
        | _describe_node(features, node)
        for tree_index, tree in enumerate(decode_trees(model))
        for node_index, node in enumerate(tree)
    ]
    term_columns = [] if model.trees.linear_terms is None else ["terms"]
    frame = pd.DataFrame(rows, columns=_FRAME_COLUMNS + term_columns)
    # With dtype object, the leaves' missing entries do not turn integer names into floats.
    frame["feature"] = pd.Series([row.get("feature") for row in rows], dtype=object)
    return frame.astype(dict.fromkeys(["left", "right", "missing", "output"], "Int64"))


def _describe_node(features: list[FeatureInfo], node: DecodedSplit | DecodedLeaf) -> dict[str, Any]:
    if isinstance(node, DecodedLeaf):
        value = node.values[0] if len(node.values) == 1 else tuple(node.values)
        terms = tuple(_describe_term(features[term.feature], term) for term in node.terms)
        return {"output": node.first_output, "value": value, "cover": node.cover, "terms": terms}
    feature = features[node.feature]
    categories = get_left_categories(node, feature)
    return {
        "feature": feature.name,
        "threshold": node.threshold + feature.origin if categories is None else np.nan,
        "categories": categories,
        "left": node.left,
        "right": node.right,
        "missing": node.left if node.missing_left else node.right,
        "cover": node.cover,
        "gain": node.gain,
    }


def _describe_term(feature: FeatureInfo, term: DecodedTerm) -> dict[str, Any]:
    return {
        "feature": feature.name,
        "slope": term.slope,
        "center": term.center + feature.origin,
        "low": term.low + feature.origin,
        "high": term.high + feature.origin,
        "is_required": bool(term.is_required),
    }


def _format_term(feature: FeatureInfo, term: DecodedTerm) -> str:
    """Return a term with its sign, as it follows the leaf's value."""
    operand, n_digits = _format_name(feature), 6
    if feature.origin:
        operand += f" {'+' if feature.origin < 0 else '-'} {abs(feature.origin)}"
    if (term.low, term.high) != (-np.inf, np.inf):
        # Add the leading digits that the bounds share, as Unix timestamps do.
        center_to_width = abs(term.center) / (term.high - term.low or np.inf)
        n_digits += int(np.log10(np.clip(center_to_width, 1, 1e11)))
        operand = f"clip({operand}, {term.low:.{n_digits}g}, {term.high:.{n_digits}g})"
    return f"{_format_addend(term.slope)} * ({operand}{_format_addend(-term.center, n_digits)})"


def _format_addend(value: float, n_digits: int = 6) -> str:
    return f" {'-' if value < 0 else '+'} {abs(value):.{n_digits}g}"


def _format_name(feature: FeatureInfo) -> str:
    return repr(feature.name) if isinstance(feature.name, str) else f"column {feature.name!r}"


def format_tree(model: TreeModel, tree_index: int) -> str:
    """Return one tree as text: a line for each branch, indented by its depth."""
    tree, features, lines = decode_tree(model, tree_index), describe_features(model), []
    stack = [(0, -1, "all rows")]  # node index, indentation, and the condition that leads to it
    while stack:
        node_index, indentation, condition = stack.pop()
        node, line = tree[node_index], "  " * indentation + condition
        if isinstance(node, DecodedLeaf):
            values = ", ".join(f"{value:.6g}" for value in node.values)
            values += "".join(_format_term(features[term.feature], term) for term in node.terms)
            output = f" from output {node.first_output}" if len(model.base) > 1 else ""
            lines.append(f"{line}: {values}{output} (cover {node.cover:.6g})")
            continue
        if node_index > 0:
            lines.append(line)
        left_text, right_text = _format_conditions(node, features[node.feature])
        stack.append((node.right, indentation + 1, right_text))
        stack.append((node.left, indentation + 1, left_text))
    return "\n".join(lines)


def _format_conditions(split: DecodedSplit, feature: FeatureInfo) -> tuple[str, str]:
    """Return the conditions of the left and of the right child."""
    name = _format_name(feature)
    if (categories := get_left_categories(split, feature)) is not None:
        left, right = f"{name} in {list(categories)}", f"{name} not in {list(categories)}"
    else:
        threshold = get_display_threshold(split, feature)
        left, right = f"{name} <= {threshold}", f"{name} > {threshold}"
    return (f"{left} or missing", right) if split.missing_left else (left, f"{right} or missing")
