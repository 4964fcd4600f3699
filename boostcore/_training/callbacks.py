"""Connect the training loop to scikit-learn's callback protocol.

That protocol describes a fit as a tree of tasks. Here the root task is the fit, and each boosting
round is a subtask named "round".
"""

from collections.abc import Callable, Mapping
from typing import Any

from boostcore._sklearn_api import init_callback_context

ROUND_TASK_NAME = "round"


class SklearnCallbackAdapter:
    """A `RoundCallback` that calls an estimator's callbacks. Creating it begins the fit task.

    `get_fitted_attributes` returns the attributes that the estimator would have if training
    stopped now. scikit-learn calls it only for callbacks that request `fitted_estimator`.
    """

    def __init__(
        self,
        estimator: Any,
        n_rounds: int,
        X: Any,
        y: Any,
        get_fitted_attributes: Callable[[], Mapping[str, Any]],
    ) -> None:
        self._hook_arguments = {"estimator": estimator, "X": X, "y": y}
        self._get_fitted_attributes = get_fitted_attributes
        self._fit_context = init_callback_context(estimator, max_subtasks=n_rounds)
        self._fit_context.call_on_fit_task_begin(**self._hook_arguments)

    def begin_round(self) -> None:
        """Begin the subtask of the next round."""
        self._round_context = self._fit_context.subcontext(task_name=ROUND_TASK_NAME)
        self._round_context.call_on_fit_task_begin(
            **self._hook_arguments, reconstruction_attributes=self._get_fitted_attributes
        )

    def end_round(self) -> bool:
        """End the current subtask, and return whether a callback requests to stop."""
        return self._round_context.call_on_fit_task_end(
            **self._hook_arguments, reconstruction_attributes=self._get_fitted_attributes
        )

    def end_fit(self) -> None:
        """End the fit task. The estimator must have its fitted attributes by now."""
        self._fit_context.call_on_fit_task_end(**self._hook_arguments, reconstruction_attributes={})
