"""The base classes of the bagging estimators and the forests."""

import warnings
from abc import abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, ClassVar, Self, cast

import numpy as np
from numpy.typing import NDArray
from sklearn.base import is_classifier
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from boostcore._estimators.base import ProbabilityMixin
from boostcore._estimators.meta_ensemble import BaseMetaEnsemble, get_tree_params
from boostcore._estimators.param_hints import check_param_names
from boostcore._model.tree_merging import select_features
from boostcore._training.bagging.bag_sampler import BagSampler
from boostcore._training.bagging.external_ensemble import BaggedEstimators
from boostcore._training.bagging.out_of_bag import OutOfBagResult
from boostcore._training.bagging.params import BaggingParams
from boostcore._training.bagging.trainer import BaggedEnsemble, BaggingState, fit_bagging
from boostcore._training.fit_inputs import FitInputs
from boostcore._typing import FloatArray
from boostcore.model import Model


class BaseBagging(BaseMetaEnsemble):
    """An ensemble whose estimators are fitted independently, each on a random sample (a bag)."""

    _PRIVATE_ATTRIBUTES = BaseMetaEnsemble._PRIVATE_ATTRIBUTES | {"_bagging_state"}
    _EXTERNAL_ENSEMBLE_CLASS = BaggedEstimators
    # With metadata routing, `groups` that are meant for a splitter must not raise an error here.
    __metadata_request__fit: ClassVar = {"groups": True}

    warm_start: bool
    _bagging_state: BaggingState

    @abstractmethod
    def _build_params(self) -> BaggingParams:
        """Validate the constructor's values, and convert them."""

    @check_param_names
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Fit the base estimators. After an error, the estimator is unchanged.

        Parameters
        ----------
        X : array-like, sparse matrix, data frame or Dataset of shape (n_rows, n_features)
            The training rows. A `Dataset` requires boostcore's trees as base estimators.
        y : array-like of shape (n_rows,) or, in regression, (n_rows, n_targets), default=None
            The labels or targets. It can be omitted if `X` is a `Dataset` that holds them.
        sample_weight : array-like of shape (n_rows,), default=None
            With `bootstrap`, rows are drawn with probability proportional to their weight.
            Without it, the drawn rows keep their weights. A weight of 0 drops the row.
        groups : array-like of shape (n_rows,), default=None
            Group labels. A row is out of bag only if its whole group is. Base estimators whose
            `fit` takes `groups`, such as gradient boosting, receive them too.

        Returns
        -------
        self
        """
        params, base_estimator = self._build_params(), self._get_validated_base_estimator()
        previous_state = getattr(self, "_bagging_state", None) if self.warm_start else None
        state = fit_bagging(
            params,
            base_estimator,
            get_tree_params(base_estimator),
            FitInputs(X=X, y=y, sample_weight=sample_weight, groups=groups),
            previous_state,
            is_classification=is_classifier(self),
        )
        if previous_state and previous_state.ensemble.n_rounds == params.n_estimators:
            # `stacklevel=3` skips the wrapper that `check_param_names` adds.
            warnings.warn(
                "warm_start adds no estimator unless n_estimators is increased.", stacklevel=3
            )
        self._set_fitted_state(state.ensemble, base_estimator, _bagging_state=state)
        return self

    def _export_private_state(self) -> dict[str, Any]:
        private_state = super()._export_private_state()
        if not private_state:
            return private_state
        state = self._bagging_state
        return private_state | {
            "bag_samplers": [sampler.to_state() for sampler in state.bag_samplers],
            "data_hash": state.data_hash,
            "last_input_hash": state.last_input_hash,
            "has_tail_bins": state.has_tail_bins,
            "has_weighted_scores": state.has_weighted_scores,
            "out_of_bag": None if state.out_of_bag is None else state.out_of_bag.to_state(),
        }

    def _restore_private_state(self, private_state: Mapping[str, Any]) -> None:
        super()._restore_private_state(private_state)
        if "bag_samplers" in private_state:
            out_of_bag = private_state["out_of_bag"]
            self._bagging_state = BaggingState(
                ensemble=cast(BaggedEnsemble, self._ensemble),
                bag_samplers=tuple(map(BagSampler.from_state, private_state["bag_samplers"])),
                data_hash=private_state["data_hash"],
                last_input_hash=private_state.get("last_input_hash"),
                has_tail_bins=private_state.get("has_tail_bins", False),
                has_weighted_scores=private_state.get("has_weighted_scores", False),
                out_of_bag=None if out_of_bag is None else OutOfBagResult.from_state(out_of_bag),
            )

    def _extract_tree_model(self, index: int) -> Model:
        """Also renumber the features: as in scikit-learn, an estimator reads only its columns."""
        model = super()._extract_tree_model(index)
        samplers = self._bagging_state.bag_samplers
        sampler = next(sampler for sampler in samplers if index in sampler.estimator_indices)
        if not sampler.subsamples_features:
            return model
        features = sampler.sample_features(index)
        return replace(
            model,
            schema=model.schema.select_features(features),
            trees=select_features(model.trees, features),
        )

    def _iter_bags(self) -> Iterator[tuple[BagSampler, int]]:
        """Yield the sampler and the index of each estimator."""
        check_is_fitted(self)
        for sampler in self._bagging_state.bag_samplers:
            for index in sampler.estimator_indices:
                yield sampler, index

    @property
    def estimators_samples_(self) -> list[NDArray[np.int32]]:
        """The row indices of each estimator's bag, with repeats. Each access regenerates them."""
        return [sampler.sample_input_rows(index) for sampler, index in self._iter_bags()]

    @property
    def estimators_features_(self) -> list[NDArray[np.int32]]:
        """The feature indices of each estimator's bag, with repeats."""
        return [sampler.sample_features(index) for sampler, index in self._iter_bags()]

    @property
    def _out_of_bag(self) -> OutOfBagResult:
        check_is_fitted(self)
        if (out_of_bag := self._bagging_state.out_of_bag) is None:
            raise AttributeError("Out-of-bag results require oob_score=True.")
        return out_of_bag

    @property
    def oob_score_(self) -> float:
        """The out-of-bag score, weighted by `sample_weight`. It requires `oob_score`."""
        return self._out_of_bag.score

    @property
    def estimator_oob_scores_(self) -> FloatArray:
        """Each estimator's score on its own out-of-bag rows. It requires `oob_score`."""
        return self._out_of_bag.estimator_scores


class BaseBaggingClassifier(BaseBagging, ProbabilityMixin):
    """The base class of the bagging and forest classifiers."""

    @property
    def oob_decision_function_(self) -> FloatArray:
        """The out-of-bag class probabilities of each training row. It requires `oob_score`."""
        return self._out_of_bag.predictions


class BaseBaggingRegressor(BaseBagging):
    """The base class of the bagging and forest regressors."""

    def __sklearn_tags__(self) -> Tags:
        tags, base_tags = super().__sklearn_tags__(), self._get_base_estimator_tags()
        tags.target_tags.multi_output = base_tags is not None and base_tags.target_tags.multi_output
        return tags

    @property
    def oob_prediction_(self) -> FloatArray:
        """The out-of-bag prediction of each training row. It requires `oob_score`."""
        return self._out_of_bag.predictions
