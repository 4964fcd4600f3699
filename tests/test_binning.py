"""Bin edge selection and the mapping of values to bins."""

import pickle
import zipfile
import zlib
from pathlib import Path

import numpy as np
import pytest
from fixtures import quantile_bin_cases
from fixtures.stored_cases import InterruptAtRound
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import sparse
from scipy.special import ndtri

from boostcore import Checkpoint, Dataset, GradientBoostingRegressor, RandomForestClassifier, load
from boostcore._data.binning.bin_edges import add_batch, compute_edges
from boostcore._data.binning.kernels.column_reader import ColumnReader
from boostcore._data.binning.value_histogram import ValueHistogram
from boostcore._data.config import BinningConfig, ExecutionConfig
from boostcore._data.sources.adapt_source import adapt_source
from boostcore._data.sources.partitioned_table import PartitionedTable
from boostcore._distributed.distributed_context import LOCAL_CONTEXT

# Increasing functions that map a uniform value in (0, 1) to a column's value.
QUANTILE_FUNCTIONS = {
    "uniform": lambda u: u,
    "offset": lambda u: 1e9 + u,
    "normal": ndtri,
    "lognormal": lambda u: np.exp(2 * ndtri(u)),
    "cauchy": lambda u: np.tan(np.pi * (u - 0.5)),
    "zero_inflated": lambda u: ndtri(u) * (abs(u - 0.5) > 0.48),
    "rounded": lambda u: np.round(10 * np.tan(np.pi * (u - 0.5))),
}


def bin_column(values, weights=None, **options):
    result = Dataset(values[:, None], sample_weight=weights, **options)._to_binned_matrix()
    return result.edges[0], result.bins[0]


def compute_reference_bins(values, edges):
    return np.where(np.isnan(values), 0, np.searchsorted(edges, values) + 1)


