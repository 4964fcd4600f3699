"""Stacking of any estimators, in any number of layers.

The classes subclass scikit-learn's classes of the same names. `boostcore._training.stacking`
defines the terms *layer* and *meta-features*.
"""

from collections.abc import Callable, Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn import ensemble
from sklearn.base import is_classifier, is_regressor
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from boostcore._data.feature_schema.schema import Schema
from boostcore._data.sources.raw_input import RawInput
from boostcore._estimators import docstrings
from boostcore._estimators.base import AccuracyClassifierMixin
from boostcore._estimators.heterogeneous_ensemble import BaseHeterogeneousEnsemble
from boostcore._estimators.param_hints import check_param_names
from boostcore._estimators.param_validation import OPEN_FRACTION
from boostcore._estimators.snapshots import take_snapshot
from boostcore._runtime.parallel_policy import limit_threads
from boostcore._sklearn_api import StackingDiagramMixin, set_stacking_output_widths
from boostcore._training.external.base_estimators import (
    align_probabilities,
    can_receive_sample_weight,
)
from boostcore._training.external.ensemble import export_columns, restore_columns
from boostcore._training.fit_inputs import FitInputs
from boostcore._training.seeds import RandomStateLike
from boostcore._training.stacking.layers import StackMethod
from boostcore._training.stacking.trainer import StackingParams, fit_stack, is_prefit
from boostcore._typing import FloatArray

__all__ = ["StackingClassifier", "StackingRegressor"]

_DESCRIPTION_DOC = """\
Each layer is trained only on predictions for rows that the previous layer was not trained on.
boostcore's estimators share one binning of `X` across estimators and folds, and are fitted
sequentially, each on all threads. Other estimators receive `X` unchanged.

Parameters
----------
estimators : list of (str, estimator)
    The first layer, with unique names. "drop" in place of an estimator disables it.
final_estimator : estimator, list or None, default=None
    The estimator that is trained on the predictions. A list specifies several layers: each is
    an estimator or a list of estimators, with or without names, and the last is one estimator."""

_COMMON_DOC = f"""\
cv : int, splitter, iterable of splits, "prefit" or None, default=None
    The folds whose test predictions train the next layer. None means 5. A number of folds adapts
    to sorted, duplicate and dependent rows, as in `cross_validate`.
    A row that no split tests is omitted from the next layer, and
    the predictions of a row that several splits test are averaged. "prefit" uses `estimators`
    without fitting them, so they must not have been trained on `X`.
holdout : float, list or None, default=None
    The fraction of the rows to hold out from the first layer, in place of `cv`. The later
    layers divide those rows evenly. A list has an entry for each layer but the last: the
    fraction of its input rows that it holds out, or None for folds.
passthrough : bool, default=False
    Whether each layer also receives the input columns of the previous layer.
{docstrings.N_JOBS_PARAM}
random_state : int, RandomState or None, default=0
    Seeds the holdout split, and the folds where they are shuffled.
verbose : int or "auto", default="auto"
    An integer prints a line after every `verbose` fits; 0 prints nothing. "auto" shows a
    progress bar in a terminal or notebook after two seconds.

Attributes
----------
{docstrings.NAMED_ESTIMATOR_ATTRIBUTES}
final_estimator_ : estimator
    The fitted final estimator or, with several layers, a stack of the remaining layers.
validation_plan_ : str
    A description of the folds or the holdout split.
stack_method_ : list of str
    The prediction method that is used for each of `estimators_`."""


def _make_method_check(method: str) -> Callable[[_BaseStacking], bool]:
    """Return an `available_if` condition: whether the final estimator has `method`."""
    return lambda stack: hasattr(
        getattr(stack, "final_estimator_", stack._get_last_layer()), method
    )


def _name_layer_estimators(layer: Any) -> list[Any]:
    """Convert an estimator, a (name, estimator) pair, or a list of either, to a list of pairs."""
    is_sequence = isinstance(layer, list | tuple)
    is_pair = is_sequence and len(layer) == 2 and isinstance(layer[0], str)
    items = layer if is_sequence and not is_pair else [layer]
    return [
        item if isinstance(item, list | tuple) else (f"{type(item).__name__.lower()}-{i}", item)
        for i, item in enumerate(items, start=1)
    ]


