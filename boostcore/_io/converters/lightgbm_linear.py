"""Convert between LightGBM's linear trees and linear leaves, in both directions.

A leaf of a linear tree predicts `leaf_const + sum(leaf_coeff * x)`, or `leaf_value` if one of its
features is missing. That is a linear leaf whose value is `leaf_value`, and whose terms are required
and unbounded. _model/linear_terms.py defines these words.
"""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from boostcore._io.converters.decoded_nodes import DecodedLeaf, DecodedSplit, DecodedTree
from boostcore._io.converters.tree_import import (
    ImportedTrees,
    Int64Array,
    compute_segment_starts,
)
from boostcore._io.model_validation import require
from boostcore._model.linear_terms import TERM_DTYPE, LinearTerms
from boostcore._typing import FloatArray

# LightGBM writes this threshold, or infinity, for a split that only separates the missing values.
_MISSING_ONLY_THRESHOLD = 1e300
# Replaces the coefficient 0, which `Booster.refit` can leave, so that the term's center is finite.
_NEGLIGIBLE_SLOPE = 2.0**-500


class LinearModels(NamedTuple):
    """The linear models of all leaves of a LightGBM model, in the order of the file."""

    intercepts: FloatArray  # by leaf
    term_counts: Int64Array
    features: Int64Array  # by term
    slopes: FloatArray


def add_linear_models(trees: ImportedTrees, models: LinearModels) -> ImportedTrees:
    """Return `trees`, whose values are LightGBM's `leaf_value`, with the terms of `models`.

    The centers must be a point where the linear model equals the leaf's value. SHAP values are
    relative to that point, so it should be near the leaf's rows: it starts at the thresholds that
    bound the leaf, and each term then corrects an equal share of the difference.
    """
    leaves, counts = np.flatnonzero(trees.left < 0), models.term_counts
    term_leaves = np.arange(len(leaves)).repeat(counts)
    require(np.isin(models.features, trees.feature).all(), "a leaf's feature is not in any split")
    thresholds = _find_nearest_thresholds(trees, leaves[term_leaves], models.features)
    values = trees.values.copy()
    values[leaves[counts == 0], 0] = models.intercepts[counts == 0]
    threshold_terms = np.bincount(term_leaves, models.slopes * thresholds, len(leaves))
    shares = (values[leaves, 0] - models.intercepts - threshold_terms) / counts.clip(1)
    terms = np.zeros(len(term_leaves), TERM_DTYPE)
    slopes = np.where(models.slopes == 0, _NEGLIGIBLE_SLOPE, models.slopes)
    terms["feature"], terms["slope"], terms["is_required"] = models.features, slopes, 1
    terms["center"] = thresholds + shares[term_leaves] / slopes
    terms["low"], terms["high"] = -np.inf, np.inf
    node_counts = np.zeros(len(values), np.int64)
    node_counts[leaves] = counts
    return replace(trees, values=values, linear_terms=LinearTerms.from_counts(node_counts, terms))


def _find_nearest_thresholds(
    trees: ImportedTrees, nodes: Int64Array, features: Int64Array
) -> FloatArray:
    """Return the threshold of the nearest split on `features[i]` above `nodes[i]`, or else 0."""
    splits = np.flatnonzero(trees.left >= 0)
    roots = compute_segment_starts(trees.n_nodes).repeat(trees.n_nodes)[splits]
    parents = np.full(len(trees.left), -1)
    parents[trees.left[splits] + roots] = parents[trees.right[splits] + roots] = splits
    is_finite = abs(trees.threshold) < _MISSING_ONLY_THRESHOLD
    thresholds, pending = np.zeros(len(nodes)), np.arange(len(nodes))
    for _ in range(trees.n_nodes.max()):  # the limit ends a cycle, which `convert_trees` rejects
        nodes = parents[nodes]
        is_match = (nodes >= 0) & (trees.feature[nodes] == features[pending]) & is_finite[nodes]
        thresholds[pending[is_match]] = trees.threshold[nodes[is_match]]
        is_pending = (nodes >= 0) & ~is_match
        nodes, pending = nodes[is_pending], pending[is_pending]
        if not len(pending):
            break
    return thresholds


def expand_linear_tree(tree: DecodedTree) -> list[DecodedTree]:
    """Return trees with the same sum as `tree`, in which every term is required and unbounded.

    Copy i of the tree holds term i of each leaf, and only copy 0 holds the leaves' values.
    """
    leaves = [node for node in tree if isinstance(node, DecodedLeaf)]
    if all(term.is_required for leaf in leaves for term in leaf.terms):
        return [tree]
    n_copies = max(len(leaf.terms) for leaf in leaves)
    return [_extract_term(tree, term_index) for term_index in range(n_copies)]


def _extract_term(source_tree: DecodedTree, term_index: int) -> DecodedTree:
    """Replace each leaf by two splits at a term's bounds, with a linear leaf between them."""
    tree = list(source_tree)
    for node_index, node in enumerate(source_tree):
        if not isinstance(node, DecodedLeaf):
            continue
        leaf = replace(node, values=[0.0] if term_index else node.values, terms=())
        if term_index >= len(node.terms):
            tree[node_index] = leaf
            continue
        term, start = node.terms[term_index], len(tree)
        below, above = (
            replace(leaf, values=[leaf.values[0] + term.slope * (bound - term.center)], cover=0)
            for bound in (term.low, term.high)
        )
        inside = replace(leaf, terms=(replace(term, is_required=1, low=-math.inf, high=math.inf),))
        # A missing value goes right and then left, to the linear leaf.
        split = DecodedSplit(term.feature, start, start + 1, term.low, None, False, leaf.cover, 0)
        tree[node_index] = split
        upper_split = replace(
            split, left=start + 2, right=start + 3, threshold=term.high, missing_left=True
        )
        tree += [below, upper_split, inside, above]
    return tree


def format_linear_fields(
    leaves: list[DecodedLeaf], leaf_values: list[float], value_scale: float
) -> dict[str, list[Any]]:
    """Return the fields of a tree from `expand_linear_tree`, given its scaled `leaf_values`."""
    terms = [term for leaf in leaves for term in leaf.terms]
    if not terms:
        return {"is_linear": [0]}
    return {
        "is_linear": [1],
        "leaf_const": [
            value - value_scale * math.fsum(term.slope * term.center for term in leaf.terms)
            for leaf, value in zip(leaves, leaf_values, strict=True)
        ],
        "num_features": [len(leaf.terms) for leaf in leaves],
        "leaf_features": [term.feature for term in terms],
        "leaf_coeff": [term.slope * value_scale for term in terms],
    }
