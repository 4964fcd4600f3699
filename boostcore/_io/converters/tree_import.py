"""Convert another library's trees to `TreeArrays`.

Two things differ from the source model. Nodes are renumbered breadth first, so that parents precede
children and siblings are adjacent. And splits refer to bins: each feature's distinct thresholds
become its bin edges. Categories stay the other library's numeric codes, and each code that a split
names gets a bin of its own.

The conversion is vectorized over all trees. A list of variable-length lists is held as one flat
array, in which each inner list is a segment, and an array of the segments' lengths.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from boostcore._data.feature_schema.feature_info import FeatureInfo
from boostcore._data.limits import MAX_BINS
from boostcore._io.model_validation import UnsupportedModelError, require
from boostcore._model.linear_terms import LinearTerms
from boostcore._model.tree_arrays import LEAF_DTYPE, NODE_DTYPE, TreeArrays
from boostcore._typing import BoolArray, FloatArray

type Int64Array = NDArray[np.int64]

_MAX_BITSET_WORDS = 2**26  # 256 MB
_CODE_BITS = 31  # category codes are non-negative int32 values


@dataclass(frozen=True, slots=True, kw_only=True)
class CategorySets:
    """The categorical splits, each with the set of category codes that it sends left."""

    nodes: Int64Array  # by set: the index of its split among the nodes of all trees
    codes: Int64Array  # the elements of all sets
    set_indices: Int64Array  # by element: the index of its set


@dataclass(frozen=True, slots=True, kw_only=True)
class ImportedTrees:
    """Trees as a reader has parsed them. A tree's nodes may have any order, with the root first."""

    # By tree.
    n_nodes: Int64Array
    first_outputs: Int64Array
    # By node, for all trees concatenated.
    feature: Int64Array
    threshold: FloatArray  # values <= threshold go left, unless the split is categorical
    missing_left: BoolArray
    left: Int64Array  # node index within the tree; -1 for a leaf
    right: Int64Array
    cover: FloatArray
    gain: FloatArray
    values: FloatArray  # shape (total nodes, values per leaf); ignored for splits

    category_sets: CategorySets
    linear_terms: LinearTerms | None = None  # indexed by node instead of by value


def compute_segment_starts(lengths: Int64Array) -> Int64Array:
    """Return the index at which each segment starts in the flat array."""
    return lengths.cumsum() - lengths


def enumerate_segments(lengths: Int64Array) -> tuple[Int64Array, Int64Array]:
    """Return, for each element of the flat array, its segment and its index within that."""
    segments = np.arange(len(lengths)).repeat(lengths)
    return segments, np.arange(len(segments)) - compute_segment_starts(lengths)[segments]


def locate_set_entries(
    set_trees: Int64Array, set_starts: Int64Array, set_lengths: Int64Array, n_entries: Int64Array
) -> tuple[Int64Array, Int64Array, Int64Array]:
    """Find the entries of category sets, which both libraries store in one list per tree.

    Set i is the `set_lengths[i]` entries from `set_starts[i]` on, in the list of tree
    `set_trees[i]`. The list of tree t has `n_entries[t]` entries.

    Return three arrays over the entries of all sets: the entry's set, its index within the set,
    and its index in the concatenation of the trees' lists.
    """
    is_in_range = (
        (set_starts >= 0) & (set_lengths >= 0) & (set_lengths <= n_entries[set_trees] - set_starts)
    )
    require(
        is_in_range.all() and set_lengths.sum() <= n_entries.sum(),
        "its category sets are truncated or overlap",
    )
    set_indices, indices_in_set = enumerate_segments(set_lengths)
    flat_starts = compute_segment_starts(n_entries)[set_trees] + set_starts
    return set_indices, indices_in_set, flat_starts[set_indices] + indices_in_set


