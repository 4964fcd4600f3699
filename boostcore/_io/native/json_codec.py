"""Type-preserving JSON encoding of column names, categories, labels and checkpoint notes.

None, strings, booleans, integers and finite floats are stored as they are. Each other supported
value becomes an object whose only key is a type tag, such as {"tuple": [1, 2]} or
{"date": "2025-01-31"}. A NumPy scalar is first converted to its Python equivalent.
"""

import math
from collections.abc import Callable, Iterable
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any

import numpy as np

_DECODERS_BY_TAG: dict[str, Callable[[Any], Any]] = {
    "float": float,
    "bytes": bytes.fromhex,
    "decimal": Decimal,
    "datetime": datetime.fromisoformat,
    "date": date.fromisoformat,
    "time": time.fromisoformat,
    "timedelta": lambda microseconds: timedelta(microseconds=microseconds),
    "dict": lambda items: dict(decode_value(items)),
    "tuple": lambda items: tuple(map(decode_value, items)),
}


def encode_value(value: Any) -> Any:
    """Return the JSON form of `value`. Raise TypeError if its type is not supported."""
    if isinstance(value, np.generic):
        value = value.item()
    if type(value) is float and not math.isfinite(value):
        return {"float": repr(value)}
    # Exact types only: a subclass such as IntEnum would silently lose its type.
    if value is None or type(value) in (str, int, float, bool):
        return value
    match value:
        case tuple():
            return {"tuple": list(map(encode_value, value))}
        case dict():
            return {"dict": encode_value(tuple(value.items()))}
        case bytes():
            return {"bytes": value.hex()}
        case Decimal():
            return {"decimal": str(value)}
        case timedelta():
            return {"timedelta": value // timedelta(microseconds=1)}
        case datetime():  # before its base class, date
            return {"datetime": value.isoformat()}
        case date():
            return {"date": value.isoformat()}
        case time():
            return {"time": value.isoformat()}
    raise TypeError(
        f"A model file cannot hold {value!r}, a {type(value).__name__}. Use text or numbers."
    )


def encode_name(name: Any) -> Any:
    """Encode a column name. An unsupported type becomes text, which still matches the column."""
    try:
        return encode_value(name)
    except TypeError:
        return str(name)


def decode_value(encoded: Any) -> Any:
    """Invert `encode_value`."""
    if isinstance(encoded, list):
        raise ValueError("it has a list where a single value is expected")
    if not isinstance(encoded, dict):
        return encoded
    ((tag, content),) = encoded.items()
    return _DECODERS_BY_TAG[tag](content)


def is_encoded_exactly(values: Iterable[Any]) -> bool:
    """Return whether encoding and decoding preserves all `values`, including their types.

    It does not for a pandas Timestamp, for example, which is decoded as a datetime.
    """
    for value in values:
        try:
            decoded = decode_value(encode_value(value))
        except TypeError, ValueError:
            return False
        # Unlike ==, repr also compares time zones and the types of a tuple's elements.
        if type(decoded) is not type(value) or repr(decoded) != repr(value):
            return False
    return True
