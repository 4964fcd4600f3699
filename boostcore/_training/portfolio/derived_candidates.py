"""The candidates for derived features that do not depend on the targets."""

from itertools import combinations

import numpy as np

from boostcore._data.derived.derived_feature import ARITHMETIC_SYMBOLS, DerivedFeature
from boostcore._thresholds import derived as thresholds
from boostcore._training.portfolio.derived_sample import SearchSample


def generate_arithmetic(sample: SearchSample) -> list[DerivedFeature]:
    """Return the difference, product and ratio of each pair of important numeric columns."""
    columns = sample.select_columns(sample.is_numeric, thresholds.ARITHMETIC_COLUMNS)
    return [
        DerivedFeature(operation, pair)
        for pair in combinations(columns, 2)
        for operation in ARITHMETIC_SYMBOLS
    ]


def generate_combinations(sample: SearchSample) -> list[DerivedFeature]:
    """Return the pairs and triples of important columns that have categories or few values."""

    def is_discrete(column: int) -> bool:
        n_bins = sample.data.X.n_bins[column]
        return not sample.is_numeric(column) or n_bins <= thresholds.MAX_KEY_COLUMN_BINS

    columns = sample.select_columns(is_discrete, thresholds.PAIR_COLUMNS)
    encoded = {
        column: np.unique(np.where(np.isnan(values), np.inf, values + 0.0), return_inverse=True)
        for column, values in zip(columns, sample.read_columns(columns), strict=True)
    }
    features = []
    triples = combinations(columns[: thresholds.TRIPLE_COLUMNS], 3)
    for group in (*combinations(columns, 2), *triples):
        distinct_values, codes = zip(*map(encoded.__getitem__, group), strict=True)
        shape = tuple(map(len, distinct_values))
        flat_keys, counts = np.unique(np.ravel_multi_index(codes, shape), return_counts=True)
        frequent = np.sort(np.argsort(-counts, kind="stable")[: thresholds.MAX_KEYS])
        frequent = frequent[counts[frequent] >= thresholds.MIN_KEY_ROWS]
        if len(frequent) > 1:
            key_codes = np.unravel_index(flat_keys[frequent], shape)
            keys = np.column_stack(list(map(np.take, distinct_values, key_codes, strict=True)))
            features.append(DerivedFeature("combination", group, keys))
    return features
