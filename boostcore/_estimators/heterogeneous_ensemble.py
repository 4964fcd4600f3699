"""The base class that voting and stacking add to scikit-learn's classes of the same names."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from sklearn.base import is_classifier
from sklearn.utils import Bunch
from sklearn.utils.metadata_routing import MetadataRequest, MetadataRouter, process_routing

from boostcore._estimators.base import BaseBoostcoreEstimator
from boostcore._estimators.snapshots import set_attributes
from boostcore._sklearn_api import validate_named_estimators
from boostcore._training.external.base_estimators import can_receive_sample_weight
from boostcore._training.external.groups import is_routing_enabled
from boostcore._training.fit_inputs import FitInputs
from boostcore._training.stacking.shared_dataset import FitKwargs, SharedDataset


class BaseHeterogeneousEnsemble(BaseBoostcoreEstimator):
    """An ensemble of the (name, estimator) pairs in `estimators`; "drop" disables an estimator."""

    # skops does not trust a `Bunch` by default, so the pickle state has a plain dict.
    _PRIVATE_ATTRIBUTES = frozenset({"named_estimators_"})

    estimators: list[tuple[str, Any]]

    def get_metadata_routing(self) -> MetadataRouter:
        """Return the metadata routing of the base estimators, and a request for `groups`.

        Returns
        -------
        routing : MetadataRouter
        """
        request = MetadataRequest(owner=type(self).__name__)
        request.fit.add_request(param="groups", alias=True)
        return super().get_metadata_routing().add_self_request(request)

    def _prepare_inputs(
        self, inputs: FitInputs, metadata: Mapping[str, Any]
    ) -> tuple[SharedDataset, Mapping[str, FitKwargs]]:
        """Return the validated data, and the keyword arguments of each estimator's `fit`."""
        dataset = SharedDataset(inputs, is_classification=is_classifier(self), n_jobs=self.n_jobs)
        weight_kwargs = {} if dataset.weights is None else {"sample_weight": dataset.weights}
        if is_routing_enabled() and (weight_kwargs or metadata):
            routed = process_routing(self, "fit", **weight_kwargs, **metadata)
            return dataset, {name: routed[name]["fit"] for name, _ in self.estimators}
        if metadata:
            raise TypeError(
                f"fit accepts {next(iter(metadata))} only if metadata routing is enabled."
            )
        # The names are not validated yet, so this maps any name to the same arguments.
        return dataset, defaultdict(weight_kwargs.copy)

    def _get_validated_estimators(
        self, *, has_weights: bool, dataset: SharedDataset | None = None
    ) -> dict[str, Any]:
        """Return the estimators that are not dropped, or raise if one cannot be fitted."""
        if not isinstance(self.estimators, list | tuple) or not all(
            isinstance(item, list | tuple) and len(item) == 2 for item in self.estimators
        ):
            raise ValueError("estimators must be a list of (name, estimator) pairs.")
        validate_named_estimators(self)
        estimators = {name: estimator for name, estimator in self.estimators if estimator != "drop"}
        # With routing, each estimator's own request decides whether it receives the weights.
        passes_weights = has_weights and not is_routing_enabled()
        for name, estimator in estimators.items():
            if passes_weights and not can_receive_sample_weight(estimator):
                raise TypeError(
                    f"The estimator {name!r} ({type(estimator).__name__}) does not accept "
                    "sample_weight."
                )
            if dataset is not None and not dataset.is_readable_by(estimator):
                raise TypeError(f"X is a Dataset, which the estimator {name!r} cannot read.")
        return estimators

    def _set_fitted_state(self, fitted_estimators: Mapping[str, Any], **attributes: Any) -> None:
        """Store the results of a fit, with the subclass's `attributes`, atomically."""
        attributes["estimators_"] = list(fitted_estimators.values())
        attributes["named_estimators_"] = Bunch(
            **{name: fitted_estimators.get(name, "drop") for name, _ in self.estimators}
        )
        for estimator in fitted_estimators.values():
            if hasattr(estimator, "feature_names_in_"):
                attributes["feature_names_in_"] = estimator.feature_names_in_
        if "feature_names_in_" not in attributes:
            self.__dict__.pop("feature_names_in_", None)
        set_attributes(self, attributes)

    def _export_private_state(self) -> dict[str, Any]:
        if "named_estimators_" not in self.__dict__:
            return {}
        return {"named_estimators": dict(self.named_estimators_)}

    def _restore_private_state(self, private_state: Mapping[str, Any]) -> None:
        if "named_estimators" in private_state:
            self.named_estimators_ = Bunch(**private_state["named_estimators"])
