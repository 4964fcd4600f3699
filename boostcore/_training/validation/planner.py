"""Select the validation plan of a fit, from its parameters and its training data.

This is the only module that decides between the types of plan in `plan`. It has no side effects,
and in a distributed fit it returns the same plan on every worker.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from boostcore._distributed.statistics import count_values
from boostcore._thresholds.model import (
    AUTO_HOLDOUT_ROWS,
    AUTO_MAX_HOLDOUT_FRACTION,
    AUTO_MAX_KFOLD_ELEMENTS,
    AUTO_MAX_KFOLD_ROWS,
    AUTO_MIN_EARLY_STOPPING_ROWS,
    AUTO_MIN_HOLDOUT_FRACTION,
    AUTO_MIN_REFIT_FRACTION,
    AUTO_N_FOLDS,
    PLAIN_VALIDATION_FRACTION,
)
from boostcore._training.training_data import TrainingData
from boostcore._training.tree_config import clip_value
from boostcore._training.validation.kfold import make_balanced_folds
from boostcore._training.validation.plan import (
    Holdout,
    KFold,
    NoValidation,
    UserValidation,
    ValidationPlan,
    ValidationSplit,
)
from boostcore._training.validation.row_units import find_row_units


@dataclass(frozen=True, slots=True, kw_only=True)
class ValidationRequest:
    """The properties of a fit, other than its data, that determine the validation plan."""

    # The estimator's parameters of these names.
    early_stopping: bool | str  # or "auto"
    validation_fraction: float | Literal["auto"]
    validation_split: ValidationSplit = "auto"

    detects_row_order: bool = True  # False treats the rows as independent, with any split
    has_validation_sets: bool  # whether the user passed X_val
    stratify: bool  # whether the targets are classes
    seed: int

    # The fields below apply to the auto preset of gradient boosting.
    uses_auto_preset: bool = False
    has_auto_n_estimators: bool = False  # whether the preset is to select the number of rounds
    is_incremental: bool = False  # whether the fit continues a model, or may be continued
    n_outputs: int = 1  # trees per round
    n_events: int | None = None  # of `Loss.count_events`; None means the number of rows
    requires_all_classes: bool = False  # whether a metric needs every class in each validation set


def select_validation_plan(request: ValidationRequest, data: TrainingData[Any]) -> ValidationPlan:
    """Return the plan for a fit on `data`. In a distributed fit, all workers call this together."""
    if request.early_stopping == "auto":
        early_stopping = request.has_validation_sets or (
            request.has_auto_n_estimators and _is_large_enough_to_validate(data, request.stratify)
        )
    else:
        early_stopping = bool(request.early_stopping)
    if request.has_validation_sets:
        return UserValidation(early_stopping=early_stopping)
    if not early_stopping:
        return NoValidation()

    takes_last_rows = request.validation_split == "last"
    detects_order = request.detects_row_order and request.validation_split != "random"
    units = find_row_units(data, detects_order=detects_order)
    # An average of folds or a refitted model is not the result of one sequence of rounds, so
    # training could not be continued from it exactly.
    allows_several_fits = request.uses_auto_preset and not request.is_incremental
    if allows_several_fits and _should_use_kfold(request, data):
        folds = make_balanced_folds(
            data, units, AUTO_N_FOLDS, request.seed, request.stratify, request.requires_all_classes
        )
        if folds is not None:
            return KFold(units=units, folds=folds)

    if request.validation_fraction != "auto":
        fraction = request.validation_fraction
    elif request.uses_auto_preset:
        fraction = compute_auto_validation_fraction(request.n_events or data.n_global_rows)
    else:
        fraction = PLAIN_VALIDATION_FRACTION
    # In time-ordered data the last rows are the most relevant, however few they are.
    should_refit = takes_last_rows or units.kind == "blocks" or fraction > AUTO_MIN_REFIT_FRACTION
    return Holdout(
        units=units,
        fraction=fraction,
        takes_last_rows=takes_last_rows,
        seed=request.seed,
        stratify=request.stratify,
        refit=allows_several_fits and should_refit,
    )


def resolve_early_stopping(values: Mapping[str, Any]) -> bool | Literal["auto"]:
    """Return an estimator's `early_stopping`, or True if it is "auto" and a setting of it is given.

    `values` are the estimator's parameters by name.
    """
    if values["early_stopping"] != "auto":
        return bool(values["early_stopping"])
    # An improvement of more than 0 is required in any case, so `tol=0` requests nothing.
    names = ("n_iter_no_change", "validation_fraction", "tol")
    return True if any(values[name] not in ("auto", 0) for name in names) else "auto"


def compute_auto_validation_fraction(n_rows: int) -> float:
    """Return the auto preset's value of `validation_fraction`."""
    return clip_value(
        AUTO_HOLDOUT_ROWS / n_rows, AUTO_MIN_HOLDOUT_FRACTION, AUTO_MAX_HOLDOUT_FRACTION
    )


def _is_large_enough_to_validate(data: TrainingData[Any], stratify: bool) -> bool:
    groups = data.metadata.split_groups
    if groups is not None and np.count_nonzero(count_values(groups, data.context)) < AUTO_N_FOLDS:
        return False
    if stratify and count_values(data.targets, data.context).max() == 1:
        return False  # each class needs its only row for training
    return data.n_global_rows >= AUTO_MIN_EARLY_STOPPING_ROWS


def _should_use_kfold(request: ValidationRequest, data: TrainingData[Any]) -> bool:
    """Return whether the data is small, and no parameter asks for a single split."""
    return (
        request.validation_fraction == "auto"
        and request.validation_split != "last"
        and data.n_global_rows <= AUTO_MAX_KFOLD_ROWS
        and data.context.allreduce_count(data.X.n_stored_elements) * request.n_outputs
        <= AUTO_MAX_KFOLD_ELEMENTS
    )
