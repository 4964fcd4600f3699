"""The base class of the ensembles that fit many clones of one base estimator.

If the base estimator is a boostcore decision tree, the fitted ensemble is one `Model`. Otherwise
it is an `ExternalEnsemble` of the fitted clones, and the estimator has no `model_`.
"""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from sklearn.base import MetaEstimatorMixin, clone, is_classifier, is_regressor
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import check_is_fitted

from boostcore._data.config import BinningConfig
from boostcore._estimators.base import BaseTreeModelEstimator
from boostcore._estimators.snapshots import set_attributes, take_snapshot
from boostcore._training.ensemble_predictor import EnsemblePredictor
from boostcore._training.external.ensemble import ExternalEnsemble
from boostcore._training.tree_params import TreeParams
from boostcore._typing import FloatArray
from boostcore.model import Model


def get_tree_params(base_estimator: Any) -> TreeParams | None:
    """Return the validated parameters of a boostcore tree, or None for an external estimator."""
    if isinstance(base_estimator, BaseTreeModelEstimator):
        return base_estimator._get_native_tree_params()
    return None


class BaseMetaEnsemble(MetaEstimatorMixin, BaseTreeModelEstimator):
    """The base class of AdaBoost, bagging and forests. It is a sequence of `estimators_`."""

    _PRIVATE_ATTRIBUTES = frozenset({"_ensemble", "_cached_estimators"})
    # The class of `_ensemble` if the base estimator is external.
    _EXTERNAL_ENSEMBLE_CLASS: ClassVar[type[ExternalEnsemble]]

    _ensemble: EnsemblePredictor
    # The trees of `model_` as estimators; empty until first use. Each fit has its own list, and
    # threads that fill it at once store equal values.
    _cached_estimators: list[Any]

    @abstractmethod
    def _get_base_estimator(self) -> Any:
        """Return the unfitted estimator that the ensemble clones."""

    def _get_validated_base_estimator(self) -> Any:
        base_estimator = self._get_base_estimator()
        if isinstance(base_estimator, type) or not all(
            hasattr(base_estimator, name) for name in ("fit", "predict", "get_params")
        ):
            raise TypeError(f"estimator must be a scikit-learn estimator, not {base_estimator!r}.")
        # An estimator that declares neither type is accepted.
        if (is_regressor if is_classifier(self) else is_classifier)(base_estimator):
            expected = "classifier" if is_classifier(self) else "regressor"
            raise TypeError(f"estimator must be a {expected}, not {type(base_estimator).__name__}.")
        return base_estimator

    def _get_base_estimator_tags(self) -> Tags | None:
        base_estimator = self._get_base_estimator()
        if isinstance(base_estimator, type) or not hasattr(base_estimator, "__sklearn_tags__"):
            return None
        return get_tags(base_estimator)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if base_tags := self._get_base_estimator_tags():
            tags.input_tags.allow_nan = base_tags.input_tags.allow_nan
            tags.input_tags.sparse = base_tags.input_tags.sparse
        return tags

    def _get_shareable_binning(self) -> BinningConfig | None:
        if super()._get_shareable_binning() is None:
            return None
        tree_params = get_tree_params(self._get_base_estimator())
        if tree_params is None:
            return None
        return tree_params.resolve_binning(self.max_bins, self.categorical_features)

    def _set_fitted_state(
        self, ensemble: EnsemblePredictor, base_estimator: Any, **attributes: Any
    ) -> None:
        """Store the results of a fit, with the subclass's `attributes`, atomically."""
        attributes |= {"_ensemble": ensemble, "_cached_estimators": []}
        set_attributes(self, attributes | {"estimator_": clone(base_estimator)})

    def _export_private_state(self) -> dict[str, Any]:
        if "_ensemble" not in self.__dict__:
            return {}
        if isinstance(self._ensemble, ExternalEnsemble):
            return {"ensemble": self._ensemble.to_state()}
        return {"ensemble": self._ensemble}

    def _restore_private_state(self, private_state: Mapping[str, Any]) -> None:
        if private_state:
            ensemble = private_state["ensemble"]
            if isinstance(ensemble, Mapping):
                ensemble = self._EXTERNAL_ENSEMBLE_CLASS.from_state(ensemble)
            self._ensemble, self._cached_estimators = ensemble, []

    @property
    def _fitted_ensemble(self) -> EnsemblePredictor:
        if "_ensemble" not in self.__dict__:
            check_is_fitted(self)
        return self._ensemble

    @property
    def model_(self) -> Model:  # type: ignore[override]
        """The fitted trees. Defined only if the base estimator is a boostcore tree."""
        ensemble = self._fitted_ensemble
        if not isinstance(ensemble, Model):
            raise AttributeError("Only an ensemble of boostcore's trees has a model_.")
        return ensemble

    @property
    def estimators_(self) -> tuple[Any, ...]:
        """The fitted base estimators. boostcore's trees are views of `model_`."""
        snapshot = take_snapshot(self)
        ensemble = snapshot._fitted_ensemble
        if isinstance(ensemble, ExternalEnsemble):
            return tuple(ensemble.estimators)
        if not snapshot._cached_estimators:
            estimators = [clone(snapshot.estimator_) for _ in range(ensemble.n_rounds)]
            for index, estimator in enumerate(estimators):
                estimator.model_ = snapshot._extract_tree_model(index)
            snapshot._cached_estimators[:] = estimators
        return tuple(snapshot._cached_estimators)

    def _extract_tree_model(self, index: int) -> Model:
        """Return one tree as a `Model` that shares the memory of `model_`."""
        model = self.model_
        return replace(
            model, trees=model.trees[index], history={}, combining="sum", tree_weights=None
        )

    def __len__(self) -> int:
        return self._fitted_ensemble.n_rounds

    def __bool__(self) -> bool:
        # Without this, a truth test would call `__len__`, which raises before `fit`.
        return True

    def __getitem__(self, index: int) -> Any:
        return self.estimators_[index]

    @property
    def feature_importances_(self) -> FloatArray:
        """Each feature's fraction of the total split gain. Defined only with `model_`."""
        return self.model_.importances()

    @property
    def n_features_in_(self) -> int:
        """The number of features in `fit`."""
        if self._fitted_ensemble.schema is None:
            return self.estimators_[0].n_features_in_
        return super().n_features_in_

    @property
    def feature_names_in_(self) -> NDArray[np.object_]:
        """The column names in `fit`. Defined only if they are all strings."""
        if self._fitted_ensemble.schema is None:
            return self.estimators_[0].feature_names_in_
        return super().feature_names_in_

    def apply(self, X: Any) -> NDArray[np.int32]:
        """Return the index of the leaf that each row reaches in each tree.

        Parameters
        ----------
        X : array-like, sparse matrix, data frame or Dataset of shape (n_rows, n_features)
            The rows to pass through the trees.

        Returns
        -------
        leaf_indices : ndarray of shape (n_rows, n_estimators)

        Raises
        ------
        AttributeError
            If the base estimator is not a boostcore tree.
        """
        return self.model_.apply(X, n_jobs=self.n_jobs)
