"""Fast, reproducible tree ensembles."""

import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

from boostcore._pickle_migration import PlaceholderFinder

if TYPE_CHECKING:
    from boostcore._build_info import show_config
    from boostcore.adaboost import AdaBoostClassifier, AdaBoostRegressor
    from boostcore.bagging import BaggingClassifier, BaggingRegressor
    from boostcore.checkpoint import Checkpoint
    from boostcore.dataset import Dataset
    from boostcore.forest import (
        ExtraTreesClassifier,
        ExtraTreesRegressor,
        RandomForestClassifier,
        RandomForestRegressor,
    )
    from boostcore.gradient_boosting import (
        GradientBoostingClassifier,
        GradientBoostingRanker,
        GradientBoostingRegressor,
    )
    from boostcore.model import Model, from_lightgbm, from_xgboost, load
    from boostcore.model_selection import cross_validate
    from boostcore.scoring import OffsetScorer
    from boostcore.stacking import StackingClassifier, StackingRegressor
    from boostcore.tree import DecisionTreeClassifier, DecisionTreeRegressor
    from boostcore.voting import VotingClassifier, VotingRegressor

__version__ = "0.2.0.dev0"
__all__ = [
    "AdaBoostClassifier",
    "AdaBoostRegressor",
    "BaggingClassifier",
    "BaggingRegressor",
    "Checkpoint",
    "Dataset",
    "DecisionTreeClassifier",
    "DecisionTreeRegressor",
    "ExtraTreesClassifier",
    "ExtraTreesRegressor",
    "GradientBoostingClassifier",
    "GradientBoostingRanker",
    "GradientBoostingRegressor",
    "Model",
    "OffsetScorer",
    "RandomForestClassifier",
    "RandomForestRegressor",
    "StackingClassifier",
    "StackingRegressor",
    "VotingClassifier",
    "VotingRegressor",
    "cross_validate",
    "from_lightgbm",
    "from_xgboost",
    "load",
    "show_config",
]

# Public names are imported on first use, so that serving a model does not import scikit-learn.
_NAMES_BY_MODULE = {
    "_build_info": ["show_config"],
    "adaboost": ["AdaBoostClassifier", "AdaBoostRegressor"],
    "bagging": ["BaggingClassifier", "BaggingRegressor"],
    "checkpoint": ["Checkpoint"],
    "dataset": ["Dataset"],
    "forest": [
        "ExtraTreesClassifier",
        "ExtraTreesRegressor",
        "RandomForestClassifier",
        "RandomForestRegressor",
    ],
    "gradient_boosting": [
        "GradientBoostingClassifier",
        "GradientBoostingRanker",
        "GradientBoostingRegressor",
    ],
    "model": ["Model", "from_lightgbm", "from_xgboost", "load"],
    "model_selection": ["cross_validate"],
    "scoring": ["OffsetScorer"],
    "stacking": ["StackingClassifier", "StackingRegressor"],
    "tree": ["DecisionTreeClassifier", "DecisionTreeRegressor"],
    "voting": ["VotingClassifier", "VotingRegressor"],
}

# It comes last, so it is asked only for modules that no other finder has.
sys.meta_path.append(PlaceholderFinder())


def __getattr__(name: str) -> Any:
    for module_name, names in _NAMES_BY_MODULE.items():
        if name in names:
            return getattr(import_module(f"boostcore.{module_name}"), name)
    raise AttributeError(f"module 'boostcore' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
