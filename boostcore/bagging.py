"""Bagging of any base estimator, including pasting, random subspaces and random patches."""

from collections.abc import Callable
from typing import Any, ClassVar, cast

from sklearn.base import RegressorMixin
from sklearn.utils.metaestimators import available_if

from boostcore._estimators import docstrings
from boostcore._estimators.bagging import BaseBagging, BaseBaggingClassifier, BaseBaggingRegressor
from boostcore._estimators.base import AccuracyClassifierMixin
from boostcore._estimators.param_hints import check_param_names
from boostcore._estimators.param_validation import (
    BAGGING_CONSTRAINTS,
    FRACTION,
    allow_integers,
    to_dataclass,
)
from boostcore._training.bagging.external_ensemble import BaggedEstimators
from boostcore._training.bagging.params import BaggingParams
from boostcore._training.seeds import RandomStateLike
from boostcore._typing import FloatArray
from boostcore.tree import DecisionTreeClassifier, DecisionTreeRegressor

__all__ = ["BaggingClassifier", "BaggingRegressor"]

_COMMON_DOC = f"""\
Each clone of `estimator` is fitted on a bag: a random sample of the rows and features.
boostcore's trees share one binned matrix, grow in parallel and form one `Model`; missing values,
categorical features and data frames then need no preprocessing. Any other estimator receives `X`
unchanged.

Parameters
----------
estimator : estimator or None, default=None
    The base estimator. None is a boostcore decision tree with default parameters.
n_estimators : int, default=10
    The number of base estimators.
max_samples : int, float or None, default=None
    The number or fraction of the rows in each bag. None means as many as there are rows or,
    for a bootstrap sample of at most 100 rows whose weights are counts, the sum of the weights.
max_features : int or float, default=1.0
    The number or fraction of the features in each bag.
bootstrap : bool, default=True
    Whether rows are drawn with replacement.
bootstrap_features : bool, default=False
    Whether features are drawn with replacement.
{docstrings.META_BINNING_PARAMS}
{docstrings.N_JOBS_PARAM}
{docstrings.BAGGING_PARAMS}"""


class _BaseEstimatorBagging(BaseBagging):
    """Bagging of the `estimator` parameter, in which `max_features` applies to each bag."""

    _CONSTRAINT_OVERRIDES: ClassVar = {
        **BAGGING_CONSTRAINTS,
        "max_features": (allow_integers(1), FRACTION),
    }

    estimator: Any

    def _build_params(self) -> BaggingParams:
        values = self._get_validated_params()
        max_features = values["max_features"]
        # The default does not sample features, so X can also be a list of texts, for example.
        is_default = isinstance(max_features, float) and max_features == 1
        if is_default and not values["bootstrap_features"]:
            max_features = None
        return to_dataclass(BaggingParams, values | {"features_per_estimator": max_features})


class BaggingClassifier(AccuracyClassifierMixin, _BaseEstimatorBagging, BaseBaggingClassifier):
    __doc__ = f"""A bagging classifier, which averages the probabilities or votes of its estimators.

{_COMMON_DOC}
voting : {{"auto", "soft", "hard"}}, default="auto"
    "soft" averages the estimators' probabilities, and "hard" counts their votes. "auto" is
    "soft" if `estimator` has `predict_proba`.

Attributes
----------
{docstrings.BAGGING_CLASSIFIER_ATTRIBUTES}
"""

    @check_param_names
    def __init__(
        self,
        estimator: Any = None,
        n_estimators: int = 10,
        *,
        max_samples: float | None = None,
        max_features: float = 1.0,
        bootstrap: bool = True,
        bootstrap_features: bool = False,
        voting: str = "auto",
        oob_score: bool | Callable[..., float] = False,
        max_bins: int | str = "auto",
        categorical_features: Any = "from_dtype",
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: RandomStateLike = 0,
        verbose: int | str = "auto",
    ) -> None:
        self._store_params(locals())

    def _get_base_estimator(self) -> Any:
        return DecisionTreeClassifier() if self.estimator is None else self.estimator

    @available_if(lambda self: hasattr(self._get_base_estimator(), "decision_function"))
    def decision_function(self, X: Any) -> FloatArray:
        """Average the `decision_function` of the base estimators, which must have that method.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_rows, n_features)
            The rows to predict.

        Returns
        -------
        scores : ndarray of shape (n_rows,) or (n_rows, n_classes)
            The mean score of the second of two classes, or else of each class.

        Raises
        ------
        ValueError
            If the bag of an estimator lacks a class.
        """
        return cast(BaggedEstimators, self._fitted_ensemble).decision_function(X)


class BaggingRegressor(RegressorMixin, _BaseEstimatorBagging, BaseBaggingRegressor):
    __doc__ = f"""A bagging regressor, which averages the predictions of its estimators.

{_COMMON_DOC}

Attributes
----------
{docstrings.BAGGING_REGRESSOR_ATTRIBUTES}
"""

    @check_param_names
    def __init__(
        self,
        estimator: Any = None,
        n_estimators: int = 10,
        *,
        max_samples: float | None = None,
        max_features: float = 1.0,
        bootstrap: bool = True,
        bootstrap_features: bool = False,
        oob_score: bool | Callable[..., float] = False,
        max_bins: int | str = "auto",
        categorical_features: Any = "from_dtype",
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: RandomStateLike = 0,
        verbose: int | str = "auto",
    ) -> None:
        self._store_params(locals())

    def _get_base_estimator(self) -> Any:
        return DecisionTreeRegressor() if self.estimator is None else self.estimator
