"""The implementation of `from_lightgbm`: a parser of LightGBM's text format.

The text has a header section, one section per tree, and a footer with the training parameters and
the categories of a pandas frame. A section consists of `key=value` lines, and a tree's values are
space-separated lists with one entry per split or per leaf.
"""

import json
import os
import re
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from boostcore._data.feature_schema.feature_info import FeatureInfo
from boostcore._data.feature_schema.schema import Schema
from boostcore._io.converters.lightgbm_format import (
    CATEGORICAL_SPLIT,
    DEFAULT_LEFT,
    NAN_IS_MISSING,
    ZERO_IS_MISSING,
)
from boostcore._io.converters.lightgbm_linear import LinearModels, add_linear_models
from boostcore._io.converters.tree_import import (
    CategorySets,
    ImportedTrees,
    Int64Array,
    compute_segment_starts,
    convert_trees,
    enumerate_segments,
    locate_set_entries,
)
from boostcore._io.model_validation import (
    UnsupportedModelError,
    check_model,
    require,
    wrap_parse_errors,
)
from boostcore._model.tree_model import ModelFields, TreeModel

type _Section = dict[str, str]
type _Categories = tuple[Any, ...]

_LINKS_BY_OBJECTIVE = {
    **dict.fromkeys(["regression", "regression_l1", "huber", "fair", "quantile"], "identity"),
    **dict.fromkeys(["mape", "lambdarank", "rank_xendcg", "custom"], "identity"),
    **dict.fromkeys(["poisson", "gamma", "tweedie"], "log"),
    **dict.fromkeys(["binary", "cross_entropy"], "logit"),
    "multiclass": "softmax",
}
_LINEAR_KEYS = ("leaf_const", "num_features", "leaf_features", "leaf_coeff")


def read_lightgbm(source: Any, reference_frame: Any) -> ModelFields:
    """Return the validated model. `reference_frame` is the argument `like` of `from_lightgbm`."""
    labels = getattr(source, "classes_", None)
    if isinstance(source, str | os.PathLike):
        source_name, text = str(source), Path(source).read_text("utf-8-sig", "replace")
    elif hasattr(booster := getattr(source, "booster_", source), "model_to_string"):
        source_name, text = "The booster", booster.model_to_string()
    else:
        raise TypeError(
            f"from_lightgbm takes a fitted estimator, a booster or a path, not {type(source)}."
        )
    with wrap_parse_errors(f"{source_name} is corrupt, truncated or not a LightGBM model"):
        fields = _parse_model(text, hasattr(source, "booster_"), labels, reference_frame)
        check_model(TreeModel(**fields))
    return fields


def _parse_model(text: str, is_estimator: bool, labels: Any, reference_frame: Any) -> ModelFields:
    body, end_marker, footer = text.partition("\nend of trees")
    require(text.startswith("tree\n") and end_marker, "it lacks the line 'tree' or 'end of trees'")
    require(
        ("\nparameters:" in footer) == ("\nend of parameters" in footer),
        "its list of parameters is incomplete",
    )
    header, *sections = map(_parse_section, body.split("\nTree="))
    if header["version"] not in ("v2", "v3", "v4"):
        raise UnsupportedModelError(
            f"LightGBM's model version {header['version']} is not supported."
        )
    if "tree_sizes" in header:
        require(len(header["tree_sizes"].split()) == len(sections), "some trees are missing")
    objective, *options = header.get("objective", "custom").split()
    if objective not in _LINKS_BY_OBJECTIVE or "sqrt" in options:
        setting = "reg_sqrt" if "sqrt" in options else f"objective {objective!r}"
        raise UnsupportedModelError(f"LightGBM's {setting} is not supported.")
    # LightGBM multiplies raw scores by `sigmoid` before the inverse link; here it scales leaves.
    value_scale = float(dict(option.split(":") for option in options).get("sigmoid", 1))
    n_outputs = int(header["num_tree_per_iteration"])
    if not sections:
        raise UnsupportedModelError("The model has no trees.")
    require(0 < n_outputs <= len(sections), "it has no complete round")
    trees, decision_types = _parse_trees(sections, n_outputs, value_scale)
    schema = _build_schema(header, footer, trees.feature, decision_types, reference_frame)
    if trees.linear_terms is not None:
        for index in np.unique(trees.linear_terms.terms["feature"]).tolist():
            if schema.features[index].missing_value is not None:
                raise UnsupportedModelError(
                    "LightGBM's linear_tree=True with zero_as_missing=True is not supported."
                )
    classes = _resolve_classes(objective, n_outputs, is_estimator, labels)
    return ModelFields(
        schema=schema,
        # LightGBM truncates toward zero, so values in (-1, 1) have code 0.
        trees=convert_trees(trees, schema.features, code_zero_lower_edge=-1),
        trees_per_round=n_outputs,
        base=(0.0,) * n_outputs,  # the first round's leaves include it
        link=_LINKS_BY_OBJECTIVE[objective],
        classes=classes,
        combining="mean" if "average_output" in header else "sum",
    )


