"""Convert the `random_state` parameter to the seed from which a fit derives all its randomness."""

from numbers import Integral

import numpy as np
from sklearn.utils import check_random_state

type RandomStateLike = int | np.random.RandomState | None


def resolve_seed(random_state: RandomStateLike) -> int:
    """Return a 64-bit seed. This advances a `RandomState`, or NumPy's global one for None."""
    if isinstance(random_state, Integral):
        return int(random_state) % 2**64
    return int(check_random_state(random_state).randint(2**31 - 1))
