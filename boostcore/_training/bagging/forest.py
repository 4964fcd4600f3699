"""Grow a boostcore tree on each bag.

Each thread grows complete trees with its own learner, so the threads do not synchronize within a
tree. The trees are stored in index order, so the model does not depend on the number of threads.
"""

from queue import SimpleQueue
from threading import Lock
from typing import Any

import numpy as np
from numpy.typing import NDArray

from boostcore._data.binning.binned_matrix import BinnedMatrix
from boostcore._data.inputs.weights import quantize_weights
from boostcore._model.tree_arrays import TreeArrays
from boostcore._runtime.parallel_policy import resolve_n_threads
from boostcore._runtime.progress import ProgressCallback, track_steps
from boostcore._runtime.thread_pool import ThreadPool
from boostcore._thresholds.speed import FOREST_ROWS_PER_THREAD
from boostcore._training.bagging.bag_sampler import BagSampler
from boostcore._training.bagging.params import BaggingParams
from boostcore._training.leaf_transforms import set_vote_leaves
from boostcore._training.single_tree import prepare_impurity_data
from boostcore._training.training_data import TrainingData, compute_class_weights
from boostcore._training.tree_collector import TreeCollector
from boostcore._training.tree_params import TreeParams
from boostcore._tree.impurity.learner import ImpurityTreeLearner
from boostcore._typing import FloatArray


class _OrderedCollector:
    """Assigns tree indices to threads, and appends finished trees to `collector` in index order.

    Indices are assigned in ascending order, so few trees wait for a predecessor.
    """

    def __init__(
        self, tree_indices: range, collector: TreeCollector, report_progress: ProgressCallback
    ) -> None:
        self._unassigned_indices = iter(tree_indices)
        self._next_index_to_append = tree_indices.start
        self._pending_trees: dict[int, tuple[bytes, ...]] = {}
        self._collector = collector
        self._report_progress = report_progress
        self._lock = Lock()

    def claim_tree_index(self) -> int:
        with self._lock:
            return next(self._unassigned_indices)

    def add_tree(self, tree_index: int, tree_bytes: tuple[bytes, ...]) -> None:
        with self._lock:
            self._pending_trees[tree_index] = tree_bytes
            while self._next_index_to_append in self._pending_trees:
                self._collector.add_tree(self._pending_trees.pop(self._next_index_to_append))
                self._next_index_to_append += 1
                self._report_progress(len(self._collector), {})


def grow_forest(
    params: BaggingParams,
    tree_params: TreeParams,
    train: TrainingData[BinnedMatrix],
    classes: NDArray[Any] | None,
    sampler: BagSampler,
) -> TreeArrays:
    """Return one tree for each of `sampler.estimator_indices`."""
    n_trees = len(sampler.estimator_indices)
    collector = TreeCollector(train.X.edges, n_trees)
    # One learner per thread, each with a nested pool through which it observes cancellation.
    idle_learners: SimpleQueue[tuple[ImpurityTreeLearner, ThreadPool]] = SimpleQueue()

    def grow_next_tree(_task_index: int) -> None:
        tree_index = ordered_collector.claim_tree_index()
        learner, nested_pool = idle_learners.get()
        try:
            weights, weight_unit = sampler.compute_bag_weights(
                sampler.sample_row_counts(tree_index, nested_pool)
            )
            class_weights = compute_class_weights(
                tree_params.class_weight, classes, train.targets, weights
            )
            if class_weights is not None:
                weights, weight_unit = _apply_class_weights(
                    weights, weight_unit, class_weights[train.targets]
                )
            features = None
            if sampler.subsamples_features:
                features = np.unique(sampler.sample_features(tree_index))
            seed = sampler.derive_estimator_seed(tree_index)
            tree = learner.grow_tree(weights, weight_unit, seed, features)
            if params.voting == "hard":
                # A forest has one output per class, even for two classes.
                set_vote_leaves(tree, vote_weight=1.0, is_binary=False)
            ordered_collector.add_tree(tree_index, tree.export_arrays())
        finally:
            idle_learners.put((learner, nested_pool))

    max_useful_threads = min(n_trees, n_trees * sampler.n_rows / FOREST_ROWS_PER_THREAD)
    with (
        ThreadPool(resolve_n_threads(params.n_jobs, max_useful_threads)) as thread_pool,
        track_steps(params.verbose, n_trees, "tree") as report_progress,
    ):
        data, config = prepare_impurity_data(
            tree_params,
            train,
            classes,
            sampler.n_effective_rows,
            thread_pool,
            parallel_trees=True,
            uses_all_features=not sampler.subsamples_features,
        )
        for _ in range(thread_pool.n_threads):
            nested_pool = ThreadPool(1, thread_pool)
            idle_learners.put((ImpurityTreeLearner(data, config, nested_pool), nested_pool))
        ordered_collector = _OrderedCollector(sampler.estimator_indices, collector, report_progress)
        thread_pool.map_indices(grow_next_tree, n_trees)
    return collector.release_trees(n_trees)


def _apply_class_weights(
    weights: FloatArray, weight_unit: float, row_class_weights: FloatArray
) -> tuple[FloatArray, float]:
    """Return `weights * row_class_weights` as integer weights, and their unit."""
    product = weights * row_class_weights
    if not product.any():
        return weights, weight_unit  # every class in the bag has weight zero
    integer_weights = quantize_weights(product)
    return integer_weights, weight_unit * product.max() / integer_weights.max()