def _parse_section(text: str) -> _Section:
    return {key: value for key, _, value in (line.partition("=") for line in text.split("\n"))}


def _resolve_classes(
    objective: str, n_outputs: int, is_estimator: bool, labels: Any
) -> NDArray[Any] | None:
    """Return the class labels. `labels` are those of an LGBMClassifier, and else None."""
    is_classification = objective in ("binary", "multiclass")
    if labels is None:
        # An LGBMRegressor with the binary objective predicts the probability, not a label.
        is_binary_regressor = is_estimator and objective == "binary"
        has_classes = is_classification and not is_binary_regressor
        return np.arange(max(n_outputs, 2)) if has_classes else None
    if not is_classification:
        raise UnsupportedModelError(
            f"A classifier with the objective {objective!r} is not supported. Pass its booster_."
        )
    if len(labels) == 1:
        raise UnsupportedModelError("The classifier was trained on only one class; two are needed.")
    return np.array(labels)


def _build_schema(
    header: _Section,
    footer: str,
    node_features: Int64Array,
    decision_types: Int64Array,
    reference_frame: Any,
) -> Schema:
    names = header["feature_names"].split(" ")
    has_names = names != [f"Column_{index}" for index in range(len(names))]
    features = list(map(FeatureInfo, names if has_names else range(len(names))))
    categories = _assign_categories(footer, header["feature_infos"].split(" "), reference_frame)
    is_categorical_split = decision_types & CATEGORICAL_SPLIT > 0
    for index in {*categories, *np.unique(node_features[is_categorical_split]).tolist()}:
        features[index] = features[index]._replace(
            categories=categories.get(index), is_category_code=True
        )
    is_zero_missing = (decision_types & ZERO_IS_MISSING > 0) & ~is_categorical_split
    for index in np.unique(node_features[is_zero_missing]).tolist():
        features[index] = features[index]._replace(missing_value=0.0)
    return Schema(tuple(features), has_names)


def _parse_lists(
    sections: list[_Section], key: str, dtype: type = np.int64
) -> tuple[NDArray[Any], Int64Array]:
    """Return the concatenation of all trees' lists under `key`, and the length of each list."""
    texts = [section.get(key, "").strip() for section in sections]
    lengths = np.array([text.count(" ") + 1 if text else 0 for text in texts])
    # The leading zero prevents NumPy's warning about empty input.
    return np.loadtxt([" ".join(["0", *texts])], dtype, comments=None, ndmin=1)[1:], lengths