class _BaseStacking(StackingDiagramMixin, BaseHeterogeneousEnsemble):
    """The methods that the stacking classifier and regressor share."""

    _PRIVATE_ATTRIBUTES = BaseHeterogeneousEnsemble._PRIVATE_ATTRIBUTES | {
        "_stack_methods",
        "_passthrough_schema",
    }

    final_estimator: Any
    cv: Any
    holdout: Any
    stack_method = "predict"  # a parameter only of the classifier
    passthrough: bool
    random_state: RandomStateLike
    verbose: int | str
    _stack_methods: list[StackMethod]
    _passthrough_schema: Schema | None

    def _get_later_layers(self) -> list[Any]:
        """Return the layers after the first."""
        if self.final_estimator is None:
            return [LogisticRegression() if is_classifier(self) else RidgeCV()]
        if isinstance(self.final_estimator, list | tuple) and self.final_estimator:
            return list(self.final_estimator)
        return [self.final_estimator]

    def _get_last_layer(self) -> Any:
        return self._get_later_layers()[-1]

    def _resolve_holdout_fractions(self) -> list[Any]:
        """Return, for each layer but the last, the fraction of its rows to hold out, or None."""
        holdout, n_layers = self.holdout, len(self._get_later_layers())
        fractions = list(holdout) if isinstance(holdout, list | tuple) else [holdout] * n_layers
        if len(fractions) != n_layers or not all(
            fraction is None or OPEN_FRACTION.accepts(fraction) for fraction in fractions
        ):
            raise ValueError(
                f"holdout must be None, a number in (0, 1) or a list of {n_layers} such values, "
                f"one for each layer but the last, not {holdout!r}."
            )
        if fractions[0] and isinstance(self.cv, str):
            raise ValueError(f"holdout cannot be combined with cv={self.cv!r}.")
        if OPEN_FRACTION.accepts(holdout):
            # Each of the n remaining layers trains on 1/n of the rows that reach it.
            fractions[1:] = [1 - 1 / n_remaining for n_remaining in range(n_layers, 1, -1)]
        return fractions

    def _build_final_estimator(self, *, has_weights: bool) -> Any:
        """Validate all later layers; return the last, or a stack of several of them."""
        values = self._get_validated_params()
        next_layer, *remaining_layers = self._get_later_layers()
        holdout_fractions = self._resolve_holdout_fractions()
        if remaining_layers:
            values |= {
                "estimators": _name_layer_estimators(next_layer),
                "final_estimator": remaining_layers,
                "holdout": holdout_fractions[1:],
            }
            stack = type(self)(**values)
            # Raise the nested stack's errors now, before the first layer is trained.
            for name, estimator in stack._get_validated_estimators(has_weights=has_weights).items():
                StackMethod.from_estimator(name, estimator, stack.stack_method, None)
            stack._build_final_estimator(has_weights=has_weights)
            return stack
        has_expected_type = is_classifier if is_classifier(self) else is_regressor
        if not hasattr(next_layer, "fit") or not has_expected_type(next_layer):
            expected = "classifier" if is_classifier(self) else "regressor"
            raise ValueError(
                f"final_estimator must be a {expected}, or a list that ends with one, not "
                f"{next_layer!r}."
            )
        if has_weights and not can_receive_sample_weight(next_layer):
            raise TypeError(
                f"final_estimator ({type(next_layer).__name__}) does not accept sample_weight."
            )
        return next_layer

    def _build_params(self) -> StackingParams:
        return StackingParams(
            cv=self.cv,
            holdout_fraction=self._resolve_holdout_fractions()[0],
            stack_method=self.stack_method,
            passthrough=self.passthrough,
            has_default_final_estimator=self.final_estimator is None,
            has_nested_stack=len(self._get_later_layers()) > 1,
            n_jobs=self.n_jobs,
            random_state=self.random_state,
            verbose=self.verbose,
        )

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        **metadata: Any,
    ) -> Self:
        """Fit the layers in order.

        With folds, each layer is then refitted on all its rows. With `holdout`, it is not.

        Parameters
        ----------
        X : array-like, sparse matrix, data frame or Dataset of shape (n_rows, n_features)
            The training rows. A `Dataset` requires that all estimators of the first layer can
            read it, and `passthrough=False`.
        y : array-like of shape (n_rows,), default=None
            The labels or targets. It can be omitted if `X` is a `Dataset` that holds them.
        sample_weight : array-like of shape (n_rows,), default=None
            Non-negative row weights, which are passed to all layers.
        groups : array-like of shape (n_rows,), default=None
            Group labels. The rows of a group stay on one side of every split. Estimators whose
            `fit` takes `groups`, such as gradient boosting, receive them too, also inside
            pipelines and other ensembles.
        **metadata
            Further arguments of the first layer's `fit`. They require scikit-learn's metadata
            routing.

        Returns
        -------
        self
        """
        dataset, fit_kwargs = self._prepare_inputs(
            FitInputs(X=X, y=y, sample_weight=sample_weight, groups=groups), metadata
        )
        has_weights = dataset.weights is not None
        estimators = self._get_validated_estimators(
            has_weights=has_weights and not is_prefit(self.cv), dataset=dataset
        )
        final_estimator = self._build_final_estimator(has_weights=has_weights)
        stack = fit_stack(self._build_params(), estimators, final_estimator, dataset, fit_kwargs)
        self._set_fitted_state(
            dict(zip(estimators, stack.estimators, strict=True)),
            final_estimator_=stack.final_estimator,
            validation_plan_=stack.validation_plan,
            stack_method_=[stack_method.method for stack_method in stack.stack_methods],
            _stack_methods=stack.stack_methods,
            _passthrough_schema=stack.passthrough_schema,
            **({} if dataset.classes is None else {"classes_": dataset.classes}),
        )
        set_stacking_output_widths(self, stack.column_counts)
        return self

    def _export_private_state(self) -> dict[str, Any]:
        private_state = super()._export_private_state()
        if "_stack_methods" in self.__dict__:
            private_state["stack_methods"] = [method.to_state() for method in self._stack_methods]
            private_state["passthrough_columns"] = export_columns(self._passthrough_schema)
        return private_state

    def _restore_private_state(self, private_state: Mapping[str, Any]) -> None:
        super()._restore_private_state(private_state)
        if "stack_methods" in private_state:
            self._stack_methods = list(map(StackMethod.from_state, private_state["stack_methods"]))
            self._passthrough_schema = restore_columns(private_state["passthrough_columns"])

    def _compute_final_input(self, X: Any) -> Any:
        """Implement `transform`, without the conversion that `set_output` adds to that method."""
        check_is_fitted(self)
        with limit_threads(self.n_jobs):
            blocks = [
                stack_method.compute_meta_features(estimator, X)
                for stack_method, estimator in zip(
                    self._stack_methods, self.estimators_, strict=True
                )
            ]
        meta_features = np.hstack(blocks)
        if not self.passthrough:
            return meta_features
        raw_input = RawInput.from_input(X).align_to_schema(self._passthrough_schema)
        return raw_input.prepend_columns(meta_features)

    def _call_final_estimator(self, method: str, X: Any, **options: Any) -> Any:
        final_X = self._compute_final_input(X)
        with limit_threads(self.n_jobs):
            return getattr(self.final_estimator_, method)(final_X, **options)


