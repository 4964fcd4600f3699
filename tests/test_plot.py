"""Plot functions, checked through the artists on their axes."""

import io

import numpy as np
import pandas as pd
import pytest
from datasets import discretize_target, make_regression
from matplotlib import pyplot
from matplotlib.figure import Figure
from sklearn.datasets import make_moons
from sklearn.naive_bayes import GaussianNB

import boostcore
from boostcore import (
    AdaBoostClassifier,
    GradientBoostingClassifier,
    GradientBoostingRegressor,
    plot,
)

X, Y = make_moons(300, noise=0.25, random_state=0)
ADABOOST = AdaBoostClassifier(n_estimators=40).fit(X[:200], Y[:200])


@pytest.fixture
def ax():
    figure = Figure()
    yield figure.add_subplot()
    figure.savefig(io.BytesIO(), dpi=30)


def get_texts(items):
    return [item.get_text() for item in items]


def test_learning_curves_show_history(ax):
    model = GradientBoostingClassifier(n_estimators=500, validation_every=2, scoring="auc")
    model.fit(X[:200], Y[:200], X_val={"_$a$": X[200:]}, y_val={"_$a$": Y[200:]})
    assert plot.learning_curves(model, ax=ax) is ax
    training, validation, best = ax.lines
    np.testing.assert_array_equal(training.get_ydata(), model.history_["train_loss"])
    np.testing.assert_array_equal(validation.get_ydata(), model.history_["_$a$_loss"][1::2])
    assert best.get_xdata()[0] == model.n_estimators_
    assert get_texts(ax.get_legend().texts) == [
        "train",
        r"_\$a\$",
        f"best round: {model.n_estimators_}",
    ]
    with pytest.raises(ValueError, match="history has no 'rmse'"):
        plot.learning_curves(model, "rmse")


@pytest.mark.parametrize("model", [ADABOOST, ADABOOST.model_])
def test_adaboost_errors_show_staged_errors(ax, model):
    training, test, weighted, bound = (
        line.get_ydata() for line in plot.adaboost_errors(model, X[200:], Y[200:], ax=ax).lines
    )
    np.testing.assert_allclose(test, 1 - np.array([*ADABOOST.staged_score(X[200:], Y[200:])]))
    np.testing.assert_array_equal(weighted, ADABOOST.estimator_errors_)
    assert (training <= bound).all()


def test_margins_show_distribution_per_round(ax):
    early, late, _ = plot.margins(ADABOOST, X, Y, [40, 5], ax=ax).lines
    truncated = AdaBoostClassifier(n_estimators=5).fit(X[:200], Y[:200])
    for line, model in ((early, truncated), (late, ADABOOST)):
        np.testing.assert_allclose(
            np.unique(line.get_xdata()[1:-1]), np.unique(model.margins(X, Y))
        )


def test_importances_and_shap_summary_show_model_values(ax):
    features, y = make_regression(400)
    features = pd.DataFrame(features, columns=["a", "b", "c"]).assign(d=["u", "v"] * 200)
    model = GradientBoostingRegressor(n_estimators=20).fit(features, y)
    bars = plot.importances(model, top=2, ax=Figure().add_subplot())
    assert get_texts(bars.get_yticklabels()) == ["a", "b"]
    assert [bar.get_width() for bar in bars.patches] == model.feature_importances_[:2].tolist()
    points = plot.shap_summary(model, features.iloc[:, ::-1], ax=ax).collections[0]
    np.testing.assert_array_equal(
        points.get_offsets()[:, 0], model.model_.shap_values(features)[:, 0]
    )
    red, _, blue, _ = points.get_facecolors().T
    assert ((red > blue) == (features["a"] > features["a"].median())).mean() > 0.95


def test_tree_plot_labels_every_node(ax):
    features = pd.DataFrame({"n": [1, 2, 3, 4.0, 9, 9], "kind": [*"aaaabc"]})
    model = boostcore.DecisionTreeClassifier().fit(features, [*"xxxxyz"])
    boxes = sorted(plot.tree(model, ax=ax).texts, key=lambda box: box.get_position()[::-1])
    assert get_texts(boxes)[:2] == ["n\n\N{LESS-THAN OR EQUAL TO} 6.5 *", "x: 1\ncover 4"]
    assert len(boxes) == 5


