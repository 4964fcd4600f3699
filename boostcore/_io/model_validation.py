"""Validation of models and schemas that come from files.

The kernels do no bounds checking, so every size and index must be checked before they run.

Readers work inside `wrap_parse_errors`, and raise lowercase clauses such as "its header is
missing", in which "it" is the file or model. The wrapper completes them to a message that names it.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from boostcore._data.binning.binned_matrix import BinEdges, count_bins
from boostcore._data.feature_schema.feature_info import DEFAULT_FIELDS, FeatureInfo
from boostcore._data.inputs.datetimes import TIME_KINDS
from boostcore._data.limits import MAX_BINS, MAX_CATEGORIES, MAX_CLASSES, MAX_COLUMNS
from boostcore._io.node_validation import find_invalid_tree
from boostcore._model.output_transform import is_valid_link
from boostcore._model.tree_arrays import LEAF_DTYPE, VALUE_COLUMN
from boostcore._model.tree_model import TreeModel

# The exceptions that missing or wrongly typed content can cause in a reader.
_PARSE_ERRORS = (
    ValueError,
    TypeError,
    LookupError,
    AttributeError,
    ArithmeticError,
    EOFError,
    RuntimeError,
    SyntaxError,
)
# These limits keep later float64 arithmetic from overflowing.
_MAX_TREE_WEIGHT = 1e300
_MAX_NUMERIC_ORIGIN = 10**300
_MAX_LEAF_TERMS = 2**16 - 1  # a file stores the count as uint16


class UnsupportedModelError(ValueError):
    """Another library's model is valid, but boostcore cannot represent it."""


def require(condition: object, message: str) -> None:
    """Raise ValueError with `message` unless `condition` is true."""
    if not condition:
        raise ValueError(message)


@contextmanager
def wrap_parse_errors(message_prefix: str, *extra_errors: type[Exception]) -> Iterator[None]:
    """Convert any error that invalid content causes to ValueError("<message_prefix>: <cause>.").

    `UnsupportedModelError` passes through unchanged.
    """
    wrapped_errors: tuple[type[Exception], ...] = (*_PARSE_ERRORS, *extra_errors)
    try:
        with np.errstate(all="ignore"):
            yield
    except UnsupportedModelError:
        raise
    except wrapped_errors as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise ValueError(f"{message_prefix}: {cause}.") from None


def check_columns(features: Sequence[FeatureInfo], bin_edges: Sequence[BinEdges]) -> None:
    """Raise ValueError unless the features and their bin edges are valid and consistent."""
    require(0 < len(features) == len(bin_edges) <= MAX_COLUMNS, "its feature count is invalid")
    require(
        not any(isinstance(feature.name, dict) for feature in features), "a feature name is a dict"
    )
    for feature, edges in zip(features, bin_edges, strict=True):
        # Inputs can be very wide, so skip the common case of a numeric feature with defaults.
        is_default = edges is not None and feature[1:] == DEFAULT_FIELDS
        if not is_default and not _is_valid_feature(feature, edges):
            raise ValueError(f"its feature {feature.name!r} is invalid")
    edge_arrays = [edges for edges in bin_edges if edges is not None and len(edges)]
    if edge_arrays:
        all_edges, edge_counts = np.concatenate(edge_arrays), np.array(list(map(len, edge_arrays)))
        is_ascending = all_edges[1:] > all_edges[:-1]
        is_ascending[edge_counts.cumsum()[:-1] - 1] = True  # pairs that span two features
        require(
            is_ascending.all() and all_edges.max() < np.inf,
            "a feature's bin edges are not ascending",
        )
        require(edge_counts.max() < MAX_BINS, "a feature has too many bin edges")


def check_model(model: TreeModel) -> None:
    """Raise ValueError unless the model is consistent, and safe for the kernels to read."""
    n_columns = len(model.schema.features)
    for index, feature in enumerate(model.derived_features):
        require(feature.is_valid(n_columns), f"its derived feature {index} is invalid")
    require(len(set(model.derived_features)) == len(model.derived_features), "a feature repeats")
    check_columns(model.tree_schema.features, model.trees.bin_edges)
    _check_outputs(model)
    _check_rounds(model)
    _check_combining(model)
    _check_trees(model)
    _check_linear_terms(model)


def _check_outputs(model: TreeModel) -> None:
    n_outputs = len(model.base)
    n_classes = 0 if model.classes is None else len(model.classes)
    require(0 < n_outputs <= MAX_CLASSES, f"it has {n_outputs} outputs")
    require(model.classes is None or n_classes, "its list of labels is empty")
    require(
        is_valid_link(model.link, n_classes, n_outputs),
        "its link, labels and outputs are inconsistent",
    )


def _check_rounds(model: TreeModel) -> None:
    trees_per_round, n_initial_trees = model.trees_per_round, model.n_initial_trees
    require(
        type(trees_per_round) is type(n_initial_trees) is int,
        "its trees_per_round or n_initial_trees is not an integer",
    )
    require(
        0 <= n_initial_trees <= len(model.trees) and 0 < trees_per_round < 2**31,
        "its trees_per_round or n_initial_trees is out of range",
    )
    n_round_trees = len(model.trees) - n_initial_trees
    require(n_round_trees % trees_per_round == 0, "its last round is incomplete")


