"""Storage of a sequence of trees in flat arrays.

Training produces these arrays, the prediction kernels read them in place, and a model file stores
them unchanged. Each array holds the entries of tree 0, then those of tree 1, and so on.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from boostcore._data.binning.binned_matrix import BinEdges
from boostcore._model.linear_terms import LinearTerms
from boostcore._typing import FloatArray

# The layout of the struct `Node` in _kernels/types.pxd. Indices are relative to the node's tree.
NODE_DTYPE = np.dtype(
    [
        ("feature", "i4"),  # -1 in a leaf
        ("left", "i4"),  # index of the left child, which the right child follows; -1 in a leaf
        ("bitset_start", "i4"),  # first word of the bitset of the bins that go left, or -1
        ("last_left_bin", "u2"),  # without a bitset, bins 1 to last_left_bin go left
        ("missing_left", "u2"),  # 1 if bin 0, the missing values, goes left
    ]
)
# The same 16 bytes in a leaf, which adds `n_values` consecutive values to as many outputs.
LEAF_DTYPE = np.dtype(
    [
        ("feature", "i4"),
        ("left", "i4"),
        ("value_start", "i4"),  # index of the first value in `TreeArrays.value`
        ("first_output", "u2"),
        ("n_values", "u2"),
    ]
)
# The per-tree arrays of `TreeArrays`, in the order of the columns of `TreeArrays.offsets` and of
# the fields of the struct `TreeOffsets` in kernels/ensemble_view.pxd.
ARRAY_DTYPES: dict[str, np.dtype[Any]] = {
    "nodes": NODE_DTYPE,
    "cover": np.dtype("f8"),
    "gain": np.dtype("f8"),
    "value": np.dtype("f8"),
    "category_bitsets": np.dtype("u4"),
}
NODE_COLUMN, COVER_COLUMN, GAIN_COLUMN, VALUE_COLUMN, BITSET_COLUMN = range(len(ARRAY_DTYPES))


@dataclass(frozen=True)
class TreeArrays:
    """An immutable sequence of trees. Within a tree, every node precedes its children.

    A split stores a bin index, not a raw threshold; `bin_edges` relates the two. Each leaf names
    the outputs that it adds to, so one format serves a tree for a single class, a tree of votes
    and a tree of probability vectors.

    Attributes
    ----------
    bin_edges : tuple of length n_features
        Ascending bin edges of each numeric feature, or None for a categorical feature. The bin
        of a number is 1 + the count of edges below it, the bin of a category is 1 + its index,
        and the bin of a missing value is 0.
    offsets : ndarray of shape (n_trees + 1, 5)
        Start of each tree in each of the five arrays below. The last row holds their lengths.
    nodes : ndarray of NODE_DTYPE
        Splits and leaves. View it as LEAF_DTYPE to read the leaves.
    cover : ndarray of shape (n_nodes,)
        Total training sample weight in each node. In an imported model, it is LightGBM's row count
        or XGBoost's hessian sum.
    gain : ndarray of shape (n_splits,)
        Gain of each split, in node order.
    value : ndarray
        Leaf values.
    category_bitsets : ndarray
        For each categorical split, one bit per bin, lowest bit first; 1 means left.
    linear_terms : LinearTerms or None
        The terms that linear leaves add to their values. None if no leaf has any.
    """

    bin_edges: tuple[BinEdges, ...]
    offsets: NDArray[np.int64]
    nodes: NDArray[np.void]
    cover: FloatArray
    gain: FloatArray
    value: FloatArray
    category_bitsets: NDArray[np.uint32]
    linear_terms: LinearTerms | None = None

    def __post_init__(self) -> None:
        for array in (self.offsets, *self.get_arrays().values(), *self.bin_edges):
            if array is not None and array.flags.writeable:
                array.flags.writeable = False

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, index: int | slice) -> Self:
        """Return one tree, or a contiguous range of trees, as views of the same arrays."""
        first_tree, stop_tree = (
            index.indices(len(self))[:2] if isinstance(index, slice) else (index, index + 1)
        )
        starts, stops = self.offsets[first_tree], self.offsets[stop_tree]
        arrays: dict[str, Any] = {
            name: array[starts[column] : stops[column]]
            for column, (name, array) in enumerate(self.get_arrays().items())
        }
        if self.linear_terms is not None:
            value_range = starts[VALUE_COLUMN], stops[VALUE_COLUMN]
            arrays["linear_terms"] = self.linear_terms.slice_values(*value_range)
        return replace(self, offsets=self.offsets[first_tree : stop_tree + 1] - starts, **arrays)

    def map_values(self, scale: Callable[[FloatArray], FloatArray]) -> Self:
        """Apply `scale`, which multiplies or divides by a constant, to what the leaves add."""
        terms = self.linear_terms
        terms = terms and terms.replace_field("slope", scale(terms.terms["slope"]))
        return replace(self, value=scale(self.value), linear_terms=terms)

    def get_arrays(self) -> dict[str, NDArray[Any]]:
        """Return the per-tree arrays, with the keys and in the order of `ARRAY_DTYPES`."""
        return {
            "nodes": self.nodes,
            "cover": self.cover,
            "gain": self.gain,
            "value": self.value,
            "category_bitsets": self.category_bitsets,
        }

    @property
    def n_nodes(self) -> NDArray[np.int64]:
        """Number of nodes in each tree."""
        return np.diff(self.offsets[:, NODE_COLUMN])

    @property
    def feature(self) -> NDArray[np.int32]:
        """Feature index of each node; -1 for a leaf."""
        return self.nodes["feature"]

    @property
    def threshold(self) -> FloatArray:
        """Largest raw value that goes left at each node; NaN except for numeric splits.

        It is -inf where only missing values go left.
        """
        upper_bounds = [
            [np.nan] if edges is None else np.append(edges, np.inf) for edges in self.bin_edges
        ]
        # A final entry serves the leaves, whose feature index of -1 selects it.
        lookup_table = np.concatenate([*upper_bounds, [np.nan]])
        lengths = np.array([*map(len, upper_bounds), 1])
        feature_starts = lengths.cumsum() - lengths
        last_left_bins = self.nodes["last_left_bin"]
        bound_indices = np.clip(last_left_bins, 1, lengths[self.feature]) - 1
        thresholds = lookup_table[feature_starts[self.feature] + bound_indices]
        thresholds[(last_left_bins == 0) & ~np.isnan(thresholds)] = -np.inf
        return np.where(self.nodes["bitset_start"] < 0, thresholds, np.nan)

    def compute_depths(self) -> NDArray[np.int32]:
        """Return the depth of each node; a root has depth 0."""
        depths = np.zeros(len(self.nodes), np.int32)
        # Breadth-first search of all trees at once. `roots[i]` is the root of `frontier[i]`.
        frontier = roots = self.offsets[:-1, NODE_COLUMN]
        depth = 0
        while len(frontier):
            depths[frontier] = depth
            is_split = self.feature[frontier] >= 0
            left_children = self.nodes["left"][frontier[is_split]] + roots[is_split]
            frontier = np.concatenate([left_children, left_children + 1])
            roots = np.concatenate([roots[is_split]] * 2)
            depth += 1
        return depths
