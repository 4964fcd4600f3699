"""The implementation of `Model.to_lightgbm`: a writer of LightGBM's text format.

LightGBM has no base score, and exactly one single-output tree per output and round. So the base
score is added to the first round's leaves, and a tree with several outputs is written once for
each. lightgbm_reader.py describes the format.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from itertools import chain
from typing import Any

import numpy as np

from boostcore._data.feature_schema.feature_info import FeatureInfo
from boostcore._io.converters.decoded_nodes import (
    DecodedLeaf,
    DecodedSplit,
    DecodedTree,
    check_exportable,
    decode_trees,
)
from boostcore._io.converters.lightgbm_format import CATEGORICAL_SPLIT, DEFAULT_LEFT, NAN_IS_MISSING
from boostcore._io.converters.lightgbm_linear import expand_linear_tree, format_linear_fields
from boostcore._model.tree_model import TreeModel

_MAX_CATEGORY_CODE = 2**20  # a bitset has one bit for every code up to its largest
_INTERVAL_PATTERN = re.compile(r"[\[(][^,]+, [^,]+[\])]")  # the text of a pandas Interval
# LightGBM reads any input below 1e-35 in magnitude as 0. A threshold in this range would therefore
# change meaning; a still smaller one only separates 0 from its neighbours.
_MIN_UNSUPPORTED_THRESHOLD, _MAX_UNSUPPORTED_THRESHOLD = 1e-300, 1e-35
_MAX_GAIN = 1e38  # LightGBM stores gains as float32
_SCALED_ROOT_COUNT = 1e9  # for covers that are not int32 values


def format_lightgbm_model(model: TreeModel) -> str:
    """Return the model file's text. Raise ValueError if LightGBM cannot represent the model."""
    model._require_exportable("LightGBM")
    _check_term_features(model)
    objective_line, outputs, value_scale = _choose_objective(model)
    tree_texts: list[str] = []
    for round_index, round_trees in enumerate(_iter_rounds(model, outputs)):
        for output, tree in zip(outputs, round_trees, strict=True):
            base = model.base[output] if round_index == 0 else 0
            text = _format_tree(tree, output, value_scale, base)
            tree_texts.append(f"Tree={len(tree_texts)}\n{text}\n\n")
    features = model.schema.features
    category_lists = [
        categories for categories in map(_get_pandas_categories, features) if categories is not None
    ]
    return (
        "tree\n"
        "version=v4\n"
        f"num_class={len(outputs)}\n"
        f"num_tree_per_iteration={len(outputs)}\n"
        "label_index=0\n"
        f"max_feature_idx={len(features) - 1}\n"
        f"{objective_line}"
        f"feature_names={' '.join(_format_feature_names(model))}\n"
        f"feature_infos={' '.join(map(_format_feature_info, features))}\n"
        f"tree_sizes={' '.join(str(len(text)) for text in tree_texts)}\n\n"
        f"{''.join(tree_texts)}"
        "end of trees\n\n"
        f"pandas_categorical:{json.dumps(category_lists)}\n"
    )


def _check_term_features(model: TreeModel) -> None:
    """Raise ValueError if LightGBM would get other values of a linear term's feature."""
    if (linear_terms := model.trees.linear_terms) is None:
        return
    for index in np.unique(linear_terms.terms["feature"]).tolist():
        feature = model.schema.features[index]
        if feature.categories is None and feature.numeric_categories is not None:
            raise ValueError(
                f"LightGBM reads the codes of the categorical column {feature.name!r}, but the "
                "linear leaves read its values. Train on a numeric dtype to export."
            )


def _choose_objective(model: TreeModel) -> tuple[str, list[int], float]:
    """Return the header's objective line, the outputs to write, and the leaf values' factor."""
    outputs, link = list(range(len(model.base))), model.link.removeprefix("half_")
    value_scale = (2 if link != model.link else 1) / model._get_divisor(range(len(model.trees)))
    if link == "shares":  # for two classes, LightGBM predicts only the second probability
        outputs, link = outputs[1:] if len(outputs) == 2 else outputs, "identity"
    elif link == "identity" and model.classes is not None:
        link = "hinge"  # only for the error message
    if len(outputs) == 1:
        objectives = {
            "identity": "regression",
            "sorted": "regression",
            "log": "poisson",
            "logit": "cross_entropy" if model.classes is None else "binary sigmoid:1",
        }
    else:
        objectives = {"identity": "custom", "softmax": f"multiclass num_class:{len(outputs)}"}
    if link not in objectives:
        raise ValueError(
            f"LightGBM has no objective for {len(outputs)} output(s) under the {link!r} link."
        )
    # Without an objective line, LightGBM predicts raw scores.
    objective_line = "" if objectives[link] == "custom" else f"objective={objectives[link]}\n"
    return objective_line, outputs, value_scale


