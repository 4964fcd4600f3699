"""Stub base estimators that detect how an ensemble calls them."""

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin


class FailingClassifier(ClassifierMixin, BaseEstimator):
    """Fail on any call, to show that input validation precedes training."""

    def fit(self, X, y, sample_weight=None):
        raise AssertionError("fit() must not be called")

    def predict(self, X):
        raise AssertionError("predict() must not be called")

    predict_proba = predict


class LeakDetector(RegressorMixin, BaseEstimator):
    """Predict 1 for a row whose value in `key_column` occurred in training, and 0 otherwise."""

    def __init__(self, key_column=-1):
        self.key_column = key_column

    def fit(self, X, y, sample_weight=None):
        self.X_, self.y_, self.weights_ = np.asarray(X), y, sample_weight
        return self

    def predict(self, X):
        return np.isin(np.asarray(X)[:, self.key_column], self.X_[:, self.key_column]) * 1.0