def convert_trees(
    trees: ImportedTrees, features: Sequence[FeatureInfo], code_zero_lower_edge: float
) -> TreeArrays:
    """Return equivalent `TreeArrays`, without unreachable nodes.

    The libraries truncate a value to get its category code, but treat negative values differently:
    values above `code_zero_lower_edge` and below 1 have code 0.
    """
    roots = compute_segment_starts(trees.n_nodes)
    source_trees, _ = enumerate_segments(trees.n_nodes)
    children = np.array([trees.left, trees.right])
    has_children = ((children > 0) & (children < trees.n_nodes[source_trees])).all(axis=0)
    require(
        trees.n_nodes.all() and (has_children | (trees.left < 0)).all(),
        "a tree is empty, or a child index is out of range",
    )
    require(
        ((trees.first_outputs >= 0) & (trees.first_outputs < 2**16)).all(),
        "an output index is out of range",
    )

    # order[i] is the source index of new node i, and new_indices is the inverse.
    left = np.where(trees.left < 0, -1, trees.left + roots[source_trees])
    order = _list_breadth_first(left, trees.right + roots[source_trees], roots)
    order = order[np.argsort(source_trees[order], kind="stable")]
    new_indices = np.full(len(left), -1)
    new_indices[order] = np.arange(len(order))
    node_trees, is_leaf = source_trees[order], left[order] < 0

    split_features = trees.feature[order[~is_leaf]]
    require(
        ((split_features >= 0) & (split_features < len(features))).all(),
        "a split's feature index is out of range",
    )
    nodes = np.zeros(len(order), NODE_DTYPE)
    nodes["feature"] = np.where(is_leaf, -1, trees.feature[order])
    nodes["left"] = np.where(is_leaf, -1, new_indices[left[order]] - new_indices[roots][node_trees])
    nodes["bitset_start"] = -1
    nodes["missing_left"] = trees.missing_left[order]
    sets = _renumber_sets(trees.category_sets, np.where(left < 0, -1, new_indices))
    bin_edges, code_bins = _assign_bins(
        nodes, trees.threshold[order], sets, features, code_zero_lower_edge
    )
    bitsets, n_bitset_words = _build_bitsets(nodes, sets, code_bins, bin_edges, node_trees)

    n_nodes, n_leaves = np.bincount(node_trees), np.bincount(node_trees[is_leaf])
    values_per_leaf = trees.values.shape[1]
    _, leaf_ordinals = enumerate_segments(n_leaves)
    leaves = nodes.view(LEAF_DTYPE)
    leaves["value_start"][is_leaf] = leaf_ordinals * values_per_leaf
    leaves["first_output"][is_leaf] = trees.first_outputs[node_trees[is_leaf]]
    leaves["n_values"][is_leaf] = values_per_leaf
    lengths = np.column_stack(
        [n_nodes, n_nodes, n_nodes - n_leaves, n_leaves * values_per_leaf, n_bitset_words]
    )
    return TreeArrays(
        bin_edges=bin_edges,
        offsets=np.vstack([np.zeros(lengths.shape[1], np.int64), lengths.cumsum(axis=0)]),
        nodes=nodes,
        cover=trees.cover[order],
        gain=trees.gain[order[~is_leaf]],
        value=trees.values[order[is_leaf]].ravel(),
        category_bitsets=bitsets,
        linear_terms=trees.linear_terms and trees.linear_terms.take_values(order[is_leaf]),
    )


def _list_breadth_first(left: Int64Array, right: Int64Array, roots: Int64Array) -> Int64Array:
    """Return the reachable nodes of all trees by depth, each left child just before its sibling."""
    children = np.column_stack([left, right])
    nodes_by_depth, n_visited = [roots], len(roots)
    while len(frontier := nodes_by_depth[-1]):
        nodes_by_depth.append(children[frontier[left[frontier] >= 0]].ravel())
        n_visited += len(nodes_by_depth[-1])
        require(n_visited <= len(left), "its nodes do not form trees")  # also ends a cycle
    order = np.concatenate(nodes_by_depth)
    require(np.bincount(order).max() == 1, "its nodes do not form trees")
    return order


def _renumber_sets(sets: CategorySets, new_indices: Int64Array) -> CategorySets:
    """Return the sets in the new node order, without those whose node has a new index of -1."""
    set_nodes = new_indices[sets.nodes]
    nodes = np.unique(set_nodes[set_nodes >= 0])
    element_nodes = set_nodes[sets.set_indices]
    is_retained = element_nodes >= 0
    return CategorySets(
        nodes=nodes,
        codes=sets.codes[is_retained],
        set_indices=np.searchsorted(nodes, element_nodes[is_retained]),
    )


