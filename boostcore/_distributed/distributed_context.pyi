from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from boostcore._distributed.communicator import Holders

_Item = TypeVar("_Item")

class Seam:
    is_local: bool
    holders: Holders
    n_rows: int
    def __init__(
        self, holders: Holders | None = None, pieces: ArrayLike = (), sizes: ArrayLike = ()
    ) -> None: ...
    def numbers_of(self, n_rows: int) -> NDArray[Any]: ...
    def kept(self, rows: NDArray[np.intp]) -> Seam: ...
    def reduce(self, values: ArrayLike, ufunc: np.ufunc) -> NDArray[Any]: ...
    def count(self, own: int | np.integer[Any]) -> int: ...
    def gather(self, item: _Item) -> list[_Item]: ...

LOCAL: Seam
