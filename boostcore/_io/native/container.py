"""The container of model and dataset files: a ZIP archive of one JSON header and raw arrays.

Entries are not compressed. An array's entry holds only its bytes; the format fixes its dtype.
"""

import io
import json
import struct
import zipfile
import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import IO, Any, Literal

import numpy as np
from numpy.typing import NDArray

from boostcore._io.model_validation import require, wrap_parse_errors

type FileHeader = dict[str, Any]  # the JSON document
type ByteArray = NDArray[np.uint8]
type EntryBytes = Mapping[str, ByteArray]  # the content of each entry, by name

# An entry's data follows its local header, its name and its extra fields.
_LOCAL_HEADER_BYTES = 30  # ends with the uint16 lengths of the name and of the extra fields
_EXTRA_FIELD_HEADER_BYTES = 4  # uint16 id and uint16 length
_ZIP64_FIELD_BYTES = 20
_PADDING_FIELD_ID = 0xD935  # the extra field that Android's zipalign uses for padding
_ALIGNMENT_BYTES = 64


@dataclass(frozen=True, slots=True, kw_only=True)
class ContainerFormat:
    """Writes and reads the files of one format."""

    name: Literal["model", "dataset"]
    version: int  # the newest that is read, and the one written unless the header has its own
    aligns_arrays: bool  # whether arrays start at multiples of 64 bytes, for memory mapping

    def write(
        self, file: IO[bytes], header: FileHeader, arrays: Mapping[str, NDArray[Any]]
    ) -> None:
        """Write the archive. It has no timestamps, so equal content gives equal bytes."""
        header = {"format": f"boostcore {self.name}", "version": self.version} | header
        with zipfile.ZipFile(file, "w") as archive:
            header_text = json.dumps(header, allow_nan=False)
            archive.writestr(zipfile.ZipInfo(f"{self.name}.json"), header_text)
            for entry_name, array in arrays.items():
                entry = zipfile.ZipInfo(entry_name)
                entry.file_size = array.nbytes
                if self.aligns_arrays:
                    entry.extra = _make_padding_field(file.tell(), entry_name)
                # Forcing the ZIP64 field makes the size of the local header predictable.
                with archive.open(entry, "w", force_zip64=self.aligns_arrays) as entry_file:
                    entry_file.write(np.ravel(array).view(np.uint8).data)

    def read[Content](
        self,
        file: IO[bytes],
        display_name: str,
        decode: Callable[[FileHeader, EntryBytes], Content],
        mmap: bool = False,
    ) -> Content:
        """Verify the archive, and return `decode(header, entries)`.

        Invalid content raises ValueError that cites `display_name`, also if it makes `decode`
        raise another error such as KeyError. With `mmap`, the entries are views of the file.
        """
        message_prefix = f"{display_name} is corrupt, truncated or not a boostcore {self.name}"
        with (
            wrap_parse_errors(message_prefix, zipfile.BadZipFile, OSError, struct.error),
            zipfile.ZipFile(file) as archive,
        ):
            file_size, entries = file.seek(0, io.SEEK_END), archive.infolist()
            # These two checks bound the memory of all entries by the size of the file.
            require(
                all(entry.compress_type == zipfile.ZIP_STORED for entry in entries),
                "it is compressed",
            )
            require(
                sum(entry.compress_size for entry in entries) <= file_size, "its entries overlap"
            )
            require(f"{self.name}.json" in archive.namelist(), "its header is missing")
            header = json.loads(archive.read(f"{self.name}.json"))
            require(
                header["format"] == f"boostcore {self.name}" and header["version"] >= 1,
                "its header has an unknown format or version",
            )
            if header["version"] <= self.version:
                mapped_file = np.memmap(file, mode="r") if mmap else None
                entry_bytes = {
                    entry.filename: _read_entry(archive, entry, mapped_file) for entry in entries
                }
                return decode(header, entry_bytes)
        raise ValueError(
            f"{display_name} has format version {header['version']}, which is newer than this "
            f"release reads ({self.version}). Upgrade boostcore."
        )


def split_array(values: NDArray[Any], lengths: list[int]) -> list[NDArray[Any]]:
    """Return consecutive views of `values`, which must have exactly the sum of `lengths`."""
    require(
        min(lengths, default=0) >= 0 and sum(lengths) == len(values), "an array has the wrong size"
    )
    stops = np.cumsum(lengths, dtype=np.int64).tolist()
    return [values[stop - length : stop] for length, stop in zip(lengths, stops, strict=True)]


def _make_padding_field(entry_offset: int, entry_name: str) -> bytes:
    """Return the extra field that aligns the data of an entry that starts at `entry_offset`."""
    header_bytes = _LOCAL_HEADER_BYTES + _EXTRA_FIELD_HEADER_BYTES + _ZIP64_FIELD_BYTES
    padding_bytes = -(entry_offset + header_bytes + len(entry_name)) % _ALIGNMENT_BYTES
    return struct.pack(f"<HH{padding_bytes}x", _PADDING_FIELD_ID, padding_bytes)


def _read_entry(
    archive: zipfile.ZipFile, entry: zipfile.ZipInfo, mapped_file: ByteArray | None
) -> ByteArray:
    """Return an entry's bytes after checking their CRC, as a view of `mapped_file` if possible."""
    if mapped_file is None:
        return np.frombuffer(archive.read(entry), np.uint8)
    require(entry.header_offset >= 0, "an entry has a negative offset")
    header_end = entry.header_offset + _LOCAL_HEADER_BYTES
    name_length, extra_length = struct.unpack_from("<HH", mapped_file.data, header_end - 4)
    start = header_end + name_length + extra_length
    data = np.asarray(mapped_file[start : start + entry.compress_size])
    require(zlib.crc32(data.data) == entry.CRC, f"its entry {entry.filename!r} fails its checksum")
    # The kernels need aligned arrays, and another ZIP tool may have removed the padding.
    return data if start % 8 == 0 else data.copy()
