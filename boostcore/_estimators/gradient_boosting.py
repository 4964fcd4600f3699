"""The base class of the gradient boosting estimators.

It converts the constructor's parameters and the arguments of `fit` to a `FitRequest`, runs a
trainer from `_training.boosting` with the estimator's callbacks, and stores the result.
"""

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from inspect import signature
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.callback import CallbackSupportMixin, with_callbacks

from boostcore._data.config import BinningConfig
from boostcore._estimators.base import BaseBoosting
from boostcore._estimators.param_hints import check_param_names
from boostcore._estimators.param_usage import (
    check_checkpoint_params,
    describe_params,
    select_explicit_params,
    warn_unused_params,
    warn_unused_validation_params,
    warn_user,
)
from boostcore._estimators.snapshots import set_attributes
from boostcore._loss.config import LossConfig
from boostcore._sklearn_api import get_callbacks
from boostcore._training.boosting.evaluator import CachedPredictions
from boostcore._training.boosting.params import BoostingParams, TreeRegularization
from boostcore._training.boosting.pilot import may_run_pilot
from boostcore._training.boosting.resume_state import ResumeState, merge_resumed_params
from boostcore._training.boosting.trainer import BoostingTrainer, FitRequest, Trainer
from boostcore._training.boosting.warm_start import check_init_model
from boostcore._training.callbacks import SklearnCallbackAdapter
from boostcore._training.deadline import Deadline
from boostcore._training.fit_inputs import FitInputs, collect_validation_inputs
from boostcore._training.portfolio.trainer import PortfolioTrainer
from boostcore._training.seeds import resolve_seed
from boostcore._training.validation.planner import resolve_early_stopping
from boostcore._typing import FloatArray
from boostcore.model import Model

# `get_params` lacks these in a subclass whose constructor lists those of an earlier release.
_ADDED_PARAM_NAMES = ("learning_rate_growth", "vector_leaves", "linear_leaves", "time_limit")


