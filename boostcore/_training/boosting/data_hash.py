"""Hashes by which a continued fit recognizes the data of the previous fit.

They are stored in checkpoint files, so their values are part of the file format. They depend on the
order of the rows, but not on their distribution over workers.
"""

import zlib

import numpy as np

from boostcore._data.hashing import mix_hash
from boostcore._training.boosting.resume_state import DataHash
from boostcore._training.training_data import BinnedData


def hash_data_rows(data: BinnedData) -> int:
    """Return a 64-bit hash of the rows' bins, targets, weights, groups and offsets."""
    row_hashes = mix_hash(data.X.hash_rows() + data.global_row_indices)
    for array in (data.targets, data.weights, data.metadata.split_groups, data.metadata.offset):
        if array is not None:
            for column in np.atleast_2d(array.T):
                row_hashes = mix_hash(row_hashes ^ column.astype(np.float64).view(np.uint64))
    return int(data.context.allreduce([row_hashes.sum()], np.add)[0])


def hash_training_data(data: BinnedData) -> DataHash:
    """Return the hashes of the rows and of the bin edges.

    Rescaling a column leaves its bins unchanged, so only the second hash detects it.
    """
    edges = np.concatenate([np.empty(0), *(array for array in data.X.edges if array is not None)])
    # Adding 0.0 converts -0.0 to 0.0.
    return hash_data_rows(data), zlib.crc32((edges + 0.0).astype("<f8").tobytes())
