"""The NDCG of arbitrary scores and unvalidated inputs, for `GradientBoostingRanker.score`."""

from typing import Any

import numpy as np

from boostcore._data.inputs.groups import encode_groups
from boostcore._data.inputs.targets import check_target, convert_to_floats
from boostcore._loss.losses import check_relevance
from boostcore._loss.queries import QuerySet
from boostcore._runtime.thread_pool import ThreadPool
from boostcore._typing import FloatArray


def compute_mean_ndcg(scores: FloatArray, y: Any, qid: Any, ndcg_at: int) -> float:
    """Return the mean over all queries of the NDCG of the top `ndcg_at` rows.

    The rows may be in any order. Among rows with equal scores, the least relevant ranks first.
    """
    relevance = convert_to_floats(check_target(y, len(scores)), "The target y")
    check_relevance(relevance, "y")
    query_ids = encode_groups(check_target(qid, len(scores), "qid"), "qid")
    order = np.lexsort((relevance, query_ids))
    queries = QuerySet(relevance[order], query_ids[order], None, ndcg_at, ThreadPool())
    return queries.compute_ndcg(scores[order])
