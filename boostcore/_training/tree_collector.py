"""Concatenate the trees of a fit, as they are grown, into the flat arrays of a model."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from boostcore._data.binning.binned_matrix import BinEdges
from boostcore._model.tree_arrays import ARRAY_DTYPES, TreeArrays
from boostcore._thresholds.speed import (
    TREE_COLLECTOR_CAPACITY_FACTOR,
    TREE_COLLECTOR_MIN_GROWTH_FACTOR,
)


class TreeCollector:
    """Growable byte buffers, one for each array of `TreeArrays`. It is not thread-safe.

    The buffers become the arrays of the model, so a forest is never in memory twice. Their
    capacity is extrapolated to `n_expected_trees` from the trees added so far; the operating
    system commits only the pages that are written.
    """

    def __init__(self, bin_edges: list[BinEdges], n_expected_trees: int = 1) -> None:
        self._bin_edges = tuple(bin_edges)
        self._n_expected_trees = n_expected_trees
        self._buffers = [np.empty(0, np.uint8) for _ in ARRAY_DTYPES]
        # Entry i has the start of tree i in each buffer; the last entry has the used sizes.
        self._byte_offsets = [[0] * len(ARRAY_DTYPES)]

    def __len__(self) -> int:
        return len(self._byte_offsets) - 1

    def add_tree(self, tree_bytes: tuple[bytes, ...]) -> None:
        """Append the result of `TreeBuffer.export_arrays`."""
        stops = []
        starts = self._byte_offsets[-1]
        for index, (array_bytes, start) in enumerate(zip(tree_bytes, starts, strict=True)):
            buffer, stop = self._buffers[index], start + len(array_bytes)
            if stop > len(buffer):
                n_reserved_trees = TREE_COLLECTOR_CAPACITY_FACTOR * self._n_expected_trees
                growth = max(TREE_COLLECTOR_MIN_GROWTH_FACTOR, n_reserved_trees / (len(self) + 1))
                self._buffers[index] = np.empty(int(stop * growth), np.uint8)
                self._buffers[index][:start] = buffer[:start]
            self._buffers[index].data[start:stop] = array_bytes
            stops.append(stop)
        self._byte_offsets.append(stops)

    def release_trees(self, n_trees: int) -> TreeArrays:
        """Return the first `n_trees` trees without a copy. The collector is then unusable."""
        for buffer, stop in zip(self._buffers, self._byte_offsets[n_trees], strict=True):
            buffer.resize(stop, refcheck=False)
        return self._build_tree_arrays(n_trees, _view_as_arrays(self._buffers))

    def copy_trees(self, n_trees: int, value_unit: float, gradient_unit: float) -> TreeArrays:
        """Return a copy of the first `n_trees` trees, converted to the units of the target.

        Trees are grown with leaf values in multiples of `value_unit`, and gradients in multiples
        of `gradient_unit`. A gain is quadratic in the gradients.
        """
        used_ranges = zip(self._buffers, self._byte_offsets[n_trees], strict=True)
        arrays = _view_as_arrays([buffer[:stop].copy() for buffer, stop in used_ranges])
        arrays["value"] *= value_unit
        arrays["gain"] *= gradient_unit**2
        return self._build_tree_arrays(n_trees, arrays)

    def _build_tree_arrays(self, n_trees: int, arrays: dict[str, NDArray[Any]]) -> TreeArrays:
        offsets = np.array(self._byte_offsets[: n_trees + 1], np.int64)
        offsets //= np.array([dtype.itemsize for dtype in ARRAY_DTYPES.values()], np.int64)
        return TreeArrays(self._bin_edges, offsets, **arrays, linear_terms=None)


def _view_as_arrays(buffers: list[NDArray[np.uint8]]) -> dict[str, NDArray[Any]]:
    return {
        name: buffer.view(dtype)
        for (name, dtype), buffer in zip(ARRAY_DTYPES.items(), buffers, strict=True)
    }
