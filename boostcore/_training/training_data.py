"""Convert the arguments of `fit` to the arrays that trainers read: the second step of every fit.

`prepare_training_data` validates the `FitInputs`, bins X, encodes y, multiplies the sample weights
by the class weights, and drops the rows of weight zero. The result is one `TrainingData` for the
training set and one for each validation set.

A row has up to three indices. Its *input index* refers to the X that the user passed. Its *local
index* refers to the arrays of one `TrainingData`. Its *global index* counts the rows of all workers
in a distributed fit, and equals the local index in a single process.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from boostcore._data.binning.binned_matrix import BinnedMatrix
from boostcore._data.config import BinningConfig, ExecutionConfig
from boostcore._data.feature_schema.schema import Schema
from boostcore._data.inputs.targets import (
    check_target_order,
    check_target_range,
    convert_to_floats,
    encode_labels,
    find_classes,
)
from boostcore._data.inputs.weights import check_weights, scale_to_counts
from boostcore._data.sources.raw_input import RawInput
from boostcore._distributed.distributed_context import LOCAL_CONTEXT, DistributedContext
from boostcore._distributed.shuffle import RowShuffle
from boostcore._distributed.statistics import compute_mean, sum_by_group
from boostcore._thresholds.model import CLASS_WEIGHT_MAX_MEAN_ROWS
from boostcore._training.fit_inputs import FitInputs, RowMetadata, ValidatedInputs, validate_inputs
from boostcore._typing import BoolArray, FloatArray, IndexArray

type ClassWeight = Mapping[Any, float] | str | None

_NO_METADATA = RowMetadata()


@dataclass(frozen=True, slots=True, kw_only=True)
class TargetSpec:
    """The kinds of y that an estimator accepts."""

    is_classification: bool
    allows_single_class: bool = False  # applies to classification only
    allows_multiple_targets: bool = False  # applies to regression only


@dataclass(frozen=True, slots=True, kw_only=True)
class ClassWeighting:
    """The two factors of `TrainingData.weights`, each up to a constant."""

    class_weights: FloatArray  # one per class
    sample_weights: FloatArray | None  # one per row, scaled as in a fit without class weights

    def map_rows(self, function: Callable[[FloatArray], FloatArray]) -> Self:
        """Apply `function` to the sample weights, if there are any."""
        if self.sample_weights is None:
            return self
        return replace(self, sample_weights=function(self.sample_weights))


@dataclass(frozen=True, slots=True, kw_only=True)
class TrainingData[MatrixT: (BinnedMatrix, RawInput)]:
    """One set of rows to train or validate on.

    In a distributed fit these are one worker's rows, and all workers must call `take_rows` and
    `filter_rows` together.
    """

    X: MatrixT
    targets: NDArray[Any]  # float64 values, or uint16 indices into the classes
    # Sample weights times class weights, which training uses. Positive; None means that all are 1.
    weights: FloatArray | None = None
    class_weighting: ClassWeighting | None = None  # the factors of `weights`, with class weights
    input_row_indices: NDArray[np.int32] | None = None  # None unless they are tracked
    n_input_rows: int = 0  # rows of the user's X, including those of weight zero
    metadata: RowMetadata = _NO_METADATA
    context: DistributedContext = LOCAL_CONTEXT
    n_jobs: int | None = 1  # threads that `take_rows` may use

    @property
    def sample_weights(self) -> FloatArray | None:
        """The weights without the class weights, which reported metrics use. None means all 1."""
        return self.weights if self.class_weighting is None else self.class_weighting.sample_weights

    @property
    def n_global_rows(self) -> int:
        """The number of rows over all workers."""
        return self.context.get_global_row_count(len(self.targets))

    @property
    def global_row_indices(self) -> NDArray[Any]:
        """The global index of each local row."""
        return self.context.get_global_row_indices(len(self.targets))

    def take_rows(self, indices: IndexArray) -> Self:
        """Return a copy of the rows at these local indices."""
        input_row_indices, weighting = self.input_row_indices, self.class_weighting
        return type(self)(
            X=self.X.take_rows(indices, self.n_jobs),
            targets=self.targets[indices],
            weights=None if self.weights is None else self.weights[indices],
            class_weighting=weighting and weighting.map_rows(lambda array: array[indices]),
            input_row_indices=None if input_row_indices is None else input_row_indices[indices],
            n_input_rows=self.n_input_rows,
            metadata=self.metadata.map_arrays(lambda array: array[indices]),
            context=self.context.select_rows(indices),
            n_jobs=self.n_jobs,
        )

    def filter_rows(self, mask: BoolArray) -> Self:
        """Return a copy of the rows where `mask` is True."""
        return self.take_rows(np.flatnonzero(mask))

    def scatter_to_input_rows(self, values: FloatArray, fill_value: float) -> FloatArray:
        """Reorder per-row values by input index, with `fill_value` for the rows not in this set."""
        result = np.full((self.n_input_rows, *values.shape[1:]), fill_value)
        result[self.input_row_indices] = values
        return result


type BinnedData = TrainingData[BinnedMatrix]


def redistribute_rows(data: BinnedData, shuffle: RowShuffle) -> BinnedData:
    """Send rows between workers, and return those that arrive here as single-process data."""
    targets = shuffle.send(data.targets)
    bins: list[Any] = [shuffle.send(column) for column in data.X.dense_bins.values()]
    return TrainingData(
        X=replace(data.X, bins=bins, n_rows=len(targets)),
        targets=targets,
        weights=None if data.weights is None else shuffle.send(data.weights),
        class_weighting=data.class_weighting and data.class_weighting.map_rows(shuffle.send),
        metadata=data.metadata.map_arrays(shuffle.send),
    )


def prepare_training_data(
    inputs: FitInputs,
    target_spec: TargetSpec,
    binning: BinningConfig | None,
    execution: ExecutionConfig,
    *,
    class_weight: ClassWeight = None,
    validation_inputs: Mapping[str, FitInputs] | None = None,
    schema: Schema | None = None,
    known_classes: NDArray[Any] | None = None,
    track_input_rows: bool = False,
) -> tuple[TrainingData[Any], dict[str, TrainingData[Any]], NDArray[Any] | None]:
    """Validate, bin and encode the training set and the validation sets.

    Parameters
    ----------
    inputs : FitInputs
        The training set. It alone determines the classes, the class weights and the bin edges.
    target_spec : TargetSpec
    binning : BinningConfig or None
        None leaves X unbinned, as a `RawInput` for another library's estimators.
    execution : ExecutionConfig
    class_weight : dict, "balanced" or None
    validation_inputs : mapping of str to FitInputs, optional
    schema : Schema, optional
        The schema of a model that this fit extends, whose columns and categories X must match.
    known_classes : ndarray, optional
        The classes of a model that this fit extends. They are the result if y has no other label.
    track_input_rows : bool
        Whether to set `TrainingData.input_row_indices`.

    Returns
    -------
    train : TrainingData
    validation_sets : dict of str to TrainingData
    classes : ndarray or None
        The sorted class labels, or None unless this is classification.
    """
    is_classification = target_spec.is_classification

    def validate_set(set_inputs: FitInputs, suffix: str) -> ValidatedInputs:
        return validate_inputs(
            set_inputs,
            keep_raw=binning is None,
            allow_multiple_targets=target_spec.allows_multiple_targets and not is_classification,
            suffix=suffix,
        )

    def build_data(
        validated: ValidatedInputs, X: Any, targets: NDArray[Any], weights: FloatArray | None
    ) -> TrainingData[Any]:
        n_rows, class_weighting = len(targets), None
        if class_weights is not None:
            class_weighting = ClassWeighting(
                class_weights=class_weights,
                sample_weights=_combine_weights(validated, None, targets),
            )
        data = TrainingData[Any](
            X=X,
            targets=targets,
            weights=weights,
            class_weighting=class_weighting,
            input_row_indices=np.arange(n_rows, dtype=np.int32) if track_input_rows else None,
            n_input_rows=n_rows,
            metadata=validated.metadata,
            context=validated.context,
            n_jobs=execution.n_jobs,
        )
        return _drop_zero_weight_rows(data)

    train = validate_set(inputs, "")
    validated_sets = {
        name: validate_set(set_inputs, "_val")
        for name, set_inputs in (validation_inputs or {}).items()
    }

    classes, weighted_rows = None, _select_weighted_rows(train)
    if is_classification:
        allows_single_class = target_spec.allows_single_class or known_classes is not None
        classes = find_classes(train.y[weighted_rows], allows_single_class, train.context)
        if known_classes is not None and set(classes.tolist()) <= set(known_classes.tolist()):
            classes = known_classes
    targets = _encode_targets(train, classes)
    if not is_classification:
        check_target_range(targets[weighted_rows], train.context)
    class_weights = compute_class_weights(
        class_weight, classes, targets, train.weights, train.context
    )
    weights = _combine_weights(train, class_weights, targets)

    X: Any
    if isinstance(train.X, RawInput):
        X = train.X.align_to_schema(schema)
    else:
        assert binning is not None
        X = train.X.fit_bins(weights, binning, execution, schema)
        X = replace(X, schema=replace(X.schema, target_name=train.target_name))

    validation_sets = {}
    for name, validation in validated_sets.items():
        if validation.y.shape[1:] != train.y.shape[1:]:
            raise ValueError(f"y_val has shape {validation.y.shape}, but y has {train.y.shape}.")
        check_target_order(train.target_name, validation.target_name)
        targets_val = _encode_targets(validation, classes)
        source = validation.X
        X_val = source if isinstance(source, RawInput) else source.apply_bins(X, execution, "X_val")
        weights_val = _combine_weights(validation, class_weights, targets_val)
        validation_sets[name] = build_data(validation, X_val, targets_val, weights_val)
    return build_data(train, X, targets, weights), validation_sets, classes


def compute_class_weights(
    class_weight: ClassWeight,
    classes: NDArray[Any] | None,
    class_indices: NDArray[Any],
    weights: FloatArray | None,
    context: DistributedContext = LOCAL_CONTEXT,
) -> FloatArray | None:
    """Resolve `class_weight` to one factor per class, or None if there is nothing to apply.

    A string ("balanced") gives the same total weight to every class that has any.
    """
    if class_weight is None or classes is None:
        return None
    if isinstance(class_weight, str):
        row_weights = np.ones(len(class_indices)) if weights is None else weights
        totals = sum_by_group(row_weights, class_indices, len(classes), context)
        return totals.sum() / np.count_nonzero(totals) / np.where(totals, totals, np.inf)
    labels = classes.tolist()
    unknown_labels = set(class_weight).difference(labels)
    # An unknown label alone is valid, as a cross-validation fold may lack a rare class. Together
    # with a class that has no entry, it is probably a misspelling of that class.
    if unknown_labels and not set(labels).issubset(class_weight):
        raise ValueError(f"class_weight names {unknown_labels.pop()!r}, which is not a class of y.")
    factors = check_weights(
        [class_weight.get(label, 1.0) for label in labels], len(labels), "class_weight"
    )
    if factors is not None and np.count_nonzero(factors) < 2:
        raise ValueError("class_weight is positive for only one class, but two are required.")
    return factors


def _select_weighted_rows(inputs: ValidatedInputs) -> BoolArray | slice:
    """Return an index that selects the rows of positive weight."""
    return slice(None) if inputs.weights is None else inputs.weights > 0


def _encode_targets(inputs: ValidatedInputs, classes: NDArray[Any] | None) -> NDArray[Any]:
    """Convert y to floats or class indices. Rows of weight zero are not checked, and get 0."""
    name = f"y{inputs.suffix}"
    if classes is None and (inputs.weights is None or inputs.weights.all()):
        return convert_to_floats(inputs.y, f"The target {name}")
    rows = _select_weighted_rows(inputs)
    if classes is None:
        values = np.zeros(inputs.y.shape)
        values[rows] = convert_to_floats(inputs.y[rows], f"The target {name}")
        return values
    class_indices = np.zeros(len(inputs.y), np.uint16)
    class_indices[rows] = encode_labels(inputs.y[rows], classes, name)
    return class_indices


def _combine_weights(
    inputs: ValidatedInputs, class_weights: FloatArray | None, targets: NDArray[Any]
) -> FloatArray | None:
    """Multiply the sample weights by the class weights, and scale them to act as row counts."""
    weights, context = inputs.weights, inputs.context
    if class_weights is None:
        return None if weights is None else scale_to_counts(weights, context=context)
    product = class_weights[targets] if weights is None else class_weights[targets] * weights
    name = f"class_weight times sample_weight{inputs.suffix}"
    check_weights(product, len(targets), name, context)
    # `scale_to_counts` divides by the median. If the median row is in a class of negligible
    # weight, that would inflate the other classes, so the divisor has a lower bound.
    min_divisor = compute_mean(product[product > 0], None, context) / CLASS_WEIGHT_MAX_MEAN_ROWS
    return scale_to_counts(product, min_divisor, context)


def _drop_zero_weight_rows(data: TrainingData[Any]) -> TrainingData[Any]:
    # Filtering is a collective operation, so all workers do it if any has a row to drop.
    if data.weights is None or not data.context.allreduce_count(int(not data.weights.all())):
        return data
    return data.filter_rows(data.weights > 0)
