"""The channel between the worker of rank 0 and the client, for progress output and callbacks.

The worker publishes *events*, which the client polls for. If the client has callbacks, the worker
waits after each event for a *command* in reply.
"""

import asyncio
import pickle
from contextlib import suppress
from dataclasses import dataclass
from queue import SimpleQueue
from typing import Any, Literal, Self

from boostcore._distributed.distributed_context import DistributedContext
from boostcore._training.boosting.resume_state import ResumeState
from boostcore._training.boosting.trainer import BoostingTrainer
from boostcore.dask.communicator import POLL_INTERVAL_SECONDS, DaskCommunicator
from boostcore.model import Model


@dataclass(frozen=True, slots=True)
class TrainingStarted:
    """The data is prepared. The fields are the attributes of the workers' `BoostingTrainer`."""

    n_rounds: int
    n_initial_rounds: int
    resume_state: ResumeState


@dataclass(frozen=True, slots=True)
class RoundStarted:
    """A round is about to start. Sent only if the client has callbacks."""


@dataclass(frozen=True, slots=True)
class RoundFinished:
    """A round has finished, with these training and validation metrics."""

    n_completed_rounds: int
    metrics: dict[str, float]


@dataclass(frozen=True, slots=True)
class ModelSnapshot:
    """The reply to "send_model": the model of all completed rounds."""

    model: Model


@dataclass(frozen=True, slots=True)
class TrainingEnded:
    """The worker's task is returning or has failed. This is the last event."""


type TrainingEvent = TrainingStarted | RoundStarted | RoundFinished | ModelSnapshot | TrainingEnded
type ClientCommand = Literal["continue", "stop", "send_model"]


def get_event_handler_name(fit_id: str) -> str:
    """Return the name of the worker's request handler that serves a fit's events."""
    return f"{fit_id}-events"


class RoundEventQueue:
    """Buffers a worker's events until the client polls. It must be constructed on the event loop.

    The client's requests pass through the scheduler, since it may have no route to the workers.

    Attributes
    ----------
    commands : SimpleQueue of ClientCommand
        The client's replies, for the training thread.
    """

    def __init__(self, worker: Any, fit_id: str) -> None:
        self._loop, self._events = asyncio.get_running_loop(), asyncio.Queue[TrainingEvent]()
        self.commands = SimpleQueue[ClientCommand]()
        worker.handlers[get_event_handler_name(fit_id)] = self._handle_poll

    @classmethod
    def get_registered(cls, worker: Any, fit_id: str) -> Self:
        """Return the instance that was constructed on `worker` for this fit."""
        return worker.handlers[get_event_handler_name(fit_id)].__self__

    def publish_event(self, event: TrainingEvent) -> None:
        """Queue `event` for the client, from any thread."""
        self._loop.call_soon_threadsafe(self._events.put_nowait, event)

    async def _handle_poll(self, command: ClientCommand | None) -> bytes:
        """Deliver `command`, and return the pickled list of events; empty after a timeout."""
        if command:
            self.commands.put(command)
        events = []
        with suppress(TimeoutError):
            async with asyncio.timeout(POLL_INTERVAL_SECONDS):
                events.append(await self._events.get())
        events += [self._events.get_nowait() for _ in range(self._events.qsize())]
        return pickle.dumps(events)


class RoundEventSender:
    """The `RoundCallback` of a worker's training loop. Constructing it sends `TrainingStarted`.

    Parameters
    ----------
    trainer : BoostingTrainer
        This worker's trainer.
    communicator : DaskCommunicator
        Detects that the fit was cancelled.
    context : DistributedContext
        Propagates a "stop" command to the other workers.
    event_queue : RoundEventQueue or None
        None unless this worker has rank 0 and the client polls for events.
    has_callbacks : bool
        Whether the client replies to each event with a command.
    """

    def __init__(
        self,
        trainer: BoostingTrainer,
        communicator: DaskCommunicator,
        context: DistributedContext,
        event_queue: RoundEventQueue | None,
        has_callbacks: bool,
    ) -> None:
        self._trainer, self._communicator, self._context = trainer, communicator, context
        self._event_queue, self._has_callbacks = event_queue, has_callbacks
        self._send_event(
            TrainingStarted(trainer.n_rounds, trainer.n_initial_rounds, trainer.resume_state)
        )

    def _send_event(self, event: TrainingEvent) -> bool:
        """Publish `event`, serve the client's commands, and return whether it requests a stop."""
        if self._event_queue is None:
            return False
        self._event_queue.publish_event(event)
        while self._has_callbacks:
            command = self._communicator.wait_for_item(self._event_queue.commands)
            if command != "send_model":
                return command == "stop"
            model = self._trainer.build_model(is_final=False)
            self._event_queue.publish_event(ModelSnapshot(model))
        return False

    def begin_round(self) -> None:
        """Raise RuntimeError if the fit was cancelled, and wait for the client's callbacks."""
        self._communicator.raise_if_cancelled()
        if self._has_callbacks:
            self._send_event(RoundStarted())

    def end_round(self) -> bool:
        """Report the round's metrics, and return on every worker whether training must stop."""
        records = self._trainer.training_loop.records
        should_stop = self._send_event(RoundFinished(len(records), dict(records[-1])))
        return self._has_callbacks and bool(self._context.allreduce_count(int(should_stop)))
