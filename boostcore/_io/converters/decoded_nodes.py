"""A model's nodes as Python objects, with raw thresholds and categories in place of bins.

The exporters, the text and table dumps and the tree plot read these, not `TreeArrays`.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise, starmap

import numpy as np
from numpy.typing import NDArray

from boostcore._data.binning.binned_matrix import BinEdges, count_bins
from boostcore._data.feature_schema.feature_info import FeatureInfo
from boostcore._model.linear_terms import LinearTerms
from boostcore._model.tree_arrays import (
    BITSET_COLUMN,
    GAIN_COLUMN,
    LEAF_DTYPE,
    NODE_COLUMN,
    VALUE_COLUMN,
)
from boostcore._model.tree_model import TreeModel


@dataclass(frozen=True, slots=True)
class DecodedSplit:
    """A split on a feature's encoded value: its number, or the index of its category."""

    feature: int
    left: int  # node indices within the tree
    right: int
    threshold: float  # values <= threshold go left, unless `left_categories` is set
    left_categories: tuple[int, ...] | None  # category indices, or an imported model's codes
    missing_left: bool
    cover: float
    gain: float


@dataclass(frozen=True, slots=True)
class DecodedTerm:
    """A term of a linear leaf, with the fields of `TERM_DTYPE`."""

    feature: int
    is_required: int
    slope: float
    center: float
    low: float
    high: float


@dataclass(frozen=True, slots=True)
class DecodedLeaf:
    """A leaf, which adds its `values` to consecutive outputs, and its `terms` to the first."""

    first_output: int
    values: list[float]
    cover: float
    terms: tuple[DecodedTerm, ...] = ()

    def get_value(self, output: int) -> float:
        """Return what the leaf adds to `output`, which may be 0."""
        index = output - self.first_output
        return self.values[index] if 0 <= index < len(self.values) else 0.0


type DecodedTree = list[DecodedSplit | DecodedLeaf]  # by node index; the root is first


def decode_tree(model: TreeModel, tree_index: int) -> DecodedTree:
    """Return one tree. Raise ValueError if `tree_index` is out of range."""
    if not 0 <= tree_index < len(model.trees):
        raise ValueError(f"tree must be from 0 to {len(model.trees) - 1}, not {tree_index!r}.")
    return next(decode_trees(model, range(tree_index, tree_index + 1)))


def decode_trees(model: TreeModel, tree_range: range | None = None) -> Iterator[DecodedTree]:
    """Yield the trees in `tree_range`, or all trees."""
    trees = model.trees if tree_range is None else model.trees[tree_range.start : tree_range.stop]
    thresholds, offsets = trees.threshold, trees.offsets.tolist()
    # Large bitsets often repeat, so decode each combination of feature and bitset once.
    categories_by_bitset: dict[tuple[int, bytes], tuple[int, ...]] = {}
    for starts, stops in pairwise(offsets):
        node_range = slice(starts[NODE_COLUMN], stops[NODE_COLUMN])
        gains = iter(trees.gain[starts[GAIN_COLUMN] : stops[GAIN_COLUMN]].tolist())
        values = trees.value[starts[VALUE_COLUMN] : stops[VALUE_COLUMN]]
        bitsets = trees.category_bitsets[starts[BITSET_COLUMN] :]
        tree: DecodedTree = []
        for node, leaf, threshold, cover in zip(
            trees.nodes[node_range].tolist(),
            trees.nodes[node_range].view(LEAF_DTYPE).tolist(),
            thresholds[node_range].tolist(),
            trees.cover[node_range].tolist(),
            strict=True,
        ):
            feature, left, bitset_start, last_left_bin, missing_left = node
            if feature < 0:
                _, _, value_start, first_output, n_values = leaf
                leaf_values = values[value_start : value_start + n_values].tolist()
                terms = _decode_terms(trees.linear_terms, starts[VALUE_COLUMN] + value_start)
                tree.append(DecodedLeaf(first_output, leaf_values, cover, terms))
                continue
            right, categories, edges = left + 1, None, trees.bin_edges[feature]
            n_bins = count_bins(model.tree_schema.features[feature], edges)
            if bitset_start >= 0:
                bitset = bitsets[bitset_start : bitset_start + (n_bins + 31) // 32]
                if (key := (feature, bitset.tobytes())) not in categories_by_bitset:
                    categories_by_bitset[key] = _decode_bitset(bitset, n_bins, edges)
                categories, missing_left = categories_by_bitset[key], bitset[0] & 1
            elif edges is None:  # a threshold on category indices
                categories = tuple(range(min(last_left_bin, n_bins - 1)))
            elif last_left_bin == 0:
                # Only missing values go left. No threshold excludes -inf, so swap the children.
                left, right, threshold, missing_left = right, left, np.inf, False
            gain = next(gains)
            tree.append(
                DecodedSplit(
                    feature, left, right, threshold, categories, bool(missing_left), cover, gain
                )
            )
        yield tree


def _decode_terms(linear_terms: LinearTerms | None, value_index: int) -> tuple[DecodedTerm, ...]:
    if linear_terms is None:
        return ()
    start, stop = linear_terms.starts[value_index : value_index + 2]
    return tuple(starmap(DecodedTerm, linear_terms.terms[start:stop].tolist()))


def _decode_bitset(bitset: NDArray[np.uint32], n_bins: int, edges: BinEdges) -> tuple[int, ...]:
    """Return the categories whose bits are set. Bit 0 is that of the missing values."""
    bits = np.unpackbits(bitset.view(np.uint8), count=n_bins, bitorder="little")
    indices = np.flatnonzero(bits[1:])
    if edges is None:
        return tuple(indices.tolist())
    # In an imported model, the bin of category code c has its upper edge just below c + 1.
    return tuple(np.floor(edges[indices]).astype(np.int64).tolist())


def check_exportable(feature: FeatureInfo, format_name: str) -> None:
    """Raise ValueError if the feature's values need a conversion that an export cannot include."""
    if feature.needs_conversion:
        content = feature.time_kind or (
            "integers beyond 2**52" if feature.origin else "a number that stands for missing"
        )
        raise ValueError(
            f"{format_name} cannot represent column {feature.name!r}, which holds {content}. "
            "Train on plain numbers to export."
        )
