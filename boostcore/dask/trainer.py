"""The client's side of a fit: start the workers' tasks, relay progress, and detect failures."""

import pickle
import uuid
from collections import deque
from concurrent.futures import CancelledError
from contextlib import suppress
from copy import replace
from typing import Any, Self

import cloudpickle
from distributed import Client, KilledWorker, wait

from boostcore._runtime.progress import is_interactive, track_steps
from boostcore._training.boosting.resume_state import ResumeState
from boostcore._training.boosting.trainer import FitRequest
from boostcore._training.fit_inputs import FitInputs
from boostcore._training.training_loop import RoundCallback
from boostcore.dask.communicator import POLL_INTERVAL_SECONDS, make_worker_lost_error
from boostcore.dask.partitions import assign_partitions
from boostcore.dask.progress_channel import (
    ClientCommand,
    ModelSnapshot,
    RoundFinished,
    RoundStarted,
    TrainingEnded,
    TrainingEvent,
    TrainingStarted,
    get_event_handler_name,
)
from boostcore.dask.worker import register_handlers, train_on_worker
from boostcore.model import Model

# After this long without the fitted model, check that its worker is alive, and request it again.
_RESULT_TIMEOUT_SECONDS = 20


class DaskTrainer:
    """A `Trainer` that delegates to the workers of the current Dask client.

    It is a context manager: entering starts the workers' tasks, and exiting cancels them.

    Parameters
    ----------
    request : FitRequest
        The fit, whose inputs are Dask collections.
    estimator : estimator
        An unfitted in-memory estimator, which the workers copy for scikit-learn scorers.
    has_callbacks : bool
        Whether `train` will receive a callback.

    Attributes
    ----------
    n_rounds, n_initial_rounds : int
        As in `BoostingTrainer`. Set on entering, if there are callbacks or progress output.
    resume_state : ResumeState
        Set together with them, and again when training ends.
    has_new_rounds : bool
        Always False: after Ctrl-C, the client has no partial model to retain.
    """

    n_rounds: int
    n_initial_rounds: int
    resume_state: ResumeState
    has_new_rounds = False

    def __init__(self, request: FitRequest, estimator: Any, has_callbacks: bool) -> None:
        try:
            self._client = Client.current()
        except ValueError:
            raise RuntimeError("Start a Dask Client() or Client(address) before the fit.") from None
        self._request, self._estimator, self._has_callbacks = request, estimator, has_callbacks
        self._verbose = request.params.verbose
        shows_progress = is_interactive() if self._verbose == "auto" else bool(self._verbose)
        self._polls_events = has_callbacks or shows_progress
        self._fit_id = f"boostcore-{uuid.uuid4().hex}"
        self._futures: dict[str, Any] = {}  # of the training tasks, by address and in rank order
        self._pending_events = deque[TrainingEvent]()
        self._final_model: Model | None = None

    def __enter__(self) -> Self:
        try:
            self._submit_tasks()
            if self._polls_events:
                event = self._receive_expected_event(TrainingStarted)
                self.n_rounds, self.n_initial_rounds = event.n_rounds, event.n_initial_rounds
                self.resume_state = event.resume_state
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._client.cancel(list(self._futures.values()))

    def train(self, callback: RoundCallback | None = None) -> None:
        """Block until the workers finish, while running `callback` and the progress output."""
        if self._polls_events:
            self._process_events(callback)
        self._wait_for_result()

    def build_model(self, *, is_final: bool) -> Model:
        """Return the final model or, during a callback, the model of the completed rounds."""
        if self._final_model is not None:
            return self._final_model
        return self._receive_expected_event(ModelSnapshot, "send_model").model

    def _submit_tasks(self) -> None:
        client, request = self._client, self._request
        datasets = [request.inputs, *request.validation_inputs.values()]
        assignments = assign_partitions(client, datasets)
        addresses = list(assignments)
        client.run(register_handlers, self._fit_id, addresses, workers=addresses)
        # Each worker replaces these placeholders by its own partitions.
        placeholder = FitInputs(X=None)
        request = replace(
            request,
            inputs=placeholder,
            validation_inputs=dict.fromkeys(request.validation_inputs, placeholder),
        )
        pickled_request = cloudpickle.dumps((request, self._estimator))
        for rank, (address, partitions) in enumerate(assignments.items()):
            self._futures[address] = client.submit(
                train_on_worker,
                self._fit_id,
                pickled_request,
                partitions,
                self._polls_events,
                self._has_callbacks,
                key=f"{self._fit_id}-{rank}",
                workers=[address],
                retries=0,
            )

    def _check_workers(self) -> None:
        """Raise the error of a failed task, or RuntimeError if a worker has left the cluster."""
        for address, future in self._futures.items():
            if future.status in ("error", "cancelled"):
                try:
                    future.result()
                except CancelledError, KilledWorker:
                    raise make_worker_lost_error(address) from None
        live_workers = self._client.nthreads(list(self._futures))
        for address in self._futures.keys() - live_workers.keys():
            raise make_worker_lost_error(address)

    def _receive_event(self, command: ClientCommand | None = None) -> TrainingEvent:
        """Send any `command` to the worker of rank 0, and return that worker's next event."""
        address = next(iter(self._futures))
        while command or not self._pending_events:
            replies = self._client.sync(
                self._client.scheduler.broadcast,
                msg={"op": get_event_handler_name(self._fit_id), "command": command},
                workers=[address],
                on_error="ignore",
            )
            if address not in replies:
                raise make_worker_lost_error(address)
            self._pending_events += pickle.loads(replies[address])
            command = None
            if not self._pending_events:
                self._check_workers()
        return self._pending_events.popleft()

    def _receive_expected_event[EventT](
        self, event_class: type[EventT], command: ClientCommand | None = None
    ) -> EventT:
        """Return the next event, which is of `event_class` unless the worker has failed."""
        event = self._receive_event(command)
        if isinstance(event, event_class):
            return event
        self._wait_for_result()  # raises the worker's error
        raise RuntimeError(f"Expected {event_class.__name__} from the Dask worker, not {event!r}.")

    def _process_events(self, callback: RoundCallback | None) -> None:
        """Handle events until training ends. With a callback, reply to each with a command."""
        command: ClientCommand | None = "continue" if callback else None
        with track_steps(self._verbose, self.n_rounds) as report_progress:
            while True:
                match self._receive_event(command):
                    case RoundStarted() if callback:
                        callback.begin_round()
                    case RoundFinished(n_completed_rounds, metrics):
                        report_progress(n_completed_rounds, metrics)
                        if callback:
                            command = "stop" if callback.end_round() else "continue"
                    case TrainingEnded():
                        return

    def _wait_for_result(self) -> None:
        """Wait for all tasks, and fetch the model and the resume state from rank 0."""
        futures = list(self._futures.values())
        while not all(future.status == "finished" for future in futures):
            with suppress(TimeoutError, CancelledError):
                wait([future for future in futures if not future.done()], POLL_INTERVAL_SECONDS)
            self._check_workers()
        # Without a timeout, this would block forever if the worker died after finishing.
        while self._final_model is None:
            try:
                self._final_model, self.resume_state = futures[0].result(_RESULT_TIMEOUT_SECONDS)
            except TimeoutError:
                self._check_workers()