def _parse_trees(
    sections: list[_Section], n_outputs: int, value_scale: float
) -> tuple[ImportedTrees, Int64Array]:
    """Return the trees, each with its splits before its leaves, and each node's decision_type."""
    leaf_values, n_leaves = _parse_lists(sections, "leaf_value", float)
    require(
        n_leaves.tolist() == [int(section["num_leaves"]) for section in sections],
        "a tree's leaf_value does not match its num_leaves",
    )
    n_nodes = 2 * n_leaves - 1
    node_trees, node_indices = enumerate_segments(n_nodes)
    n_tree_splits = n_leaves[node_trees] - 1
    is_split = node_indices < n_tree_splits

    def parse_node_field(
        key: str, dtype: type = np.int64, *, is_leaf_field: bool = False
    ) -> NDArray[Any]:
        """Return a field of the splits or of the leaves for all nodes, with 0 for the others."""
        values, lengths = _parse_lists(sections, key, dtype)
        has_field = ~is_split if is_leaf_field else is_split
        is_complete = lengths == (n_leaves if is_leaf_field else n_leaves - 1)
        # Some versions write no row counts for a single-leaf tree. Omitted counts become 1.
        is_omitted_count = (lengths == 0) & key.endswith("count")
        require((is_complete | is_omitted_count).all(), f"its {key} has the wrong length")
        field: NDArray[Any] = np.zeros(len(node_trees), dtype)
        field[has_field & ~is_complete[node_trees]] = 1
        field[has_field & is_complete[node_trees]] = values
        return field

    left, right = parse_node_field("left_child"), parse_node_field("right_child")
    decision_types = parse_node_field("decision_type")
    thresholds = parse_node_field("threshold", float)
    is_categorical = decision_types & CATEGORICAL_SPLIT > 0
    # A split without a missing type reads NaN as 0. A categorical split always sends NaN right.
    has_missing_type = decision_types & (ZERO_IS_MISSING | NAN_IS_MISSING) > 0
    missing_left = np.where(has_missing_type, decision_types & DEFAULT_LEFT > 0, thresholds >= 0)
    node_values = np.zeros((len(node_trees), 1))
    node_values[~is_split, 0] = leaf_values * value_scale
    trees = ImportedTrees(
        n_nodes=n_nodes,
        first_outputs=np.arange(len(sections)) % n_outputs,
        feature=parse_node_field("split_feature"),
        threshold=thresholds,
        missing_left=missing_left & ~is_categorical,
        # LightGBM writes a child that is leaf i as ~i.
        left=np.where(is_split, np.where(left < 0, n_tree_splits + ~left, left), -1),
        right=np.where(right < 0, n_tree_splits + ~right, right),
        cover=parse_node_field("internal_count", float)
        + parse_node_field("leaf_count", float, is_leaf_field=True),
        gain=parse_node_field("split_gain", float),
        values=node_values,
        category_sets=_parse_category_sets(
            sections,
            np.flatnonzero(is_categorical),
            node_trees[is_categorical],
            thresholds[is_categorical].astype(np.int64),
        ),
    )
    if any(map(_is_linear, sections)):
        trees = add_linear_models(trees, _parse_linear_models(sections, n_leaves, value_scale))
    return trees, decision_types


def _is_linear(section: _Section) -> bool:
    return section.get("is_linear", "0") != "0"


def _parse_linear_models(
    sections: list[_Section], n_leaves: Int64Array, value_scale: float
) -> LinearModels:
    """Return the linear model of each leaf. That of a constant tree's leaf has no features."""
    linear_sections = [
        # LightGBM writes a further space after each leaf's features and coefficients.
        {key: " ".join(section[key].split()) for key in _LINEAR_KEYS}
        if _is_linear(section)
        else {"leaf_const": section["leaf_value"], "num_features": "0 " * leaf_count}
        for section, leaf_count in zip(sections, n_leaves.tolist(), strict=True)
    ]
    intercepts, n_intercepts = _parse_lists(linear_sections, "leaf_const", float)
    term_counts, n_counts = _parse_lists(linear_sections, "num_features")
    features, n_features = _parse_lists(linear_sections, "leaf_features")
    slopes, n_slopes = _parse_lists(linear_sections, "leaf_coeff", float)
    require(
        n_intercepts.tolist() == n_counts.tolist() == n_leaves.tolist()
        and ((term_counts >= 0) & (term_counts <= len(slopes))).all(),
        "its leaf_const or num_features is invalid",
    )
    n_tree_terms = np.add.reduceat(term_counts, compute_segment_starts(n_leaves))
    require(
        n_features.tolist() == n_slopes.tolist() == n_tree_terms.tolist(),
        "its leaf_features or leaf_coeff has the wrong length",
    )
    return LinearModels(intercepts * value_scale, term_counts, features, slopes * value_scale)


