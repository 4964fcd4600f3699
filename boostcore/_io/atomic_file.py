"""Atomic file output: a reader sees either the previous file or the complete new one."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from boostcore._typing import FilePath


def check_output_path(path: FilePath) -> Path:
    """Return `path` with symbolic links resolved. Raise if it cannot be a regular file."""
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"The directory {target.parent} does not exist.")
    if target.exists() and not target.is_file():
        raise IsADirectoryError(f"{target} is a directory or a device, not a regular file.")
    return target


@contextmanager
def open_atomic(path: FilePath) -> Iterator[BinaryIO]:
    """Yield a temporary binary file that replaces `path` if the block raises no exception.

    An existing file's permissions are preserved, as is a symbolic link to it.
    """
    target = check_output_path(path)
    # A rename is atomic only within one file system, so use the target's directory.
    temporary_path = target.with_name(f".{os.urandom(8).hex()}.part")
    try:
        with temporary_path.open("xb") as file:
            if target.exists():
                shutil.copymode(target, temporary_path)
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(target)
    finally:
        temporary_path.unlink(missing_ok=True)
