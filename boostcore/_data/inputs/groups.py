"""Encode the `groups` and `qid` arguments of `fit`, and order the rows of a ranking task."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from boostcore._data.hashing import HashArray
from boostcore._data.inputs.columns import DictionaryColumn, convert_array_column, dictionary_encode
from boostcore._distributed.distributed_context import LOCAL_CONTEXT, DistributedContext
from boostcore._typing import IndexArray


def encode_groups(
    labels: NDArray[Any], name: str, context: DistributedContext = LOCAL_CONTEXT
) -> NDArray[np.int32]:
    """Return the index of each row's label among the sorted distinct labels of all workers."""
    if labels.ndim != 1:
        raise ValueError(f"{name} must have one value per row, not shape {labels.shape}.")
    is_time = labels.dtype.kind in "mM"
    column = dictionary_encode(labels) if is_time else convert_array_column(labels, name)
    if not isinstance(column, DictionaryColumn):
        column = dictionary_encode(column)
    if column.codes.min(initial=0) < 0:
        raise ValueError(f"{name} contains missing values.")
    all_labels = context.allreduce_object(column.categories, _union_labels)
    group_ids = {label: group_id for group_id, label in enumerate(sorted(all_labels))}
    return np.array([group_ids[label] for label in column.categories], np.int32)[column.codes]


def _union_labels(labels_by_worker: list[list[Any]]) -> list[Any]:
    return list(set().union(*labels_by_worker))


def argsort_by_query(
    qid: NDArray[Any], row_hashes: HashArray, relevance: NDArray[Any]
) -> IndexArray:
    """Return the order of the rows by query, then by feature hash, then by ascending relevance.

    Rows with equal scores are ranked in this order. It must not depend on the input order, which is
    often by relevance and would therefore inflate NDCG.
    """
    # Sort key: the query in bits 33-63, the top 25 bits of the hash in bits 8-32, and the relevance
    # (at most MAX_RELEVANCE, in units of 1/8) in bits 0-7.
    keys = qid.astype(np.uint64) << np.uint64(33) | row_hashes >> np.uint64(39) << np.uint64(8)
    return np.argsort(keys | (relevance * 8).astype(np.uint64), kind="stable")