class StackingClassifier(AccuracyClassifierMixin, _BaseStacking, ensemble.StackingClassifier):
    __doc__ = f"""A classifier that is trained on the held-out predictions of other estimators.

All layers are fitted on class indices, but their `class_weight` uses the labels of `y`.
{_DESCRIPTION_DOC}
    None is `LogisticRegression()`.
stack_method : {{"auto", "predict_proba", "decision_function", "predict"}}, default="auto"
    The prediction method of the base estimators. "auto" is the first of the three that each
    estimator has.
{_COMMON_DOC}
classes_ : ndarray of shape (n_classes,)
    The class labels.
"""

    @check_param_names
    def __init__(
        self,
        estimators: list[tuple[str, Any]],
        final_estimator: Any = None,
        *,
        cv: Any = None,
        holdout: Any = None,
        stack_method: str = "auto",
        passthrough: bool = False,
        n_jobs: int | None = None,
        random_state: RandomStateLike = 0,
        verbose: int | str = "auto",
    ) -> None:
        self._store_params(locals())

    def predict(self, X: Any, **options: Any) -> NDArray[Any]:
        """Predict the class label of each row.

        Parameters
        ----------
        X : array-like, sparse matrix, data frame or Dataset of shape (n_rows, n_features)
            The rows to predict.
        **options
            Passed to `final_estimator_.predict`.

        Returns
        -------
        y_pred : ndarray of shape (n_rows,)
            The predicted labels, from `classes_`.
        """
        stack = take_snapshot(self)
        class_indices = stack._call_final_estimator("predict", X, **options)
        return stack.classes_[class_indices]

    @available_if(_make_method_check("predict_proba"))
    def predict_proba(self, X: Any) -> FloatArray:
        """Predict the class probabilities. The final estimator must have this method.

        Parameters
        ----------
        X : array-like, sparse matrix, data frame or Dataset of shape (n_rows, n_features)
            The rows to predict.

        Returns
        -------
        probabilities : ndarray of shape (n_rows, n_classes)
            The columns are in the order of `classes_`.
        """
        stack = take_snapshot(self)
        probabilities = stack._call_final_estimator("predict_proba", X)
        class_indices = np.arange(len(stack.classes_))
        return align_probabilities(probabilities, stack.final_estimator_.classes_, class_indices)

    @available_if(_make_method_check("decision_function"))
    def decision_function(self, X: Any) -> FloatArray:
        """Compute the scores of the final estimator, which must have this method.

        Parameters
        ----------
        X : array-like, sparse matrix, data frame or Dataset of shape (n_rows, n_features)
            The rows to predict.

        Returns
        -------
        scores : ndarray of shape (n_rows,) or (n_rows, n_classes)
            The score of the second of two classes, or else of each class.
        """
        return take_snapshot(self)._call_final_estimator("decision_function", X)

    # `set_output` wraps `transform` only if a subclass of scikit-learn's class defines it.
    def transform(self, X: Any) -> Any:
        """Return the input of `final_estimator_`: the predictions of the first layer.

        Parameters
        ----------
        X : array-like, sparse matrix, data frame or Dataset of shape (n_rows, n_features)
            The rows to predict.

        Returns
        -------
        meta_features : ndarray, sparse matrix or data frame of shape (n_rows, n_columns)
            With `passthrough`, the columns of `X` follow the predictions.
        """
        return take_snapshot(self)._compute_final_input(X)


