"""The CSV options that the user specifies."""

import codecs
from dataclasses import dataclass


@dataclass(frozen=True, slots=True, kw_only=True)
class CsvDialect:
    """The properties of a CSV file that cannot be detected reliably, unlike its delimiter."""

    decimal: str = "."  # the decimal separator
    date_format: str | None = None  # a strptime format; None tries the common ones
    encoding: str = "utf-8"  # the name of a Python codec
    skip: int | None = None  # the number of lines above the header; None detects it

    def __post_init__(self) -> None:
        if self.decimal not in (".", ","):
            raise ValueError(f"decimal must be '.' or ',', not {self.decimal!r}.")
        try:
            codecs.lookup(self.encoding)
        except LookupError:
            raise ValueError(f"There is no encoding {self.encoding!r}.") from None
