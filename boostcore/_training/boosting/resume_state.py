"""The state that a warm start or a checkpoint needs, besides the model, to continue a fit exactly.

Every fit produces a `ResumeState`. It is stored as *notes*: a dict of built-in types, in the header
of a checkpoint file and in the pickle of an estimator. The keys of the notes are part of the file
format and must not be renamed. Several differ from the field names; `to_notes` has the mapping.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

from boostcore._training.boosting.params import AutoOptions, BoostingParams, Preset, ResolvedParams
from boostcore._training.training_loop import StoppingBaseline, StoppingMetric

# The hash of the training rows, and that of their bin edges (see `data_hash`).
type DataHash = tuple[int, int]


@dataclass(frozen=True, slots=True, kw_only=True)
class LoopState:
    """What the training loop needs to count rounds and to continue early stopping."""

    n_init_model_rounds: int  # rounds that came from `init_model`; `n_estimators` excludes them
    stopping_metric: StoppingMetric
    validation_hash: int | None  # of the monitored set; None without one, or with k-fold
    baseline: StoppingBaseline


@dataclass(frozen=True, slots=True, kw_only=True)
class ResumeState:
    """The decisions of a gradient boosting fit."""

    resolved_params: ResolvedParams
    auto_options: AutoOptions
    preset: Preset
    early_stopping: bool
    seed: int
    has_offset: bool = False  # whether the fit had one, so that `score` requires one
    validation_plan: str | None = None  # its description; None if an earlier release fitted
    loop_state: LoopState | None = None  # None for the estimators of `cross_validate`
    # Both are False if the fit began in a release without the feature.
    has_tail_bins: bool = True
    detects_row_order: bool = True
    data_hash: DataHash | None = None  # of the training set; None if an earlier release fitted
    has_all_data: bool = True  # False if some of the model's rounds may come from other data
    # Only if the fit writes checkpoints: its parameters, from `describe_params`.
    checkpoint_params: Mapping[str, str] | None = None
    # What `params_` has besides, or in place of, `resolved_params`. It holds the user's objects, so
    # it is pickled with the estimator, and is not part of the notes.
    reported_params: Mapping[str, Any] = field(default_factory=dict)
    # The table of the members with `preset="best"`. It is pickled in the same way.
    members: tuple[Mapping[str, Any], ...] = ()
    # Set when a checkpoint is loaded: the hash that the next fit's training set must have.
    required_data_hash: DataHash | None = None
    # The base score before calibration, from which training continues; None if it was not shifted.
    uncalibrated_base: tuple[float, ...] | None = None

    def to_notes(self) -> dict[str, Any]:
        """Convert to built-in types."""
        options = self.auto_options
        notes = self.resolved_params.to_dict() | {
            "n_thresholds": options.n_thresholds,
            "shape_rows": options.n_sampled_rows,
            "n_contenders": options.n_screened_features,
            "bulk": options.inlier_range,
            "emphases": options.target_loss_weights,
            "is_frugal": options.uses_relative_tol,
            "preset": self.preset,
            "stops": self.early_stopping,
            "seed": self.seed,
            "validation_plan": self.validation_plan,
            "has_tail_bins": self.has_tail_bins,
            "detects_row_order": self.detects_row_order,
            "has_all_data": self.has_all_data,
        }
        if self.checkpoint_params is not None:
            notes["table"] = self.data_hash
            notes["checkpoint_params"] = dict(self.checkpoint_params)
        if (loop_state := self.loop_state) is not None:
            metric, baseline = loop_state.stopping_metric, loop_state.baseline
            notes["n_inherited"] = loop_state.n_init_model_rounds
            notes["watched"] = ((metric.name, metric.sign), loop_state.validation_hash)
            notes["origin"] = (baseline.round_number, baseline.metrics)
        if self.has_offset:
            notes["has_offset"] = True
        if self.uncalibrated_base is not None:
            notes["uncalibrated_base"] = self.uncalibrated_base
        if self.required_data_hash is not None:
            notes["resumed_table"] = self.required_data_hash
        return notes

    @classmethod
    def from_notes(cls, notes: Mapping[str, Any]) -> Self:
        """Invert `to_notes`. Raise ValueError if an entry is missing or has another structure."""
        try:
            return cls(
                resolved_params=ResolvedParams(
                    n_estimators=notes["n_estimators"],
                    learning_rate=notes["learning_rate"],
                    learning_rate_growth=notes.get("learning_rate_growth", 0.0),
                    max_leaf_nodes=notes["max_leaf_nodes"],
                    min_samples_leaf=notes["min_samples_leaf"],
                    l2_regularization=notes["l2_regularization"],
                    subsample=notes["subsample"],
                    max_features=notes["max_features"],
                    max_features_per_tree=notes["max_features_per_tree"],
                    vector_leaves=notes.get("vector_leaves", False),
                    linear_leaves=notes.get("linear_leaves", False),
                    validation_fraction=notes["validation_fraction"],
                    n_iter_no_change=notes["n_iter_no_change"],
                ),
                auto_options=AutoOptions(
                    n_thresholds=notes["n_thresholds"],
                    n_sampled_rows=notes["shape_rows"],
                    n_screened_features=notes["n_contenders"],
                    inlier_range=notes["bulk"],
                    target_loss_weights=notes["emphases"],
                    uses_relative_tol=notes["is_frugal"],
                ),
                preset=notes["preset"],
                early_stopping=notes["stops"],
                seed=notes["seed"],
                has_offset=notes.get("has_offset", False),
                validation_plan=notes.get("validation_plan"),
                loop_state=_parse_loop_state(notes) if "watched" in notes else None,
                has_tail_bins=notes.get("has_tail_bins", False),
                detects_row_order=notes.get("detects_row_order", False),
                data_hash=notes.get("table"),
                has_all_data=notes.get("has_all_data", True),
                checkpoint_params=(
                    dict(notes["checkpoint_params"]) if "checkpoint_params" in notes else None
                ),
                required_data_hash=notes.get("resumed_table"),
                uncalibrated_base=notes.get("uncalibrated_base"),
            )
        except KeyError as error:
            raise ValueError(f"The training state lacks the entry {error}.") from None
        except (TypeError, ValueError) as error:
            raise ValueError(f"The training state is malformed: {error}.") from None


def _parse_loop_state(notes: Mapping[str, Any]) -> LoopState:
    (metric_name, sign), validation_hash = notes["watched"]
    round_number, metrics = notes["origin"]
    return LoopState(
        n_init_model_rounds=notes["n_inherited"],
        stopping_metric=StoppingMetric(name=metric_name, greater_is_better=sign < 0),
        validation_hash=validation_hash,
        baseline=StoppingBaseline(round_number=round_number, metrics=metrics),
    )


def merge_resumed_params(params: BoostingParams, state: ResumeState) -> BoostingParams:
    """Replace each "auto" with the previous fit's value, so that a warm start continues that fit.

    The `AutoOptions` and automatic early stopping carry over only if the preset is unchanged.
    """
    # The preset lets the rate grow only for an average of folds, and the new rounds are not one.
    previous_values = replace(state.resolved_params, learning_rate_growth=0.0)
    if params.linear_leaves is True:  # they need one tree per output
        previous_values = replace(previous_values, vector_leaves=False)
    merged = replace(params, **params.fill_auto_values(previous_values).to_dict())
    merged = replace(
        merged,
        binning=replace(params.binning, has_tail_bins=state.has_tail_bins),
        detects_row_order=params.detects_row_order and state.detects_row_order,
    )
    if params.preset != state.preset:
        return merged
    options = state.auto_options
    if params.tol not in ("auto", 0) and state.required_data_hash is None:
        options = replace(options, uses_relative_tol=params.has_relative_tol)
    if params.subsample != "auto":
        options = replace(options, n_sampled_rows=0)
    if state.required_data_hash is not None:  # a checkpoint, whose parameters are unchanged
        merged = replace(merged, early_stopping=state.early_stopping)
    elif state.early_stopping and params.n_estimators == params.early_stopping == "auto":
        merged = replace(merged, early_stopping=True)
    return replace(merged, auto_options=options)
