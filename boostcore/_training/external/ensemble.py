"""The base class of the AdaBoost and bagging ensembles of external estimators."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from numpy.typing import NDArray

from boostcore._data.feature_schema.feature_info import FeatureInfo
from boostcore._data.feature_schema.schema import Schema
from boostcore._model.output_transform import OutputTransform
from boostcore._typing import FloatArray


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class ExternalEnsemble(ABC):
    """The common part of an `EnsemblePredictor` of external estimators.

    The methods ignore `n_jobs`, because each estimator controls its own threads.
    """

    estimators: list[Any]
    classes: NDArray[Any] | None

    @property
    def link(self) -> str:
        """The name of the link function, as in `Model.link`."""
        raise NotImplementedError

    @abstractmethod
    def predict_raw(self, X: Any, *, n_jobs: int | None = None) -> FloatArray:
        """Return the scores before the inverse link function."""

    @abstractmethod
    def to_state(self) -> dict[str, Any]:
        """Return the pickle state, which holds no private class."""

    @classmethod
    @abstractmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self:
        """Invert `to_state`."""

    @property
    def n_rounds(self) -> int:
        return len(self.estimators)

    @property
    def _output_transform(self) -> OutputTransform:
        return OutputTransform(self.link, self.classes)

    def predict(self, X: Any, *, n_jobs: int | None = None) -> NDArray[Any]:
        return self._output_transform.to_predictions(self.predict_raw(X))

    def predict_proba(self, X: Any, *, n_jobs: int | None = None) -> FloatArray:
        return self._output_transform.to_probabilities(self.predict_raw(X))


def export_columns(schema: Schema | None) -> dict[str, Any] | None:
    """Return the pickle state of a `RawInput`'s schema, which has only column names."""
    if schema is None:
        return None
    return {"names": [feature.name for feature in schema.features], "has_names": schema.has_names}


def restore_columns(state: Mapping[str, Any] | None) -> Schema | None:
    """Invert `export_columns`."""
    if state is None:
        return None
    return Schema(tuple(map(FeatureInfo, state["names"])), state["has_names"])
