"""GradientBoostingRanker: LambdaMART derivatives, NDCG and query handling."""

import numpy as np
import pytest
from datasets import assert_same_model, discretize_target, make_regression
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import ndcg_score

from boostcore import GradientBoostingRanker, GradientBoostingRegressor, cross_validate
from boostcore._loss.queries import QuerySet
from boostcore._runtime.thread_pool import ThreadPool


def compute_reference_lambdas(scores, relevance):
    """Return the LambdaMART gradients and hessians of one query, truncated at rank 32."""
    order = np.argsort(-scores, kind="stable")
    gains, discounts = 2.0**relevance - 1, 1 / np.log2(np.arange(len(scores)) + 2)
    ideal_dcg = np.sort(gains)[::-1][:32] @ discounts[:32]
    gradient, hessian, total = np.zeros(len(scores)), np.zeros(len(scores)), 0
    for i in range(min(len(scores), 32) if ideal_dcg else 0):
        for j in range(i + 1, len(scores)):
            better, worse = sorted(order[[i, j]], key=lambda row: -gains[row])
            score_difference = scores[better] - scores[worse]
            ndcg_change = (gains[better] - gains[worse]) * (discounts[i] - discounts[j]) / ideal_dcg
            swap_probability = 1 / (1 + np.exp(score_difference))
            pair_gradient = (
                swap_probability
                * ndcg_change
                / (0.01 + abs(score_difference) if np.ptp(scores) else 1)
            )
            gradient[[better, worse]] += -pair_gradient, pair_gradient
            hessian[[better, worse]] += pair_gradient * (1 - swap_probability)
            total += 2 * pair_gradient
    normalization = np.log2(1 + total) / total if total else 1
    return gradient * normalization, hessian * normalization


@given(
    sizes=st.lists(st.sampled_from([1, 2, 7, 8, 9, 45]), min_size=1, max_size=3) | st.just([620]),
    score_range=st.sampled_from([0, 1, 20]),
    seed=st.integers(0, 2**32),
)
def test_lambdarank_derivatives_match_reference(sizes, score_range, seed):
    rng, qid = np.random.default_rng(seed), np.repeat(np.arange(len(sizes)), sizes)
    relevance = rng.integers(0, 4, len(qid)) * 1.0
    scores = rng.integers(-score_range, score_range + 1, len(qid)) / 4
    actual = np.empty((2, len(qid)), "f4")
    QuerySet(relevance, qid, None, 10, ThreadPool()).compute_ndcg(scores, *actual)
    for in_query in (qid == query for query in range(len(sizes))):
        np.testing.assert_allclose(
            actual[:, in_query],
            compute_reference_lambdas(scores[in_query], relevance[in_query]),
            1e-3,
            1e-6,
        )


def make_ranking_data(n_rows, seed=0):
    """Return X, relevance and qid. A per-query offset shifts the relevance but not the order."""
    X, y = make_regression(n_rows, seed, noise_scale=0.5)
    qid = np.arange(n_rows) // 20
    query_offset = np.random.default_rng(seed).normal(size=n_rows // 20)[qid] * 2
    return np.column_stack([X, query_offset]), discretize_target(y + query_offset, 5), qid


@pytest.mark.parametrize("k", [1, 5, 100])
def test_score_matches_sklearn_ndcg(k):
    X, y, qid = make_ranking_data(2000)
    y[::20] += 1
    model = GradientBoostingRanker(n_estimators=60, ndcg_at=k, scoring="ndcg", early_stopping=False)
    model.fit(X, y, qid=qid, X_val=X, y_val=y, qid_val=qid)
    expected = ndcg_score(2.0 ** y.reshape(-1, 20) - 1, model.predict(X).reshape(-1, 20), k=k)
    assert model.score(X, y, qid=qid) == pytest.approx(expected, 1e-3)
    assert model.history_["validation_ndcg"][-1] == pytest.approx(expected, 1e-3)
    assert model.history_["train_loss"][-1] == model.history_["validation_loss"][-1]


def test_ranker_is_as_accurate_as_regressor_on_new_queries():
    (X, y, qid), (X_test, y_test, qid_test) = make_ranking_data(4000), make_ranking_data(4000, 1)
    ranker = GradientBoostingRanker().fit(X, y, qid=qid)
    random_scores = np.random.default_rng(0).random(4000)
    random_ndcg, regressor_ndcg = (
        ndcg_score(2.0 ** y_test.reshape(-1, 20) - 1, scores.reshape(-1, 20), k=10)
        for scores in (random_scores, GradientBoostingRegressor().fit(X, y).predict(X_test))
    )
    ranker_ndcg = ranker.score(X_test, y_test, qid=qid_test)
    assert ranker_ndcg > max(random_ndcg + 0.2, regressor_ndcg - 0.005)


def test_ranker_is_independent_of_row_order_query_ids_and_thread_count():
    X, y, qid = make_ranking_data(20_000)
    order, names = np.argsort(-y, kind="stable"), np.array([f"query {i:04}" for i in qid], object)
    options = {"n_estimators": 5, "subsample": 0.8, "early_stopping": True}
    first = GradientBoostingRanker(n_jobs=1, **options).fit(X, y, qid=qid)
    second = GradientBoostingRanker(n_jobs=3, **options).fit(X[order], y[order], qid=names[order])
    assert_same_model(first, second)
    np.testing.assert_equal(first.history_, second.history_)


def test_validation_splits_do_not_divide_queries():
    X, y, qid = make_ranking_data(2000)
    X, query_sizes = np.column_stack([X, qid]), []

    def record_query_sizes(estimator, X, y):
        query_sizes.append(np.unique(X[:, -1], return_counts=True)[1])
        return 0

    ranker = GradientBoostingRanker(
        preset="plain", n_estimators=1, early_stopping=True, scoring=record_query_sizes
    )
    ranker.fit(X, y, qid=qid)
    cross_validate(ranker, X, y, 2, qid=qid)
    assert [counts.tolist() for counts in query_sizes] == [[20] * 10, [20] * 50, [20] * 50]


def test_uninformative_queries_give_zero_scores():
    X = np.random.default_rng(0).random((100, 2))
    for y, qid in [(np.zeros(100), np.arange(100) // 10), (np.arange(100) % 3, np.arange(100))]:
        model = GradientBoostingRanker(n_estimators=3).fit(X, y, qid=qid)
        assert not model.predict(X).any()
        assert model.score(X, y, qid=qid) == 1


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        ([0, 1], {}, "requires qid"),
        ([0, -1], {"qid": [1, 1]}, "relevance from 0 to 31"),
        ([0, 1], {"qid": [1, np.nan]}, "qid contains missing"),
        ([0, 1], {"qid": [2]}, r"qid has shape \(1,\)"),
        ([0, 1], {"qid": [1, 1], "X_val": [[0]], "y_val": [0]}, "both qid and qid_val"),
    ],
)
def test_invalid_ranking_input_raises(y, options, message):
    with pytest.raises(ValueError, match=message):
        GradientBoostingRanker().fit([[0], [1]], y, **options)


def test_groups_that_divide_query_raise():
    X, y = make_regression(100)
    with pytest.raises(ValueError, match="split a query"):
        GradientBoostingRanker().fit(
            X, discretize_target(y, 3), qid=np.arange(100) // 10, groups=np.arange(100) // 5
        )
