"""Find the derived features of one training set, and append them to binned data.

The search generates a few hundred candidates from the important columns, on a sample of the rows.
In a short *screening fit*, they compete with those columns and with each other, and the candidates
with the most splits are kept. The search reads the targets, so each split of a validation plan
needs its own: features that were found with the held-out rows would understate the loss on them.
"""

from dataclasses import dataclass, replace
from functools import partial
from itertools import batched
from typing import Any, NoReturn

import numpy as np

from boostcore._data.binning.bin_edges import MAX_GROUP_COLUMNS, find_edges
from boostcore._data.binning.binned_matrix import BinEdges, BinnedMatrix
from boostcore._data.binning.in_memory import bin_dense_columns
from boostcore._data.binning.kernels.column_reader import ColumnReader
from boostcore._data.derived.derived_feature import DerivedFeature, describe_derived_features
from boostcore._data.derived.evaluation import CompiledExpressions, DerivedReader, read_columns
from boostcore._data.derived.feature_selection import FeatureSelection
from boostcore._data.feature_schema.schema import Schema
from boostcore._data.inputs.adapt_input import adapt_input
from boostcore._runtime.thread_pool import ThreadPool
from boostcore._thresholds import derived as thresholds
from boostcore._training.boosting.auto_preset import PLAIN_DEFAULTS
from boostcore._training.boosting.config import BoostingConfig, build_learner_config
from boostcore._training.boosting.constraints import parse_monotonic_cst
from boostcore._training.boosting.learner import BoostingLearner
from boostcore._training.boosting.params import AutoOptions
from boostcore._training.boosting.problem import BoostingProblem
from boostcore._training.kernels.resample import derive_child_seed
from boostcore._training.portfolio.derived_candidates import (
    generate_arithmetic,
    generate_combinations,
)
from boostcore._training.portfolio.derived_projections import generate_projections
from boostcore._training.portfolio.derived_sample import SearchSample
from boostcore._training.training_data import BinnedData
from boostcore._training.tree_config import clip_value
from boostcore._training.validation.plan import DataSplit
from boostcore._typing import FloatArray
from boostcore.model import Model


@dataclass(frozen=True, slots=True, kw_only=True)
class DerivedSearchRequest:
    """The inputs of one search."""

    train: BinnedData  # the training rows of one split, with `input_row_indices`
    X: Any  # the user's raw table, to which those indices refer
    problem: BoostingProblem
    config: BoostingConfig  # of a fit on the user's columns
    importances: FloatArray  # of those columns, in such a fit
    max_bins: int  # of that fit
    seed: int


@dataclass(frozen=True, slots=True)
class DerivedFeatureSet:
    """The result of a search: derived features, possibly none, with their bin edges."""

    schema: Schema  # of the user's columns
    features: tuple[DerivedFeature, ...] = ()
    edges: tuple[BinEdges, ...] = ()

    def extend_data(self, data: BinnedData, X: Any) -> BinnedData:
        """Append the binned features to `data`, whose `input_row_indices` refer to the table X."""
        if not self.features:
            return data
        indices = list(range(data.X.n_columns, data.X.n_columns + len(self.features)))
        reader = FeatureSelection(self.schema, self.features, indices).create_reader(adapt_input(X))
        infos, edges = describe_derived_features(self.schema, self.features), list(self.edges)
        bins = [
            column[data.input_row_indices] for column in bin_dense_columns(reader, infos, edges)
        ]
        return replace(data, X=data.X.append_columns(infos, edges, bins))

    def attach_to_model(self, model: Model) -> Model:
        """Convert a model of extended data to one that takes the user's columns."""
        return replace(model, schema=self.schema, derived_features=self.features)


