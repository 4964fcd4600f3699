"""Decision trees, which are also the default base estimators of AdaBoost, bagging and forests."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import RegressorMixin, is_classifier
from sklearn.utils import Tags

from boostcore._estimators import docstrings
from boostcore._estimators.base import (
    AccuracyClassifierMixin,
    BaseTreeModelEstimator,
    ProbabilityMixin,
)
from boostcore._estimators.param_hints import check_param_names
from boostcore._estimators.param_validation import (
    CLASSIFICATION_TREE_CONSTRAINTS,
    REGRESSION_TREE_CONSTRAINTS,
    to_dataclass,
)
from boostcore._training.fit_inputs import FitInputs
from boostcore._training.seeds import RandomStateLike
from boostcore._training.single_tree import fit_tree
from boostcore._training.tree_params import TreeParams

__all__ = ["DecisionTreeClassifier", "DecisionTreeRegressor"]

_COMMON_DOC = f"""\
splitter : {{"best", "random"}}, default="best"
    Whether each feature's candidate split is its best threshold or a random one.
{docstrings.TREE_GROWTH_PARAMS}
{docstrings.format_max_features("None")}
{docstrings.BINNING_PARAMS}
{docstrings.N_THREADS_PARAM}
random_state : int, RandomState or None, default=0
    Seeds the sampling of features and of random thresholds.

Attributes
----------
model_ : Model
    The fitted tree.
{docstrings.MODEL_ATTRIBUTES}"""


class _BaseDecisionTree(BaseTreeModelEstimator):
    """The methods that the classification and regression trees share."""

    def _build_params(self) -> TreeParams:
        return to_dataclass(TreeParams, self._get_validated_params())

    def _get_native_tree_params(self) -> TreeParams | None:
        # A subclass can override `fit` or `predict`, so ensembles must call those methods.
        if type(self) not in (DecisionTreeClassifier, DecisionTreeRegressor):
            return None
        return self._build_params()

    @check_param_names
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Grow the tree. After an error, the estimator is unchanged.

        Parameters
        ----------
        X : array-like, sparse matrix, data frame or Dataset of shape (n_rows, n_features)
            The training rows.
        y : array-like of shape (n_rows,) or, in regression, (n_rows, n_targets), default=None
            The labels or targets. It can be omitted if `X` is a `Dataset` that holds them.
        sample_weight : array-like of shape (n_rows,), default=None
            Row counts: a weight of 0 drops the row, and a weight of k repeats it k times.

        Returns
        -------
        self
        """
        self.model_ = fit_tree(
            self._build_params(),
            FitInputs(X=X, y=y, sample_weight=sample_weight),
            is_classification=is_classifier(self),
        )
        return self

    def apply(self, X: Any) -> NDArray[np.int32]:
        """Return the index of the leaf that each row reaches.

        Parameters
        ----------
        X : array-like, sparse matrix, data frame or Dataset of shape (n_rows, n_features)
            The rows to pass through the tree.

        Returns
        -------
        leaf_indices : ndarray of shape (n_rows,)
            The leaf of each row, numbered as in `Model.apply`.
        """
        return self._fitted_model.apply(X, n_jobs=self.n_jobs)[:, 0]

    def get_depth(self) -> int:
        """Return the depth of the fitted tree.

        Returns
        -------
        depth : int
            The number of splits on the longest path from the root to a leaf.
        """
        return int(self._fitted_model.trees.compute_depths().max())

    def get_n_leaves(self) -> int:
        """Return the number of leaves of the fitted tree.

        Returns
        -------
        n_leaves : int
            The number of leaves; 1 for a tree without a split.
        """
        return len(self._fitted_model.trees.nodes) // 2 + 1


class DecisionTreeClassifier(AccuracyClassifierMixin, ProbabilityMixin, _BaseDecisionTree):
    __doc__ = f"""A decision tree classifier that is grown on binned features.

Missing values, categorical features and data frames need no preprocessing.

Parameters
----------
{docstrings.CLASSIFICATION_CRITERION}
class_weight : dict, "balanced" or None, default=None
    The factor by which the sample weights of each class are multiplied. "balanced" gives all
    classes the same total weight.
{_COMMON_DOC}
{docstrings.CLASS_ATTRIBUTES}
"""

    _CONSTRAINT_OVERRIDES = CLASSIFICATION_TREE_CONSTRAINTS

    @check_param_names
    def __init__(
        self,
        *,
        criterion: str = "gini",
        splitter: str = "best",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        class_weight: dict[Any, float] | str | None = None,
        ccp_alpha: float = 0.0,
        max_bins: int | str = "auto",
        categorical_features: Any = "from_dtype",
        n_jobs: int | None = None,
        random_state: RandomStateLike = 0,
    ) -> None:
        self._store_params(locals())


class DecisionTreeRegressor(RegressorMixin, _BaseDecisionTree):
    __doc__ = f"""A decision tree regressor for one or more targets, grown on binned features.

Missing values, categorical features and data frames need no preprocessing.

Parameters
----------
{docstrings.REGRESSION_CRITERION}
{_COMMON_DOC}
"""

    _CONSTRAINT_OVERRIDES = REGRESSION_TREE_CONSTRAINTS

    @check_param_names
    def __init__(
        self,
        *,
        criterion: str = "squared_error",
        splitter: str = "best",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        ccp_alpha: float = 0.0,
        max_bins: int | str = "auto",
        categorical_features: Any = "from_dtype",
        n_jobs: int | None = None,
        random_state: RandomStateLike = 0,
    ) -> None:
        self._store_params(locals())

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
