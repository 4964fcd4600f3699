"""Interpret the `scoring` parameter of gradient boosting.

It is a name, a callable, a list of those, or a dict from names to those. Each resolves to a
`Metric`, which is computed directly from the running raw scores, or to a *scorer*: a callable
`scorer(estimator, X, y)` as in scikit-learn, for which greater is better. The first entry is the
one that early stopping monitors.
"""

from collections.abc import Callable, Mapping
from typing import Any

from boostcore._loss.losses import Loss
from boostcore._loss.metrics import METRICS, Metric

type Scorer = Callable[..., float]

# These metrics are defined on a validation set that lacks some classes.
_CLASS_AGNOSTIC_METRICS = ("loss", "error", "accuracy")


def stops_on_loss(scoring: Any) -> bool:
    """Return whether early stopping monitors the metric "loss" on the validation set."""
    return next(iter(_normalize_scoring(scoring).values()), None) == "loss"


def requires_all_classes(scoring: Any) -> bool:
    """Return whether some metric may be undefined on a validation set that lacks a class."""
    entries = _normalize_scoring(scoring).values()
    return any(entry not in _CLASS_AGNOSTIC_METRICS for entry in entries)


def has_custom_scorer(scoring: Any) -> bool:
    """Return whether some entry is a callable, which may read the values of X."""
    return any(map(callable, _normalize_scoring(scoring).values()))


def resolve_metrics(scoring: Any, loss: Loss) -> dict[str, Metric | Scorer]:
    """Return the metrics by name, in the order of `scoring`. "loss" is always among them."""
    metrics = {
        name: _resolve_metric(entry, loss) for name, entry in _normalize_scoring(scoring).items()
    }
    if not metrics:
        raise ValueError("scoring must name at least one metric.")
    metrics.setdefault("loss", METRICS["loss"])
    return metrics


def _normalize_scoring(scoring: Any) -> dict[str, Any]:
    """Convert any form of `scoring` to a dict from names to entries."""
    if isinstance(scoring, Mapping):
        return dict(scoring)
    entries = list(scoring) if isinstance(scoring, list | tuple) else [scoring or "loss"]
    names = [
        entry if isinstance(entry, str) else getattr(entry, "__name__", "score")
        for entry in entries
    ]
    if len(set(names)) < len(names):
        raise ValueError(f"scoring repeats a name in {names}. Pass a dict of names to scorers.")
    return dict(zip(names, entries, strict=True))


def _resolve_metric(entry: Any, loss: Loss) -> Metric | Scorer:
    if callable(entry):
        return entry
    task = loss.metric_task
    if isinstance(entry, str) and entry in METRICS:
        if task in METRICS[entry].tasks:
            return METRICS[entry]
    elif isinstance(entry, str):
        # Imported on demand: sklearn.metrics would double the import time of the estimators.
        from sklearn.metrics import get_scorer, get_scorer_names

        if entry in get_scorer_names():
            return get_scorer(entry)
    names = ", ".join(repr(name) for name, metric in METRICS.items() if task in metric.tasks)
    raise ValueError(
        f"scoring for {task} must be one of {names} or another scikit-learn scorer, not {entry!r}."
    )
