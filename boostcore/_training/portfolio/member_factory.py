"""Create members from the data and the validation plan that they share."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from boostcore._data.config import resolve_max_bins
from boostcore._data.sources.dataset import BaseDataset
from boostcore._loss.config import Task
from boostcore._runtime.parallel_policy import resolve_n_threads
from boostcore._runtime.thread_pool import ThreadPool
from boostcore._training.boosting.config import BoostingConfig
from boostcore._training.boosting.constraints import parse_monotonic_cst
from boostcore._training.boosting.data_hash import hash_training_data
from boostcore._training.boosting.evaluator import ScoringEstimatorFactory
from boostcore._training.boosting.problem import prepare_boosting_problem
from boostcore._training.boosting.trainer import FitRequest, PreparedFit, build_validation_request
from boostcore._training.kernels.resample import derive_child_seed
from boostcore._training.portfolio.derived_search import (
    DerivedFeatureSet,
    DerivedSearchRequest,
    search_derived_features,
)
from boostcore._training.portfolio.member_fit import MemberFit
from boostcore._training.portfolio.members import DEFAULT_MEMBER, MemberSpec, configure_member
from boostcore._training.validation.plan import DataSplit, split_training_data
from boostcore._training.validation.planner import select_validation_plan
from boostcore._typing import FloatArray

# The folds of a fit derive their seeds from its seed with the counters below this one.
_FIRST_MEMBER_COUNTER = 1000


class MemberFactory:
    """Bins the rows and selects the validation plan once, for all members.

    Attributes
    ----------
    request : FitRequest
        That of a member, which has the auto preset.
    problem : BoostingProblem
    train : BinnedData
        All training rows.
    plan : ValidationPlan
    """

    def __init__(
        self, request: FitRequest, make_scoring_estimator: ScoringEstimatorFactory
    ) -> None:
        params = request.params
        self.problem, self.train, self._validation_sets = prepare_boosting_problem(
            params, request.inputs, request.validation_inputs, track_input_rows=True
        )
        validation_request = build_validation_request(request, self.problem.loss, self.train)
        self.plan = select_validation_plan(validation_request, self.train)
        # An integer `verbose` also prints the members' rounds, but they show no bar of their own.
        verbose = 0 if isinstance(params.verbose, str) else params.verbose
        self.request = replace(request, params=replace(params, preset="auto", verbose=verbose))
        self._make_scoring_estimator = make_scoring_estimator
        self._data_hash = hash_training_data(self.train)
        self._previous_members: list[tuple[object, ...]] = []  # the values that define each

    def create_member(
        self, spec: MemberSpec, feature_sets: Sequence[DerivedFeatureSet] = ()
    ) -> MemberFit | None:
        """Return the untrained member, or None if it would only repeat an earlier one.

        That happens if explicit parameters or the input rule out all that `spec` changes.
        `feature_sets` is empty, or the result of `search_features`.
        """
        config = self._configure_next_member(spec)
        identity = (config.resolved_params, config.auto_options, bool(feature_sets))
        if identity in self._previous_members:
            return None
        self._previous_members.append(identity)
        splits, has_derived = self._split_rows(), bool(feature_sets)
        feature_sets = feature_sets or [DerivedFeatureSet(self.train.X.schema)] * len(splits)
        prepared = PreparedFit(
            problem=self.problem,
            config=self._index_monotonic_cst(config),
            plan=self.plan,
            splits=list(map(self._extend_split, splits, feature_sets, strict=True)),
            data_hash=self._data_hash,
            deadline=self.request.deadline,
        )
        all_rows = DataSplit(train=self.train, validation_sets={})
        return MemberFit(
            _format_name(spec, config, has_derived),
            self.request,
            prepared,
            self._make_scoring_estimator,
            partial(self._extend_split, all_rows, feature_sets[0]),
        )

    def search_features(self, importances: FloatArray) -> list[DerivedFeatureSet]:
        """Return the derived features of each split, or an empty list if there are none.

        `importances` are those of an earlier member. No split is searched after the deadline.
        """
        all_inputs = (self.request.inputs, *self.request.validation_inputs.values())
        # The order of a query's rows in a learner depends on the columns, but all members' scores
        # must have the same order.
        if self.problem.loss.task is Task.RANKING or any(
            isinstance(inputs.X, BaseDataset) for inputs in all_inputs
        ):
            return []
        config, splits = self._configure_next_member(DEFAULT_MEMBER), self._split_rows()
        feature_sets = [DerivedFeatureSet(self.train.X.schema)] * len(splits)
        # A custom loss function may not be thread-safe.
        is_parallel = len(splits) > 1 and self.problem.loss.custom_function is None

        def search_split(index: int) -> None:
            request = DerivedSearchRequest(
                train=splits[index].train,
                X=self.request.inputs.X,
                problem=self.problem,
                config=replace(config, n_jobs=1) if is_parallel else config,
                importances=importances,
                max_bins=resolve_max_bins(self.request.params.binning.max_bins),
                seed=derive_child_seed(config.seed, index),
            )
            if not self.request.deadline.has_passed():
                feature_sets[index] = search_derived_features(request)

        with ThreadPool(
            resolve_n_threads(config.n_jobs, len(splits)) if is_parallel else 1
        ) as pool:
            pool.map_indices(search_split, len(splits))
        return feature_sets if any(feature_set.features for feature_set in feature_sets) else []

    def _configure_next_member(self, spec: MemberSpec) -> BoostingConfig:
        """The first member has the seed of the fit, and each other one a seed of its own."""
        params = self.request.params
        if index := len(self._previous_members):
            seed = derive_child_seed(params.seed, _FIRST_MEMBER_COUNTER + index)
            params = replace(params, seed=seed)
        return configure_member(spec, params, self.train, self.problem.loss, self.plan)

    def _split_rows(self) -> list[DataSplit]:
        # The splits are copies, so they are made again for each use, and are not retained.
        return split_training_data(self.train, self.plan, self._validation_sets)

    def _extend_split(self, split: DataSplit, feature_set: DerivedFeatureSet) -> DataSplit:
        if not feature_set.features:
            return split
        inputs, validation_inputs = self.request.inputs, self.request.validation_inputs
        return DataSplit(
            train=feature_set.extend_data(split.train, inputs.X),
            validation_sets={
                name: feature_set.extend_data(data, validation_inputs.get(name, inputs).X)
                for name, data in split.validation_sets.items()
            },
            convert_model=feature_set.attach_to_model,
        )

    def _index_monotonic_cst(self, config: BoostingConfig) -> BoostingConfig:
        """Convert the constraints to a dict by column index, which allows further columns."""
        regularization, schema = config.regularization, self.train.X.schema
        directions = parse_monotonic_cst(
            regularization.monotonic_cst, schema, self.problem.loss.n_classes
        )
        monotonic_cst = None if directions is None else dict(enumerate(directions.tolist()))
        return replace(config, regularization=replace(regularization, monotonic_cst=monotonic_cst))


def _format_name(spec: MemberSpec, config: BoostingConfig, has_derived_features: bool) -> str:
    """Return a name that lists the techniques that the member actually uses."""
    linear = ", linear leaves" if config.resolved_params.linear_leaves else ""
    return spec.name + linear + (", derived features" if has_derived_features else "")
