"""Vectorized 64-bit hash functions, for row hashes and reproducible random row orders.

Checkpoints store these hashes and validation splits depend on them, so their values must not
change.
"""

import numpy as np
from numpy.typing import NDArray

type HashArray = NDArray[np.uint64]

# The multipliers of the SplitMix64 finalizer.
_MIX_MULTIPLIERS = (0xBF58476D1CE4E5B9, 0x94D049BB133111EB)


def mix_hash(keys: HashArray) -> HashArray:
    """Apply two xorshift-multiply rounds to each element of `keys`, in place, and return `keys`."""
    for multiplier in _MIX_MULTIPLIERS:
        keys ^= keys >> np.uint64(31)
        keys *= np.uint64(multiplier)
    return keys


def hash_with_seed(values: NDArray[np.integer], seed: int) -> HashArray:
    """Return a pseudorandom key for each of `values` that depends only on the value and `seed`."""
    return mix_hash(values.astype(np.uint64) + mix_hash(np.array([seed], np.uint64) + 1))
