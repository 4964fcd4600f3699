"""An in-process cluster whose workers are threads, for distributed fits without Dask."""

import pickle
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from copy import replace
from itertools import pairwise
from queue import SimpleQueue

from boostcore._distributed.communicator import Communicator
from boostcore._training.boosting.trainer import BoostingTrainer, FitRequest
from boostcore._training.boosting.worker_inputs import assemble_worker_inputs


class ThreadCommunicator(Communicator):
    """Exchange pickled messages through `queues[receiver_rank][sender_rank]`."""

    def __init__(self, rank, queues):
        self.rank, self.n_workers, self.queues = rank, len(queues), queues

    def send(self, peer, message):
        self.queues[peer][self.rank].put(pickle.dumps(message))

    def receive(self, peer):
        return pickle.loads(self.queues[self.rank][peer].get(timeout=120))


def run_on_workers(n_workers, task):
    """Run `task(communicator)` on each worker. Return the results, or raise the first error."""
    queues = [[SimpleQueue() for _ in range(n_workers)] for _ in range(n_workers)]
    with ThreadPoolExecutor(n_workers) as pool:
        futures = [pool.submit(task, ThreadCommunicator(rank, queues)) for rank in range(n_workers)]
        done = wait(futures, return_when=FIRST_EXCEPTION).done
        for queue in (queue for worker_queues in queues for queue in worker_queues):
            # Unblock the workers that are waiting for a message from a failed worker.
            queue.put(b"")
        for future in done:
            future.result()
    return [future.result() for future in futures]


def fit_distributed(
    estimator, partition_ranks, bounds, inputs, validation=None, initial_model=None
):
    """Fit `estimator` on partitioned `inputs`, and return each worker's model.

    `bounds` are the partition boundaries as fractions of the rows. Partition `i` belongs to the
    worker `partition_ranks[i]`.
    """

    def select_partitions(arrays, communicator, suffix):
        offsets = [round(bound * len(arrays["X"])) for bound in (0, *bounds, 1)]
        partitions = {
            partition_id: {name: values[start:stop] for name, values in arrays.items()}
            for partition_id, (start, stop) in enumerate(pairwise(offsets))
            # Adding len(suffix) assigns the validation partitions to different workers.
            if (partition_ranks[partition_id] + len(suffix)) % communicator.n_workers
            == communicator.rank
        }
        return assemble_worker_inputs(partitions, communicator, suffix)

    def fit_on_worker(communicator):
        params = replace(estimator._build_params(), n_jobs=1 + communicator.rank % 2)
        training = select_partitions(inputs, communicator, "")
        validation_sets = (
            {}
            if validation is None
            else {"validation": select_partitions(validation, communicator, "_val")}
        )
        request = FitRequest(
            params=params,
            inputs=training,
            validation_inputs=validation_sets,
            initial_model=initial_model,
            has_init_model=bool(initial_model),
        )
        trainer = BoostingTrainer(request, estimator._copy_with_model)
        trainer.train()
        return trainer.build_model(is_final=True)

    return run_on_workers(max(partition_ranks) + 1, fit_on_worker)