def test_decision_surface_shows_predictions_and_weights_of_round(ax):
    plot.decision_surface(ADABOOST, X[:200], Y[:200], 5, ax=ax)
    truncated = AdaBoostClassifier(n_estimators=5).fit(X[:200], Y[:200])
    np.testing.assert_allclose(ax.collections[0].get_sizes(), 14 * 200 * truncated.sample_weight_)
    (image,) = ax.images
    left, right, bottom, top = image.get_extent()
    grid = np.meshgrid(np.linspace(left, right, 250), np.linspace(bottom, top, 250))
    expected = truncated.predict(np.reshape(grid, (2, -1)).T)
    np.testing.assert_array_equal(image.get_array()[:, :, 0].ravel() > 0.5, expected)


@pytest.mark.parametrize(
    "model",
    [
        AdaBoostClassifier(GaussianNB(), n_estimators=3),
        boostcore.RandomForestClassifier(3),
        boostcore.AdaBoostRegressor(n_estimators=3),
    ],
    ids=["external", "forest", "median"],
)
def test_decision_surface_creates_axes_for_other_models(model):
    features = pd.DataFrame(X, columns=["$u", "v"])
    ax = plot.decision_surface(model.fit(features, Y), features, Y, 2)
    assert (ax.get_xlabel(), ax.get_title()) == (r"\$u", "After 2 rounds")
    pyplot.close(ax.figure)


@pytest.mark.parametrize("container", [np.asarray, boostcore.Dataset])
def test_multiclass_report_has_expected_subplots(container):
    features, y = make_regression(300)
    features, y = container(features), discretize_target(y, 3)
    model = AdaBoostClassifier(n_estimators=9).fit(features, y)
    figure = plot.report(model, features, y)
    assert f"accuracy {model.score(features, y):.4g}" in figure.get_suptitle()
    assert [ax.get_title()[:7] for ax in figure.axes] == [
        "AdaBoos",
        "Margins",
        "Confusi",
        "Importa",
        "SHAP va",
        "Tree 0 ",
    ]
    assert figure.axes[2].images[0].get_array().trace() == (model.predict(features) == y).sum()


def test_ranker_report_omits_regression_metrics():
    model = boostcore.GradientBoostingRanker(n_estimators=2).fit(X, Y, qid=np.arange(300) // 9)
    assert "rmse" not in plot.report(model, X, Y).get_suptitle()


@pytest.mark.parametrize(
    ("make_plot", "message"),
    [
        (lambda: plot.adaboost_errors(ADABOOST, X, Y.astype(str)), "not a training class"),
        (lambda: plot.tree(GaussianNB()), "Expected a Model"),
        (lambda: plot.tree(AdaBoostClassifier()), "not fitted"),
        (lambda: plot.tree(ADABOOST, 40), "tree must be from 0 to 39"),
        (lambda: plot.margins(ADABOOST, X, Y, [0]), "rounds must be from 1 to 40"),
        (
            lambda: plot.margins(GradientBoostingClassifier(n_estimators=1).fit(X, Y), X, Y),
            "AdaBoost",
        ),
        (lambda: plot.decision_surface(ADABOOST, np.c_[X, X], Y), "two columns of numbers"),
    ],
)
def test_invalid_plot_arguments_raise(make_plot, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make_plot()


def test_report_metrics_use_offset():
    rng = np.random.default_rng(0)
    X, offset = rng.random((200, 2)), rng.normal(size=200) * 100
    y = X[:, 0] + offset
    model = GradientBoostingRegressor(preset="plain", n_estimators=3).fit(X, y, offset=offset)
    assert "rmse 0." in plot.report(model, X, y, offset=offset).get_suptitle()
    with pytest.raises(ValueError, match="fitted with an offset"):
        plot.report(model, X, y)


def test_adaboost_plots_handle_missing_X_or_y():
    X, y = np.arange(20.0)[:, None], np.arange(20) % 3 > 0
    model = boostcore.AdaBoostClassifier(n_estimators=3).fit(X, y)
    with pytest.raises(ValueError, match="requires y"):
        plot.adaboost_errors(model, X)
    assert len(plot.report(model, y=y).axes) == len(plot.report(model).axes)
