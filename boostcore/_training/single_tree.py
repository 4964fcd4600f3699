"""Fit one decision tree. Forests and AdaBoost reuse the preparation of its training data."""

import copy
from typing import Any

import numpy as np
from numpy.typing import NDArray

from boostcore._data.binning.binned_matrix import BinnedMatrix
from boostcore._data.config import ExecutionConfig
from boostcore._data.inputs.weights import SampleWeights
from boostcore._runtime.parallel_policy import resolve_n_threads
from boostcore._runtime.thread_pool import ThreadPool
from boostcore._thresholds.speed import SINGLE_TREE_ELEMENTS_PER_THREAD
from boostcore._training.fit_inputs import FitInputs
from boostcore._training.kernels.resample import derive_child_seed
from boostcore._training.seeds import resolve_seed
from boostcore._training.training_data import TargetSpec, TrainingData, prepare_training_data
from boostcore._training.tree_collector import TreeCollector
from boostcore._training.tree_params import TreeParams, build_impurity_config
from boostcore._tree.growth.config import ImpurityTreeConfig
from boostcore._tree.impurity.impurity_data import ImpurityData
from boostcore._tree.impurity.learner import ImpurityTreeLearner
from boostcore.model import Model


def fit_tree(params: TreeParams, inputs: FitInputs, *, is_classification: bool) -> Model:
    """Return a model of one tree, whose leaves hold class probabilities or mean targets."""
    target_spec = TargetSpec(
        is_classification=is_classification, allows_single_class=True, allows_multiple_targets=True
    )
    train, _, classes = prepare_training_data(
        inputs,
        target_spec,
        params.resolve_binning(),
        ExecutionConfig(n_jobs=params.n_jobs),
        class_weight=params.class_weight,
    )
    if is_classification:
        train = sort_rows_by_class(train)
    weights = SampleWeights.from_array(train.weights, len(train.targets))
    integer_weights, weight_unit = weights.to_integers()
    seed = derive_child_seed(0, resolve_seed(params.random_state))
    max_useful_threads = train.X.n_stored_elements / SINGLE_TREE_ELEMENTS_PER_THREAD
    with ThreadPool(resolve_n_threads(params.n_jobs, max_useful_threads)) as thread_pool:
        data, config = prepare_impurity_data(
            params, train, classes, weights.n_effective_rows, thread_pool
        )
        tree = ImpurityTreeLearner(data, config, thread_pool).grow_tree(
            integer_weights, weight_unit, seed
        )
    collector = TreeCollector(train.X.edges)
    collector.add_tree(tree.export_arrays())
    return Model(
        schema=train.X.schema,
        trees=collector.release_trees(1),
        trees_per_round=1,
        base=(0.0,) * data.n_outputs,
        link="shares" if is_classification else "identity",
        classes=classes,
    )


def sort_rows_by_class(train: TrainingData[Any]) -> TrainingData[Any]:
    """Make the rows of each class contiguous, which `ImpurityData` requires."""
    return train.take_rows(np.argsort(train.targets, kind="stable"))


def prepare_impurity_data(
    params: TreeParams,
    train: TrainingData[BinnedMatrix],
    classes: NDArray[Any] | None,
    n_effective_rows: float,
    thread_pool: ThreadPool,
    *,
    parallel_trees: bool = False,
    uses_all_features: bool = True,
) -> tuple[ImpurityData, ImpurityTreeConfig]:
    """Return the arguments of `ImpurityTreeLearner`. Classification rows must be sorted by class.

    If `parallel_trees` is True, each thread of `thread_pool` runs its own learner. The learners
    then divide the histogram memory, and break ties between features at random.
    `uses_all_features` is False if a tree can be restricted to a subset of the features.
    """
    config = build_impurity_config(params, train.X.n_rows, train.X.n_columns, n_effective_rows)
    if parallel_trees:
        config = copy.replace(config, random_tie_breaking=True, max_batch_nodes=1)
    n_learners = thread_pool.n_threads if parallel_trees else 1
    data = ImpurityData(
        train.X,
        train.targets,
        0 if classes is None else len(classes),
        n_effective_rows,
        config,
        uses_all_features,
        thread_pool.n_threads // n_learners,
        thread_pool,
    )
    pool_bytes = config.histogram_pool_bytes // n_learners
    return data, copy.replace(config, histogram_pool_bytes=pool_bytes)