def _iter_rounds(model: TreeModel, outputs: list[int]) -> Iterator[list[DecodedTree]]:
    """Yield one tree per output for each round, padding with zero-valued trees where necessary."""
    trees_by_output: dict[int, list[DecodedTree]] = {output: [] for output in outputs}
    for source_tree in chain.from_iterable(map(expand_linear_tree, decode_trees(model))):
        tree: DecodedTree = [
            _convert_split(node, model.schema.features[node.feature])
            if isinstance(node, DecodedSplit)
            else node
            for node in source_tree
        ]
        tree_outputs = {
            leaf.first_output + i
            for leaf in tree
            if isinstance(leaf, DecodedLeaf)
            for i in range(len(leaf.values))
        }
        for output in tree_outputs & trees_by_output.keys():
            trees_by_output[output].append(tree)
    zero_tree: DecodedTree = [DecodedLeaf(first_output=0, values=[], cover=1)]
    for round_index in range(max(1, *map(len, trees_by_output.values()))):
        yield [
            trees[round_index] if round_index < len(trees) else zero_tree
            for trees in trees_by_output.values()
        ]


def _get_pandas_categories(feature: FeatureInfo) -> tuple[Any, ...] | None:
    """Return the categories of a column that LightGBM will get as a pandas categorical.

    LightGBM replaces such a column's values by their indices in this list. For other columns,
    including plain numbers that the model treats as categories, return None.
    """
    categories = feature.categories
    if categories is None:
        return feature.numeric_categories
    is_plain_numeric = (
        feature.is_categorical
        and feature.numeric_categories is None
        and len(categories) > 0
        and not isinstance(categories[-1], str)  # text categories are sorted last
    )
    return None if is_plain_numeric else categories


def _convert_split(split: DecodedSplit, feature: FeatureInfo) -> DecodedSplit:
    """Return an equivalent split on the values that LightGBM will see for the feature."""
    check_exportable(feature, "LightGBM")
    categories: tuple[Any, ...] | None = feature.categories
    if categories and all(_INTERVAL_PATTERN.fullmatch(str(category)) for category in categories):
        raise ValueError(f"LightGBM cannot match the intervals of column {feature.name!r}.")
    if _MIN_UNSUPPORTED_THRESHOLD < abs(split.threshold) < _MAX_UNSUPPORTED_THRESHOLD:
        raise ValueError(f"LightGBM would read the tiny values of column {feature.name!r} as 0.")
    if split.left_categories is None:
        if categories is None and feature.numeric_categories is not None:
            # The model splits the categories' values, but LightGBM gets their indices.
            n_left = int(np.searchsorted(feature.numeric_categories, split.threshold, "right"))
            return replace(split, threshold=n_left - 0.5)
        return split
    left_categories = split.left_categories
    if split.missing_left:
        # LightGBM always sends missing values and unknown codes right, so swap the children.
        if categories is None:
            raise ValueError(
                f"LightGBM cannot send missing values and unknown codes of column {feature.name!r} "
                "to different children."
            )
        left_categories = _compute_complement(left_categories, len(categories))
        split = replace(split, left=split.right, right=split.left, left_categories=left_categories)
    if categories is None or _get_pandas_categories(feature) is not None:
        return split
    # LightGBM uses the values of a plain numeric column as the codes.
    if not all(0 <= category < _MAX_CATEGORY_CODE and category % 1 == 0 for category in categories):
        raise ValueError(
            f"LightGBM accepts only integers from 0 to {_MAX_CATEGORY_CODE:,} as the categories of "
            f"column {feature.name!r}. Give the column a categorical dtype, and train again."
        )
    return replace(split, left_categories=tuple(int(categories[i]) for i in left_categories))


