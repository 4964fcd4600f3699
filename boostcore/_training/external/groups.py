"""Pass an ensemble's `groups` to the estimators that split their own training rows."""

from typing import Any

from sklearn import get_config
from sklearn.compose import TransformedTargetRegressor
from sklearn.exceptions import UnsetMetadataPassedError
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from boostcore._training.external.base_estimators import has_fit_kwargs


def is_routing_enabled() -> bool:
    """Return whether scikit-learn's metadata routing is enabled."""
    return get_config()["enable_metadata_routing"]


def route_groups(estimator: Any, groups: Any) -> dict[str, Any]:
    """Return the arguments of `estimator.fit` that pass `groups` to all its parts that take them.

    With metadata routing, this sets their requests, so `estimator` must be a clone.
    """
    if groups is None:
        return {}
    if not is_routing_enabled():
        return dict.fromkeys(_find_group_params(estimator), groups)
    _request_groups(estimator)
    return {"groups": groups} if _consumes_groups(estimator) else {}


def _find_group_params(estimator: Any) -> list[str]:
    """Return the keywords of `fit` that take the groups if metadata routing is disabled."""
    if isinstance(estimator, Pipeline):
        return [
            f"{step_name}__{name}"
            for step_name, step in estimator.steps
            for name in _find_group_params(step)
        ]
    if isinstance(estimator, TransformedTargetRegressor):
        return _find_group_params(estimator.regressor)
    if not hasattr(estimator, "fit") or isinstance(estimator, FrozenEstimator):
        return []
    # A search passes the keyword to its splitter only, and most splitters warn about it.
    splitter_routing = get_routing_for_object(getattr(estimator, "cv", None))
    is_group_search = splitter_routing.consumes("split", ["groups"]) and has_fit_kwargs(estimator)
    return ["groups"] if is_group_search or has_fit_parameter(estimator, "groups") else []


def _request_groups(value: Any) -> None:
    """Set the request of each estimator in `value` that takes `groups`, unless the user has."""
    if isinstance(value, list | tuple):
        for item in value:
            _request_groups(item)
    elif hasattr(value, "get_params") and not isinstance(value, type | FrozenEstimator):
        _request_groups(list(value.get_params(deep=False).values()))
        if has_fit_parameter(value, "groups") and _is_request_unset(value):
            value.set_fit_request(groups=True)


def _is_request_unset(estimator: Any) -> bool:
    mapping = MethodMapping().add(caller="fit", callee="fit")
    router = MetadataRouter(owner="boostcore").add(estimator=estimator, method_mapping=mapping)
    try:
        router.route_params(caller="fit", params={"groups": ()})
    except UnsetMetadataPassedError:
        return True
    return False


def _consumes_groups(estimator: Any) -> bool:
    if not hasattr(estimator, "get_metadata_routing"):
        return has_fit_parameter(estimator, "groups")
    try:
        return bool(get_routing_for_object(estimator).consumes("fit", ["groups"]))
    except NotImplementedError:  # the estimator does not support metadata routing
        return False
