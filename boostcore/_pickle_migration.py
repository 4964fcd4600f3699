"""Convert pickles of state version 1 to the current state version.

Every public class pickles as a dict of built-in types, arrays and public classes, with a
`"state_version"` entry. Version 1 has no such entry: it is the instance's `__dict__`, and refers to
private classes by module paths that no longer exist. Loading it takes two steps:

1. `PlaceholderFinder` serves those paths with placeholder classes, which hold the stored fields.
2. `upgrade_state`, which every `__setstate__` calls, converts placeholders to the current state.

The attribute names that are read from placeholders are those of version 1, and must not be renamed.
"""

from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, Self

STATE_VERSION = 2

type State = dict[str, Any]


class _ObjectPlaceholder:
    """Stands in for a dataclass of version 1. The unpickler sets its attributes."""


class _TuplePlaceholder(tuple[Any, ...]):
    """Stands in for a named tuple of version 1."""

    def __new__(cls, *fields: Any) -> Self:
        return super().__new__(cls, fields)


# The private classes that version 1 refers to, by module path. Parent packages have no classes.
_PLACEHOLDER_BASES: dict[str, dict[str, type]] = {
    "boostcore._data.binned": {"Binned": _ObjectPlaceholder},
    "boostcore._data.features": {"Feature": _TuplePlaceholder},
    "boostcore._data.listed": {"Listed": _ObjectPlaceholder},
    "boostcore._data.schema": {"Schema": _ObjectPlaceholder},
    "boostcore._train": {},
    "boostcore._train.adaboost": {},
    "boostcore._train.adaboost.committee": {"Committee": _ObjectPlaceholder},
    "boostcore._train.adaboost.rules": dict.fromkeys(
        ("Discrete", "Real", "R2"), _ObjectPlaceholder
    ),
    "boostcore._train.bagging": {},
    "boostcore._train.bagging.bags": {"Bags": _ObjectPlaceholder},
    "boostcore._train.bagging.crowd": {"Crowd": _ObjectPlaceholder},
    "boostcore._train.bagging.fit": {"Bagged": _ObjectPlaceholder},
    "boostcore._train.bagging.out_of_bag": {"OutOfBag": _ObjectPlaceholder},
    "boostcore._train.boosting": {},
    "boostcore._train.boosting.folds": {},
    "boostcore._train.boosting.monitor": {"Known": _TuplePlaceholder},
    "boostcore._train.folds": {"Fold": _TuplePlaceholder},
    "boostcore._train.layers": {"Reply": _ObjectPlaceholder},
}
# The fields of a `Feature` tuple after its name: the current state key, and the default value.
_FEATURE_FIELDS = {
    "categories": None,
    "is_categorical": False,
    "time_kind": None,
    "origin": 0,
    "numeric_categories": None,
    "is_category_code": False,
    "missing_value": None,
}


class PlaceholderFinder:
    """An import finder and loader for the module paths in `_PLACEHOLDER_BASES`."""

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        if name not in _PLACEHOLDER_BASES:
            return None
        return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        """Let the import system create a plain module."""

    def exec_module(self, module: ModuleType) -> None:
        for class_name, base in _PLACEHOLDER_BASES[module.__name__].items():
            setattr(module, class_name, type(class_name, (base,), {}))
        if module.__name__ == "boostcore._train.boosting.folds":
            # This class is the root of its pickles, so no parent could convert a placeholder.
            result_class = import_module("boostcore.model_selection").CrossValidationResult
            vars(module)["CrossValidation"] = result_class


def upgrade_state(instance: object, state: State) -> State:
    """Return `state`, which is being unpickled into `instance`, in the current state version."""
    version = state.get("state_version", 1)
    if version > STATE_VERSION:
        raise ValueError(
            f"This pickled {type(instance).__name__} has state_version={version}, but this release "
            f"of boostcore reads versions up to {STATE_VERSION}. Upgrade boostcore."
        )
    if version == STATE_VERSION:
        return state
    if hasattr(instance, "get_params"):
        state = _convert_estimator(dict(state))
    elif "_all" in state:
        state = _convert_dataset(dict(state))
    return {**state, "state_version": STATE_VERSION}


