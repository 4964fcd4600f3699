"""The `__getstate__` and `__setstate__` methods of Model and Dataset, and the state of a Schema."""

import copy
import pickle

import numpy as np
import pytest
import skops.io
from datasets import LABEL_ARRAYS, assert_same_data, make_sparse_features
from fitted_models import make_frame_data
from scipy import sparse

from boostcore import Dataset, DecisionTreeClassifier
from boostcore._data.feature_schema.feature_info import FeatureInfo
from boostcore._data.feature_schema.schema import Schema


def round_trip_pickle(value):
    return pickle.loads(pickle.dumps(value))


def round_trip_skops(value):
    """Serialize and load `value`, trusting only its own class beyond the defaults of skops."""
    return skops.io.loads(skops.io.dumps(value), trusted=[type(value)])


ROUND_TRIPS = [copy.copy, round_trip_pickle, round_trip_skops]


@pytest.mark.parametrize("round_trip", ROUND_TRIPS)
@pytest.mark.parametrize("labels", LABEL_ARRAYS, ids=ascii)
def test_model_state_retains_label_types(labels, round_trip):
    model = DecisionTreeClassifier().fit([[0], [1]], labels).model_
    predicted = round_trip(model).predict([[0], [1]])
    assert list(map(repr, predicted)) == list(map(repr, labels))


def make_dataset(case):
    if case == "sparse":
        X, y = make_sparse_features(300, 12)
        return Dataset(sparse.csr_array(X), y, np.arange(300) % 4)
    X, y = make_frame_data(300)
    if case == "view":
        return Dataset(X, y, max_bins=20)[::-2]
    return Dataset(X.set_axis([("x", name) for name in X.columns], axis=1), y)


@pytest.mark.parametrize("round_trip", ROUND_TRIPS)
@pytest.mark.parametrize("case", ["sparse", "view", "tuple names"])
def test_dataset_state_retains_data(case, round_trip):
    dataset = make_dataset(case)
    assert_same_data(round_trip(dataset), dataset)


def test_schema_state_retains_every_field():
    feature = FeatureInfo(
        name=("price", 1),
        categories=(3, 5),
        is_categorical=True,
        time_kind="dates",
        origin=2**60,
        numeric_categories=(3, 5, 7),
        is_category_code=True,
        missing_value=-999.0,
    )
    schema = Schema((FeatureInfo("x"), feature), True, implicit_is_missing=True, target_name="y")
    assert Schema.from_state(schema.to_state()) == schema
