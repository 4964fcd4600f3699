"""One test for each private scikit-learn name that `boostcore._sklearn_api` depends on."""

import ast
import inspect
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.callback import FitCallback
from sklearn.linear_model import Lasso, LogisticRegression, Ridge
from sklearn.naive_bayes import GaussianNB

import boostcore
from boostcore import (
    DecisionTreeRegressor,
    GradientBoostingRegressor,
    StackingClassifier,
    StackingRegressor,
    VotingClassifier,
    VotingRegressor,
    _sklearn_api,
)


class RecordingCallback(FitCallback):
    def __init__(self):
        self.setup_contexts = []

    def setup(self, estimator, context):
        self.setup_contexts.append(context)


@pytest.mark.parametrize("container", [np.asarray, pd.DataFrame, sparse.csr_array])
def test_safe_indexing_selects_rows_and_columns(container):
    X = np.arange(12.0).reshape(4, 3)

    def to_dense(values):
        return values.toarray() if sparse.issparse(values) else np.asarray(values)

    rows = _sklearn_api.safe_indexing(container(X), np.array([2, 0, 2]))
    columns = _sklearn_api.safe_indexing(container(X), [2, 1], axis=1)
    np.testing.assert_array_equal(to_dense(rows), X[[2, 0, 2]])
    np.testing.assert_array_equal(to_dense(columns), X[:, [2, 1]])


def test_skl_callbacks_holds_registered_callbacks():
    estimator, callbacks = GradientBoostingRegressor(), [RecordingCallback(), RecordingCallback()]
    assert _sklearn_api.get_callbacks(estimator) == []
    estimator.set_callbacks(*callbacks)
    assert _sklearn_api.CALLBACKS_ATTRIBUTE in vars(estimator)
    assert _sklearn_api.get_callbacks(estimator) == callbacks


def test_set_callbacks_restores_the_container_after_unpickling():
    estimator = GradientBoostingRegressor().set_callbacks(RecordingCallback())
    name = _sklearn_api.CALLBACKS_ATTRIBUTE
    restored = pickle.loads(pickle.dumps(estimator))
    assert type(estimator.__getstate__()[name]) is list
    assert type(vars(restored)[name]) is type(vars(estimator)[name])
    assert list(map(type, _sklearn_api.get_callbacks(restored))) == [RecordingCallback]


def test_init_callback_context_calls_setup():
    callback = RecordingCallback()
    estimator = GradientBoostingRegressor().set_callbacks(callback)
    context = _sklearn_api.init_callback_context(estimator, max_subtasks=7)
    assert callback.setup_contexts == [context]
    assert (context.task_name, context.max_subtasks) == ("fit", 7)


def test_get_param_names_lists_constructor_parameters():
    expected = sorted(inspect.signature(DecisionTreeRegressor).parameters)
    assert _sklearn_api.get_param_names(DecisionTreeRegressor()) == expected


def test_get_param_names_is_cached_per_class():
    class Parent(_sklearn_api.CachedParamNamesEstimator):
        def __init__(self, alpha=1):
            self.alpha = alpha

    class Child(Parent):
        def __init__(self, beta=2):
            self.beta = beta

    assert Parent().get_params() == {"alpha": 1}
    n_hits = Parent._get_param_names.cache_info().hits
    assert Parent().get_params() == {"alpha": 1}
    assert Parent._get_param_names.cache_info().hits > n_hits
    assert Child().get_params() == {"beta": 2}


def test_validate_params_applies_inherited_constraints():
    estimators = [("bayes", GaussianNB())]
    _sklearn_api.validate_inherited_params(VotingClassifier(estimators))
    with pytest.raises(ValueError, match="'voting' parameter"):
        _sklearn_api.validate_inherited_params(VotingClassifier(estimators, voting="invalid"))


@pytest.mark.parametrize(
    ("estimators", "message"),
    [
        ([("ridge", Ridge()), ("ridge", Ridge())], "not unique"),
        ([("ridge", "drop")], "All estimators are dropped"),
        ([("bayes", GaussianNB())], "should be a regressor"),
    ],
)
def test_validate_estimators_rejects_invalid_lists(estimators, message):
    with pytest.raises(ValueError, match=message):
        _sklearn_api.validate_named_estimators(VotingRegressor(estimators))


def test_n_feature_outs_determines_output_feature_names():
    X, y = np.random.default_rng(0).normal(size=(60, 2)), np.arange(60) % 3
    stack = StackingClassifier([("bayes", GaussianNB()), ("linear", LogisticRegression())])
    assert len(stack.fit(X, y).get_feature_names_out()) == stack.transform(X).shape[1] == 6
    _sklearn_api.set_stacking_output_widths(stack, [1, 2])
    suffixes = [name.partition("_")[2] for name in stack.get_feature_names_out()]
    assert suffixes == ["bayes", "linear0", "linear1"]


def test_sk_visual_block_shows_the_last_layer():
    stack = StackingRegressor([("first", Ridge())], [[Ridge()], Lasso()])
    _, final_block = stack._sk_visual_block_().estimators
    assert final_block.estimators == [stack.final_estimator[-1]]
    assert "Lasso" in stack._repr_html_()


def test_no_other_module_imports_private_sklearn_names():
    private_imports = [
        f"{path.name}: {node.module}.{alias.name}"
        for path in Path(boostcore.__file__).parent.rglob("*.py")
        if path.name != "_sklearn_api.py"
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("sklearn")
        for alias in node.names
        if "._" in f"{node.module}.{alias.name}"
    ]
    assert private_imports == []


@pytest.mark.parametrize(
    "estimator_class", [VotingClassifier, VotingRegressor, StackingClassifier, StackingRegressor]
)
def test_no_other_class_overrides_private_sklearn_methods(estimator_class):
    def get_private_methods(package):
        return {
            name
            for base in estimator_class.__mro__
            if base.__module__.startswith(package) and base.__module__ != _sklearn_api.__name__
            for name, value in vars(base).items()
            if name.startswith("_") and not name.startswith("__") and inspect.isfunction(value)
        }

    assert get_private_methods("boostcore") & get_private_methods("sklearn") == set()
