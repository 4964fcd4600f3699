"""The arguments of `fit`, and their validation: the first step of every fit.

An estimator packs its arguments into `FitInputs`, one for the training set and one for each
validation set. `validate_inputs` checks their types and shapes, and `training_data` then bins and
encodes them.

The *row metadata* are the per-row arguments other than X, y and `sample_weight`. A *suffix* is
appended to argument names in error messages: "" for the training set, "_val" for a validation set.
"""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from boostcore._data.inputs.targets import check_target, convert_to_array
from boostcore._data.inputs.weights import check_weights
from boostcore._data.sources.adapt_source import adapt_source
from boostcore._data.sources.raw_input import RawInput
from boostcore._data.sources.table_source import TableSource
from boostcore._distributed.distributed_context import DistributedContext
from boostcore._typing import FloatArray


@dataclass(frozen=True, slots=True, kw_only=True)
class FitInputs:
    """The arguments of `fit` for one set of rows, as the user passed them."""

    X: Any
    y: Any = None
    sample_weight: Any = None
    qid: Any = None
    offset: Any = None
    groups: Any = None

    def to_dict(self) -> dict[str, Any]:
        """Return the arguments that are not None, by parameter name."""
        arguments = {
            "X": self.X,
            "y": self.y,
            "sample_weight": self.sample_weight,
            "qid": self.qid,
            "offset": self.offset,
            "groups": self.groups,
        }
        return {name: value for name, value in arguments.items() if value is not None}


@dataclass(frozen=True, slots=True, kw_only=True)
class RowMetadata:
    """Optional arrays whose first axis is the row."""

    qid: NDArray[Any] | None = None  # the query of each row, in ranking
    offset: NDArray[Any] | None = None  # added to the raw scores
    groups: NDArray[Any] | None = None  # rows of one group stay on one side of a validation split
    initial_scores: FloatArray | None = None  # raw scores of the initial model, offset included

    @property
    def split_groups(self) -> NDArray[Any] | None:
        """The labels of the rows that a validation split must keep together."""
        return self.qid if self.groups is None else self.groups

    def map_arrays(self, function: Callable[[NDArray[Any]], NDArray[Any]]) -> RowMetadata:
        """Apply `function` to each array that is present, in a fixed order."""
        qid, offset, groups, initial_scores = (
            None if array is None else function(array)
            for array in (self.qid, self.offset, self.groups, self.initial_scores)
        )
        return RowMetadata(qid=qid, offset=offset, groups=groups, initial_scores=initial_scores)


@dataclass(frozen=True, slots=True, kw_only=True)
class ValidatedInputs:
    """`FitInputs` whose arrays have one entry per row of X. Nothing is encoded or dropped yet."""

    X: TableSource | RawInput
    y: NDArray[Any]
    weights: FloatArray | None
    metadata: RowMetadata
    target_name: Hashable | None  # the name of y, or the names of its columns
    suffix: str

    @property
    def context(self) -> DistributedContext:
        """The context that relates these rows to those of the other workers."""
        return self.X.context


def validate_inputs(
    inputs: FitInputs,
    *,
    keep_raw: bool = False,
    allow_multiple_targets: bool = False,
    suffix: str = "",
) -> ValidatedInputs:
    """Check the types and shapes of the arguments of `fit`.

    If X is a `Dataset`, it supplies y and `sample_weight` where those are None. With `keep_raw`,
    X is wrapped in a `RawInput` for another library's estimators, and cannot be a `Dataset`.
    """
    X_name = f"X{suffix}"
    X = RawInput.from_input(inputs.X, X_name) if keep_raw else adapt_source(inputs.X, X_name)
    y, weights, target_name = X.resolve_targets(inputs.y, inputs.sample_weight)
    n_rows = X.n_rows
    if X.context.get_global_row_count(n_rows) == 0:
        raise ValueError(f"{X_name} has 0 rows while a minimum of 1 is required.")
    return ValidatedInputs(
        X=X,
        y=check_target(y, n_rows, f"y{suffix}", allow_multiple_targets),
        metadata=RowMetadata(
            qid=_check_row_array(inputs.qid, n_rows, f"qid{suffix}"),
            offset=_check_row_array(inputs.offset, n_rows, f"offset{suffix}"),
            groups=_check_row_array(inputs.groups, n_rows, f"groups{suffix}"),
        ),
        weights=check_weights(weights, n_rows, f"sample_weight{suffix}", X.context),
        target_name=target_name,
        suffix=suffix,
    )


def _check_row_array(values: Any, n_rows: int, name: str) -> NDArray[Any] | None:
    if values is None:
        return None
    array = convert_to_array(values, name)
    if array.shape[:1] != (n_rows,):
        raise ValueError(f"{name} has shape {array.shape}, but {n_rows} rows are expected.")
    return array


def collect_validation_inputs(inputs: FitInputs) -> dict[str, FitInputs]:
    """Convert the `*_val` arguments of `fit` to validation sets by name.

    If `X_val` is a dict, each of its entries is one set, and the other arguments must be dicts
    with the same keys. Otherwise there is at most one set, named "validation".
    """
    other_arguments = {name: value for name, value in inputs.to_dict().items() if name != "X"}
    for name, value in other_arguments.items():
        if inputs.X is None:
            raise ValueError(f"{name}_val requires X_val.")
        if isinstance(inputs.X, dict) and not (
            isinstance(value, dict) and value.keys() <= inputs.X.keys()
        ):
            raise ValueError(
                f"X_val is a dict of validation sets, so {name}_val must be a dict with its keys."
            )
    if not isinstance(inputs.X, dict):
        return {} if inputs.X is None else {"validation": inputs}
    if "train" in inputs.X:
        raise ValueError(
            "X_val cannot name a set 'train': the key 'train_loss' of history_ is reserved."
        )
    return {
        str(key): FitInputs(
            X=X, **{name: values.get(key) for name, values in other_arguments.items()}
        )
        for key, X in inputs.X.items()
    }