def _convert_estimator(state: State) -> State:
    """Move the private attributes of an estimator into `"_private_state"`."""
    private_state: State = {}
    for cache_name in ("_known", "_members", "_label_encoder"):
        state.pop(cache_name, None)
    if "_decided" in state:
        private_state["resume_state"] = state.pop("_decided")
    if "_ensemble" in state:
        private_state["ensemble"] = _convert_ensemble(state.pop("_ensemble"))
    if "_bagged" in state:
        private_state |= _convert_bagging_state(state.pop("_bagged"))
    if "named_estimators_" in state:
        private_state["named_estimators"] = dict(state.pop("named_estimators_"))
    if "_chosen" in state:
        private_state["stack_methods"] = [
            {"estimator_name": entry.name, "method": entry.method, "classes": entry.classes}
            for entry in state.pop("_chosen")
        ]
        private_state["passthrough_columns"] = _convert_columns(state.pop("_passed_schema"))
    if isinstance(state.get("cv"), list):  # the folds that a stack passes to its next layer
        state["cv"] = [
            tuple(fold) if isinstance(fold, _TuplePlaceholder) else fold for fold in state["cv"]
        ]
    return {**state, "_private_state": private_state}


def _convert_ensemble(ensemble: Any) -> Any:
    """Convert bagged or boosted external estimators. A `Model` is returned unchanged."""
    if not isinstance(ensemble, _ObjectPlaceholder):
        return ensemble
    fields = vars(ensemble)
    state = {"estimators": fields["members"], "classes": fields["classes"]}
    if "rule" in fields:
        return state | {
            "history": fields["history"],
            "algorithm": _convert_algorithm(fields["rule"]),
        }
    return state | {
        "feature_indices": fields["features"],
        "columns": _convert_columns(fields["schema"]),
        "uses_soft_voting": fields["is_soft"],
    }


def _convert_algorithm(algorithm: Any) -> State:
    """Convert an AdaBoost variant: `Discrete`, `Real` or `R2`."""
    state = {"name": type(algorithm).__name__.lower(), "learning_rate": algorithm.rate}
    if state["name"] == "r2":
        return state | {"loss": algorithm.loss}
    return state | {"n_classes": algorithm.n_classes, "n_effective_rows": algorithm.n_counted}


def _convert_bagging_state(bagging_state: Any) -> State:
    out_of_bag = bagging_state.out_of_bag
    return {
        "bag_samplers": list(map(_convert_bag_sampler, bagging_state.bags)),
        "data_hash": bagging_state.digest,
        "out_of_bag": out_of_bag
        and {
            "predictions": out_of_bag.predictions,
            "score": out_of_bag.score,
            "estimator_scores": out_of_bag.member_scores,
        },
    }


def _convert_bag_sampler(sampler: Any) -> State:
    return {
        "seed": sampler.key,
        "start_index": sampler.numbers.start,
        "stop_index": sampler.numbers.stop,
        "n_rows": sampler.n_rows,
        "n_draws": sampler.n_draws,
        "bootstrap": sampler.replaces_rows,
        "n_features": sampler.n_features,
        "n_sampled_features": sampler.n_drawn_features,
        "bootstrap_features": sampler.replaces_features,
        "integer_weights": sampler.weights,
        "weight_unit": sampler.unit,
        "n_effective_rows": sampler.n_counted,
        "input_row_indices": sampler.origins,
    }


def _convert_columns(schema: Any) -> State | None:
    """Convert a schema of which only the column names are used."""
    if schema is None:
        return None
    return {"names": [feature[0] for feature in schema.features], "has_names": schema.has_names}


def _convert_schema(schema: Any) -> State:
    feature_fields = []
    for index, (_, *values) in enumerate(schema.features):
        entries = zip(_FEATURE_FIELDS.items(), values, strict=True)
        if fields := {key: value for (key, default), value in entries if value != default}:
            feature_fields.append({"index": index, **fields})
    return {
        "names": [feature[0] for feature in schema.features],
        "has_names": schema.has_names,
        "implicit_is_missing": schema.absent_is_missing,
        "target_name": schema.target,
        "feature_fields": feature_fields,
    }


def _convert_dataset(state: State) -> State:
    matrix = state.pop("_all")
    sparse_bins = matrix.listed
    return {
        "schema": _convert_schema(matrix.schema),
        "edges": matrix.edges,
        "bins": matrix.bins,
        "n_rows": matrix.n_rows,
        "sparse_bins": sparse_bins
        and {
            "data": sparse_bins.entries.data,
            "indices": sparse_bins.entries.indices,
            "indptr": sparse_bins.entries.indptr,
            "default_bins": sparse_bins.common,
        },
        "max_bins": state.pop("max_bins"),
        "y": state.pop("_y"),
        "sample_weight": state.pop("_weights"),
        "target_name": state.pop("target_name"),
        "row_indices": state.pop("_rows"),
        "attributes": state,
    }