def _assign_bins(
    nodes: NDArray[np.void],
    thresholds: FloatArray,
    sets: CategorySets,
    features: Sequence[FeatureInfo],
    code_zero_lower_edge: float,
) -> tuple[tuple[FloatArray, ...], Int64Array]:
    """Write `last_left_bin` of the threshold splits.

    Return each feature's bin edges, and the bin of each element of `sets.codes`.
    """
    node_features = nodes["feature"].astype(np.int64)
    has_threshold = node_features >= 0
    has_threshold[sets.nodes] = False
    require(not np.isnan(thresholds[has_threshold]).any(), "a threshold is NaN")
    require(
        ((sets.codes >= 0) & (sets.codes < 2**_CODE_BITS)).all(), "a category code is out of range"
    )

    # Find the distinct (feature, code) pairs, packed into one integer each.
    element_features = node_features[sets.nodes][sets.set_indices]
    pairs, element_pairs = np.unique(
        element_features << _CODE_BITS | sets.codes, return_inverse=True
    )
    code_features, codes = np.divmod(pairs, 2**_CODE_BITS)
    # A code needs two edges, which enclose the values that are truncated to it.
    upper_edges = np.nextafter(codes + 1, -np.inf)
    lower_edges = np.where(codes > 0, np.nextafter(codes, -np.inf), code_zero_lower_edge)
    required_edges = np.concatenate([upper_edges, lower_edges, thresholds[has_threshold]])
    required_features = np.concatenate([code_features, code_features, node_features[has_threshold]])

    # Sort and deduplicate them by the key (feature, rank of the edge among all distinct values).
    distinct_values, ranks = np.unique(required_edges, return_inverse=True)
    n_values = max(len(distinct_values), 1)
    edge_keys, edge_indices = np.unique(required_features * n_values + ranks, return_inverse=True)
    edge_features, edges = edge_keys // n_values, distinct_values[edge_keys % n_values]
    feature_starts = compute_segment_starts(np.bincount(edge_features, minlength=len(features)))
    # A threshold of infinity is not stored as an edge: it selects the last bin.
    n_edges = np.bincount(edge_features[edges < np.inf], minlength=len(features))
    if n_edges.max() >= MAX_BINS:
        raise UnsupportedModelError(
            f"The model has {n_edges.max():,} distinct thresholds on column "
            f"{features[int(n_edges.argmax())].name!r}; the limit is {MAX_BINS - 1:,}."
        )
    bins_below_edges = edge_indices - feature_starts[required_features] + 1
    nodes["last_left_bin"][has_threshold] = bins_below_edges[2 * len(codes) :]

    edges.flags.writeable = False
    bin_edges, used_features = [edges[:0]] * len(features), np.flatnonzero(n_edges)
    for feature, start, length in np.column_stack(
        [used_features, feature_starts[used_features], n_edges[used_features]]
    ).tolist():
        bin_edges[feature] = edges[start : start + length]
    # A threshold on the same feature can divide a code's interval, so look up the code's own value.
    code_keys = code_features * n_values + np.searchsorted(distinct_values, codes)
    code_bins = np.searchsorted(edge_keys, code_keys) - feature_starts[code_features] + 1
    return tuple(bin_edges), code_bins[element_pairs]


def _build_bitsets(
    nodes: NDArray[np.void],
    sets: CategorySets,
    code_bins: Int64Array,
    bin_edges: tuple[FloatArray, ...],
    node_trees: Int64Array,
) -> tuple[NDArray[np.uint32], Int64Array]:
    """Write `bitset_start` of the categorical splits. Return all words, and each tree's count."""
    n_bins = [len(bin_edges[feature]) + 2 for feature in nodes["feature"][sets.nodes].tolist()]
    n_set_words = (np.array(n_bins, np.int64) + 31) // 32
    if n_set_words.sum() > _MAX_BITSET_WORDS:
        raise UnsupportedModelError("The model's category sets would take over 256 MB.")
    words, set_starts = np.zeros(n_set_words.sum(), np.uint32), compute_segment_starts(n_set_words)
    words[set_starts] = nodes["missing_left"][sets.nodes]  # bit 0 is the bin of missing values
    bits = (1 << (code_bins & 31)).astype(np.uint32)
    np.bitwise_or.at(words, set_starts[sets.set_indices] + (code_bins >> 5), bits)
    set_trees, n_trees = node_trees[sets.nodes], node_trees[-1] + 1
    n_tree_words = np.bincount(set_trees, n_set_words, n_trees).astype(np.int64)
    nodes["bitset_start"][sets.nodes] = set_starts - compute_segment_starts(n_tree_words)[set_trees]
    return words, n_tree_words