def _parse_category_sets(
    sections: list[_Section], nodes: Int64Array, node_trees: Int64Array, bitset_indices: Int64Array
) -> CategorySets:
    """Decode the bitsets of the categorical splits, whose thresholds are `bitset_indices`.

    Bitset i of a tree is `cat_threshold[cat_boundaries[i] : cat_boundaries[i + 1]]`.
    """
    boundaries, n_boundaries = _parse_lists(sections, "cat_boundaries")
    words, n_words = _parse_lists(sections, "cat_threshold", np.uint32)
    require(
        ((bitset_indices >= 0) & (bitset_indices < n_boundaries[node_trees] - 1)).all(),
        "a category set is missing",
    )
    boundary_indices = compute_segment_starts(n_boundaries)[node_trees] + bitset_indices
    starts, stops = boundaries[boundary_indices], boundaries[boundary_indices + 1]
    word_sets, indices_in_set, word_indices = locate_set_entries(
        node_trees, starts, stops - starts, n_words
    )
    bits = np.unpackbits(words[word_indices].view(np.uint8), bitorder="little")
    set_bits = np.flatnonzero(bits.view(bool))
    return CategorySets(
        nodes=nodes,
        codes=32 * indices_in_set[set_bits >> 5] + (set_bits & 31),
        set_indices=word_sets[set_bits >> 5],
    )


def _assign_categories(
    footer: str, feature_infos: list[str], reference_frame: Any
) -> dict[int, _Categories]:
    """Return the categories of each column that was a pandas categorical, by column index.

    The footer has their lists in column order, but not the columns' indices. Without a reference
    frame, those are inferred from `feature_infos`, which has for each column "[min:max]" (numeric,
    or ordered categories), "code:code:..." (unordered categories) or "none" (constant).
    """
    lists_match = re.search(r"^pandas_categorical:(.*)$", footer, re.MULTILINE)
    category_lists = list(map(tuple, (lists_match and json.loads(lists_match[1])) or []))
    if not category_lists:
        return {}
    n_columns = len(feature_infos)
    if reference_frame is not None:
        columns = [i for i, dtype in enumerate(reference_frame.dtypes) if dtype == "category"]
        if (len(columns), reference_frame.shape[1]) != (len(category_lists), n_columns):
            raise UnsupportedModelError(
                f"like must have {n_columns} columns, {len(category_lists)} of them categorical."
            )
        return dict(zip(columns, category_lists, strict=True))

    # First try the columns that LightGBM treated as categorical.
    if parameter := re.search(r"^\[categorical_feature: ([\d,]+)\]$", footer, re.MULTILINE):
        columns = sorted(map(int, parameter[1].split(",")))
    else:
        columns = [i for i, info in enumerate(feature_infos) if info[0] != "[" and info != "none"]
    min_categories = [_count_required_categories(info) for info in feature_infos]
    # Text categories on the wrong column raise an error at prediction, but numeric ones would give
    # wrong results. So do not guess if a numeric list could also belong to an ordered column.
    ordered_column_infos = {
        f"[0:{len(categories) - 1}]"
        for categories in category_lists
        if not any(isinstance(category, str) for category in categories)
    }
    if ordered_column_infos.isdisjoint(feature_infos) and len(columns) == len(category_lists):
        assignment = list(zip(columns, category_lists, strict=True))
        if all(min_categories[column] <= len(categories) for column, categories in assignment):
            return dict(assignment)

    # Otherwise the assignment is unique only if greedy matching from both ends gives the same one.
    forward = _match_greedily(range(n_columns), category_lists, min_categories)
    backward = _match_greedily(range(n_columns)[::-1], category_lists[::-1], min_categories)
    if forward != backward:
        raise UnsupportedModelError(
            "LightGBM did not record which columns were pandas categories, and several could "
            "have been. Pass some rows of the training frame as like=."
        )
    require(len(forward) == len(category_lists), "its pandas categories match none of its columns")
    return forward


def _count_required_categories(feature_info: str) -> float:
    """Return how many categories the column needs if its values are codes; inf if they are not."""
    if feature_info == "none":
        return 0
    values = list(map(float, feature_info.strip("[]").split(":")))
    if feature_info[0] == "[" and (values[0] < 0 or any(value % 1 for value in values)):
        return np.inf
    return max(values) + 1


def _match_greedily(
    columns: range, category_lists: list[_Categories], min_categories: list[float]
) -> dict[int, _Categories]:
    """Assign each list in turn to the next of `columns` whose codes it covers."""
    assignment: dict[int, _Categories] = {}
    for column in columns:
        if len(assignment) == len(category_lists):
            break
        categories = category_lists[len(assignment)]
        if min_categories[column] <= len(categories):
            assignment[column] = categories
    return assignment
