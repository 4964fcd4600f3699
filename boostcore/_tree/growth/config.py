"""The typed parameters of tree growth.

The trainers in `_training` resolve an estimator's parameters to these values, which contain no
"auto", no None for "unlimited" and no fraction in place of a count. The Cython classes copy the
fields when they are constructed.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from boostcore._thresholds.model import (
    EXACT_SEARCH_PERIOD_NODES,
    HISTOGRAM_POOL_BYTES,
    UNSCREENED_PERIOD_TREES,
)
from boostcore._thresholds.speed import DEFAULT_BATCH_NODES
from boostcore._tree.growth.criterion import Criterion
from boostcore._typing import BoolArray


@dataclass(frozen=True, slots=True, kw_only=True)
class GrowthConfig:
    """The parameters that apply to every kind of tree.

    Attributes
    ----------
    max_leaves : int
        The maximum number of leaves that the limits on leaves, depth and rows allow together.
    best_first : bool
        Whether to split the leaves in order of gain. It is False if `max_leaves` cannot restrict
        the tree, which is then grown depth-first.
    max_depth : int
        The maximum number of splits between the root and a leaf.
    min_rows : int
        The minimum number of rows in a leaf.
    features_per_node : int
        The number of features that are sampled for each node.
    min_category_rows : float
        The minimum hessian or weight of a category, in multiples of the mean per row, for it to be
        sorted in a categorical split search.
    max_batch_nodes : int
        The maximum number of leaves that are expanded together. It does not change the tree.
    histogram_pool_bytes : int
        The memory limit for histograms.
    """

    max_leaves: int
    best_first: bool
    max_depth: int
    min_rows: int
    features_per_node: int
    min_category_rows: float
    max_batch_nodes: int = DEFAULT_BATCH_NODES
    histogram_pool_bytes: int = HISTOGRAM_POOL_BYTES


@dataclass(frozen=True, slots=True, kw_only=True)
class GradientTreeConfig(GrowthConfig):
    """The parameters of a gradient boosting tree, in the units of the unquantized gradients.

    Attributes
    ----------
    min_hessian : float
        The minimum hessian sum of a leaf.
    min_gain : float
        The gain that a split must exceed.
    l1, l2 : float
        The regularization of the leaf values.
    max_leaf_value : float
        The maximum absolute value of a leaf, after shrinkage.
    row_fraction : float
        The probability that uniform row subsampling selects a row for a tree.
    features_per_tree : int
        The number of features that are sampled for each tree.
    min_category_set_rows : float
        The minimum hessian of each child of a many-vs-many categorical split, in multiples of the
        mean hessian per row.
    category_smoothing : float
        Additional L2 regularization for sorting categories and scoring sets of them.
    monotonic_cst : ndarray of shape (n_features,) or None
        1 for a monotonic increase, -1 for a monotonic decrease, 0 for no constraint.
    interaction_groups : ndarray of shape (n_groups, n_features) or None
        Feature masks. The features on a path from the root must all be in one group.
    max_path_features : int
        If nonzero, the maximum number of distinct features on a path from the root. If
        `interaction_groups` is also set, a path needs to satisfy only one of the two.
    n_thresholds : int
        If nonzero, a node evaluates only this many evenly spaced thresholds per feature, at a
        random offset.
    exact_search_period : int
        On average, one node in this many ignores `n_thresholds`.
    n_sampled_rows : int
        If nonzero, the splits are selected from a gradient-based sample of about this many rows.
        The leaf values are still computed from all rows.
    n_constant_size_rounds : float
        After this many rounds, the sample size grows in proportion to the round index.
    max_sampled_rows : float
        When the sample size exceeds this, all rows are used.
    n_screened_features : int
        If nonzero, feature screening restricts each tree to this many features with the highest
        gain at the root, and about as many random ones.
    unscreened_tree_period : int
        On average, one tree in this many ignores `n_screened_features`.
    n_leaf_values : int
        The number of outputs with vector leaves, and otherwise 1.
    output_scales : ndarray of shape (n_leaf_values,) or None
        The factor of each output's gradient when vector leaves select their splits.
    """

    min_hessian: float
    min_gain: float
    l1: float
    l2: float
    max_leaf_value: float
    row_fraction: float
    features_per_tree: int
    min_category_set_rows: float
    category_smoothing: float
    monotonic_cst: NDArray[np.int8] | None = None
    interaction_groups: BoolArray | None = None
    max_path_features: int = 0
    n_thresholds: int = 0
    exact_search_period: int = EXACT_SEARCH_PERIOD_NODES
    n_sampled_rows: int = 0
    n_constant_size_rounds: float = 1.0
    max_sampled_rows: float = 0.0
    n_screened_features: int = 0
    unscreened_tree_period: int = UNSCREENED_PERIOD_TREES
    n_leaf_values: int = 1
    output_scales: NDArray[np.float64] | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class ImpurityTreeConfig(GrowthConfig):
    """The parameters of a classification or regression tree that minimizes an impurity.

    Attributes
    ----------
    criterion : Criterion
        The impurity.
    random_thresholds : bool
        Whether to evaluate one random threshold per feature, as in extremely randomized trees.
    random_tie_breaking : bool
        Whether to resolve ties between features at random instead of by the lowest index.
    min_split_rows : int
        The minimum number of rows in a node that is split.
    min_weight_fraction : float
        The minimum weight of a leaf, as a fraction of the tree's total weight.
    min_gain : float
        The minimum weighted impurity decrease of a split, divided by the tree's total weight.
    ccp_alpha : float
        The cost per leaf in cost-complexity pruning, in the units of `min_gain`; 0 disables it.
    """

    criterion: Criterion
    random_thresholds: bool
    random_tie_breaking: bool
    min_split_rows: int
    min_weight_fraction: float
    min_gain: float
    ccp_alpha: float
