"""Random forests and extremely randomized trees (extra-trees)."""

from collections.abc import Callable
from typing import Any, ClassVar

from sklearn.base import RegressorMixin

from boostcore._estimators import docstrings
from boostcore._estimators.bagging import BaseBagging, BaseBaggingClassifier, BaseBaggingRegressor
from boostcore._estimators.base import AccuracyClassifierMixin
from boostcore._estimators.param_hints import check_param_names
from boostcore._estimators.param_validation import (
    BAGGING_CONSTRAINTS,
    CLASSIFICATION_TREE_CONSTRAINTS,
    REGRESSION_TREE_CONSTRAINTS,
    to_dataclass,
)
from boostcore._training.bagging.params import BaggingParams
from boostcore._training.seeds import RandomStateLike
from boostcore.tree import DecisionTreeClassifier, DecisionTreeRegressor

__all__ = [
    "ExtraTreesClassifier",
    "ExtraTreesRegressor",
    "RandomForestClassifier",
    "RandomForestRegressor",
]

_CLASSIFIER_PARAMS_DOC = f"""\
{docstrings.CLASSIFICATION_CRITERION}
class_weight : dict, {{"balanced", "balanced_subsample"}} or None, default=None
    The factor by which the sample weights of each class are multiplied. "balanced" gives all
    classes the same total weight, and "balanced_subsample" does so within each tree's bag.
{docstrings.format_max_features('"sqrt"')}"""

_REGRESSOR_PARAMS_DOC = f"""\
{docstrings.REGRESSION_CRITERION}
{docstrings.format_max_features("1.0")}"""


def _format_docstring(summary: str, *, is_classifier: bool, bootstrap: bool) -> str:
    if is_classifier:
        params, attributes = _CLASSIFIER_PARAMS_DOC, docstrings.BAGGING_CLASSIFIER_ATTRIBUTES
    else:
        params, attributes = _REGRESSOR_PARAMS_DOC, docstrings.BAGGING_REGRESSOR_ATTRIBUTES
    return f"""{summary}

Missing values, categorical features and data frames need no preprocessing. The same data and
parameters give the same model, bit for bit, on any CPU and with any number of threads.

Parameters
----------
n_estimators : int, default=100
    The number of trees.
{params}
{docstrings.TREE_GROWTH_PARAMS}
bootstrap : bool, default={bootstrap}
    Whether each tree's rows, its bag, are drawn with replacement. If False, it uses all rows.
max_samples : int, float or None, default=None
    The number or fraction of the rows in each bag. None means as many as there are rows or,
    for at most 100 rows whose weights are counts, the sum of the weights. Any other value
    requires `bootstrap=True`.
{docstrings.BINNING_PARAMS}
{docstrings.N_THREADS_PARAM}
{docstrings.BAGGING_PARAMS}

Attributes
----------
{attributes}
"""


class _BaseForest(BaseBagging):
    """Bagging of decision trees that are built from the forest's own parameters."""

    _TREE_CLASS: ClassVar[type[DecisionTreeClassifier | DecisionTreeRegressor]]
    _SPLITTER: ClassVar[str]

    def _get_base_estimator(self) -> DecisionTreeClassifier | DecisionTreeRegressor:
        values = self.get_params(deep=False) | {"splitter": self._SPLITTER}
        # Only "balanced_subsample" is applied per tree. Other class weights are applied once,
        # before the bags are drawn.
        is_per_tree = values.get("class_weight") == "balanced_subsample"
        values["class_weight"] = "balanced" if is_per_tree else None
        tree = self._TREE_CLASS()
        return tree.set_params(**{name: values[name] for name in tree.get_params()})

    def _build_params(self) -> BaggingParams:
        values = self._get_validated_params()
        if values["max_samples"] is not None and not values["bootstrap"]:
            raise ValueError("max_samples requires bootstrap=True.")
        if values.get("class_weight") == "balanced_subsample":
            values["class_weight"] = None
        return to_dataclass(BaggingParams, values | {"features_per_estimator": None})


class _BaseForestClassifier(AccuracyClassifierMixin, _BaseForest, BaseBaggingClassifier):
    _CONSTRAINT_OVERRIDES: ClassVar = {**CLASSIFICATION_TREE_CONSTRAINTS, **BAGGING_CONSTRAINTS}
    _TREE_CLASS = DecisionTreeClassifier


class _BaseForestRegressor(RegressorMixin, _BaseForest, BaseBaggingRegressor):
    _CONSTRAINT_OVERRIDES: ClassVar = {**REGRESSION_TREE_CONSTRAINTS, **BAGGING_CONSTRAINTS}
    _TREE_CLASS = DecisionTreeRegressor


class RandomForestClassifier(_BaseForestClassifier):
    __doc__ = _format_docstring(
        "A random forest classifier: bagged trees that sample features at each node.",
        is_classifier=True,
        bootstrap=True,
    )

    _SPLITTER = "best"

    @check_param_names
    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = "sqrt",
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        class_weight: dict[Any, float] | str | None = None,
        ccp_alpha: float = 0.0,
        bootstrap: bool = True,
        max_samples: float | None = None,
        oob_score: bool | Callable[..., float] = False,
        max_bins: int | str = "auto",
        categorical_features: Any = "from_dtype",
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: RandomStateLike = 0,
        verbose: int | str = "auto",
    ) -> None:
        self._store_params(locals())


class RandomForestRegressor(_BaseForestRegressor):
    __doc__ = _format_docstring(
        "A random forest regressor: bagged trees for one or more targets.",
        is_classifier=False,
        bootstrap=True,
    )

    _SPLITTER = "best"

    @check_param_names
    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = 1.0,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        ccp_alpha: float = 0.0,
        bootstrap: bool = True,
        max_samples: float | None = None,
        oob_score: bool | Callable[..., float] = False,
        max_bins: int | str = "auto",
        categorical_features: Any = "from_dtype",
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: RandomStateLike = 0,
        verbose: int | str = "auto",
    ) -> None:
        self._store_params(locals())


class ExtraTreesClassifier(_BaseForestClassifier):
    __doc__ = _format_docstring(
        "An extra-trees classifier: a forest that tries one random threshold per feature.",
        is_classifier=True,
        bootstrap=False,
    )

    _SPLITTER = "random"

    @check_param_names
    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = "sqrt",
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        class_weight: dict[Any, float] | str | None = None,
        ccp_alpha: float = 0.0,
        bootstrap: bool = False,
        max_samples: float | None = None,
        oob_score: bool | Callable[..., float] = False,
        max_bins: int | str = "auto",
        categorical_features: Any = "from_dtype",
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: RandomStateLike = 0,
        verbose: int | str = "auto",
    ) -> None:
        self._store_params(locals())


class ExtraTreesRegressor(_BaseForestRegressor):
    __doc__ = _format_docstring(
        "An extra-trees regressor: a forest that tries one random threshold per feature.",
        is_classifier=False,
        bootstrap=False,
    )

    _SPLITTER = "random"

    @check_param_names
    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = 1.0,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        ccp_alpha: float = 0.0,
        bootstrap: bool = False,
        max_samples: float | None = None,
        oob_score: bool | Callable[..., float] = False,
        max_bins: int | str = "auto",
        categorical_features: Any = "from_dtype",
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: RandomStateLike = 0,
        verbose: int | str = "auto",
    ) -> None:
        self._store_params(locals())
