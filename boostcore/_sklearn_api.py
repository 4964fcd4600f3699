"""The only module that calls or overrides the private API of scikit-learn.

A private name can change in any release of scikit-learn, so each one has a wrapper here and a
test in `tests/test_sklearn_api.py`. Importing this module imports scikit-learn, so the modules
that load a model and predict must not import it at the top level.
"""

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

from sklearn.base import BaseEstimator
from sklearn.utils import _safe_indexing

# The instance attribute in which `set_callbacks` stores a private container of the callbacks.
CALLBACKS_ATTRIBUTE = "_skl_callbacks"


def safe_indexing(X: Any, indices: Any, *, axis: int = 0) -> Any:
    """Select rows (`axis=0`) or columns (`axis=1`) of an array, frame, sparse matrix or list."""
    return _safe_indexing(X, indices, axis=axis)


def get_callbacks(estimator: Any) -> list[Any]:
    """Return the callbacks that `estimator.set_callbacks` registered."""
    return list(getattr(estimator, CALLBACKS_ATTRIBUTE, ()))


def restore_callbacks(estimator: Any, callbacks: Iterable[Any]) -> None:
    """Register callbacks that were already validated, without inspecting their hooks again."""
    estimator._set_callbacks(list(callbacks))


def init_callback_context(estimator: Any, *, max_subtasks: int) -> Any:
    """Call the `setup` hook of each callback, and return the root `CallbackContext` of a fit."""
    return estimator._init_callback_context(max_subtasks=max_subtasks)


def get_param_names(estimator: BaseEstimator) -> list[str]:
    """Return the sorted names of the constructor's parameters."""
    return estimator._get_param_names()


def validate_inherited_params(estimator: BaseEstimator) -> None:
    """Validate the parameters against the constraints of a scikit-learn base class."""
    estimator._validate_params()


def validate_named_estimators(ensemble: BaseEstimator) -> None:
    """Validate the names and the estimator types in `estimators` of a voting or stacking model."""
    ensemble._validate_estimators()


def set_stacking_output_widths(stack: BaseEstimator, column_counts: Sequence[int]) -> None:
    """Store each base estimator's number of output columns, for `get_feature_names_out`."""
    stack._n_feature_outs = list(column_counts)


class CachedParamNamesEstimator(BaseEstimator):
    """A `BaseEstimator` that inspects its constructor's signature once per class.

    scikit-learn inspects it in every `get_params` call, which is a tenth of a small fit.
    """

    @classmethod
    @cache
    def _get_param_names(cls) -> list[str]:
        return super()._get_param_names()


class StackingDiagramMixin:
    """Selects the final estimator in the HTML diagram of a scikit-learn stacking subclass."""

    @abstractmethod
    def _get_last_layer(self) -> Any:
        """Return the unfitted estimator that the diagram shows as `final_estimator`."""

    def _sk_visual_block_(self: Any) -> Any:
        return self._sk_visual_block_with_final_estimator(self._get_last_layer())
