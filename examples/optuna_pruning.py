"""Tune with Optuna, which stops unpromising trials through a callback. Needs `optuna`."""

import optuna
from sklearn.callback import CallbackContext, FitCallback
from sklearn.datasets import load_breast_cancer

from boostcore import Dataset, GradientBoostingClassifier


class PruningCallback(FitCallback):
    def __init__(self, trial: optuna.Trial) -> None:
        self.trial = trial

    def on_fit_task_end(
        self,
        estimator: object,
        context: CallbackContext,
        *,
        fitted_estimator: GradientBoostingClassifier | None = None,
    ) -> None:
        if context.task_name == "round":
            self.trial.report(fitted_estimator.history_["validation_loss"][-1], context.task_id)
            if self.trial.should_prune():
                raise optuna.TrialPruned


dataset = Dataset(*load_breast_cancer(return_X_y=True))  # binned once, for all trials
training, validation = dataset[:400], dataset[400:]


def evaluate_trial(trial: optuna.Trial) -> float:
    model = GradientBoostingClassifier(
        learning_rate=trial.suggest_float("learning_rate", 0.01, 0.5, log=True),
        max_leaf_nodes=trial.suggest_int("max_leaf_nodes", 2, 32),
    )
    model.set_callbacks(PruningCallback(trial)).fit(training, X_val=validation)
    return model.history_["validation_loss"].min()


optuna.logging.set_verbosity(optuna.logging.WARNING)
study = optuna.create_study(sampler=optuna.samplers.RandomSampler(seed=0))
study.optimize(evaluate_trial, n_trials=20)
n_pruned = len(study.get_trials(states=[optuna.trial.TrialState.PRUNED]))
print(f"best log loss {study.best_value:.3f} with {study.best_params}; trials pruned: {n_pruned}")
