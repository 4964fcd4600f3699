"""The gradient boosting estimators: regressor, classifier and ranker."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils import Tags

from boostcore._estimators.base import (
    AccuracyClassifierMixin,
    BaseBoostingClassifier,
    compute_accuracy,
)
from boostcore._estimators.gradient_boosting import BaseGradientBoosting
from boostcore._estimators.param_hints import check_param_names
from boostcore._estimators.param_validation import (
    CALLABLE,
    GRADIENT_BOOSTING_CONSTRAINTS,
    allow_values,
)
from boostcore._loss.config import LossConfig, Task
from boostcore._loss.kernels.gradient import CLASSIFICATION_KERNEL_FACTORIES, REGRESSION_KERNELS
from boostcore._loss.ranking import compute_mean_ndcg
from boostcore._training.fit_inputs import FitInputs
from boostcore._typing import FloatArray

_DOCSTRING_TEMPLATE = """{summary}

    Missing values, categorical features and data frames need no preprocessing. Without
    `time_limit`, the same data and parameters give the same model, bit for bit, on any CPU and with
    any number of threads.

    Parameters
    ----------
    preset : "auto", "plain" or "best", default="auto"
        Selects the values of the parameters left at "auto". "plain" uses the constants listed
        below. "auto" derives them from the data and from the explicit parameters, and stops early
        unless `n_estimators` is set. If that takes many rows for validation, it averages the models
        of several folds, or refits on all rows. "best" is slower and more accurate: it trains
        several kinds of model, the members, and returns their weighted average as one model. All
        members stop early, and use the explicit parameters.
{task_parameters}
    n_estimators : int or "auto", default="auto"
        Number of boosting rounds or, with early stopping, their maximum. The auto preset adapts the
        other values to it. Plain: 100.
    learning_rate : float or "auto", default="auto"
        Shrinkage: the factor that multiplies each leaf value. Plain: 0.1.
    learning_rate_growth : float or "auto", default="auto"
        The fraction of `learning_rate` that is added to the rate after each round, until the rate
        reaches 0.3. "auto" is 0, unless the preset selects the rate and averages several folds.
    max_leaf_nodes : int, None or "auto", default="auto"
        Maximum number of leaves per tree. Trees grow best-first. Plain: 31.
    max_depth : int or None, default=None
        Maximum number of splits from the root to a leaf.
    min_samples_leaf : int or "auto", default="auto"
        Minimum number of rows in a leaf, regardless of their weights. Plain: 20.
    min_child_weight : float, default=1e-3
        Minimum sum of the weighted hessians in a leaf.
    min_split_gain : float, default=0
        A split must increase the sum over the leaves of G**2 / (H + l2_regularization) by more
        than this. G and H are a leaf's sums of gradients and hessians.
    l1_regularization : float, default=0
        L1 penalty on the leaf values.
    l2_regularization : float or "auto", default="auto"
        L2 penalty on the leaf values. Plain: 1.
    subsample : float or "auto", default="auto"
        Probability that a row is sampled for a tree. Plain: 1. On large data, the auto preset
        finds each tree's splits on a sample, and computes its leaf values from all rows.
    max_features, max_features_per_tree : float, int, "sqrt", "log2", None or "auto", default="auto"
        Fraction or number of the features sampled for each node, and for each tree. A node samples
        from the features of its tree. Plain: all features.
    monotonic_cst : dict, list or None, default=None
        1 if the prediction must not decrease with a feature, -1 if it must not increase, and
        otherwise 0. A dict has column names or indices as keys; a list has one entry per column.
    interaction_cst : "pairwise", "no_interactions", list of groups or None, default=None
        The groups of columns that may occur together on a path from the root. The columns that
        are in no group form one more group.
{vector_leaves}    linear_leaves : bool or "auto", default="auto"
        Whether each leaf also gets slopes in up to four numeric features on its path, which suits
        smooth targets. "auto" means False, except that `preset="best"` tries both. True needs the
        raw table in one process, not a Dataset, and any loss but "absolute_error" and "quantile".
    max_bins : int or "auto", default="auto"
        Maximum number of bins per numeric feature, up to 65,535. "auto" is 255, or the value of
        the Dataset.
    categorical_features : "from_dtype", None or list, default="from_dtype"
        Names, indices or a boolean mask of the columns to split by sets of categories. Text
        columns are always categorical.
    early_stopping : bool or "auto", default="auto"
        Whether to stop when the validation metric stops improving, and keep the rounds up to the
        best. "auto" enables it if `X_val` is passed, if `n_iter_no_change`, `validation_fraction`
        or a positive `tol` is set, or if the auto preset selects `n_estimators`.
        Without `X_val`, some training rows are held out.
    scoring : str, callable, list or dict, default="loss"
        The validation metric: "loss", "auc", "error", "rmse", "mae", "ndcg" or any scikit-learn
        scorer. If there are several, all are recorded and early stopping monitors the first. If
        that is "loss", with squared error and several targets, the auto preset divides each
        target's loss by its variance and records the result as "balanced_loss". With weights that
        favor a rare class, "calibrated_loss" replaces it. Only "loss" includes the class weights.
    validation_fraction : float or "auto", default="auto"
        Fraction of the rows to hold out. Plain: 0.1.
    validation_split : "auto", "random" or "last", default="auto"
        Which rows to validate on. "auto" takes contiguous blocks if neighboring rows depend on each
        other, and otherwise random rows. "last" takes the last rows.
    n_iter_no_change : int or "auto", default="auto"
        Number of rounds without an improvement after which training stops. Plain: 10.
    tol : float, "relative" or "auto", default="auto"
        The metric must improve by more than this to count as an improvement. "relative" is 0.03%
        of the metric. "auto" is "relative" if the auto preset selects `n_iter_no_change` and stops
        on the loss, and otherwise 0.
    validation_every : int, default=1
        Number of rounds between evaluations of the validation sets. The last round is always
        evaluated.
    time_limit : float or None, default=None
        Seconds from the start of `fit`, after which no further round begins and the best model so
        far is kept. At least one round is trained. A fit that reaches the limit is not
        reproducible.
    warm_start : bool, default=False
        Whether `fit` keeps the fitted rounds, and adds rounds up to `n_estimators`.
    n_jobs : int or None, default=None
        Maximum number of threads. None uses every available core.
    random_state : int, RandomState or None, default=0
        Seed for the sampling of rows and features, and for the validation split.
    verbose : int or "auto", default="auto"
        Number of rounds between progress lines; 0 prints nothing. "auto" shows a progress bar in
        a terminal or notebook once training has taken two seconds.

    Attributes
    ----------
    model_ : Model
        The fitted trees.
{task_attributes}    n_estimators_ : int
        Number of rounds in the model.
    learning_rate_ : float
        The learning rate that the fit used; with `preset="best"`, that of the member with the
        highest weight.
    params_ : dict
        The values that the preset selected, and the explicit ones. As constructor arguments, they
        reproduce the fit. Its "n_estimators" is the maximum; `n_estimators_` is the number of
        rounds that were kept. With `preset="best"`, it has only the explicit values.
    members_ : list of dict
        With `preset="best"`, one entry per trained member: its "name", "n_rounds", "stop_reason",
        validation "loss" and "weight", and the "average_loss" of the members up to it. Otherwise
        empty.
    validation_plan_ : str
        A description of the rows that the fit validated on.
    history_ : dict of str to ndarray
        The metrics after each trained round: "train_loss" and, with a validation set,
        "validation_loss" and so on. Rounds that were not evaluated have NaN.
    feature_importances_ : ndarray of shape (n_features,)
        Each feature's fraction of the total split gain.
    n_outputs_ : int
        Number of predicted values per row; 1 for a classifier.
    n_features_in_ : int
        Number of features seen in `fit`.
    feature_names_in_ : ndarray of str
        Names of those features. Defined only if all names are strings.