def _check_combining(model: TreeModel) -> None:
    weights = model.tree_weights
    require(model.combining in ("sum", "mean", "median"), "its value of combining is unknown")
    require(
        (weights is None) == (model.combining != "median"),
        "its tree_weights do not match its value of combining",
    )
    if weights is not None:
        require(
            (len(model.base), model.trees_per_round, model.n_initial_trees) == (1, 1, 0),
            "its weighted median is not over single-output rounds of one tree",
        )
        require(
            len(weights) == len(model.trees)
            and ((weights >= 0) & (weights < _MAX_TREE_WEIGHT)).all(),
            "its tree_weights are invalid",
        )


def _check_trees(model: TreeModel) -> None:
    trees, features, offsets = model.trees, model.tree_schema.features, model.trees.offsets
    array_lengths = [len(array) for array in trees.get_arrays().values()]
    require((offsets[0] == 0).all() and (offsets >= 0).all(), "its tree offsets are invalid")
    require((np.diff(offsets, axis=0) >= 0).all(), "its trees overlap")
    require(offsets[-1].tolist() == array_lengths, "its tree offsets do not match its arrays")
    require(
        all(np.isfinite(values).all() for values in (trees.value, trees.cover, model.base)),
        "a leaf value, cover or base score is not finite",
    )
    require((trees.cover >= 0).all(), "a node's cover is negative")
    n_bins = np.array(list(map(count_bins, features, trees.bin_edges, strict=True)), np.int32)
    allows_bitsets = np.array(
        [feature.is_categorical or feature.is_category_code for feature in features], np.uint8
    )
    tree_index = find_invalid_tree(trees, n_bins, allows_bitsets, len(model.base))
    require(tree_index < 0, f"tree {tree_index} has an index out of range, or is not a tree")


def _check_linear_terms(model: TreeModel) -> None:
    """Check the terms of linear leaves, if there are any. The trees must already be valid."""
    trees, n_features = model.trees, len(model.trees.bin_edges)
    if trees.linear_terms is None:
        return
    terms, counts = trees.linear_terms.terms, trees.linear_terms.counts
    require(model.combining != "median", "its weighted median has linear leaves")
    require(
        len(counts) == len(trees.value) and counts.sum() == len(terms),
        "its counts of linear terms do not match its arrays",
    )
    require(counts.max() <= _MAX_LEAF_TERMS, f"a leaf has over {_MAX_LEAF_TERMS} linear terms")
    require(
        np.isfinite(terms["slope"]).all() and np.isfinite(terms["center"]).all(),
        "a linear term's slope or center is not finite",
    )
    lows, highs = terms["low"], terms["high"]
    is_bounded = np.isfinite(lows) & np.isfinite(highs) & (lows <= highs)
    is_unbounded = (lows == -np.inf) & (highs == np.inf)
    require(
        np.where(terms["is_required"], is_unbounded, is_bounded).all(),
        "a linear term's bounds are invalid",
    )
    first_terms = terms[trees.linear_terms.starts[:-1].repeat(counts)]
    require(
        np.isin(terms["is_required"], (0, 1)).all()
        and np.array_equal(terms["is_required"], first_terms["is_required"]),
        "a leaf's rule for missing values is invalid",
    )
    tree_indices, value_offsets = np.arange(len(trees)), trees.offsets[:, VALUE_COLUMN]
    node_trees, is_split = tree_indices.repeat(trees.n_nodes), trees.feature >= 0
    term_trees = tree_indices.repeat(np.diff(value_offsets)).repeat(counts)
    split_keys = node_trees[is_split] * n_features + trees.feature[is_split]
    numeric_features = [i for i, edges in enumerate(trees.bin_edges) if edges is not None]
    require(
        np.isin(terms["feature"], numeric_features).all()
        and np.isin(term_trees * n_features + terms["feature"], split_keys).all(),
        "a linear term's feature is not a numeric one that its tree splits on",
    )
    leaves = trees.nodes[~is_split].view(LEAF_DTYPE)
    leaf_values = value_offsets[node_trees[~is_split]] + leaves["value_start"]
    is_linear_leaf = counts[leaf_values] > 0
    require(
        (leaves["n_values"][is_linear_leaf] == 1).all()
        and np.array_equal(np.sort(leaf_values[is_linear_leaf]), np.flatnonzero(counts)),
        "a linear term does not belong to exactly one leaf with a single value",
    )


def _is_valid_feature(feature: FeatureInfo, edges: BinEdges) -> bool:
    for categories in (feature.categories, feature.numeric_categories):
        if categories is not None and not (
            isinstance(categories, tuple)
            and set(map(type, categories)) <= {str, int, float, bool}
            and len(set(categories)) == len(categories)
        ):
            return False
    if not (
        type(feature.origin) is int
        and abs(feature.origin) < (2**63 if feature.time_kind else _MAX_NUMERIC_ORIGIN)
        and type(feature.is_categorical) is type(feature.is_category_code) is bool
        and feature.time_kind in (None, *TIME_KINDS.values())
        and isinstance(feature.missing_value, float | None)
    ):
        return False
    if edges is None:
        return (
            feature.is_categorical
            and feature.categories is not None
            and len(feature.categories) <= MAX_CATEGORIES
        )
    return not feature.is_categorical
