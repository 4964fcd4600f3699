"""Prepare the data and the loss of a gradient boosting fit, from the arguments of `fit`.

This extends `prepare_training_data` by what depends on the loss: it checks the offsets, encodes
the queries and groups, and computes the raw scores of an initial model.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from boostcore._data.config import ExecutionConfig
from boostcore._data.inputs.groups import argsort_by_query, encode_groups
from boostcore._data.inputs.targets import check_offset, convert_to_array
from boostcore._data.sources.adapt_source import adapt_source
from boostcore._distributed.statistics import compute_group_max
from boostcore._loss.config import Task
from boostcore._loss.losses import Loss
from boostcore._thresholds.portfolio import LINEAR_MEMBER_MAX_ELEMENTS
from boostcore._training.boosting.class_balance import ClassBalance, find_class_balance
from boostcore._training.boosting.linear_leaves import attach_raw_values, needs_raw_values
from boostcore._training.boosting.params import BoostingParams
from boostcore._training.boosting.scoring import has_custom_scorer
from boostcore._training.boosting.warm_start import check_initial_classes, convert_initial_model
from boostcore._training.fit_inputs import FitInputs, RowMetadata
from boostcore._training.training_data import (
    BinnedData,
    TargetSpec,
    prepare_training_data,
    redistribute_rows,
)
from boostcore._typing import FloatArray
from boostcore.model import Model


@dataclass(frozen=True, slots=True, kw_only=True)
class BoostingProblem:
    """What a fit optimizes, and where it starts. It is the same for every split of the rows."""

    loss: Loss
    classes: NDArray[Any] | None
    initial_model: Model | None  # of a warm start or `init_model`, converted to the loss's link
    class_balance: ClassBalance | None  # None unless the weights favor a rare class


def prepare_boosting_problem(
    params: BoostingParams,
    inputs: FitInputs,
    validation_inputs: Mapping[str, FitInputs] | None = None,
    initial_model: Model | None = None,
    *,
    track_input_rows: bool = False,
) -> tuple[BoostingProblem, BinnedData, dict[str, BinnedData]]:
    """Return the problem, the training set, and the validation sets by name."""
    validation_inputs, task = validation_inputs or {}, params.loss.task
    _check_metadata_presence(task, inputs, validation_inputs)
    has_raw_values = needs_raw_values(params, [inputs, *validation_inputs.values()])
    known_classes = _get_initial_classes(initial_model)
    train, validation_sets, classes = prepare_training_data(
        inputs,
        TargetSpec(
            is_classification=params.is_classification,
            allows_multiple_targets=task is Task.REGRESSION,
        ),
        params.binning,
        ExecutionConfig(n_jobs=params.n_jobs, verbose=params.verbose),
        class_weight=params.class_weight,
        validation_inputs=validation_inputs,
        schema=None if initial_model is None else initial_model.schema,
        known_classes=known_classes,
        # Linear leaves, an initial model and a custom scorer all read the user's X.
        track_input_rows=(
            track_input_rows
            or has_raw_values
            or initial_model is not None
            or has_custom_scorer(params.scoring)
        ),
    )
    n_elements = sum(data.X.n_stored_elements for data in (train, *validation_sets.values()))
    if has_raw_values and (
        params.linear_leaves is True or n_elements <= LINEAR_MEMBER_MAX_ELEMENTS
    ):
        train, validation_sets = attach_raw_values(
            train, validation_sets, inputs, validation_inputs
        )
    if initial_model is not None and classes is not None and len(classes) < 2:
        check_initial_classes(initial_model, classes)  # before the loss rejects a single class
    n_classes = 0 if classes is None else len(classes)
    loss = Loss.from_config(params.loss, n_classes, train.targets, train.context)
    for validation in validation_sets.values():
        loss.check_domain(validation.targets, "y_val", validation.context)
    if initial_model is not None:
        initial_model = convert_initial_model(initial_model, loss, classes)

    def complete_metadata(data: BinnedData, set_inputs: FitInputs, suffix: str) -> BinnedData:
        metadata = _encode_metadata(data, loss.n_outputs, suffix)
        if initial_model is not None:
            scores = predict_input_scores(initial_model, set_inputs, params.n_jobs)
            metadata = replace(metadata, initial_scores=scores[data.input_row_indices])
        return replace(data, metadata=metadata)

    validation_sets = {
        name: complete_metadata(validation, validation_inputs[name], "_val")
        for name, validation in validation_sets.items()
    }
    problem = BoostingProblem(
        loss=loss,
        classes=classes,
        initial_model=initial_model,
        class_balance=find_class_balance(train, loss),
    )
    return problem, complete_metadata(train, inputs, ""), validation_sets


def sort_rows_by_query(data: BinnedData) -> BinnedData:
    """Make the rows of each query contiguous, and on one worker, as the ranking loss requires."""
    context = data.context
    data = context.colocate_groups(data, np.asarray(data.metadata.qid), redistribute_rows)
    order = argsort_by_query(np.asarray(data.metadata.qid), data.X.hash_rows(), data.targets)
    data = data.take_rows(order)
    return replace(data, context=context.partition_by_group(np.asarray(data.metadata.qid)))


def _get_initial_classes(model: Model | None) -> NDArray[Any] | None:
    return None if model is None or model.classes is None else np.asarray(model.classes)


def _check_metadata_presence(
    task: Task, inputs: FitInputs, validation_inputs: Mapping[str, FitInputs]
) -> None:
    for validation in validation_inputs.values():
        if (validation.offset is None) != (inputs.offset is None):
            raise ValueError("With X_val, pass both offset and offset_val, or neither.")
        if (validation.qid is None) != (inputs.qid is None):
            raise ValueError("With X_val, pass both qid and qid_val, or neither.")
    if task is Task.RANKING and inputs.qid is None:
        raise ValueError("A ranker requires qid, which identifies the query of each row.")


def _encode_metadata(data: BinnedData, n_outputs: int, suffix: str) -> RowMetadata:
    """Convert groups and queries to consecutive integers, and the offset to (n_rows, n_outputs)."""
    context = data.context
    groups, qid, offset = data.metadata.groups, data.metadata.qid, data.metadata.offset
    if groups is not None:
        groups = encode_groups(groups, f"groups{suffix}", context)
    if qid is not None:
        qid = encode_groups(qid, f"qid{suffix}", context)
        if groups is not None and (compute_group_max(groups, qid, context) != groups).any():
            raise ValueError("groups would split a query. All its rows must be in one group.")
    if offset is not None:
        offset = check_offset(offset, (len(data.targets), n_outputs), f"offset{suffix}")
    return RowMetadata(qid=qid, offset=offset, groups=groups)


def predict_input_scores(model: Model, inputs: FitInputs, n_jobs: int | None) -> FloatArray:
    """Return raw scores of shape (n_input_rows, n_outputs), with the offset.

    They are predicted from the user's X, because the model has its own bin edges.
    """
    source, n_outputs = adapt_source(inputs.X), len(model.base)
    offset = None if inputs.offset is None else convert_to_array(inputs.offset, "offset")
    scores = np.empty((source.n_rows, n_outputs))
    for X, rows in source.iter_partitions():
        partition_offset = None if offset is None else offset[rows]
        raw_scores = model.predict_raw(X, offset=partition_offset, n_jobs=n_jobs)
        scores[rows] = raw_scores.reshape(-1, n_outputs)
    return scores
