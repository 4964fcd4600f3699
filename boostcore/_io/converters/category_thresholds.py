"""Rewrite large categorical splits as threshold splits, for the ONNX export.

ONNX trees have no set membership test, so a categorical split costs one node per category. But the
left sets of a feature's splits are often nested: S0 in S1 in S2, and so on. Define the rank of a
category as the number of those sets that lack it. Then "category in Sk" is "rank <= k", a single
threshold split on an extra column that the graph computes with one table lookup.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from boostcore._data.feature_schema.feature_info import FeatureInfo
from boostcore._io.converters.decoded_nodes import DecodedLeaf, DecodedSplit, DecodedTree
from boostcore._typing import BoolArray, FloatArray

# A split with at most this many left categories is not rewritten.
_MAX_ENUMERATED_CATEGORIES = 32


@dataclass(slots=True)
class RankTable:
    """The ranks of one feature's categories, for a chain of nested sets.

    Both arrays have one entry per category, and a last one for missing values.
    """

    feature: int
    ranks: FloatArray
    largest_set: BoolArray  # membership in the last set of the chain
    n_sets: int = 0


class _LeftSet(NamedTuple):
    """The values of a feature that a split sends left."""

    feature: int
    categories: tuple[int, ...]
    has_missing: bool


def convert_to_rank_splits(
    trees: list[DecodedTree], features: Sequence[FeatureInfo]
) -> tuple[list[DecodedTree], list[RankTable]]:
    """Return the rewritten trees and their tables. Table i defines column `len(features) + i`."""
    left_sets = dict.fromkeys(
        left_set for tree in trees for node in tree if (left_set := _get_large_set(node, features))
    )
    tables: list[RankTable] = []
    rank_splits: dict[_LeftSet, tuple[int, int]] = {}  # the column and the threshold
    # Process the sets in ascending size. Append each to the chain whose `largest_set` is its
    # largest subset, or start a new chain if no `largest_set` of the feature is a subset.
    for left_set in sorted(left_sets, key=lambda item: len(item.categories) + item.has_missing):
        is_left = np.zeros(len(features[left_set.feature].categories or ()) + 1, bool)
        is_left[list(left_set.categories)], is_left[-1] = True, left_set.has_missing
        candidates = [
            index
            for index, table in enumerate(tables)
            if table.feature == left_set.feature and is_left[table.largest_set].all()
        ]
        if not candidates:
            candidates = [len(tables)]
            tables.append(RankTable(left_set.feature, np.zeros(len(is_left)), is_left))
        table_index = max(candidates, key=lambda index: tables[index].largest_set.sum())
        table = tables[table_index]
        rank_splits[left_set] = (len(features) + table_index, table.n_sets)
        table.ranks[~is_left] += 1
        table.largest_set = is_left
        table.n_sets += 1

    def rewrite_node(node: DecodedSplit | DecodedLeaf) -> DecodedSplit | DecodedLeaf:
        if isinstance(node, DecodedLeaf) or (left_set := _get_large_set(node, features)) is None:
            return node
        column, threshold = rank_splits[left_set]
        return replace(node, feature=column, threshold=threshold, left_categories=None)

    return [list(map(rewrite_node, tree)) for tree in trees], tables


def _get_large_set(
    node: DecodedSplit | DecodedLeaf, features: Sequence[FeatureInfo]
) -> _LeftSet | None:
    """Return the node's left set if the node is to be rewritten."""
    if (
        isinstance(node, DecodedLeaf)
        or node.left_categories is None
        or len(node.left_categories) <= _MAX_ENUMERATED_CATEGORIES
        # An imported feature may store no categories, so its number of category codes is unknown.
        or features[node.feature].categories is None
    ):
        return None
    return _LeftSet(node.feature, node.left_categories, node.missing_left)
