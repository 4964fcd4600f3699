"""Matplotlib plots of a `Model` or a fitted estimator. They require the `plot` extra.

Each function draws on the axes `ax`, or on new axes, and returns them. `report` returns a figure.

- `_training_curves`: metrics by round, and AdaBoost's errors and margins.
- `_features`: feature importances and SHAP values.
- `_surface`: predictions over two features.
- `_tree`: the diagram of one tree.
- `_report`: one figure that combines the others.
- `_common`: what they share.
"""

from boostcore.plot._features import importances, shap_summary
from boostcore.plot._report import report
from boostcore.plot._surface import decision_surface
from boostcore.plot._training_curves import adaboost_errors, learning_curves, margins
from boostcore.plot._tree import tree

__all__ = [
    "adaboost_errors",
    "decision_surface",
    "importances",
    "learning_curves",
    "margins",
    "report",
    "shap_summary",
    "tree",
]
