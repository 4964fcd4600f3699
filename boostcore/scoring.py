"""A scikit-learn scorer for models that are fitted with an offset."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, update_wrapper
from typing import Any

from sklearn.metrics import get_scorer
from sklearn.utils.metadata_routing import MetadataRequest

_OFFSET_METHODS = frozenset({"predict", "predict_proba", "decision_function", "score"})


@dataclass(frozen=True)
class OffsetScorer:
    """Wrap a scikit-learn scorer so that it predicts with the offset of the test rows.

    The scorers of scikit-learn call `predict(X)`, which uses an offset of 0. This one requests
    `offset` and `sample_weight` through metadata routing, which must be enabled.

    Parameters
    ----------
    scoring : str or callable
        The name of a scikit-learn scorer, or a `scorer(estimator, X, y)` that predicts the rows of
        X in their order.
    """

    scoring: str | Callable[..., float]

    def __call__(
        self, estimator: Any, X: Any, y: Any, *, offset: Any = None, sample_weight: Any = None
    ) -> float:
        """Return the score of `estimator` on the rows `X`; higher is better."""
        if offset is None:
            raise ValueError(
                "OffsetScorer requires offset. In scikit-learn's searches and cross-validation, "
                "call sklearn.set_config(enable_metadata_routing=True), and pass offset."
            )
        options = {} if sample_weight is None else {"sample_weight": sample_weight}
        scorer = get_scorer(self.scoring)
        return float(scorer(_OffsetEstimator(estimator, offset), X, y, **options))

    def get_metadata_routing(self) -> MetadataRequest:
        """Return the request for `offset` and `sample_weight`."""
        request = MetadataRequest(owner=self)
        for name in ("offset", "sample_weight"):
            request.score.add_request(param=name, alias=True)
        return request


@dataclass(frozen=True)
class _OffsetEstimator:
    """A proxy of an estimator, whose prediction methods default to one offset."""

    _estimator: Any
    _offset: Any

    def __getattr__(self, name: str) -> Any:
        attribute = getattr(self._estimator, name)
        if name not in _OFFSET_METHODS:
            return attribute
        return update_wrapper(partial(attribute, offset=self._offset), attribute)
