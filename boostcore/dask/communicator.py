"""The `Communicator` between the workers of one fit, over Dask's own connections.

Each worker registers a request handler under the *fit id*, a string that is unique to the fit. The
handler is on the worker's existing listener, so its TLS settings apply and no other port is opened.
A worker opens one connection to each peer that it sends to, and streams its messages over it.
"""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from queue import Empty, SimpleQueue
from typing import Any, Self, override

from distributed.comm import connect
from distributed.core import Status
from distributed.protocol import to_serialize

from boostcore._distributed.communicator import Communicator

# Blocking waits wake at this interval, to check for a cancelled fit or a lost worker.
POLL_INTERVAL_SECONDS = 0.5
# Handlers stay registered this long after the fit, for requests that are still in transit.
_HANDLER_REMOVAL_DELAY_SECONDS = 60


def make_worker_lost_error(address: str) -> RuntimeError:
    """Return the error that ends a fit when the worker at `address` is unreachable."""
    return RuntimeError(
        f"The Dask worker {address} was lost during the fit. Call fit again; with a Checkpoint, "
        "training resumes from the last saved round."
    )


@dataclass(frozen=True)
class _OpaqueMessage:
    """Prevents Dask's serializer from traversing `content`, which would turn lists into tuples."""

    content: Any


class DaskCommunicator(Communicator):
    """One worker's endpoint. It must be constructed on the worker's event loop.

    The training thread calls `send` and `receive`. The connections and outgoing queues belong to
    the event loop, and thread-safe queues carry incoming messages to the training thread.

    Parameters
    ----------
    worker : distributed.Worker
        This worker.
    fit_id : str
        The name of the handler.
    addresses : list of str
        The addresses of all workers of the fit, by rank.

    Attributes
    ----------
    is_cancelled : callable
        Returns whether the client has cancelled the fit. The training task sets it when it starts.
    """

    is_cancelled: Callable[[], bool]

    def __init__(self, worker: Any, fit_id: str, addresses: list[str]) -> None:
        self._worker, self._fit_id, self._addresses = worker, fit_id, addresses
        self.rank, self.n_workers = addresses.index(worker.address), len(addresses)
        self._loop = asyncio.get_running_loop()
        # Both by peer rank. None in an outgoing queue ends the stream.
        self._incoming_queues = [SimpleQueue[_OpaqueMessage | Exception]() for _ in addresses]
        self._outgoing_queues: dict[int, asyncio.Queue[_OpaqueMessage | None]] = {}
        self._writer_tasks: list[asyncio.Task[None]] = []  # the loop holds only weak references
        worker.handlers[fit_id] = self._read_stream

    @classmethod
    def get_registered(cls, worker: Any, fit_id: str) -> Self:
        """Return the instance that was constructed on `worker` for this fit."""
        return worker.handlers[fit_id].__self__

    async def _read_stream(self, comm: Any, rank: int) -> Status:
        """Queue the messages from peer `rank`. Dask passes the connection by the name `comm`."""
        try:
            while message := (await comm.read())["message"]:
                self._incoming_queues[rank].put(message)
        except OSError:
            self._incoming_queues[rank].put(make_worker_lost_error(self._addresses[rank]))
        await comm.close()
        return Status.dont_reply

    async def _write_stream(self, peer: int) -> None:
        """Connect to `peer`, and send the messages of its outgoing queue."""
        address = self._addresses[peer]
        try:
            connection = await connect(address, **self._worker.connection_args)
            try:
                await connection.write({"op": self._fit_id, "rank": self.rank, "reply": False})
                while message := await self._outgoing_queues[peer].get():
                    await connection.write({"message": to_serialize(message)})
                await connection.write({"message": None})
            finally:
                await connection.close()
        except Exception as error:
            # The training thread may be waiting for any peer.
            for queue in self._incoming_queues:
                queue.put(make_worker_lost_error(address) if isinstance(error, OSError) else error)

    def _enqueue_message(self, peer: int, message: _OpaqueMessage) -> None:
        if peer not in self._outgoing_queues:
            self._outgoing_queues[peer] = asyncio.Queue()
            self._writer_tasks.append(asyncio.create_task(self._write_stream(peer)))
        self._outgoing_queues[peer].put_nowait(message)

    @override
    def send(self, peer: int, message: Any) -> None:
        self._loop.call_soon_threadsafe(self._enqueue_message, peer, _OpaqueMessage(message))

    @override
    def receive(self, peer: int) -> Any:
        item = self.wait_for_item(self._incoming_queues[peer])
        if isinstance(item, Exception):
            raise item
        return item.content

    def wait_for_item[T](self, queue: SimpleQueue[T]) -> T:
        """Return the next item of `queue`, or raise RuntimeError once the fit is cancelled."""
        while True:
            self.raise_if_cancelled()
            try:
                return queue.get(timeout=POLL_INTERVAL_SECONDS)
            except Empty:
                pass

    def raise_if_cancelled(self) -> None:
        """Raise RuntimeError if the client has cancelled the fit."""
        if self.is_cancelled():
            raise RuntimeError("The fit was cancelled.")

    def close(self, *other_handler_names: str) -> None:
        """End the outgoing streams, and schedule the removal of this fit's handlers.

        The streams end normally even if this worker failed. Its peers then block until the client
        cancels them, so that the client receives the original error and no secondary one.
        """

        def close_streams() -> None:
            for queue in self._outgoing_queues.values():
                queue.put_nowait(None)
            for name in (self._fit_id, *other_handler_names):
                self._loop.call_later(
                    _HANDLER_REMOVAL_DELAY_SECONDS, self._worker.handlers.pop, name, None
                )

        if not self._loop.is_closed():
            self._loop.call_soon_threadsafe(close_streams)
