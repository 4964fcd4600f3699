"""Errors for unknown parameters suggest boostcore's equivalent of another library's name."""

import inspect

import numpy as np
import pytest
from doc_pages import read_reference_page
from sklearn.base import clone

import boostcore
from boostcore import GradientBoostingClassifier
from boostcore._estimators.param_hints import EQUIVALENT_NAMES

ESTIMATOR_CLASSES = [
    getattr(boostcore, name) for name in boostcore.__all__ if name.endswith(("ier", "or", "Ranker"))
]


def get_argument_names(estimator_class):
    return {
        *inspect.signature(estimator_class).parameters,
        *inspect.signature(estimator_class.fit).parameters,
    }


def test_suggested_names_exist_and_are_documented():
    page = read_reference_page(EQUIVALENT_NAMES)
    argument_names = set().union(*map(get_argument_names, ESTIMATOR_CLASSES))
    assert set(EQUIVALENT_NAMES.values()) <= argument_names
    assert [name for name in {*EQUIVALENT_NAMES.values()} if f"`{name}`" not in page] == []


@pytest.mark.parametrize(
    ("name", "hint"),
    [
        ("num_leaves", "Use max_leaf_nodes, a parameter"),
        ("colsample_bytree", "Use max_features_per_tree"),
        ("max_iter", "Use n_estimators"),
        ("eval_set", "Use X_val, an argument of fit"),
        ("early_stopping_rounds", "Use n_iter_no_change"),
        ("tree_method", "Leave it out"),
        ("learning_rat", "Did you mean learning_rate"),
        ("zzz", "Its parameters are preset, loss"),
    ],
)
def test_unknown_param_error_includes_hint(name, hint):
    with pytest.raises(TypeError, match=f"no parameter '{name}'. {hint}"):
        GradientBoostingClassifier(**{name: 1})
    with pytest.raises(ValueError, match=hint):
        GradientBoostingClassifier().set_params(**{name: 1})
    with pytest.raises(TypeError, match=hint):
        GradientBoostingClassifier().fit(np.eye(2), [0, 1], **{name: 1})


def test_subclass_can_define_any_param_name():
    class UserSubclass(GradientBoostingClassifier):
        def __init__(self, num_leaves=4, **kwargs):
            super().__init__(max_leaf_nodes=num_leaves, **kwargs)
            self.num_leaves = num_leaves

    assert clone(UserSubclass(num_leaves=5, tol=1.0)).max_leaf_nodes == 5