def search_derived_features(request: DerivedSearchRequest) -> DerivedFeatureSet:
    """Return the most useful derived features that respect the constraints of `request.config`."""
    schema, regularization = request.train.X.schema, request.config.regularization
    if regularization.interaction_cst is not None or (
        request.train.X.n_rows < thresholds.MIN_SEARCH_ROWS
    ):
        return DerivedFeatureSet(schema)
    importances, loss = request.importances, request.problem.loss
    directions = parse_monotonic_cst(regularization.monotonic_cst, schema, loss.n_classes)
    if directions is not None:
        importances = np.where(directions, 0.0, importances)
    n_rows = request.train.X.n_rows // thresholds.SAMPLE_ROWS_DIVISOR
    n_rows = clip_value(n_rows, thresholds.MIN_SAMPLE_ROWS, thresholds.MAX_SAMPLE_ROWS)
    draw_sample = partial(SearchSample, request.train, adapt_input(request.X), importances)
    sample = draw_sample(n_rows, request.seed)
    candidates = generate_arithmetic(sample)
    # Without target encoding, the many categories of a combination overfit and displace the rest.
    if request.config.uses_target_encoding:
        candidates += generate_combinations(sample)
    candidates += generate_projections(sample, request.seed, has_classes=loss.n_classes > 0)
    candidates = list(dict.fromkeys(candidates))
    if not candidates:
        return DerivedFeatureSet(schema)
    n_screening_rows = int(n_rows * thresholds.SCREENING_ROW_FRACTION)
    screening_sample = draw_sample(n_screening_rows, derive_child_seed(request.seed, 0))
    features = _screen_candidates(candidates, screening_sample, request)
    no_columns = sample.data.X.select_columns([])
    max_bins = min(request.max_bins, thresholds.SELECTED_BINS)
    matrix = _append_features(no_columns, features, sample, max_bins)
    return DerivedFeatureSet(schema, tuple(features), tuple(matrix.edges))


def _screen_candidates(
    candidates: list[DerivedFeature], sample: SearchSample, request: DerivedSearchRequest
) -> list[DerivedFeature]:
    """Return the candidates with the most splits in a screening fit, the best one first."""
    columns = np.argsort(-request.importances, kind="stable")[: thresholds.SCREENING_COLUMNS]
    matrix = sample.data.X.select_columns(sorted(columns.tolist()))
    data = replace(
        sample.data, X=_append_features(matrix, candidates, sample, thresholds.SCREENING_BINS)
    )
    config = build_learner_config(_configure_screening(request, data), request.problem, data)
    with ThreadPool(config.n_threads) as thread_pool:
        split = DataSplit(train=data, validation_sets={})
        learner = BoostingLearner(config, split, {}, _reject_scoring, thread_pool)
        for round_index in range(thresholds.SCREENING_ROUNDS):
            learner.train_round(round_index)
    # The gains would favor the few features of the first rounds, which are often redundant.
    split_fractions = learner.build_model(None, {}).importances("splits")[len(columns) :]
    ranking = np.argsort(-split_fractions, kind="stable")[: thresholds.MAX_SELECTED_FEATURES]
    return [candidates[index] for index in ranking.tolist() if split_fractions[index]]


def _configure_screening(request: DerivedSearchRequest, data: BinnedData) -> BoostingConfig:
    config = request.config
    resolved_params = replace(
        PLAIN_DEFAULTS,
        learning_rate=thresholds.SCREENING_LEARNING_RATE,
        max_leaf_nodes=thresholds.SCREENING_LEAVES,
        min_samples_leaf=max(data.X.n_rows // thresholds.SCREENING_ROWS_PER_LEAF_ROW, 5),
        max_features=thresholds.SCREENING_FEATURE_FRACTION,
        vector_leaves=config.resolved_params.vector_leaves,
    )
    return replace(
        config,
        resolved_params=resolved_params,
        auto_options=AutoOptions(target_loss_weights=config.auto_options.target_loss_weights),
        regularization=replace(config.regularization, monotonic_cst=None),
        scoring="loss",
        seed=request.seed,
    )


def _reject_scoring(*_: object) -> NoReturn:
    raise AssertionError("The screening fit has no validation set to score.")


def _append_features(
    matrix: BinnedMatrix, features: list[DerivedFeature], sample: SearchSample, max_bins: int
) -> BinnedMatrix:
    """Fit bins to `features` on the sample, and append them to `matrix`, which has its rows."""
    for group in batched(features, MAX_GROUP_COLUMNS, strict=False):
        columns = sorted({column for feature in group for column in feature.columns})
        sources = [(values, None) for values in sample.read_columns(columns)]
        derived_reader = DerivedReader([*[None] * len(group), *sources], matrix.n_rows)
        derived_reader.compiled_expressions = CompiledExpressions([*group, *columns])
        # Finding the edges takes several passes, so the values are computed only once.
        group_values = read_columns(derived_reader, range(len(group)))
        reader = ColumnReader([(values, None) for values in group_values], matrix.n_rows)
        infos = describe_derived_features(sample.data.X.schema, group)
        numeric = [index for index, info in enumerate(infos) if not info.is_categorical]
        numeric_edges = iter(find_edges(reader, numeric, None, max_bins, False))
        edges = [None if info.is_categorical else next(numeric_edges) for info in infos]
        matrix = matrix.append_columns(infos, edges, bin_dense_columns(reader, infos, edges))
    return matrix
