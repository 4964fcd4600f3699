"""The interface through which estimators and plots use the result of a fit.

A fit of boostcore's trees returns a `Model`. AdaBoost and bagging of external estimators (see
`boostcore._training.external`) return `BoostedEstimators` and `BaggedEstimators`.
"""

from collections.abc import Iterator
from typing import Any, Protocol

from numpy.typing import NDArray

from boostcore._data.feature_schema.schema import Schema
from boostcore._model.output_transform import OutputTransform
from boostcore._typing import FloatArray


class EnsemblePredictor(Protocol):
    """A fitted ensemble. The attributes and methods have the same meaning as in `Model`."""

    @property
    def schema(self) -> Schema | None:
        """The training columns, or None if the base estimators validate their own input."""

    @property
    def classes(self) -> NDArray[Any] | None: ...

    @property
    def link(self) -> str: ...

    @property
    def n_rounds(self) -> int: ...

    @property
    def _output_transform(self) -> OutputTransform: ...

    def predict_raw(self, X: Any, *, n_jobs: int | None = None) -> FloatArray: ...

    def predict(self, X: Any, *, n_jobs: int | None = None) -> NDArray[Any]: ...

    def predict_proba(self, X: Any, *, n_jobs: int | None = None) -> FloatArray: ...


class StagedPredictor(EnsemblePredictor, Protocol):
    """A boosted ensemble, which also has metrics and predictions for each round."""

    @property
    def history(self) -> dict[str, FloatArray]: ...

    def staged_raw(self, X: Any, *, n_jobs: int | None = None) -> Iterator[FloatArray]: ...