"""

_VECTOR_LEAVES_PARAMETER = """\
    vector_leaves : bool or "auto", default="auto"
        With several classes or targets, whether to grow one tree a round whose leaves hold a value
        for every output, in place of one tree per output. "auto" enables it for early stopping in
        the auto preset, if the loss and the constraints allow it. Plain: False.
"""

_REGRESSOR_PARAMETERS = """\
    loss : str or callable, default="squared_error"
        "squared_error", "absolute_error", "huber", "quantile", "poisson", "gamma", "tweedie", or
        a `function(y, raw)` that returns the gradient and the hessian of each raw score.
    quantile : float, list or None, default=None
        For "quantile", the quantile to predict (None is 0.5), or several in ascending order. For
        "huber", the fraction of the residuals that are not outliers (None is 0.9).
    huber_delta : float or "auto", default="auto"
        The absolute residual above which the Huber loss is linear. "auto" derives it from
        `quantile`.
    tweedie_power : float, default=1.5
        The variance power of the Tweedie loss, between 1 and 2."""

_CLASSIFIER_PARAMETERS = """\
    loss : "log_loss", "exponential" or callable, default="log_loss"
        A `function(y, raw)` receives class indices as y, and returns the gradient and the hessian
        of each raw score.
    class_weight : dict, "balanced" or None, default=None
        The factor that multiplies the sample weights of each class, by label. "balanced" gives
        all classes the same total weight. If the weights favor a rare class, early stopping also
        fits the intercepts to the validation rows, so that predictions on new rows favor it too."""

_CLASSIFIER_ATTRIBUTES = """\
    classes_ : ndarray of shape (n_classes,)
        The labels, in the order of the columns of `predict_proba`.
    n_classes_ : int
        Number of classes.
