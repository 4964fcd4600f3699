"""A parser of Universal Binary JSON (ubjson.org), the default format of XGBoost's model files.

Each value starts with a one-byte type marker. In a container, "#" introduces the element count, and
"$" the type of all elements. Numbers are big-endian.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from boostcore._io.model_validation import require

_NUMBER_DTYPES: dict[bytes, np.dtype[Any]] = {
    b"i": np.dtype(">i1"),
    b"I": np.dtype(">i2"),
    b"l": np.dtype(">i4"),
    b"L": np.dtype(">i8"),
    b"U": np.dtype(">u1"),
    b"u": np.dtype(">u2"),
    b"m": np.dtype(">u4"),
    b"M": np.dtype(">u8"),
    b"d": np.dtype(">f4"),
    b"D": np.dtype(">f8"),
}
_CONSTANTS = {b"Z": None, b"T": True, b"F": False}


def parse_ubjson(data: bytes) -> Any:
    """Return the document as `json.loads` would, except that typed lists become NumPy arrays."""
    return _UbjsonParser(data).read_value()


class _UbjsonParser:
    """A recursive descent parser. Each method consumes the bytes that it reads."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        self._position = 0

    def read_value(self) -> Any:
        match marker := self._read_bytes(1):
            case b"{":
                return dict(self._read_items(b"}", lambda: (self._read_text(), self.read_value())))
            case b"[" if self._skip_marker(b"$"):
                element_marker = self._read_bytes(1)
                require(self._skip_marker(b"#"), "a typed list has no length")
                return self._read_numbers(element_marker, self._read_length())
            case b"[":
                return self._read_items(b"]", self.read_value)
            case b"S":
                return self._read_text()
            case b"C":
                return self._read_bytes(1).decode()
        return _CONSTANTS[marker] if marker in _CONSTANTS else self._read_numbers(marker, 1).item()

    def _read_bytes(self, n_bytes: int) -> bytes:
        require(0 <= n_bytes <= len(self._data) - self._position, "it ends within a value")
        self._position += n_bytes
        return self._data[self._position - n_bytes : self._position]

    def _skip_marker(self, marker: bytes) -> bool:
        """Consume `marker` if it is the next byte, and return whether it was."""
        is_next = self._data.startswith(marker, self._position)
        self._position += is_next
        return is_next

    def _read_numbers(self, marker: bytes, n_values: int) -> NDArray[Any]:
        if marker not in _NUMBER_DTYPES:
            raise ValueError(f"it has the unknown type marker {marker!r}")
        dtype = _NUMBER_DTYPES[marker]
        return np.frombuffer(self._read_bytes(n_values * dtype.itemsize), dtype)

    def _read_length(self) -> int:
        marker = self._read_bytes(1)
        if marker == b"L":  # fast path for the only length type that XGBoost writes
            return int.from_bytes(self._read_bytes(8), signed=True)
        return int(self._read_numbers(marker, 1)[0])

    def _read_text(self) -> str:
        return self._read_bytes(self._read_length()).decode()

    def _read_items[Item](self, end_marker: bytes, read_item: Callable[[], Item]) -> list[Item]:
        if self._skip_marker(b"#"):
            return [read_item() for _ in range(self._read_length())]
        items = []
        while not self._skip_marker(end_marker):
            items.append(read_item())
        return items
