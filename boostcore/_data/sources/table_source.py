"""The interfaces through which the input pipeline of `fit` uses X, whatever its type."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator
from typing import Any

from boostcore._data.binning.binned_matrix import BinnedMatrix
from boostcore._data.config import BinningConfig, ExecutionConfig
from boostcore._data.feature_schema.schema import Schema
from boostcore._data.inputs.targets import get_target_name
from boostcore._distributed.distributed_context import LOCAL_CONTEXT, DistributedContext
from boostcore._typing import FloatArray


class InputSource(ABC):
    """What the validation of y and the other per-row arguments needs to know about X."""

    # Connects the local rows with those of other workers, if there are any.
    context: DistributedContext = LOCAL_CONTEXT

    @property
    @abstractmethod
    def n_rows(self) -> int:
        """The number of local rows."""

    def resolve_targets(self, y: Any, sample_weight: Any) -> tuple[Any, Any, Hashable | None]:
        """Return (y, sample_weight, target_name) for the arguments of `fit`, not yet validated.

        A source that stores targets or weights substitutes them for arguments that are None.
        """
        return y, sample_weight, get_target_name(y)


class TableSource(InputSource):
    """An X that can be converted to a `BinnedMatrix`, for training boostcore's trees."""

    @abstractmethod
    def fit_bins(
        self,
        weights: FloatArray | None,
        binning: BinningConfig,
        execution: ExecutionConfig,
        schema: Schema | None = None,
    ) -> BinnedMatrix:
        """Return the local rows as training data, in bins fitted to the rows of positive weight.

        `schema` is that of a previous fit whose features must be retained, as in a warm start.
        """

    @abstractmethod
    def apply_bins(
        self, reference: BinnedMatrix, execution: ExecutionConfig, name: str = "X_val"
    ) -> BinnedMatrix:
        """Return the local rows in the bins of `reference`. `name` is for error messages."""

    @abstractmethod
    def iter_partitions(self) -> Iterator[tuple[Any, slice]]:
        """Yield each local partition, in a form that `predict` accepts, with its range of rows."""

    @abstractmethod
    def take_input_rows(self, rows: Any) -> Any | None:
        """Return the user's X at the indices `rows`, or None if X is distributed."""
