"""Assemble one worker's `FitInputs` for a distributed fit.

Each argument of `fit` is divided into *partitions* of consecutive rows, and a worker holds some of
them. X stays partitioned, as a `PartitionedTable`; the other arguments are concatenated. Nothing
here depends on Dask: the workers exchange messages through a `Communicator`.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from boostcore._data.inputs.column_view import check_shape
from boostcore._data.inputs.targets import (
    check_same_target_names,
    concatenate_batches,
    convert_to_array,
    get_target_name,
)
from boostcore._data.sources.dataset import BaseDataset
from boostcore._data.sources.partitioned_table import PartitionedTable
from boostcore._distributed.cluster_context import create_context
from boostcore._distributed.communicator import Communicator
from boostcore._training.fit_inputs import FitInputs

# One partition of each argument, by the names of `FitInputs.to_dict`.
type Partition = Mapping[str, Any]
# A worker's partitions, by their index among the partitions of all workers.
type Partitions = Mapping[int, Partition]


def check_partition(partition_index: int, partition: Partition, suffix: str) -> None:
    """Check that each argument has the rows of X. `suffix` ends the names in error messages."""
    X = partition["X"]
    for name, values in partition.items():
        description = f"Partition {partition_index} of {name}{suffix}"
        if np.shape(values)[:1] != X.shape[:1]:
            raise ValueError(
                f"{description} has {len(values):,} rows, but that of X{suffix} has {X.shape[0]:,}."
            )
        if hasattr(X, "iloc") and hasattr(values, "iloc") and not values.index.equals(X.index):
            raise ValueError(f"{description} has another index than that of X{suffix}. Align them.")


def assemble_worker_inputs(
    partitions: Partitions, communicator: Communicator | None, suffix: str
) -> FitInputs:
    """Combine this worker's partitions of one training or validation set.

    All workers must call this together, including those without a partition. `communicator` is
    None if there is only one worker.
    """
    for index, partition in partitions.items():
        X = partition["X"]
        if hasattr(X, "tocsr") or isinstance(X, BaseDataset) or not hasattr(X, "shape"):
            raise TypeError(
                f"On a cluster, X{suffix} must be dense arrays or data frames, not {type(X)}."
            )
        check_partition(index, partition, suffix)
    indices = [index for index in sorted(partitions) if len(partitions[index]["X"])]
    non_empty = [partitions[index] for index in indices]
    X_partitions = [partition["X"] for partition in non_empty]
    sizes = [len(X) for X in X_partitions]
    context = create_context(communicator, indices, sizes)
    check_shape((max(context.get_global_row_count(sum(sizes)), 1), 1), f"X{suffix}")
    arrays = _concatenate_row_arrays(non_empty, suffix)

    # A template is an array of 0 rows, which conveys the dtype and the number of columns. All
    # workers adopt the templates and the target name of the first worker that has rows.
    description = None
    if non_empty:
        local_templates = {name: array[:0] for name, array in arrays.items()}
        description = (local_templates, get_target_name(non_empty[0].get("y")))
    descriptions = [item for item in context.allgather(description) if item is not None]
    if not descriptions:
        raise ValueError(f"X{suffix} has 0 rows while a minimum of 1 is required.")
    templates, target_name = descriptions[0]
    for partition in non_empty:
        check_same_target_names(target_name, get_target_name(partition.get("y")))
    for name, array in arrays.items():
        if array.shape[1:] != templates[name].shape[1:]:
            raise ValueError(f"The partitions of {name}{suffix} differ in their columns.")
    return FitInputs(X=PartitionedTable(X_partitions, context, target_name), **templates | arrays)


def _concatenate_row_arrays(partitions: list[Partition], suffix: str) -> dict[str, NDArray[Any]]:
    """Concatenate the partitions of each argument other than X."""
    batches: dict[str, list[NDArray[Any]]] = {}
    for partition in partitions:
        for name, values in partition.items():
            if name != "X":
                batches.setdefault(name, []).append(convert_to_array(values, name + suffix))
    return {name: concatenate_batches(arrays, name + suffix) for name, arrays in batches.items()}
