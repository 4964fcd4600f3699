"""Operations on Arrow arrays of text."""

from collections.abc import Callable
from typing import Any

import pyarrow as pa

_TEXT_TYPES = (pa.string(), pa.large_string(), pa.string_view(), pa.binary(), pa.large_binary())


def is_text_column(column: Any) -> bool:
    """Return whether an Arrow array has a string or binary type, possibly dictionary-encoded."""
    value_type = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
    return value_type in _TEXT_TYPES


def map_text_values(column: Any, transform: Callable[[str], str | None]) -> Any:
    """Return the dictionary-encoded results of `transform`, called once per distinct value."""
    encoded = column.cast(pa.string()).dictionary_encode()
    results = pa.array(map(transform, encoded.dictionary.to_pylist()), pa.string())
    return results.dictionary_encode().take(encoded.indices)
