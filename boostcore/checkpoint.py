"""Save a long gradient boosting fit periodically, and resume it after the process has ended."""

from pathlib import Path
from typing import Any

from sklearn.callback import FitCallback

from boostcore._estimators.gradient_boosting import BaseGradientBoosting
from boostcore._estimators.param_validation import allow_integers, validate_params
from boostcore._io.atomic_file import open_atomic
from boostcore._io.native.model_file import read_model, write_model
from boostcore._pickle_migration import STATE_VERSION, upgrade_state
from boostcore._sklearn_api import get_callbacks
from boostcore._training.boosting.resume_state import ResumeState
from boostcore._training.callbacks import ROUND_TASK_NAME
from boostcore._typing import FilePath
from boostcore.model import Model


class Checkpoint(FitCallback):
    """A callback that periodically writes a gradient boosting fit to a file.

    The file is replaced atomically, so it is always complete. It is a model file with the training
    state added, which `boostcore.load` can also read.

    Parameters
    ----------
    path : str or path-like
        The checkpoint file. Its directory must exist.
    every : int, default=100
        Number of rounds between writes.

    Examples
    --------
    The same line starts the job and resumes it::

        model = Checkpoint("job.checkpoint").resume(GradientBoostingRegressor()).fit(X, y)
    """

    # Tells the estimator to train so that it can continue exactly, and to record its parameters.
    _writes_checkpoints = True

    def __init__(self, path: FilePath, every: int = 100) -> None:
        validate_params({"every": every}, {"every": (allow_integers(1),)})
        self.path, self.every = Path(path), every

    def resume[EstimatorT: BaseGradientBoosting](self, estimator: EstimatorT) -> EstimatorT:
        """Attach this callback and, if the file exists, make the next `fit` continue from it.

        With the same data and parameters, that fit produces the model of an uninterrupted one.
        With other training data, or with another value of a parameter that changes the model, it
        raises ValueError. `n_estimators` can be raised.

        Parameters
        ----------
        estimator : gradient boosting estimator
            It is modified in place. If the file exists, it gets the saved rounds and
            `warm_start=True`.

        Returns
        -------
        estimator
            The same object.

        Raises
        ------
        TypeError
            If `estimator` is not a gradient boosting estimator.
        ValueError
            If the file exists but is not a checkpoint, such as a model written by `save`. Neither
            the file nor the estimator is changed.
        """
        if not isinstance(estimator, BaseGradientBoosting):
            raise TypeError(
                "Checkpoint.resume requires a gradient boosting estimator, not "
                f"{type(estimator).__name__}."
            )
        if self.path.exists():
            estimator._load_checkpoint(*self._read_file())
        other_callbacks = [
            callback for callback in get_callbacks(estimator) if callback is not self
        ]
        return estimator.set_callbacks(*other_callbacks, self)

    def setup(self, estimator: Any, context: Any) -> None:
        """Check, before the first round, that the file can be written.

        Parameters
        ----------
        estimator : gradient boosting estimator
            The estimator being fitted.
        context : sklearn.callback.CallbackContext
            The context of the fit.

        Raises
        ------
        FileNotFoundError
            If the directory does not exist.
        ValueError
            If the file exists, and is neither empty nor a checkpoint. It is not changed.
        """
        if not self.path.parent.is_dir():
            raise FileNotFoundError(
                f"The checkpoint's directory {self.path.parent} does not exist."
            )
        self._check_file_is_replaceable()

    def on_fit_task_end(self, estimator: Any, context: Any) -> bool:
        """Write the file if the number of rounds in this fit is a multiple of `every`.

        Parameters
        ----------
        estimator : gradient boosting estimator
            The estimator being fitted.
        context : sklearn.callback.CallbackContext
            The context of the task that has ended.

        Returns
        -------
        bool
            Whether to stop the fit; always False.
        """
        if context.task_name == ROUND_TASK_NAME and (context.task_id + 1) % self.every == 0:
            self._check_file_is_replaceable()
            model, resume_state = estimator._build_intermediate_state()
            with open_atomic(self.path) as file:
                write_model(model, file, resume_state.to_notes())
        return False

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "path": str(self.path), "state_version": STATE_VERSION}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = upgrade_state(self, state)
        self.__dict__.update(state, path=Path(state["path"]))
        del self.__dict__["state_version"]

    def _check_file_is_replaceable(self) -> None:
        # An empty file, as `tempfile` creates, has no content to lose.
        if self.path.exists() and self.path.stat().st_size:
            self._read_file()

    def _read_file(self) -> tuple[Model, ResumeState]:
        try:
            fields, notes = read_model(self.path)
        except ValueError as error:
            raise ValueError(
                f"{self.path} is not a checkpoint, and the fit would overwrite it. {error}"
            ) from None
        try:
            resume_state = ResumeState.from_notes(notes)
            if resume_state.data_hash is None:
                raise ValueError("The training state lacks the hash of the training data.")
        except ValueError as error:
            raise ValueError(
                f"{self.path} is not a checkpoint: it contains a model without a valid training "
                "state, and the fit would overwrite it. Use another path, and pass "
                "boostcore.load(path) as init_model to add rounds to that model."
            ) from (error if notes else None)
        return Model(**fields), resume_state
