"""The row order and the sample size of the bootstrap samples in bagging and AdaBoost."""

from typing import Any

import numpy as np

from boostcore._data.hashing import mix_hash
from boostcore._data.inputs.weights import SampleWeights
from boostcore._thresholds.model import BOOTSTRAP_MAX_FREQUENCY_TABLE_ROWS
from boostcore._training.training_data import TrainingData


def sort_rows_by_hash(train: TrainingData[Any], *, is_classification: bool) -> TrainingData[Any]:
    """Sort the rows by class, if any, and then by a hash of their bins and targets.

    A bootstrap sample then does not depend on the order of the input. Duplicate rows become
    adjacent, so k duplicates are sampled exactly like one row of weight k.
    """
    n_rows = len(train.targets)
    # From the high bits to the low bits, a sort key is: class index, hash, row index.
    sort_keys = train.X.hash_rows()
    for target_column in train.targets.reshape(n_rows, -1).T:
        # Adding 0.0 converts -0.0 to 0.0, so that equal targets have equal bits.
        sort_keys = mix_hash(sort_keys ^ (target_column + 0.0).astype(np.float64).view(np.uint64))
    if is_classification:
        n_class_bits = np.uint64(max(int(train.targets.max()).bit_length(), 1))
        class_shift = np.uint64(64) - n_class_bits
        sort_keys = (sort_keys >> n_class_bits) | (train.targets.astype(np.uint64) << class_shift)
    # With the row index inside the key, `sort` replaces the much slower `argsort`.
    index_mask = np.uint64(2 ** n_rows.bit_length() - 1)
    sort_keys = np.sort((sort_keys & ~index_mask) | np.arange(n_rows, dtype=np.uint64))
    return train.take_rows((sort_keys & index_mask).astype(np.intp))


def get_default_sample_size(weights: SampleWeights) -> int:
    """Return the number of draws: the row count or, for a small frequency table, the total count.

    On other data, `sum(weights)` draws would put almost every row into every sample.
    """
    are_counts = weights.are_integers and (weights.values is None or weights.values.min() == 1)
    is_frequency_table = are_counts and weights.n_rows <= BOOTSTRAP_MAX_FREQUENCY_TABLE_ROWS
    return int(weights.total if is_frequency_table else weights.n_rows)