class BaseGradientBoosting(CallbackSupportMixin, BaseBoosting):
    """Fitting, warm starts, callbacks and offsets for all gradient boosting estimators."""

    _PRIVATE_ATTRIBUTES: ClassVar = frozenset(
        {"_resume_state", "_active_trainer", "_cached_predictions"}
    )

    # With metadata routing, an offset reaches these methods without a `set_*_request` call.
    __metadata_request__fit: ClassVar = {"offset": True}
    __metadata_request__predict: ClassVar = {"offset": True}
    __metadata_request__decision_function: ClassVar = {"offset": True}
    __metadata_request__score: ClassVar = {"offset": True}

    preset: str
    linear_leaves: bool | str
    warm_start: bool
    _resume_state: ResumeState  # set together with `model_`
    _active_trainer: Trainer  # set only during a fit with callbacks
    _cached_predictions: CachedPredictions | None = None  # set only on a copy made for a scorer

    @check_param_names
    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        offset: Any = None,
        groups: Any = None,
        init_model: Any = None,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
        offset_val: Any = None,
    ) -> Self:
        """Train the model.

        After an error, the estimator is unchanged. After Ctrl-C, it has the completed rounds.

        Parameters
        ----------
        X : array, sparse matrix, data frame or Dataset of shape (n_rows, n_features)
            The training rows.
        y : array of shape (n_rows,) or, in regression, (n_rows, n_targets)
            The targets. They can be omitted if `X` is a Dataset that contains them.
        sample_weight : array of shape (n_rows,), optional
            Weights act as counts: 0 drops a row, and k repeats it k times. If their median is
            below 1, all are divided by it.
        offset : array of shape (n_rows,) or (n_rows, n_outputs), optional
            Added to the raw scores, such as a base margin or the logarithm of an exposure.
        groups : array of shape (n_rows,), optional
            Group labels. An automatic validation split keeps each group on one side.
        init_model : Model or fitted estimator, optional
            A model to which `n_estimators` rounds are added.
        X_val, y_val, sample_weight_val, offset_val : optional
            The same arguments for a validation set. Dicts specify several sets by name, and early
            stopping monitors the first.

        Returns
        -------
        self
            The fitted estimator.
        """
        return self._fit_inputs(
            FitInputs(X=X, y=y, sample_weight=sample_weight, offset=offset, groups=groups),
            FitInputs(X=X_val, y=y_val, sample_weight=sample_weight_val, offset=offset_val),
            init_model,
        )

    @property
    def learning_rate_(self) -> float:
        """The learning rate that the fit used."""
        return self._resume_state.resolved_params.learning_rate

    @property
    def params_(self) -> dict[str, Any]:
        """The constructor values that reproduce the fit, with those that the preset selected."""
        state = self._resume_state
        if state.preset == "best":  # the members differ in the values that the preset selects
            return dict(state.reported_params)
        values = state.resolved_params.to_dict() | dict(state.reported_params)
        values["early_stopping"] = state.early_stopping
        param_names = self.get_params(deep=False)
        return {name: value for name, value in values.items() if name in param_names}

    @property
    def members_(self) -> list[dict[str, Any]]:
        """One dict for each model that `preset="best"` trained; empty with another preset."""
        return [dict(record) for record in self._resume_state.members]

    @property
    def validation_plan_(self) -> str | None:
        """A description of the rows that the fit validated on."""
        return self._resume_state.validation_plan

    def predict(self, X: Any, *, offset: Any = None) -> NDArray[Any]:
        """Predict the value, class label or ranking score of each row.

        Parameters
        ----------
        X : array, sparse matrix, data frame or Dataset of shape (n_rows, n_features)
            The rows to predict.
        offset : array of shape (n_rows,) or (n_rows, n_outputs), optional
            Added to the raw scores.

        Returns
        -------
        ndarray of shape (n_rows,) or (n_rows, n_outputs)
            The predictions. There is one column per target or quantile if there are several.
        """
        if self._cached_predictions is None:
            return self._fitted_model.predict(X, offset=offset, n_jobs=self.n_jobs)
        return self._fitted_model._output_transform.to_predictions(self._predict_raw(X, offset))

    def staged_predict(self, X: Any, *, offset: Any = None) -> Iterator[NDArray[Any]]:
        """Predict after each boosting round.

        Parameters
        ----------
        X : array, sparse matrix, data frame or Dataset of shape (n_rows, n_features)
            The rows to predict.
        offset : array of shape (n_rows,) or (n_rows, n_outputs), optional
            Added to the raw scores.

        Returns
        -------
        iterator of ndarray
            The result of `predict` after 1, 2, ..., `n_estimators_` rounds.
        """
        transform = self._fitted_model._output_transform
        return map(transform.to_predictions, self._staged_predict_raw(X, offset))

    def apply(self, X: Any) -> NDArray[np.int32]:
        """Return the index of the leaf that each row reaches in each tree.

        Parameters
        ----------
        X : array, sparse matrix, data frame or Dataset of shape (n_rows, n_features)
            The rows to pass through the trees.

        Returns
        -------
        ndarray of shape (n_rows, n_rounds) or (n_rows, n_rounds, n_trees_per_round)
            The first shape applies to a regressor or ranker with one tree per round.
        """
        model = self._fitted_model
        leaves = model.apply(X, n_jobs=self.n_jobs)[:, model.n_initial_trees :]
        if model.classes is None and model.trees_per_round == 1:
            return leaves
        return leaves.reshape(len(leaves), -1, model.trees_per_round)

    # --- Parameters ---

    def _build_loss_config(self, values: Mapping[str, Any]) -> LossConfig:
        """Return the task and the loss, from the validated result of `get_params`."""
        raise NotImplementedError

    def _build_params(self, resume_state: ResumeState | None = None) -> BoostingParams:
        """Validate the parameters. In a warm start, fill in the values of the previous fit."""
        constructor_values = {
            name: getattr(self, name) for name in _ADDED_PARAM_NAMES if hasattr(self, name)
        } | self._get_validated_params()
        # Narrow NumPy scalars would overflow in the arithmetic of the preset.
        values = {
            name: value.item() if isinstance(value, np.generic) else value
            for name, value in constructor_values.items()
        }
        if resume_state is None or isinstance(values["random_state"], Integral):
            seed = resolve_seed(values["random_state"])
        else:
            seed = resume_state.seed
        params = BoostingParams(
            loss=self._build_loss_config(constructor_values),
            class_weight=values.get("class_weight"),  # only the classifier has this parameter
            binning=BinningConfig(
                max_bins=values["max_bins"], categorical_features=values["categorical_features"]
            ),
            regularization=TreeRegularization(
                max_depth=values["max_depth"],
                min_child_weight=values["min_child_weight"],
                min_split_gain=values["min_split_gain"],
                l1_regularization=values["l1_regularization"],
                monotonic_cst=values["monotonic_cst"],
                interaction_cst=values["interaction_cst"],
            ),
            preset=values["preset"],
            n_estimators=values["n_estimators"],
            learning_rate=values["learning_rate"],
            learning_rate_growth=values["learning_rate_growth"],
            max_leaf_nodes=values["max_leaf_nodes"],
            min_samples_leaf=values["min_samples_leaf"],
            l2_regularization=values["l2_regularization"],
            subsample=values["subsample"],
            max_features=values["max_features"],
            max_features_per_tree=values["max_features_per_tree"],
            vector_leaves=values.get("vector_leaves", False),  # the ranker has one output
            linear_leaves=values["linear_leaves"],
            validation_fraction=values["validation_fraction"],
            n_iter_no_change=values["n_iter_no_change"],
            early_stopping=resolve_early_stopping(values),
            scoring=values["scoring"],
            validation_split=values["validation_split"],
            detects_row_order=values["validation_split"] != "random",
            tol=values["tol"],
            validation_every=values["validation_every"],
            time_limit=values["time_limit"],
            warm_start=values["warm_start"],
            seed=seed,
            n_jobs=values["n_jobs"],
            verbose=values["verbose"],
        )
        return params if resume_state is None else merge_resumed_params(params, resume_state)

    def _get_shareable_binning(self) -> BinningConfig | None:
        if self.preset == "best" or self.linear_leaves not in ("auto", False):
            return None  # derived features and linear leaves need the raw values
        return super()._get_shareable_binning()

    def _get_explicit_params(self) -> dict[str, Any]:
        """Return the parameters that can change the model, and that differ from their defaults."""
        return select_explicit_params(type(self), self.get_params(deep=False))

    def _warn_unused_loss_params(self, explicit: Mapping[str, Any]) -> None:
        for name, loss in (("huber_delta", "huber"), ("tweedie_power", "tweedie")):
            if getattr(self, "loss", loss) != loss:
                warn_unused_params(explicit, [name], f"unless loss={loss!r}")
        if "huber_delta" in explicit and getattr(self, "loss", None) == "huber":
            warn_unused_params(explicit, ["quantile"], "with an explicit huber_delta")

    def _warn_unused_cv_params(self, explicit: Mapping[str, Any]) -> None:
        """Warn about the `explicit` parameters that `cross_validate` does not use."""
        reason = "in cross_validate, where cv splits the rows"
        self._warn_unused_loss_params(explicit)
        warn_unused_params(explicit, ["validation_fraction"], reason)
        if explicit.get("validation_split") == "last":
            warn_unused_params(explicit, ["validation_split"], reason)

    # --- Training ---

    @with_callbacks
    def _fit_inputs(
        self, inputs: FitInputs, validation_arguments: FitInputs, init_model: Any
    ) -> Self:
        validation_inputs = collect_validation_inputs(validation_arguments)
        is_warm_start = bool(self.warm_start) and hasattr(self, "model_")
        resume_state = self._resume_state if is_warm_start else None
        writes_checkpoints = any(
            getattr(callback, "_writes_checkpoints", False) for callback in get_callbacks(self)
        )
        params, explicit = self._build_params(resume_state), self._get_explicit_params()
        if resume_state is not None and resume_state.required_data_hash is not None:
            check_checkpoint_params(resume_state, self.get_params(deep=False), explicit)
        self._warn_unused_loss_params(explicit)
        may_stop = params.early_stopping
        if may_stop == "auto":
            may_stop = bool(validation_inputs) or params.has_auto_n_estimators
        warn_unused_validation_params(
            explicit, may_stop, bool(validation_inputs), may_run_pilot(params)
        )
        request = FitRequest(
            params=params,
            inputs=inputs,
            validation_inputs=validation_inputs,
            initial_model=self.model_ if is_warm_start else check_init_model(init_model),
            resume_state=resume_state,
            has_init_model=init_model is not None,
            is_resumable=bool(self.warm_start) or writes_checkpoints,
            checkpoint_params=describe_params(explicit) if writes_checkpoints else None,
            # Checkpoints restrict the validation plan in the same way as `warm_start`.
            explicit_params=explicit | {"warm_start": True} if writes_checkpoints else explicit,
            deadline=Deadline(params.time_limit),
        )
        with self._open_trainer(request) as trainer:
            self._run_trainer(trainer, inputs)
        if resume_state is not None and request.initial_model is not None:
            self._warn_if_model_is_unchanged(request.initial_model, resume_state)
        return self

    def _warn_if_model_is_unchanged(self, previous_model: Model, previous: ResumeState) -> None:
        """Warn if a warm start with other data or parameters retained no new round."""
        if self.model_.n_rounds > previous_model.n_rounds or previous.required_data_hash:
            return
        state = self._resume_state
        n_estimators = previous.resolved_params.n_estimators
        if (
            state.data_hash != previous.data_hash
            or replace(state.resolved_params, n_estimators=n_estimators) != previous.resolved_params
        ):
            warn_user(
                f"warm_start added no round to the {self.model_.n_rounds} fitted ones, so the "
                "model does not reflect the data and parameters of this fit: n_estimators is "
                "reached, or no new round improved the validation score."
            )

    def _open_trainer(self, request: FitRequest) -> AbstractContextManager[Trainer]:
        """Create the trainer. The Dask estimators override this to train on a cluster."""
        trainer_class = PortfolioTrainer if request.params.preset == "best" else BoostingTrainer
        return nullcontext(trainer_class(request, self._copy_with_model))

    def _run_trainer(self, trainer: Trainer, inputs: FitInputs) -> None:
        callback = None
        try:
            if get_callbacks(self):
                self._active_trainer = trainer
                n_new_rounds = trainer.n_rounds - trainer.n_initial_rounds
                callback = SklearnCallbackAdapter(
                    self, n_new_rounds, inputs.X, inputs.y, self._build_intermediate_attributes
                )
            trainer.train(callback)
        except KeyboardInterrupt:
            if trainer.has_new_rounds:
                self._store_result(trainer)
            raise
        finally:
            self.__dict__.pop("_active_trainer", None)
        self._store_result(trainer)
        if callback:
            callback.end_fit()

    def _store_result(self, trainer: Trainer) -> None:
        model = trainer.build_model(is_final=True)
        set_attributes(self, {"model_": model, "_resume_state": trainer.resume_state})

    def _build_intermediate_state(self) -> tuple[Model, ResumeState]:
        """Return the model of all rounds so far, and its state. Only callbacks can call this."""
        return self._active_trainer.build_model(is_final=False), self._active_trainer.resume_state

    def _build_intermediate_attributes(self) -> dict[str, Any]:
        """Return the attributes that make a copy of the estimator fitted to the rounds so far."""
        model, resume_state = self._build_intermediate_state()
        return {"model_": model, "_resume_state": resume_state}

    def _load_checkpoint(self, model: Model, resume_state: ResumeState) -> None:
        """Make the next fit continue `model`, and accept only the data that it was trained on."""
        self.model_ = model
        self._resume_state = replace(resume_state, required_data_hash=resume_state.data_hash)
        self.set_params(warm_start=True)

    # --- Prediction ---

    def _copy_with_model(
        self, model: Model, cached_predictions: CachedPredictions | None = None
    ) -> Self:
        """Return a shallow copy of the estimator that predicts with `model`."""
        # `copy.copy` would export and restore the pickle state, for each scorer in each round.
        estimator = object.__new__(type(self))
        estimator.__dict__.update(self.__dict__)
        estimator.__dict__.pop("_active_trainer", None)
        estimator.model_, estimator._cached_predictions = model, cached_predictions
        return estimator

    def _check_score_offset(self, offset: Any) -> None:
        """Raise ValueError if the model was fitted with an offset, but is scored without one."""
        state = getattr(self, "_resume_state", None)
        if offset is None and self._cached_predictions is None and state and state.has_offset:
            raise ValueError(
                "The model was fitted with an offset, so scoring it requires offset too (zeros for "
                "none). In scikit-learn's searches and cross-validation, call "
                "sklearn.set_config(enable_metadata_routing=True), which passes it to score."
            )

    def _predict_for_score(self, X: Any, offset: Any) -> NDArray[Any]:
        self._check_score_offset(offset)
        # A subclass can override `predict` without the parameter `offset`.
        return self.predict(X) if offset is None else self.predict(X, offset=offset)

    def _predict_raw(self, X: Any, offset: Any = None) -> FloatArray:
        cache = self._cached_predictions
        if cache is not None:
            if cache.matches_input(X, offset):
                return cache.raw_scores.copy()
            if offset is None and cache.offsets is not None:
                offset = cache.offsets.find_offset(X)
        return self._fitted_model.predict_raw(X, offset=offset, n_jobs=self.n_jobs)

    def _staged_predict_raw(self, X: Any, offset: Any = None) -> Iterator[FloatArray]:
        return self._fitted_model.staged_raw(X, offset=offset, n_jobs=self.n_jobs)

    # --- Pickling ---

    def _export_private_state(self) -> dict[str, Any]:
        if not hasattr(self, "_resume_state"):
            return {}
        state = self._resume_state
        return {
            "resume_state": state.to_notes(),
            "data_hash": state.data_hash,
            "reported_params": dict(state.reported_params),
            "members": self.members_,
        }

    def _restore_private_state(self, private_state: Mapping[str, Any]) -> None:
        # A pickle of an earlier release lacks the parameters that were added since.
        for base_class in type(self).__mro__:
            if issubclass(base_class, BaseGradientBoosting):
                for name, parameter in signature(base_class).parameters.items():
                    if name in _ADDED_PARAM_NAMES and not hasattr(self, name):
                        setattr(self, name, parameter.default)
        if "resume_state" in private_state:
            state = ResumeState.from_notes(private_state["resume_state"])
            self._resume_state = replace(
                state,
                data_hash=private_state.get("data_hash", state.data_hash),
                reported_params=private_state.get("reported_params", {}),
                members=tuple(private_state.get("members", ())),
            )
