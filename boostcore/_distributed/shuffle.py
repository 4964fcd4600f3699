"""Move per-row values between workers.

A *shuffle*, as in MapReduce, is a fixed assignment of rows to destination workers; nothing about it
is random. A `DistributedContext` creates it once, and it then applies to any number of arrays.
"""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from boostcore._distributed.communicator import Communicator
from boostcore._typing import IndexArray

type RowSelection = IndexArray | slice


class RowShuffle(Protocol):
    """An assignment of rows to workers. Both methods are collective operations."""

    def send(self, values: NDArray[Any]) -> NDArray[Any]:
        """Send the local rows' `values`, and return the received ones in global row order."""

    def return_results(self, results: NDArray[Any]) -> NDArray[Any]:
        """Invert `send`: take a result per received row, and return a result per local row.

        Every row must have exactly one destination.
        """


class LocalRowShuffle:
    """The `RowShuffle` of a single process, which only selects `rows`."""

    def __init__(self, rows: RowSelection) -> None:
        self._rows = rows

    def send(self, values: NDArray[Any]) -> NDArray[Any]:
        return values[self._rows]

    def return_results(self, results: NDArray[Any]) -> NDArray[Any]:
        return results


class ClusterRowShuffle:
    """The `RowShuffle` of one of several workers. Constructing it is a collective operation.

    Parameters
    ----------
    communicator : Communicator
        This worker's endpoint.
    rows_by_destination : sequence of ndarray or slice
        For each rank, the local rows to send there.
    global_row_indices : ndarray of shape (n_local_rows,)
        The index of each local row in the full dataset.
    """

    def __init__(
        self,
        communicator: Communicator,
        rows_by_destination: Sequence[RowSelection],
        global_row_indices: NDArray[np.uint32],
    ) -> None:
        self._communicator, self._rows_by_destination = communicator, rows_by_destination
        indices_by_source = self._exchange_values(global_row_indices)
        # Both refer to the received rows, concatenated in the order of their source ranks.
        self._global_order = np.argsort(np.concatenate(indices_by_source), kind="stable")
        self._source_boundaries = np.cumsum([len(indices) for indices in indices_by_source])[:-1]

    def _exchange_values(self, values: NDArray[Any]) -> list[NDArray[Any]]:
        # A slice gives a view, which the caller could modify while the message is in transit.
        payloads = [values[rows].copy() for rows in self._rows_by_destination]
        return self._communicator.all_to_all(payloads)

    def send(self, values: NDArray[Any]) -> NDArray[Any]:
        return np.concatenate(self._exchange_values(values))[self._global_order]

    def return_results(self, results: NDArray[Any]) -> NDArray[Any]:
        results_by_source = np.empty_like(results)
        results_by_source[self._global_order] = results
        payloads = np.split(results_by_source, self._source_boundaries)
        results_by_destination = np.concatenate(self._communicator.all_to_all(payloads))
        local_rows = np.arange(len(results_by_destination))
        sent_rows = np.concatenate([local_rows[rows] for rows in self._rows_by_destination])
        local_results = np.empty_like(results_by_destination)
        local_results[sent_rows] = results_by_destination
        return local_results
