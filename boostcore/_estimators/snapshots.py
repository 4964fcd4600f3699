"""Keep a fitted state of several attributes consistent while another thread refits the estimator.

`fit` stores all its results with one call of `set_attributes`, and a method that reads several of
them does so on the result of `take_snapshot`. Both are one operation on the instance's dict, which
is atomic with or without the GIL.
"""

from collections.abc import Mapping
from typing import Any


def set_attributes(estimator: object, attributes: Mapping[str, Any]) -> None:
    """Set all `attributes` atomically."""
    # While the previous values are referenced, no finalizer can run in the middle of the update.
    previous_values = vars(estimator).copy()
    vars(estimator).update(attributes)
    del previous_values


def take_snapshot[EstimatorT](estimator: EstimatorT) -> EstimatorT:
    """Return a shallow copy of `estimator`, on which a later `fit` has no effect."""
    snapshot = object.__new__(type(estimator))
    snapshot.__dict__ = vars(estimator).copy()
    return snapshot
