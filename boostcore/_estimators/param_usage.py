"""Track the parameters that a user gave explicitly, so that none is silently ignored.

A parameter that another one disables is a warning and not an error: a grid search over `loss` or
`early_stopping` necessarily has such combinations.
"""

import inspect
import os
import re
import warnings
from collections.abc import Iterable, Mapping
from functools import cache
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import sklearn

from boostcore._training.boosting.auto_preset import PLAIN_DEFAULTS
from boostcore._training.boosting.resume_state import ResumeState

# The parameters that cannot change a model.
_EXECUTION_PARAMS = ("n_jobs", "verbose")
_STOPPING_PARAMS = ("n_iter_no_change", "tol", "validation_fraction")


def select_explicit_params(estimator_class: type, values: Mapping[str, Any]) -> dict[str, Any]:
    """Return the `values` that can change the model, and that differ from their defaults."""
    defaults = _get_default_params(estimator_class)
    return {
        name: value
        for name, value in values.items()
        if name not in _EXECUTION_PARAMS
        and not (
            name in defaults and isinstance(value, str | Real | None) and value == defaults[name]
        )
    }


@cache
def _get_default_params(estimator_class: type) -> dict[str, Any]:
    """Return the defaults of the class's own constructor, which can be a user's subclass."""
    parameters = inspect.signature(estimator_class).parameters
    return {name: parameter.default for name, parameter in parameters.items()}


def warn_unused_params(explicit: Mapping[str, Any], names: Iterable[str], reason: str) -> None:
    """Warn about each of `names` that is in `explicit`. `reason` follows "has no effect"."""
    for name in names:
        if name in explicit:
            warn_user(f"{name}={explicit[name]!r} has no effect {reason}.")


def warn_user(message: str) -> None:
    """Issue a UserWarning that is attributed to the first caller outside the libraries."""
    packages = (Path(__file__).parents[1], Path(sklearn.__file__).parent)
    warnings.warn(message, skip_file_prefixes=tuple(f"{path}{os.sep}" for path in packages))


def warn_unused_validation_params(
    explicit: Mapping[str, Any],
    early_stopping: bool,
    has_validation_sets: bool,
    may_run_pilot: bool = False,
) -> None:
    """Warn about the validation parameters that a fit does not use."""
    if not early_stopping:
        # These values are in the `params_` of a fit without early stopping.
        neutral_values = PLAIN_DEFAULTS.to_dict() | {"tol": 0}
        names = [name for name in _STOPPING_PARAMS if explicit.get(name) != neutral_values[name]]
        warn_unused_params(explicit, names, "with early_stopping=False")
    elif has_validation_sets:
        warn_unused_params(explicit, ["validation_fraction"], "with X_val")
    splits_rows = not has_validation_sets if early_stopping else may_run_pilot
    if not splits_rows and explicit.get("validation_split") == "last":
        warn_unused_params(explicit, ["validation_split"], "unless training rows are held out")
    if not has_validation_sets and not early_stopping:
        reason = "without a validation set. Pass X_val or set early_stopping=True"
        warn_unused_params(explicit, ["scoring", "validation_every"], reason)


# --- Checkpoints ---


def describe_params(explicit: Mapping[str, Any]) -> dict[str, str]:
    """Convert each value to text that is the same in every process."""
    # `Checkpoint.resume` itself sets `warm_start`, and each run may have its own `time_limit`.
    return {
        name: _describe_value(value)
        for name, value in explicit.items()
        if name not in ("warm_start", "time_limit")
    }


def _describe_value(value: Any) -> str:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        items = (f"{_describe_value(key)}: {_describe_value(item)}" for key, item in value.items())
        return f"{{{', '.join(items)}}}"
    if isinstance(value, set | frozenset):
        return f"[{', '.join(sorted(map(_describe_value, value)))}]"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_describe_value, value))}]"
    return re.sub(r" at 0x\w+", "", repr(value))  # without memory addresses


def check_checkpoint_params(
    state: ResumeState, values: Mapping[str, Any], explicit: Mapping[str, Any]
) -> None:
    """Raise ValueError unless the estimator's `values` continue the fit of a checkpoint."""
    used_values = state.resolved_params.to_dict() | {
        "preset": state.preset,
        "early_stopping": state.early_stopping,
        "random_state": state.seed,
    }
    current = describe_params(explicit)
    # The checkpoints of earlier releases record only `used_values`.
    recorded = current if state.checkpoint_params is None else state.checkpoint_params
    # The ranker has no `vector_leaves`, and a subclass may lack other parameters.
    for name in sorted(values.keys() & (current.keys() | recorded.keys() | used_values.keys())):
        value, stored_text = values[name], recorded.get(name, "its default")
        if name == "n_estimators" and value != "auto":
            continue
        is_random_seed = name == "random_state" and not isinstance(value, Real)
        if name in used_values and not is_random_seed and (name == "preset" or value != "auto"):
            is_changed, stored_text = value != used_values[name], repr(used_values[name])
        else:
            is_changed = current.get(name) != recorded.get(name)
        if is_changed:
            raise ValueError(
                f"{name} is {value!r}, but the checkpoint was written with {stored_text}. Restore "
                "that value, delete the file to train from the start, or pass boostcore.load(path) "
                "as init_model."
            )
