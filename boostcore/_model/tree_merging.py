"""Build new `TreeArrays` from existing ones, for warm starts, fold ensembles and bagging."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from boostcore._data.binning.binned_matrix import BinEdges
from boostcore._data.limits import MAX_BINS
from boostcore._model.linear_terms import LinearTerms, concatenate_terms
from boostcore._model.tree_arrays import (
    ARRAY_DTYPES,
    LEAF_DTYPE,
    NODE_DTYPE,
    VALUE_COLUMN,
    TreeArrays,
)
from boostcore._typing import IndexArray


def concatenate_trees(first: TreeArrays, second: TreeArrays) -> TreeArrays:
    """Return the trees of `first`, followed by those of `second`.

    Both must have the same features and categories. Their bin edges may differ: the result uses
    the union.
    """
    bin_edges = tuple(map(_merge_edges, first.bin_edges, second.bin_edges, strict=True))
    first_arrays = _rebin_splits(first, bin_edges).get_arrays()
    second_arrays = _rebin_splits(second, bin_edges).get_arrays()
    arrays: dict[str, Any] = {
        name: np.concatenate([first_arrays[name], second_arrays[name]]) for name in ARRAY_DTYPES
    }
    offsets = np.vstack([first.offsets, first.offsets[-1] + second.offsets[1:]])
    return TreeArrays(bin_edges, offsets, **arrays, linear_terms=_join_terms([first, second]))


def interleave_rounds(ensembles: list[TreeArrays], n_rounds: int) -> TreeArrays:
    """Return round 0 of every ensemble, then round 1 of every ensemble, and so on.

    The ensembles must have the same bin edges, and `n_rounds` rounds each. They may differ in the
    number of trees per round.
    """
    round_offsets = [trees.offsets[:: len(trees) // n_rounds].tolist() for trees in ensembles]
    # NumPy concatenates opaque elements much faster than elements with fields.
    source_arrays = [trees.get_arrays() | {"nodes": trees.nodes.view("V16")} for trees in ensembles]
    arrays: dict[str, Any] = {
        name: np.concatenate(
            [
                source[name][offsets[round_index][column] : offsets[round_index + 1][column]]
                for round_index in range(n_rounds)
                for source, offsets in zip(source_arrays, round_offsets, strict=True)
            ]
        )
        for column, name in enumerate(ARRAY_DTYPES)
    }
    arrays["nodes"] = arrays["nodes"].view(NODE_DTYPE)
    lengths_by_round = np.hstack(
        [np.diff(trees.offsets, axis=0).reshape(n_rounds, -1) for trees in ensembles]
    )
    lengths_by_tree = lengths_by_round.reshape(-1, len(ARRAY_DTYPES))
    tree_offsets = np.pad(lengths_by_tree.cumsum(axis=0), ((1, 0), (0, 0)))
    if (terms := _join_terms(ensembles)) is not None:
        # A stable sort of the concatenated values by their round interleaves them.
        round_sizes = [np.diff(np.array(offsets)[:, VALUE_COLUMN]) for offsets in round_offsets]
        value_rounds = np.concatenate([np.arange(n_rounds).repeat(sizes) for sizes in round_sizes])
        terms = terms.take_values(value_rounds.argsort(kind="stable"))
    return TreeArrays(ensembles[0].bin_edges, tree_offsets, **arrays, linear_terms=terms)


def make_zero_trees(reference: TreeArrays, n_trees: int, n_outputs: int) -> TreeArrays:
    """Return single-leaf trees of value 0, with the bin edges of `reference`.

    Tree i belongs to output `i % n_outputs`. Such trees pad a round to a required tree count.
    """
    leaves = np.zeros(n_trees, LEAF_DTYPE)
    leaves["feature"] = leaves["left"] = -1
    leaves["first_output"] = np.arange(n_trees) % n_outputs
    leaves["n_values"] = 1
    lengths_per_tree = np.array([1, 1, 0, 1, 0])  # one node, one cover and one value
    return TreeArrays(
        bin_edges=reference.bin_edges,
        offsets=np.arange(n_trees + 1)[:, None] * lengths_per_tree,
        nodes=leaves.view(NODE_DTYPE),
        cover=np.ones(n_trees),
        gain=reference.gain[:0],
        value=np.zeros(n_trees),
        category_bitsets=reference.category_bitsets[:0],
    )


def select_features(trees: TreeArrays, features: NDArray[np.int32]) -> TreeArrays:
    """Return the trees for an input that has only the columns `features`.

    `features` must be ascending, and include every feature that the trees split on.
    """
    new_indices = np.searchsorted(features, np.arange(len(trees.bin_edges)))
    return renumber_features(trees, new_indices, tuple(trees.bin_edges[i] for i in features))


def renumber_features(
    trees: TreeArrays, new_indices: IndexArray, bin_edges: tuple[BinEdges, ...]
) -> TreeArrays:
    """Return the trees with feature i as feature `new_indices[i]`, whose edges must be the same."""
    nodes = trees.nodes.copy()
    nodes["feature"] = np.append(new_indices, -1)[trees.feature]  # a leaf selects the last element
    terms = trees.linear_terms
    terms = terms and terms.replace_field("feature", new_indices[terms.terms["feature"]])
    return replace(trees, bin_edges=bin_edges, nodes=nodes, linear_terms=terms)


def take_trees(trees: TreeArrays, tree_indices: IndexArray) -> TreeArrays:
    """Return a copy of the trees at `tree_indices`, in that order."""
    lengths = np.diff(trees.offsets, axis=0)[tree_indices]
    offsets = np.pad(lengths.cumsum(axis=0), ((1, 0), (0, 0)))
    shifts = trees.offsets[tree_indices] - offsets[:-1]
    arrays: dict[str, Any] = {}
    for column, (name, array) in enumerate(trees.get_arrays().items()):
        element_shifts = np.repeat(shifts[:, column], lengths[:, column])
        element_indices = np.arange(len(element_shifts)) + element_shifts
        arrays[name] = array[element_indices]
        if column == VALUE_COLUMN and trees.linear_terms is not None:
            arrays["linear_terms"] = trees.linear_terms.take_values(element_indices)
    return replace(trees, offsets=offsets, **arrays)


def _join_terms(ensembles: list[TreeArrays]) -> LinearTerms | None:
    return concatenate_terms([(trees.linear_terms, len(trees.value)) for trees in ensembles])


def _merge_edges(first: BinEdges, second: BinEdges) -> BinEdges:
    if first is second:
        return first
    if first is None or second is None:
        return None
    merged_edges = np.union1d(first, second)
    if len(merged_edges) >= MAX_BINS:
        raise ValueError(
            f"The combined trees would divide a column into over {MAX_BINS:,} bins, which is the "
            "limit."
        )
    return merged_edges


def _rebin_splits(trees: TreeArrays, bin_edges: tuple[BinEdges, ...]) -> TreeArrays:
    """Return equivalent trees whose splits refer to `bin_edges`, a superset of their edges."""
    refined_features = [
        (feature, new_edges)
        for feature, (old_edges, new_edges) in enumerate(
            zip(trees.bin_edges, bin_edges, strict=True)
        )
        if old_edges is not None and new_edges is not None and len(new_edges) > len(old_edges)
    ]
    if not refined_features:
        return trees
    nodes, thresholds = trees.nodes.copy(), trees.threshold
    nodes_by_feature = np.argsort(trees.feature, kind="stable")
    feature_starts = np.searchsorted(trees.feature[nodes_by_feature], np.arange(len(bin_edges) + 1))
    for feature, new_edges in refined_features:
        splits = nodes_by_feature[feature_starts[feature] : feature_starts[feature + 1]]
        # A split that sends only missing values left does not depend on the edges.
        splits = splits[nodes["last_left_bin"][splits] > 0]
        nodes["last_left_bin"][splits] = np.searchsorted(new_edges, thresholds[splits]) + 1
    return replace(trees, bin_edges=bin_edges, nodes=nodes)
