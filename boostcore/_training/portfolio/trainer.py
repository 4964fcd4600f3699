"""One fit with `preset="best"`, from the arguments of `fit` to a model."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from operator import itemgetter

from boostcore._model.model_averaging import average_models
from boostcore._runtime.progress import ProgressCallback, track_steps
from boostcore._thresholds import portfolio as thresholds
from boostcore._training.boosting.calibration import Calibrator
from boostcore._training.boosting.evaluator import ScoringEstimatorFactory
from boostcore._training.boosting.resume_state import ResumeState
from boostcore._training.boosting.trainer import FitRequest
from boostcore._training.portfolio.derived_search import DerivedFeatureSet
from boostcore._training.portfolio.history import average_histories
from boostcore._training.portfolio.member_factory import MemberFactory
from boostcore._training.portfolio.member_fit import MemberFit
from boostcore._training.portfolio.member_table import MemberRecord, format_member_table
from boostcore._training.portfolio.members import DEFAULT_MEMBER, MEMBER_SPECS
from boostcore._training.portfolio.weighting import average_scores, fit_weights
from boostcore._training.training_loop import Metrics, RoundCallback
from boostcore.model import Model


@dataclass(frozen=True, slots=True, kw_only=True)
class _Selection:
    """The result so far. It is replaced as a whole, so that Ctrl-C finds it consistent."""

    weights: Mapping[MemberFit, float]  # of the members that are kept, all positive
    metrics: Metrics  # of their average, on the held-out rows
    records: tuple[MemberRecord, ...]  # of all trained members


class PortfolioTrainer:
    """The `Trainer` of `preset="best"`. Its rounds are those of all members, in sequence."""

    n_initial_rounds = 0

    def __init__(
        self, request: FitRequest, make_scoring_estimator: ScoringEstimatorFactory
    ) -> None:
        _check_request(request)
        self._factory = MemberFactory(request, make_scoring_estimator)
        self._request, self._verbose = self._factory.request, request.params.verbose
        self._selection = _Selection(weights={}, metrics={}, records=())
        self._final_model: Model | None = None
        first_member = self._factory.create_member(DEFAULT_MEMBER)
        assert first_member is not None
        self._current_member = first_member
        self.n_rounds = self._current_member.trainer.n_rounds * len(MEMBER_SPECS)

    @property
    def has_new_rounds(self) -> bool:
        """Whether this fit has completed a round."""
        return bool(self._selection.weights) or self._current_member.trainer.has_new_rounds

    @property
    def resume_state(self) -> ResumeState:
        """The state of the member with the highest weight, with the table of all members."""
        weights, params = self._selection.weights, self._request.params
        member = max(weights, key=weights.__getitem__, default=self._current_member)
        reported_params = dict(self._request.explicit_params)
        if "random_state" in reported_params:
            reported_params["random_state"] = params.seed
        return replace(
            member.trainer.resume_state,
            preset="best",
            seed=params.seed,
            loop_state=None,
            uncalibrated_base=None,
            reported_params=reported_params,
            members=self._selection.records,
        )

    def train(self, callback: RoundCallback | None = None) -> None:
        """Train the members, and refit the kept ones if the validation plan says so."""
        bar_verbose = self._verbose if isinstance(self._verbose, str) else 0
        with track_steps(bar_verbose, len(MEMBER_SPECS), "member") as report_progress:
            self._train_members(callback, report_progress)
            weights = self._selection.weights
            for member in sorted(weights, key=weights.__getitem__, reverse=True):
                report_progress(len(MEMBER_SPECS), self._selection.metrics)
                member.refit_on_all_rows()
        self._final_model = self._balance_totals(self.build_model(is_final=True))
        if self._request.params.verbose and self._selection.records:
            print(*format_member_table(self._selection.records), sep="\n", flush=True)

    def build_model(self, *, is_final: bool) -> Model:
        """Return the average of the completed members or, before there is one, the first member."""
        if self._final_model is not None:
            return self._final_model
        selection = self._selection
        if not selection.weights:
            return self._current_member.build_model(is_final=is_final)
        models = [member.build_model() for member in selection.weights]
        weights = list(selection.weights.values())
        model = average_models(models, weights)
        history = average_histories(models, weights, model.n_rounds, selection.metrics)
        return replace(model, history=history)

    def _train_members(
        self, callback: RoundCallback | None, report_progress: ProgressCallback
    ) -> None:
        initial_scores = [array.copy() for array in self._current_member.scores]
        self._train_current_member(callback, partial(report_progress, 0))
        if not self._selection.records:  # there are too few rows to validate on
            return
        is_noisy = not _is_lower(
            self._selection.records[0]["loss"],
            self._current_member.compute_loss(initial_scores),
            thresholds.MIN_GAIN_OF_DEFAULT_MEMBER,
        )
        self._current_member.trainer.release_learner()
        importances = self._current_member.build_model().importances()
        feature_sets: list[DerivedFeatureSet] = []
        has_better_features = False
        for index, spec in enumerate(MEMBER_SPECS[1:], 1):
            if (is_noisy and spec.skips_noisy_data) or (has_better_features and spec.is_fallback):
                continue
            if spec.derived_features == "new" and not is_noisy and not self._should_stop():
                feature_sets = self._factory.search_features(importances)
            if self._should_stop():
                return
            uses_features = spec.derived_features in ("new", "reused") or (
                spec.derived_features == "if_better" and has_better_features
            )
            member = self._factory.create_member(spec, feature_sets if uses_features else ())
            if member is None:
                continue
            self._current_member = member
            self._train_current_member(callback, partial(report_progress, index))
            member.trainer.release_learner()
            if index == 1 and feature_sets:
                first, second = self._selection.records
                has_better_features = second["loss"] < first["loss"]
                min_gain = thresholds.MIN_GAIN_OF_DERIVED_FEATURES
                is_noisy = not _is_lower(second["average_loss"], first["loss"], min_gain)

    def _should_stop(self) -> bool:
        return self._current_member.stop_reason == "callback" or self._request.deadline.has_passed()

    def _train_current_member(
        self, callback: RoundCallback | None, report_round: Callable[[Metrics], None]
    ) -> None:
        member = self._current_member
        if self._request.params.verbose:
            print(f"member: {member.name}", flush=True)
        kept_losses = (kept.collect_losses() for kept in self._selection.weights)
        member.train_rounds(
            callback, report_round, min(kept_losses, key=itemgetter(-1), default=())
        )
        if self._factory.plan.early_stopping:
            self._add_member(member)

    def _add_member(self, member: MemberFit) -> None:
        """Fit the weights again, with `member`. A member whose weight becomes 0 is dropped."""
        candidates = [*self._selection.weights, member]
        scores = [candidate.scores for candidate in candidates]
        loss = member.compute_loss(member.scores)
        weights = fit_weights(scores, member.compute_loss)
        metrics = member.evaluate_scores(average_scores(scores, weights))
        kept = {fit: weight for fit, weight in zip(candidates, weights, strict=True) if weight}
        new_record = MemberRecord(
            name=member.name,
            n_rounds=member.trainer.training_loop.n_retained_rounds,
            stop_reason=member.stop_reason,
            loss=loss,
            average_loss=metrics[member.loss_name],
            weight=0.0,
        )
        member.record_index = len(self._selection.records)
        weights_by_index = {fit.record_index: weight for fit, weight in kept.items()}
        records = tuple(
            MemberRecord({**record, "weight": weights_by_index.get(index, 0.0)})
            for index, record in enumerate((*self._selection.records, new_record))
        )
        self._selection = _Selection(weights=kept, metrics=metrics, records=records)

    def _balance_totals(self, model: Model) -> Model:
        """Under a log link, an average of balanced raw scores predicts too low a total."""
        request = self._request
        calibrator = Calibrator(
            request.params,
            self._factory.problem,
            self._factory.plan,
            (),
            request.inputs,
            request.validation_inputs,
            previous_shift=None,
            has_all_data=True,
        )
        return calibrator.calibrate_refit(model, self._factory.train)


def _is_lower(loss: float, reference_loss: float, min_relative_gain: float) -> bool:
    return loss < reference_loss - min_relative_gain * abs(reference_loss)


def _check_request(request: FitRequest) -> None:
    if request.is_incremental:
        raise ValueError(
            "preset='best' averages several models, so it cannot be combined with warm_start, "
            "init_model or a Checkpoint. Use preset='auto'."
        )
    if not request.params.early_stopping:
        raise ValueError(
            "preset='best' weights its members on validation rows, so it cannot be combined with "
            "early_stopping=False. Use preset='auto'."
        )
