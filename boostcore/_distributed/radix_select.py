"""Exact order statistics of values that are distributed over workers, without moving the values.

Each value maps to a uint64 *key* with the same order. The key of the result is found one byte at a
time, from the most significant: every worker computes its cumulative weight at the 256 candidates
for that byte, and one reduction selects among them. Any number of queries takes eight reductions.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from boostcore._distributed.distributed_context import DistributedContext
from boostcore._typing import FloatArray

_SIGN_BIT = np.uint64(1 << 63)


def _encode_keys(values: FloatArray) -> NDArray[np.uint64]:
    """Map floats to keys: invert all bits of a negative value, and the sign bit of any other."""
    bits = (values + 0.0).view(np.int64)  # the addition converts -0.0 to 0.0
    return (bits ^ ((bits >> 63) & np.iinfo(np.int64).max)).view(np.uint64) ^ _SIGN_BIT


def _decode_keys(keys: NDArray[np.uint64]) -> FloatArray:
    """Invert `_encode_keys`."""
    return np.where(keys & _SIGN_BIT, keys ^ _SIGN_BIT, ~keys).view(np.float64)


class SortedGroups:
    """This worker's values of several groups, sorted, with their cumulative weights.

    Parameters
    ----------
    groups : sequence of ndarray
        The local values of each group: all float64, or all uint64.
    weights : sequence of ndarray, or None
        Integer-valued weights of the same shapes. None means unit weights.

    Attributes
    ----------
    local_weights : list of float
        The total weight of each group on this worker.
    """

    def __init__(
        self, groups: Sequence[NDArray[Any]], weights: Sequence[FloatArray] | None
    ) -> None:
        self._has_float_values = groups[0].dtype.kind == "f"
        self._sorted_keys: list[NDArray[np.uint64]] = []
        self._cumulative_weights: list[FloatArray] = []  # empty for unit weights
        for group, values in enumerate(groups):
            keys = _encode_keys(values) if self._has_float_values else values
            if weights is None:
                self._sorted_keys.append(np.sort(keys))
            else:
                order = np.argsort(keys)
                self._sorted_keys.append(keys[order])
                self._cumulative_weights.append(np.r_[0, weights[group][order].cumsum()])
        self.local_weights = [
            self._get_prefix_weight(group, len(keys))
            for group, keys in enumerate(self._sorted_keys)
        ]

    def _get_prefix_weight(self, group: int, n_values: Any) -> Any:
        """Return the weight of the `n_values` smallest local values; `n_values` may be an array."""
        if self._cumulative_weights:
            return self._cumulative_weights[group][n_values]
        return np.float64(n_values)

    def select_by_weight(
        self, target_weights: Sequence[FloatArray], context: DistributedContext
    ) -> tuple[list[NDArray[Any]], list[FloatArray]]:
        """Find the smallest values whose cumulative weights, over all workers, reach the targets.

        Parameters
        ----------
        target_weights : sequence of ndarray
            For each group, any number of targets. They must be equal on all workers.
        context : DistributedContext
            Performs the reductions.

        Returns
        -------
        values, cumulative_weights : list of ndarray
            The selected values, and the total weight of all values up to and including each. Both
            are shaped as `target_weights`.
        """
        group_boundaries = np.cumsum([targets.size for targets in target_weights])[:-1]
        flat_targets = np.concatenate([targets.ravel() for targets in target_weights])[:, None]
        keys = np.zeros(len(flat_targets), np.uint64)
        for shift in range(56, -8, -8):
            digit_bits = np.arange(256, dtype=np.uint64) << shift
            # For each target and digit: the largest key that starts with the prefix and the digit.
            upper_bounds = keys[:, None] | digit_bits | ((1 << shift) - 1)
            local_weights = [
                self._get_prefix_weight(
                    group, self._sorted_keys[group].searchsorted(bounds, "right")
                )
                for group, bounds in enumerate(np.split(upper_bounds, group_boundaries))
            ]
            cumulative_weights = context.allreduce(np.concatenate(local_weights), np.add)
            digits = (cumulative_weights >= flat_targets).argmax(axis=1)
            keys |= digit_bits[digits]

        def split_by_group(flat_results: NDArray[Any]) -> list[NDArray[Any]]:
            chunks = np.split(flat_results, group_boundaries)
            return [
                chunk.reshape(targets.shape)
                for chunk, targets in zip(chunks, target_weights, strict=True)
            ]

        return (
            split_by_group(_decode_keys(keys) if self._has_float_values else keys),
            split_by_group(cumulative_weights[np.arange(len(keys)), digits]),
        )
