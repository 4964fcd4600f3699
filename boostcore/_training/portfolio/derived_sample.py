"""`SearchSample`: the training rows and the raw values from which derived features are found."""

from collections.abc import Callable, Iterable
from itertools import islice

import numpy as np

from boostcore._data.derived.feature_selection import FeatureSelection
from boostcore._data.hashing import hash_with_seed
from boostcore._data.inputs.column_view import ColumnView
from boostcore._training.training_data import BinnedData
from boostcore._typing import FloatArray


class SearchSample:
    """At most `n_rows` random rows of `train`, whose `input_row_indices` refer to `view`.

    Attributes
    ----------
    data : TrainingData
        The sampled rows.
    importances : ndarray of shape (n_columns,)
        0 for a column that must not enter a derived feature.
    """

    def __init__(
        self, train: BinnedData, view: ColumnView, importances: FloatArray, n_rows: int, seed: int
    ) -> None:
        if train.X.n_rows > n_rows:
            keys = hash_with_seed(np.arange(train.X.n_rows), seed)
            train = train.filter_rows(keys < np.partition(keys, n_rows)[n_rows])
        self.data, self.importances, self._view = train, importances, view
        self._columns: dict[int, FloatArray] = {}

    def select_columns(self, is_eligible: Callable[[int], bool], max_columns: int) -> list[int]:
        """Return the most important eligible columns, in descending order of importance."""
        ranking = np.argsort(-self.importances, kind="stable")[: np.count_nonzero(self.importances)]
        return list(islice(filter(is_eligible, ranking.tolist()), max_columns))

    def is_numeric(self, column: int) -> bool:
        """Return whether the column holds numbers, dates or ordered categories."""
        return not self.data.X.schema.features[column].is_categorical

    def read_columns(self, columns: Iterable[int]) -> list[FloatArray]:
        """Return the encoded values of the sampled rows in each of `columns`."""
        return list(map(self._read_column, columns))

    def _read_column(self, column: int) -> FloatArray:
        # One column at a time, so that only one has the length of the user's table.
        if column not in self._columns:
            (values,) = FeatureSelection(self.data.X.schema, (), [column]).read_values(self._view)
            self._columns[column] = values[self.data.input_row_indices]
        return self._columns[column]
