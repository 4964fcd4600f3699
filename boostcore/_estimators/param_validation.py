"""The allowed values of the estimators' parameters, and their conversion to typed objects.

One table has the constraints of each parameter name. An estimator overrides the entries that
differ for it. `n_jobs`, `max_bins`, `categorical_features` and the parameters that depend on the
data are validated where they are used.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from numbers import Integral, Real
from types import UnionType
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from _typeshed import DataclassInstance


@dataclass(frozen=True, slots=True, kw_only=True)
class Constraint:
    """A set of allowed values. `description` completes the sentence "<name> must be ..."."""

    description: str
    accepts: Callable[[Any], bool]


# For each parameter name, alternative constraints of which a value must satisfy at least one.
type Constraints = Mapping[str, tuple[Constraint, ...]]


def _is_number(value: Any, number_type: type) -> bool:
    return isinstance(value, number_type) and not isinstance(value, bool)


def allow_values(*values: str | None) -> Constraint:
    """Return a constraint that accepts exactly these strings, or None."""
    return Constraint(
        description=", ".join(map(repr, values)),
        accepts=lambda value: isinstance(value, str | None) and value in values,
    )


def allow_integers(min_value: int) -> Constraint:
    """Return a constraint that accepts integers from `min_value` on, but no booleans."""
    return Constraint(
        description=f"an integer >= {min_value}",
        accepts=lambda value: _is_number(value, Integral) and value >= min_value,
    )


def allow_numbers(description: str, predicate: Callable[[float], bool]) -> Constraint:
    """Return a constraint that accepts the finite real numbers that satisfy `predicate`."""
    return Constraint(
        description=description,
        accepts=lambda value: _is_number(value, Real) and math.isfinite(value) and predicate(value),
    )


def _allow_instances(description: str, value_type: type | UnionType) -> Constraint:
    return Constraint(description=description, accepts=lambda value: isinstance(value, value_type))


def _is_quantile_list(values: Any) -> bool:
    return (
        (isinstance(values, list | tuple) or np.ndim(values) == 1)
        and len(values) > 0
        and all(map(OPEN_FRACTION.accepts, values))
        and bool((np.diff(values) > 0).all())
    )


AUTO = allow_values("auto")
NONE = allow_values(None)
BOOLEAN = _allow_instances("a boolean", bool | np.bool_)
NON_NEGATIVE = allow_numbers("a number >= 0", lambda x: x >= 0)
POSITIVE = allow_numbers("a number > 0", lambda x: x > 0)
FRACTION = allow_numbers("a number in (0, 1]", lambda x: 0 < x <= 1)
OPEN_FRACTION = allow_numbers("a number in (0, 1)", lambda x: 0 < x < 1)
CALLABLE = Constraint(description="a callable", accepts=callable)
_FLOAT_FRACTION = Constraint(
    description="a float in (0, 1]",
    accepts=lambda value: FRACTION.accepts(value) and not _is_number(value, Integral),
)
_QUANTILE_LIST = Constraint(
    description="an ascending list of such numbers", accepts=_is_quantile_list
)
_FEATURE_COUNT = (allow_values("auto", "sqrt", "log2", None), allow_integers(1), FRACTION)

_DEFAULT_CONSTRAINTS: Constraints = {
    "preset": (allow_values("auto", "plain", "best"),),
    "n_estimators": (AUTO, allow_integers(1)),
    "learning_rate": (AUTO, POSITIVE),
    "learning_rate_growth": (AUTO, NON_NEGATIVE),
    "max_leaf_nodes": (AUTO, NONE, allow_integers(2)),
    "max_depth": (NONE, allow_integers(1)),
    "min_samples_leaf": (AUTO, allow_integers(1)),
    "min_child_weight": (NON_NEGATIVE,),
    "min_split_gain": (NON_NEGATIVE,),
    "l1_regularization": (NON_NEGATIVE,),
    "l2_regularization": (AUTO, NON_NEGATIVE),
    "subsample": (AUTO, FRACTION),
    "max_features": _FEATURE_COUNT,
    "max_features_per_tree": _FEATURE_COUNT,
    "vector_leaves": (AUTO, BOOLEAN),
    "linear_leaves": (AUTO, BOOLEAN),
    "time_limit": (NONE, POSITIVE),
    "class_weight": (
        allow_values(None, "balanced"),
        _allow_instances("a dict", Mapping),
    ),
    "min_weight_fraction_leaf": (allow_numbers("a number in [0, 0.5]", lambda x: 0 <= x <= 0.5),),
    "min_impurity_decrease": (NON_NEGATIVE,),
    "ccp_alpha": (NON_NEGATIVE,),
    "splitter": (allow_values("best", "random"),),
    "quantile": (NONE, OPEN_FRACTION, _QUANTILE_LIST),
    "huber_delta": (AUTO, POSITIVE),
    "tweedie_power": (allow_numbers("a number in (1, 2)", lambda x: 1 < x < 2),),
    "ndcg_at": (allow_integers(1),),
    "validation_split": (allow_values("auto", "random", "last"),),
    "resample": (BOOLEAN,),
    "bootstrap": (BOOLEAN,),
    "bootstrap_features": (BOOLEAN,),
    "warm_start": (BOOLEAN,),
    "passthrough": (BOOLEAN,),
    "oob_score": (BOOLEAN, CALLABLE),
    "voting": (allow_values("auto", "soft", "hard"),),
    "stack_method": (allow_values("auto", "predict_proba", "decision_function", "predict"),),
    "early_stopping": (AUTO, BOOLEAN),
    "validation_fraction": (AUTO, OPEN_FRACTION),
    "n_iter_no_change": (AUTO, allow_integers(1)),
    "tol": (NON_NEGATIVE,),
    "validation_every": (allow_integers(1),),
    "random_state": (
        NONE,
        allow_integers(0),
        _allow_instances("a RandomState", np.random.RandomState),
    ),
    "verbose": (AUTO, BOOLEAN, allow_integers(0)),
}

GRADIENT_BOOSTING_CONSTRAINTS: Constraints = {
    "tol": (allow_values("auto", "relative"), NON_NEGATIVE)
}
ADABOOST_CONSTRAINTS: Constraints = {
    "n_estimators": (allow_integers(1),),
    "learning_rate": (POSITIVE,),
    "algorithm": (allow_values("discrete", "real"),),
    "loss": (allow_values("linear", "square", "exponential"),),
}
BAGGING_CONSTRAINTS: Constraints = {
    "n_estimators": (allow_integers(1),),
    "max_samples": (NONE, POSITIVE),
    "class_weight": (*_DEFAULT_CONSTRAINTS["class_weight"], allow_values("balanced_subsample")),
}
REGRESSION_TREE_CONSTRAINTS: Constraints = {
    "criterion": (allow_values("squared_error"),),
    "max_leaf_nodes": (NONE, allow_integers(2)),
    "min_samples_split": (allow_integers(2), _FLOAT_FRACTION),
    "min_samples_leaf": (allow_integers(1), _FLOAT_FRACTION),
    "max_features": (allow_values("sqrt", "log2", None), allow_integers(1), FRACTION),
}
CLASSIFICATION_TREE_CONSTRAINTS: Constraints = {
    **REGRESSION_TREE_CONSTRAINTS,
    "criterion": (allow_values("gini", "entropy", "log_loss", "error"),),
}


def validate_params(values: Mapping[str, object], overrides: Constraints | None = None) -> None:
    """Raise ValueError for the first of `values` that satisfies none of its constraints."""
    for name, constraints in {**_DEFAULT_CONSTRAINTS, **(overrides or {})}.items():
        if name in values and not any(item.accepts(values[name]) for item in constraints):
            allowed = " or ".join(constraint.description for constraint in constraints)
            raise ValueError(f"{name} must be {allowed}, not {values[name]!r}.")


def to_dataclass[ParamsT: DataclassInstance](
    params_class: type[ParamsT], values: Mapping[str, object]
) -> ParamsT:
    """Convert the result of `get_params`, and ignore the names that are not fields."""
    names = (field.name for field in fields(params_class))
    return params_class(**{name: values[name] for name in names if name in values})