class StackingRegressor(_BaseStacking, ensemble.StackingRegressor):
    __doc__ = f"""A regressor that is trained on the held-out predictions of other regressors.

{_DESCRIPTION_DOC}
    None is `RidgeCV`, with its penalties scaled by the variance of `y`. It omits the rows whose
    target or predictions are affected by a few extreme outliers in `y`.
{_COMMON_DOC}
"""

    @check_param_names
    def __init__(
        self,
        estimators: list[tuple[str, Any]],
        final_estimator: Any = None,
        *,
        cv: Any = None,
        holdout: Any = None,
        passthrough: bool = False,
        n_jobs: int | None = None,
        random_state: RandomStateLike = 0,
        verbose: int | str = "auto",
    ) -> None:
        self._store_params(locals())

    def predict(self, X: Any, **options: Any) -> FloatArray:
        """Predict the target of each row.

        Parameters
        ----------
        X : array-like, sparse matrix, data frame or Dataset of shape (n_rows, n_features)
            The rows to predict.
        **options
            Passed to `final_estimator_.predict`.

        Returns
        -------
        y_pred : ndarray of shape (n_rows,)
            The predicted targets.
        """
        return take_snapshot(self)._call_final_estimator("predict", X, **options)

    def transform(self, X: Any) -> Any:
        """Return the input of `final_estimator_`: the predictions of the first layer.

        Parameters
        ----------
        X : array-like, sparse matrix, data frame or Dataset of shape (n_rows, n_features)
            The rows to predict.

        Returns
        -------
        meta_features : ndarray, sparse matrix or data frame of shape (n_rows, n_columns)
            With `passthrough`, the columns of `X` follow the predictions.
        """
        return take_snapshot(self)._compute_final_input(X)
