"""Align the partitions of Dask arrays and data frames, and assign them to workers.

A *partition* is a block of consecutive rows. Partition i of every per-row argument, such as `y` and
`sample_weight`, must hold the same rows as partition i of `X`.
"""

import warnings
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import dask
from distributed import futures_of, wait

from boostcore._training.fit_inputs import FitInputs

# Per-row arguments by parameter name: "X", "y" and so on. The values are whole collections, or
# one partition of each.
type RowArguments = dict[str, Any]
# One worker's partitions of one dataset, by partition index.
type WorkerPartitions = dict[int, RowArguments]


def is_partitioned(value: Any) -> bool:
    """Return whether `value` is a Dask array, data frame or series."""
    return dask.is_dask_collection(value) and hasattr(value, "npartitions")


def get_argument_suffix(dataset_index: int) -> str:
    """Return the suffix of a dataset's parameter names. Dataset 0 is the training set."""
    return "_val" if dataset_index else ""


def _merge_column_chunks(value: Any) -> Any:
    """Rechunk a Dask array so that each chunk holds complete rows."""
    if is_partitioned(value) and max(getattr(value, "numblocks", ())[1:], default=1) > 1:
        return value.rechunk(dict.fromkeys(range(1, value.ndim), -1))
    return value


def align_arguments(arguments: Mapping[str, Any], suffix: str = "") -> RowArguments:
    """Return the `arguments` that are not None, partitioned by rows only.

    Raises ValueError if their numbers of partitions differ. An in-memory value is one partition.
    """
    aligned = {
        name: _merge_column_chunks(value) for name, value in arguments.items() if value is not None
    }
    partition_counts = {
        name: value.npartitions if is_partitioned(value) else 1 for name, value in aligned.items()
    }
    check_partition_counts(partition_counts, suffix)
    return aligned


def check_partition_counts(partition_counts: Mapping[str, int], suffix: str = "") -> None:
    """Raise ValueError unless every argument has as many partitions as X."""
    for name, n_partitions in partition_counts.items():
        if n_partitions != partition_counts["X"]:
            raise ValueError(
                f"{name}{suffix} has {n_partitions} partition(s), but X{suffix} has "
                f"{partition_counts['X']}. They must be Dask collections with the same rows in "
                "each partition: persist one frame, and select its columns."
            )


def assign_partitions(
    client: Any, datasets: Sequence[FitInputs]
) -> dict[str, list[WorkerPartitions]]:
    """Compute the `datasets` on the cluster, and assign each partition to a worker.

    `datasets` is the training set, followed by the validation sets. A partition goes to the least
    loaded worker that already holds its X, so X is never transferred.

    Returns
    -------
    dict
        For each worker's address, its partitions of each dataset, as futures. The order of the keys
        defines the ranks, and rank 0 has the first training partition.
    """
    dataset_arguments = [
        align_arguments(inputs.to_dict(), get_argument_suffix(index))
        for index, inputs in enumerate(datasets)
    ]
    dataset_futures = _persist_datasets(client, dataset_arguments)
    for futures in dataset_futures:
        # Dask's optimizer may have merged small partitions that are read from files.
        check_partition_counts({name: len(partitions) for name, partitions in futures.items()})
    all_futures = [
        future
        for futures in dataset_futures
        for partitions in futures.values()
        for future in partitions
    ]
    wait(all_futures)
    for future in all_futures:
        if future.status != "finished":
            future.result()  # raises the task's error

    locations = client.who_has([future for futures in dataset_futures for future in futures["X"]])
    assignments: dict[str, list[WorkerPartitions]] = defaultdict(lambda: [{} for _ in datasets])
    n_assigned = Counter[str]()
    for dataset_index, futures in enumerate(dataset_futures):
        for partition_index, future in enumerate(futures["X"]):
            if not locations[future.key]:
                raise RuntimeError("A Dask worker was lost as the fit began. Call fit again.")
            address = min(locations[future.key], key=n_assigned.__getitem__)
            n_assigned[address] += 1
            assignments[address][dataset_index][partition_index] = {
                name: partitions[partition_index] for name, partitions in futures.items()
            }
    return dict(assignments)


def _persist_datasets(client: Any, datasets: list[RowArguments]) -> list[dict[str, list[Any]]]:
    """Return, for each dataset and argument, the futures of its partitions in order.

    All collections are computed in one graph, so that a shuffle or a random step that they have in
    common runs once, and their rows stay aligned.
    """
    collections = [
        value for arguments in datasets for value in arguments.values() if is_partitioned(value)
    ]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Computing mixed collections")
        persisted = iter(client.persist(collections))

    def get_futures(value: Any) -> list[Any]:
        if not is_partitioned(value):
            return client.scatter([value], hash=False)
        # A key is the collection's name, followed by the chunk's index.
        return sorted(futures_of(next(persisted)), key=lambda future: future.key[1:])

    return [
        {name: get_futures(value) for name, value in arguments.items()} for arguments in datasets
    ]
