"""Collective operations between the workers of a fit, built on point-to-point messages.

A transport, such as `boostcore.dask.communicator`, implements `send` and `receive`. Training code
uses a communicator only through a `ClusterContext`.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray


class Communicator(ABC):
    """One worker's endpoint. All workers must call the same collectives in the same order.

    Attributes
    ----------
    rank : int
        Index of this worker, in `range(n_workers)`.
    n_workers : int
        Number of workers.
    """

    rank: int
    n_workers: int

    @abstractmethod
    def send(self, peer: int, message: Any) -> None:
        """Queue `message` for the worker of rank `peer`, without blocking.

        The message is not necessarily copied, so neither side may modify it.
        """

    @abstractmethod
    def receive(self, peer: int) -> Any:
        """Block until the next message from the worker of rank `peer` arrives, and return it."""

    def allreduce(
        self, values: NDArray[Any], ufunc: np.ufunc, scratch: NDArray[Any] | None = None
    ) -> NDArray[Any]:
        """Return all workers' `values` combined elementwise by `ufunc`, by recursive doubling.

        The result may be stored in `scratch`, which has the shape of `values`. Peers may still read
        both arrays until the next collective returns, so they must not be modified before then.
        """
        # Recursive doubling needs a power of two. Each worker beyond it sends its values to a
        # partner, and receives the result from that partner.
        n_doubling_workers = 1 << (self.n_workers.bit_length() - 1)
        partner_rank = self.rank ^ n_doubling_workers
        if self.rank >= n_doubling_workers:
            self.send(partner_rank, values)
            return self.receive(partner_rank)
        if partner_rank < self.n_workers:
            values = ufunc(values, self.receive(partner_rank))
        n_steps = n_doubling_workers.bit_length() - 1
        for step in range(n_steps):
            peer = self.rank ^ (1 << step)
            self.send(peer, values)
            values = ufunc(values, self.receive(peer), out=scratch if step == n_steps - 1 else None)
        if partner_rank < self.n_workers:
            self.send(partner_rank, values)
        return values

    def all_to_all[T](self, payloads: Sequence[T]) -> list[T]:
        """Send `payloads[rank]` to each worker, and return the payload from each, by rank."""
        for peer, payload in enumerate(payloads):
            if peer != self.rank:
                self.send(peer, payload)
        return [
            payload if peer == self.rank else self.receive(peer)
            for peer, payload in enumerate(payloads)
        ]