# Large category sets often repeat, so the next two functions are cached.
@lru_cache(1024)
def _compute_complement(indices: tuple[int, ...], n_categories: int) -> tuple[int, ...]:
    return tuple(sorted(set(range(n_categories)).difference(indices)))


@lru_cache(1024)
def _pack_bitset(codes: tuple[int, ...]) -> tuple[int, ...]:
    """Return the uint32 words of a bitset in which the bits `codes` are set."""
    bits = np.zeros(max(codes, default=0) // 32 * 32 + 32, bool)
    bits[list(codes)] = True
    return tuple(np.packbits(bits, bitorder="little").view(np.uint32).tolist())


def _format_tree(tree: DecodedTree, output: int, value_scale: float, base: float) -> str:
    """Return a tree's section. Each leaf gets `(its value for output + base) * value_scale`."""
    splits = {index: node for index, node in enumerate(tree) if isinstance(node, DecodedSplit)}
    leaves = {index: node for index, node in enumerate(tree) if isinstance(node, DecodedLeaf)}
    # LightGBM numbers splits and leaves separately, and refers to leaf i as ~i.
    child_ids = {node_index: i for i, node_index in enumerate(splits)}
    child_ids |= {node_index: ~i for i, node_index in enumerate(leaves)}
    thresholds: list[float] = []
    decision_types: list[int] = []
    bitset_words: list[int] = []
    bitset_boundaries = [0]
    for split in splits.values():
        if split.left_categories is None:
            thresholds.append(split.threshold)
            decision_types.append(NAN_IS_MISSING | (DEFAULT_LEFT if split.missing_left else 0))
        else:
            thresholds.append(len(bitset_boundaries) - 1)  # the index of its bitset
            decision_types.append(NAN_IS_MISSING | CATEGORICAL_SPLIT)
            bitset_words += _pack_bitset(split.left_categories)
            bitset_boundaries.append(len(bitset_words))
    # LightGBM's SHAP values use int32 row counts as covers, so other covers are rescaled.
    root_cover = tree[0].cover
    are_int32 = all(node.cover % 1 == 0 for node in tree) and root_cover < 2**31
    cover_per_count = 1 if are_int32 else (root_cover or 1) / _SCALED_ROOT_COUNT
    bitset_fields = {"cat_boundaries": bitset_boundaries, "cat_threshold": bitset_words}
    leaf_values = [(leaf.get_value(output) + base) * value_scale for leaf in leaves.values()]
    fields: dict[str, list[Any]] = {
        "num_leaves": [len(leaves)],
        "num_cat": [len(bitset_boundaries) - 1],
        "split_feature": [split.feature for split in splits.values()],
        "split_gain": [min(split.gain, _MAX_GAIN) for split in splits.values()],
        "threshold": thresholds,
        "decision_type": decision_types,
        "left_child": [child_ids[split.left] for split in splits.values()],
        "right_child": [child_ids[split.right] for split in splits.values()],
        "leaf_value": leaf_values,
        "leaf_weight": [leaf.cover for leaf in leaves.values()],
        "leaf_count": [round(leaf.cover / cover_per_count) for leaf in leaves.values()],
        "internal_value": [0] * len(splits),
        "internal_weight": [split.cover for split in splits.values()],
        "internal_count": [round(split.cover / cover_per_count) for split in splits.values()],
        **(bitset_fields if bitset_words else {}),
        **format_linear_fields(list(leaves.values()), leaf_values, value_scale),
        "shrinkage": [1],
    }
    return "".join(f"{key}={' '.join(map(repr, values))}\n" for key, values in fields.items())


def _format_feature_names(model: TreeModel) -> list[str]:
    """Return distinct names without the characters that LightGBM forbids. It matches by index."""
    features = model.schema.features
    names = [re.sub(r'[\s\x00-\x1f",:=\[\]{}]', "_", str(feature.name)) for feature in features]
    if model.schema.has_names and all(names) and len(set(names)) == len(names):
        return names
    return [f"Column_{index}" for index in range(len(names))]


def _format_feature_info(feature: FeatureInfo) -> str:
    """Return the range of the feature's values, by which a reader finds the categorical columns."""
    n_codes = len(_get_pandas_categories(feature) or ())
    if n_codes and feature.is_categorical:
        return ":".join(map(str, range(-1, n_codes)))
    return f"[0:{n_codes - 1}]" if n_codes else "[-1e308:1e308]"
