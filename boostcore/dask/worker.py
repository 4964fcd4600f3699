"""The functions that `DaskTrainer` runs on each worker: a complete fit on the worker's rows."""

import pickle
from copy import replace
from typing import Any

from distributed import get_worker, secede

from boostcore._training.boosting.resume_state import ResumeState
from boostcore._training.boosting.trainer import BoostingTrainer
from boostcore._training.boosting.worker_inputs import assemble_worker_inputs
from boostcore.dask.communicator import DaskCommunicator
from boostcore.dask.partitions import WorkerPartitions, get_argument_suffix
from boostcore.dask.progress_channel import (
    RoundEventQueue,
    RoundEventSender,
    TrainingEnded,
    get_event_handler_name,
)
from boostcore.model import Model


def register_handlers(fit_id: str, addresses: list[str], dask_worker: Any) -> None:
    """Register the fit's request handlers. This must finish on all workers before any trains.

    `Client.run` calls it on the event loop, and passes the worker by the name `dask_worker`.
    """
    DaskCommunicator(dask_worker, fit_id, addresses)
    RoundEventQueue(dask_worker, fit_id)


def train_on_worker(
    fit_id: str,
    pickled_request: bytes,
    datasets: list[WorkerPartitions],
    sends_events: bool,
    has_callbacks: bool,
) -> tuple[Model, ResumeState] | None:
    """Train together with the other workers, and return the result on rank 0 only.

    Parameters
    ----------
    fit_id : str
        Identifies the handlers of `register_handlers`.
    pickled_request : bytes
        The `FitRequest` without its data, and an unfitted in-memory estimator for scorers.
    datasets : list of dict
        This worker's partitions of the training set, and then of each validation set.
    sends_events : bool
        Whether the client polls for progress events.
    has_callbacks : bool
        Whether the client replies to each event.
    """
    worker = get_worker()
    communicator = DaskCommunicator.get_registered(worker, fit_id)
    event_queue = RoundEventQueue.get_registered(worker, fit_id)
    task = worker.state.tasks[worker.get_current_task()]
    communicator.is_cancelled = lambda: task.state not in ("executing", "long-running")
    # Free this slot of Dask's thread pool. Otherwise two concurrent fits could deadlock, each
    # occupying the only thread of a worker that the other waits for.
    secede()
    try:
        request, estimator = pickle.loads(pickled_request)
        # A single worker uses the faster single-process algorithms.
        peers = communicator if communicator.n_workers > 1 else None
        inputs, *validation_inputs = (
            assemble_worker_inputs(partitions, peers, get_argument_suffix(index))
            for index, partitions in enumerate(datasets)
        )
        n_jobs = worker.state.nthreads if request.params.n_jobs is None else request.params.n_jobs
        request = replace(
            request,
            params=replace(request.params, n_jobs=n_jobs, verbose=0),
            inputs=inputs,
            validation_inputs=dict(zip(request.validation_inputs, validation_inputs, strict=True)),
        )
        trainer = BoostingTrainer(request, estimator._copy_with_model)
        is_root = communicator.rank == 0
        active_queue = event_queue if sends_events and is_root else None
        trainer.train(
            RoundEventSender(trainer, communicator, inputs.X.context, active_queue, has_callbacks)
        )
        return (trainer.build_model(is_final=True), trainer.resume_state) if is_root else None
    finally:
        event_queue.publish_event(TrainingEnded())
        communicator.close(get_event_handler_name(fit_id))