"""

_RANKER_PARAMETERS = """\
    ndcg_at : int, default=10
        Number of top-ranked rows of each query that count in the NDCG. The loss is 1 - NDCG."""


class GradientBoostingRegressor(RegressorMixin, BaseGradientBoosting):
    __doc__ = _DOCSTRING_TEMPLATE.format(
        summary="Gradient boosted trees for regression with one or more targets.",
        task_parameters=_REGRESSOR_PARAMETERS,
        vector_leaves=_VECTOR_LEAVES_PARAMETER,
        task_attributes="",
    )
    _CONSTRAINT_OVERRIDES: ClassVar = {
        **GRADIENT_BOOSTING_CONSTRAINTS,
        "loss": (allow_values(*REGRESSION_KERNELS), CALLABLE),
    }
    loss: Any
    quantile: Any

    @check_param_names
    def __init__(
        self,
        *,
        preset: str = "auto",
        loss: str | Callable[..., Any] = "squared_error",
        quantile: float | list[float] | None = None,
        huber_delta: float | str = "auto",
        tweedie_power: float = 1.5,
        n_estimators: int | str = "auto",
        learning_rate: float | str = "auto",
        learning_rate_growth: float | str = "auto",
        max_leaf_nodes: int | str | None = "auto",
        max_depth: int | None = None,
        min_samples_leaf: int | str = "auto",
        min_child_weight: float = 1e-3,
        min_split_gain: float = 0.0,
        l1_regularization: float = 0.0,
        l2_regularization: float | str = "auto",
        subsample: float | str = "auto",
        max_features: float | str | None = "auto",
        max_features_per_tree: float | str | None = "auto",
        monotonic_cst: Any = None,
        interaction_cst: Any = None,
        vector_leaves: bool | str = "auto",
        linear_leaves: bool | str = "auto",
        max_bins: int | str = "auto",
        categorical_features: Any = "from_dtype",
        early_stopping: bool | str = "auto",
        scoring: Any = "loss",
        validation_fraction: float | str = "auto",
        validation_split: str = "auto",
        n_iter_no_change: int | str = "auto",
        tol: float | str = "auto",
        validation_every: int = 1,
        time_limit: float | None = None,
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | None = 0,
        verbose: int | str = "auto",
    ) -> None:
        self._store_params(locals())

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
        """Return R² or, for a list of quantiles, the mean D² of the pinball loss.

        Parameters
        ----------
        X : array, sparse matrix, data frame or Dataset of shape (n_rows, n_features)
            The test rows.
        y : array of shape (n_rows,) or (n_rows, n_targets)
            The true targets.
        sample_weight : array of shape (n_rows,), optional
            The weights of the rows.
        offset : array of shape (n_rows,) or (n_rows, n_outputs), optional
            Added to the raw scores. It is required if the model was fitted with an offset.

        Returns
        -------
        float
            The fraction of the loss of the best constant that the model explains; at most 1.
        """
        # Imported on demand: sklearn.metrics would double the import time of the estimators.
        from sklearn.metrics import d2_pinball_score, r2_score

        model, y_pred = self._fitted_model, self._predict_for_score(X, offset)
        if model.link != "sorted":  # the link of a model of several quantiles
            return float(r2_score(y, y_pred, sample_weight=sample_weight))
        columns = y_pred.reshape(-1, len(model.base)).T
        scores = [
            d2_pinball_score(y, column, sample_weight=sample_weight, alpha=quantile)
            for column, quantile in zip(columns, np.ravel(self.quantile), strict=True)
        ]
        return float(np.mean(scores))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        tags.target_tags.positive_only = self.loss in ("poisson", "gamma", "tweedie")
        return tags

    def _build_loss_config(self, values: Mapping[str, Any]) -> LossConfig:
        return LossConfig(
            task=Task.REGRESSION,
            loss=values["loss"],
            quantile=values["quantile"],
            huber_delta=values["huber_delta"],
            tweedie_power=values["tweedie_power"],
        )


class GradientBoostingClassifier(
    AccuracyClassifierMixin, BaseGradientBoosting, BaseBoostingClassifier
):
    __doc__ = _DOCSTRING_TEMPLATE.format(
        summary="Gradient boosted trees for classification with two or more classes.",
        task_parameters=_CLASSIFIER_PARAMETERS,
        vector_leaves=_VECTOR_LEAVES_PARAMETER,
        task_attributes=_CLASSIFIER_ATTRIBUTES,
    )
    _CONSTRAINT_OVERRIDES: ClassVar = {
        **GRADIENT_BOOSTING_CONSTRAINTS,
        "loss": (allow_values(*CLASSIFICATION_KERNEL_FACTORIES), CALLABLE),
    }
    __metadata_request__predict_proba: ClassVar = {"offset": True}

    @check_param_names
    def __init__(
        self,
        *,
        preset: str = "auto",
        loss: str | Callable[..., Any] = "log_loss",
        class_weight: dict[Any, float] | str | None = None,
        n_estimators: int | str = "auto",
        learning_rate: float | str = "auto",
        learning_rate_growth: float | str = "auto",
        max_leaf_nodes: int | str | None = "auto",
        max_depth: int | None = None,
        min_samples_leaf: int | str = "auto",
        min_child_weight: float = 1e-3,
        min_split_gain: float = 0.0,
        l1_regularization: float = 0.0,
        l2_regularization: float | str = "auto",
        subsample: float | str = "auto",
        max_features: float | str | None = "auto",
        max_features_per_tree: float | str | None = "auto",
        monotonic_cst: Any = None,
        interaction_cst: Any = None,
        vector_leaves: bool | str = "auto",
        linear_leaves: bool | str = "auto",
        max_bins: int | str = "auto",
        categorical_features: Any = "from_dtype",
        early_stopping: bool | str = "auto",
        scoring: Any = "loss",
        validation_fraction: float | str = "auto",
        validation_split: str = "auto",
        n_iter_no_change: int | str = "auto",
        tol: float | str = "auto",
        validation_every: int = 1,
        time_limit: float | None = None,
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | None = 0,
        verbose: int | str = "auto",
    ) -> None:
        self._store_params(locals())

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
        """Return the accuracy of `predict`.

        Parameters
        ----------
        X : array, sparse matrix, data frame or Dataset of shape (n_rows, n_features)
            The test rows.
        y : array of shape (n_rows,)
            The true labels, of any type that `fit` accepts.
        sample_weight : array of shape (n_rows,), optional
            The weights of the rows.
        offset : array of shape (n_rows,) or (n_rows, n_outputs), optional
            Added to the raw scores. It is required if the model was fitted with an offset.

        Returns
        -------
        float
            The weighted fraction of the rows that are classified correctly.
        """
        return compute_accuracy(y, self._predict_for_score(X, offset), sample_weight)

    def predict_proba(self, X: Any, *, offset: Any = None) -> FloatArray:
        """Predict class probabilities.

        Parameters
        ----------
        X : array, sparse matrix, data frame or Dataset of shape (n_rows, n_features)
            The rows to predict.
        offset : array of shape (n_rows,) or (n_rows, n_outputs), optional
            Added to the raw scores.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            The probabilities, in the order of `classes_`.
        """
        if self._cached_predictions is None:
            return self._fitted_model.predict_proba(X, offset=offset, n_jobs=self.n_jobs)
        return self._fitted_model._output_transform.to_probabilities(self._predict_raw(X, offset))

    def decision_function(self, X: Any, *, offset: Any = None) -> FloatArray:
        """Predict raw scores.

        Parameters
        ----------
        X : array, sparse matrix, data frame or Dataset of shape (n_rows, n_features)
            The rows to predict.
        offset : array of shape (n_rows,) or (n_rows, n_outputs), optional
            Added to the raw scores.

        Returns
        -------
        ndarray of shape (n_rows,) or (n_rows, n_classes)
            With two classes, the score of the second. With more, one score per class.
        """
        return self._predict_raw(X, offset)

    def staged_decision_function(self, X: Any, *, offset: Any = None) -> Iterator[FloatArray]:
        """Predict raw scores after each boosting round.

        Parameters
        ----------
        X : array, sparse matrix, data frame or Dataset of shape (n_rows, n_features)
            The rows to predict.
        offset : array of shape (n_rows,) or (n_rows, n_outputs), optional
            Added to the raw scores.

        Returns
        -------
        iterator of ndarray
            The result of `decision_function` after 1, 2, ..., `n_estimators_` rounds.
        """
        return self._staged_predict_raw(X, offset)

    def staged_predict_proba(self, X: Any, *, offset: Any = None) -> Iterator[FloatArray]:
        """Predict class probabilities after each boosting round.

        Parameters
        ----------
        X : array, sparse matrix, data frame or Dataset of shape (n_rows, n_features)
            The rows to predict.
        offset : array of shape (n_rows,) or (n_rows, n_outputs), optional
            Added to the raw scores.

        Returns
        -------
        iterator of ndarray
            The result of `predict_proba` after 1, 2, ..., `n_estimators_` rounds.
        """
        transform = self._fitted_model._output_transform
        return map(transform.to_probabilities, self._staged_predict_raw(X, offset))

    def _build_loss_config(self, values: Mapping[str, Any]) -> LossConfig:
        return LossConfig(task=Task.CLASSIFICATION, loss=values["loss"])


class GradientBoostingRanker(BaseGradientBoosting):
    __doc__ = _DOCSTRING_TEMPLATE.format(
        summary="LambdaMART: gradient boosted trees that rank the rows of each query by relevance.",
        task_parameters=_RANKER_PARAMETERS,
        vector_leaves="",
        task_attributes="",
    )
    _CONSTRAINT_OVERRIDES: ClassVar = GRADIENT_BOOSTING_CONSTRAINTS
    ndcg_at: int

    @check_param_names
    def __init__(
        self,
        *,
        preset: str = "auto",
        ndcg_at: int = 10,
        n_estimators: int | str = "auto",
        learning_rate: float | str = "auto",
        learning_rate_growth: float | str = "auto",
        max_leaf_nodes: int | str | None = "auto",
        max_depth: int | None = None,
        min_samples_leaf: int | str = "auto",
        min_child_weight: float = 1e-3,
        min_split_gain: float = 0.0,
        l1_regularization: float = 0.0,
        l2_regularization: float | str = "auto",
        subsample: float | str = "auto",
        max_features: float | str | None = "auto",
        max_features_per_tree: float | str | None = "auto",
        monotonic_cst: Any = None,
        interaction_cst: Any = None,
        linear_leaves: bool | str = "auto",
        max_bins: int | str = "auto",
        categorical_features: Any = "from_dtype",
        early_stopping: bool | str = "auto",
        scoring: Any = "loss",
        validation_fraction: float | str = "auto",
        validation_split: str = "auto",
        n_iter_no_change: int | str = "auto",
        tol: float | str = "auto",
        validation_every: int = 1,
        time_limit: float | None = None,
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | None = 0,
        verbose: int | str = "auto",
    ) -> None:
        self._store_params(locals())

    @check_param_names
    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        qid: Any = None,
        offset: Any = None,
        groups: Any = None,
        init_model: Any = None,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
        qid_val: Any = None,
        offset_val: Any = None,
    ) -> Self:
        """Train the model.

        After an error, the estimator is unchanged. After Ctrl-C, it has the completed rounds.

        Parameters
        ----------
        X : array, sparse matrix, data frame or Dataset of shape (n_rows, n_features)
            The training rows.
        y : array of shape (n_rows,)
            Relevance grades from 0 to 31. They can be omitted if `X` is a Dataset that contains
            them.
        sample_weight : array of shape (n_rows,), optional
            The weights of the rows; 0 drops a row. If their median is below 1, all are divided by
            it.
        qid : array of shape (n_rows,)
            The query of each row; required. The rows can be in any order. An automatic validation
            split keeps each query on one side.
        offset : array of shape (n_rows,), optional
            Added to the raw scores.
        groups : array of shape (n_rows,), optional
            Group labels, which must be constant within a query. An automatic validation split
            keeps each group on one side.
        init_model : Model or fitted estimator, optional
            A model to which `n_estimators` rounds are added.
        X_val, y_val, sample_weight_val, qid_val, offset_val : optional
            The same arguments for a validation set. Dicts specify several sets by name, and early
            stopping monitors the first.

        Returns
        -------
        self
            The fitted estimator.
        """
        return self._fit_inputs(
            FitInputs(X=X, y=y, sample_weight=sample_weight, qid=qid, offset=offset, groups=groups),
            FitInputs(
                X=X_val, y=y_val, sample_weight=sample_weight_val, qid=qid_val, offset=offset_val
            ),
            init_model,
        )

    def score(self, X: Any, y: Any, *, qid: Any, offset: Any = None) -> float:
        """Return the mean NDCG of the queries, at `ndcg_at`.

        Parameters
        ----------
        X : array, sparse matrix, data frame or Dataset of shape (n_rows, n_features)
            The test rows.
        y : array of shape (n_rows,)
            The true relevance grades.
        qid : array of shape (n_rows,)
            The query of each row.
        offset : array of shape (n_rows,) or (n_rows, n_outputs), optional
            Added to the raw scores. It is required if the model was fitted with an offset.

        Returns
        -------
        float
            A value from 0 to 1. A query without a relevant row counts as 1.
        """
        return compute_mean_ndcg(self._predict_for_score(X, offset), y, qid, self.ndcg_at)

    def _build_loss_config(self, values: Mapping[str, Any]) -> LossConfig:
        return LossConfig(task=Task.RANKING, ndcg_at=values["ndcg_at"])