@st.composite
def generate_multiscale_column(draw):
    """Generate arbitrary floats, mixed with clusters whose widths differ by orders of magnitude."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    clusters = [draw(arrays(np.float64, st.integers(1, 60), elements=st.floats()))]
    for center in draw(st.lists(st.sampled_from([0, -3, 1.7e9, 4e15, 1e-200]), max_size=3)):
        width = draw(st.sampled_from([0, 1e-7, 1, 1e6]))
        clusters.append(center + width * rng.standard_cauchy(draw(st.integers(1, 3000))))
    return rng.permutation(np.concatenate(clusters))


@given(generate_multiscale_column(), st.sampled_from([2, 3, 16, 255, 256, 5000]))
def test_binning_invariants_hold_for_any_column(values, max_bins):
    edges, bins = bin_column(values, max_bins=max_bins)
    distinct = np.unique(values[~np.isnan(values)])
    assert len(edges) < max_bins
    assert (edges[1:] > edges[:-1]).all()
    assert bins.itemsize == (1 if len(edges) < 255 else 2)
    np.testing.assert_array_equal(bins, compute_reference_bins(values, edges))
    if len(distinct):
        assert set(bins) - {0} == set(range(1, len(edges) + 2))
    if 0 < len(distinct) <= max_bins:
        assert len(edges) == len(distinct) - 1


@given(generate_multiscale_column(), st.integers(1, 5))
def test_value_histogram_is_exact_for_any_batch_order(values, n_batches):
    histogram, needs_pass = ValueHistogram(50), True
    while needs_pass:
        for batch in reversed(np.array_split(values, n_batches)):
            add_batch([histogram], ColumnReader([(batch, None)], len(batch)), None)
        needs_pass = histogram.refine_buckets()
    bucket_minima, bucket_maxima, weights = histogram.get_bucket_table()
    sorted_values = np.sort(values)
    counts = np.searchsorted(sorted_values, bucket_maxima, "right") - np.searchsorted(
        sorted_values, bucket_minima
    )
    np.testing.assert_array_equal(weights, counts)
    assert weights.sum() == np.count_nonzero(~np.isnan(values))
    np.testing.assert_array_equal(compute_edges(histogram), bin_column(values, max_bins=50)[0])


@pytest.mark.parametrize("order", ["random", "ascending", "descending", "ascending_magnitude"])
def test_value_histogram_is_exact_for_long_column(order):
    """Later values of a long column take a fast path, which must still update the bucket bounds."""
    values = np.random.default_rng(0).standard_cauchy(120_000)
    sort_keys = {
        "random": 0 * values,
        "ascending": values,
        "descending": -values,
        "ascending_magnitude": abs(values),
    }
    values = values[np.argsort(sort_keys[order], kind="stable")]
    histogram, needs_pass = ValueHistogram(50), True
    while needs_pass:
        add_batch([histogram], ColumnReader([(values, None)], len(values)), None)
        needs_pass = histogram.refine_buckets()
    bucket_minima, bucket_maxima, weights = histogram.get_bucket_table()
    ends = weights.cumsum().astype(int)
    np.testing.assert_array_equal(bucket_minima, np.sort(values)[np.r_[0, ends[:-1]]])
    np.testing.assert_array_equal(bucket_maxima, np.sort(values)[ends - 1])
    assert ends[-1] == len(values)


def test_columns_are_binned_independently():
    X = np.random.default_rng(0).lognormal(0, np.linspace(0.01, 9, 300), (700, 300)).round(2)
    result = Dataset(X, n_jobs=3)._to_binned_matrix()
    for column, edges, bins in zip(X.T, result.edges, result.bins, strict=True):
        np.testing.assert_array_equal(edges, bin_column(column)[0])
        np.testing.assert_array_equal(bins, compute_reference_bins(column, edges))


@given(generate_multiscale_column())
def test_integer_weights_match_repeated_values(values):
    repeat_counts = np.random.default_rng(0).integers(0, 4, len(values))
    repeat_counts[0] = 1
    np.testing.assert_array_equal(
        bin_column(values, repeat_counts)[0], bin_column(values.repeat(repeat_counts))[0]
    )


@pytest.mark.parametrize("offset", [0, 1e9])
@pytest.mark.parametrize("distribution", ["normal", "lognormal", "random"])
def test_bins_have_similar_row_counts(distribution, offset):
    sizes = np.bincount(
        bin_column(getattr(np.random.default_rng(0), distribution)(size=100_000) + offset)[1]
    )
    assert len(sizes) > 250
    assert sizes.max() < 2 * 100_000 / 255
    # The tails take up to 62 of the 255 bins.
    assert np.quantile(sizes, 0.9) < 1.25 * 100_000 / (255 - 62)


def compute_max_threshold_error(bin_weights):
    """Return the largest relative distance from a threshold in a tail to its nearest edge.

    Distances are in weight, and the thresholds cut off 0.01% to 1% of it at either end.
    """
    thresholds = np.geomspace(1e-4, 1e-2, 500)[:, None] * bin_weights.sum()
    return max(
        abs(weights.cumsum() / thresholds - 1).min(axis=1).max()
        for weights in (bin_weights, bin_weights[::-1])
    )


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("n_rows", [80_000, 500_000])
@pytest.mark.parametrize("distribution", QUANTILE_FUNCTIONS)
def test_every_threshold_in_a_tail_is_near_an_edge(distribution, n_rows, is_weighted):
    rng = np.random.default_rng(0)
    values = QUANTILE_FUNCTIONS[distribution](rng.random(n_rows))
    weights = rng.uniform(0.5, 1.5, n_rows) if is_weighted else None
    edges, bins = bin_column(values, weights)
    assert len(edges) < 255
    assert compute_max_threshold_error(np.bincount(bins, weights)) < 0.16


@pytest.mark.parametrize("is_weighted", [False, True])
def test_tail_edges_are_equal_for_dense_sparse_and_streamed_input(is_weighted):
    rng = np.random.default_rng(0)
    X = np.column_stack([function(rng.random(60_000)) for function in QUANTILE_FUNCTIONS.values()])
    weights = rng.integers(0, 4, len(X)) if is_weighted else np.ones(len(X), int)
    batch_rows = np.array_split(np.argsort(X[:, 0]), 7)
    expected = Dataset(X.repeat(weights, axis=0), n_jobs=1)._to_binned_matrix().edges
    for dataset in (
        Dataset(X, sample_weight=weights, n_jobs=3),
        Dataset(sparse.csr_array(X), sample_weight=weights),
        Dataset.from_batches(lambda: ((X[rows], None, weights[rows]) for rows in batch_rows)),
    ):
        for edges, expected_edges in zip(dataset._to_binned_matrix().edges, expected, strict=True):
            np.testing.assert_array_equal(edges, expected_edges)


@pytest.mark.parametrize("class_fraction", [0.003, 0.0014, 0.001, 0.0007, 0.0002])
@pytest.mark.parametrize("is_upper", [False, True])
def test_forest_finds_rare_class_in_a_tail(class_fraction, is_upper):
    rng, n_rows = np.random.default_rng(0), 100_000
    X = np.column_stack([rng.permutation(n_rows) / n_rows, rng.random(n_rows)])
    X_test = rng.random((2000, 2)) * [2 * class_fraction, 1]
    y, y_test = X[:, 0] < class_fraction, X_test[:, 0] < class_fraction
    if is_upper:
        X, X_test = 1 - X, 1 - X_test
    predicted = RandomForestClassifier(10).fit(X, y).predict(X_test)
    assert predicted[y_test].mean() > 0.8
    assert y_test[predicted].mean() > 0.8


@pytest.mark.parametrize(
    ("max_bins", "min_fraction"), [(2, 1), (8, 1), (32, 1), (63, 0.85), (127, 0.75), (1000, 0.7)]
)
def test_tails_leave_most_bins_to_the_middle(max_bins, min_fraction):
    sizes = np.bincount(bin_column(np.random.default_rng(0).random(200_000), max_bins=max_bins)[1])
    assert np.count_nonzero(sizes > 0.8 * 200_000 / max_bins) >= min_fraction * max_bins


@pytest.mark.parametrize("is_partitioned", [False, True])
@pytest.mark.parametrize(
    ("max_bins", "is_weighted", "expected_crc"),
    [
        (63, False, 2024069636),
        (63, True, 1856369690),
        (255, False, 1007827670),
        (255, True, 2602249712),
        (1000, False, 2272807941),
        (1000, True, 2548998722),
    ],
)
def test_edges_without_tail_bins_match_earlier_release(
    max_bins, is_weighted, expected_crc, is_partitioned
):
    rng = np.random.default_rng(0)
    u = rng.random(40_000)
    X = np.column_stack([u, 1 / u, u * (u > 0.9), np.floor(30 / u), 1e9 + u])
    weights = rng.integers(0, 4, len(u)).astype(float) if is_weighted else None
    source = adapt_source(
        PartitionedTable(np.split(X, 4), LOCAL_CONTEXT, None) if is_partitioned else X
    )
    binning = BinningConfig(max_bins=max_bins, has_tail_bins=False)
    edges = source.fit_bins(weights, binning, ExecutionConfig()).edges
    assert zlib.crc32(np.concatenate(edges).astype("<f8").tobytes()) == expected_crc


@pytest.fixture
def release_directory(tmp_path):
    """A directory with the files that `quantile_bin_cases` wrote."""
    with zipfile.ZipFile(Path(__file__).parent / "fixtures" / "quantile-bins-1.zip") as archive:
        archive.extractall(tmp_path)
    return tmp_path


@pytest.mark.parametrize("is_interrupted_again", [False, True])
def test_checkpoint_without_tail_bins_resumes_to_same_model(
    release_directory, is_interrupted_again
):
    X, y = quantile_bin_cases.X, quantile_bin_cases.TARGET
    checkpoint = Checkpoint(release_directory / "checkpoint", every=1)
    if is_interrupted_again:
        estimator = checkpoint.resume(quantile_bin_cases.make_boosting_estimator())
        with pytest.raises(KeyboardInterrupt):
            estimator.set_callbacks(checkpoint, InterruptAtRound(2)).fit(X, y)
    estimator = checkpoint.resume(quantile_bin_cases.make_boosting_estimator())
    assert 0 < estimator.n_estimators_ < 12
    expected = load(release_directory / "model").predict(X)
    np.testing.assert_array_equal(estimator.fit(X, y).predict(X), expected)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_forest_without_tail_bins_recognizes_its_rows_in_a_warm_start(release_directory):
    forest = pickle.loads((release_directory / "forest").read_bytes())
    for n_estimators in (30, 40):
        forest.set_params(n_estimators=n_estimators, oob_score=True)
        assert forest.fit(quantile_bin_cases.X, quantile_bin_cases.TARGET).oob_score_ > 0.5
        forest = pickle.loads(pickle.dumps(forest))


def test_frequent_value_uses_exactly_one_bin():
    values = np.random.default_rng(0).normal(size=50_000)
    values[5000:] = 0.25
    edges, bins = bin_column(values)
    assert np.count_nonzero(bins == bins[-1]) == 45_000
    assert len(edges) > 245


@pytest.mark.parametrize("sentinel", [-999, 9999, -np.inf, np.inf])
def test_distant_rare_value_gets_separate_bin(sentinel):
    values = np.random.default_rng(0).random(200_000) * 2000
    values[:3] = sentinel
    bins = bin_column(values)[1]
    assert np.count_nonzero(bins == bins[0]) == 3


@pytest.mark.parametrize("dtype", [*"?bBhHiIqQefdgO", ">f8", ">i4"])
@pytest.mark.parametrize("order", ["C", "F"])
def test_binning_supports_every_dtype_and_memory_order(dtype, order):
    values = np.random.default_rng(0).integers(0 if dtype == "Q" else -100, 100, (3000, 6))
    X = np.asarray(values.astype(dtype), order=order)[::-2, ::2]
    X.flags.writeable = False
    result = Dataset(X)._to_binned_matrix()
    for column, edges, bins in zip(X.T.astype(float), result.edges, result.bins, strict=True):
        np.testing.assert_array_equal(bins, compute_reference_bins(column, edges))
        assert len(edges) == len(np.unique(column)) - 1


@pytest.mark.parametrize(
    "values", [2**53 - 30 + np.arange(30), 1 + np.arange(30) * 2.0**-52], ids=["int64", "float64"]
)
def test_adjacent_values_get_separate_bins(values):
    X, y = np.tile(values, 20)[:, None], np.tile(np.arange(30) % 2, 20)
    assert GradientBoostingRegressor().fit(X, y).score(X, y) > 0.99


def test_larger_max_bins_resolves_finer_steps():
    X = np.tile(np.arange(1000.0), 20)[:, None]
    y = X[:, 0] == 501
    assert GradientBoostingRegressor(max_bins=1000).fit(X, y).score(X, y) > 0.99
    assert GradientBoostingRegressor(max_bins=100).fit(X, y).score(X, y) < 0.5
