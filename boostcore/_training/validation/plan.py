"""Validation plans, and their application to the training data.

A *validation plan* states which rows a fit is validated on, and whether it stops early.
`planner.select_validation_plan` selects one; the trainers of gradient boosting and AdaBoost pass it
to `split_training_data` and `configure_early_stopping`.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from boostcore._training.training_data import TrainingData, redistribute_rows
from boostcore._training.training_loop import EarlyStoppingConfig
from boostcore._training.validation.holdout import split_holdout
from boostcore._training.validation.kfold import Fold
from boostcore._training.validation.row_units import RowUnits
from boostcore.model import Model

type ValidationSplit = Literal["auto", "random", "last"]

# The name of a validation set taken from the training rows, as in the metric "validation_loss".
INTERNAL_SET_NAME = "validation"


@dataclass(frozen=True, slots=True, kw_only=True)
class NoValidation:
    """Train all rounds on all rows."""

    early_stopping: ClassVar[bool] = False


@dataclass(frozen=True, slots=True, kw_only=True)
class UserValidation:
    """Train on all rows, and validate on rows that the user chose."""

    early_stopping: bool  # if False, the validation metrics are only recorded


@dataclass(frozen=True, slots=True, kw_only=True)
class Holdout:
    """Hold out a fraction of the training rows, and stop early on them."""

    early_stopping: ClassVar[bool] = True
    units: RowUnits
    fraction: float
    takes_last_rows: bool
    seed: int  # of a random split
    stratify: bool  # whether the targets are classes, to be split in proportion
    refit: bool  # whether to train again on all rows, with the best number of rounds


@dataclass(frozen=True, slots=True, kw_only=True)
class KFold:
    """Train one model per fold, and stop all of them at the round with the best mean metric."""

    early_stopping: ClassVar[bool] = True
    units: RowUnits
    folds: Sequence[Fold]  # of global row indices


type ValidationPlan = NoValidation | UserValidation | Holdout | KFold


@dataclass(frozen=True, slots=True, kw_only=True)
class DataSplit:
    """The rows of one model. Early stopping monitors the first validation set."""

    train: TrainingData[Any]
    validation_sets: Mapping[str, TrainingData[Any]]
    # If the rows have derived features as extra columns: converts a model of all columns to one
    # that takes the user's X.
    convert_model: Callable[[Model], Model] | None = None


def describe_plan(plan: ValidationPlan) -> str:
    """Return the text of `validation_plan_`."""
    match plan:
        case NoValidation():
            return "no validation"
        case UserValidation():
            return "validation on X_val"
        case Holdout():
            units = "the last rows" if plan.takes_last_rows else plan.units.format_description()
            refit = "; then a refit on all rows" if plan.refit else ""
            return f"{plan.fraction * 100:.3g}% holdout of {units}{refit}"
        case KFold():
            return f"{len(plan.folds)}-fold cross-validation on {plan.units.format_description()}"


def split_training_data(
    data: TrainingData[Any], plan: ValidationPlan, validation_sets: Mapping[str, TrainingData[Any]]
) -> list[DataSplit]:
    """Return one split per fold of a `KFold` plan, and a single split for any other plan.

    `validation_sets` are the user's; only `UserValidation` has any.
    """
    match plan:
        case NoValidation() | UserValidation():
            return [DataSplit(train=data, validation_sets=validation_sets)]
        case Holdout():
            seed = None if plan.takes_last_rows else plan.seed
            train, validation = split_holdout(data, plan.units, plan.fraction, seed, plan.stratify)
            return [DataSplit(train=train, validation_sets={INTERNAL_SET_NAME: validation})]
        case KFold():
            # K-fold data is small: copying it to every worker costs less than exchanging the
            # histograms of all folds. Each worker then trains the same models on its own.
            return split_folds(data.context.replicate_rows(data, redistribute_rows), plan.folds)


def split_folds(data: TrainingData[Any], folds: Sequence[Fold]) -> list[DataSplit]:
    """Return one split per fold of single-process data."""
    return [
        DataSplit(
            train=data.take_rows(fold.train),
            validation_sets={INTERNAL_SET_NAME: data.take_rows(fold.test)},
        )
        for fold in folds
    ]


def configure_early_stopping(
    plan: ValidationPlan,
    *,
    validation_every: int,
    n_iter_no_change: int,
    tol: float,
    uses_relative_tol: bool = False,
) -> EarlyStoppingConfig:
    """Convert an estimator's early stopping parameters, and disable those the plan does not use."""
    return EarlyStoppingConfig(
        validation_interval=None if isinstance(plan, NoValidation) else int(validation_every),
        n_iter_no_change=int(n_iter_no_change) if plan.early_stopping else None,
        tol=float(tol),
        uses_relative_tol=uses_relative_tol,
    )
