"""Select the instruction set whose kernel builds this process imports.

A *kernel* is a Cython module of performance-critical loops that is compiled once per instruction
set. A kernel package holds one subdirectory of extension modules per instruction set. Appending the
selected subdirectory to the package's `__path__` lets callers import or cimport a kernel by a name
that does not depend on the instruction set. The environment variable BOOSTCORE_CPU limits the
selection.
"""

import os
from collections.abc import MutableSequence

from boostcore._runtime.cpu import get_supported_instruction_sets

_INSTRUCTION_SETS = ["baseline", "avx2", "avx512"]


def _select_instruction_set(limit: str) -> str:
    """Return the widest instruction set that the CPU supports, up to `limit`."""
    if limit not in _INSTRUCTION_SETS:
        raise ValueError(
            f"BOOSTCORE_CPU must be one of {', '.join(_INSTRUCTION_SETS)}, not {limit!r}."
        )
    return get_supported_instruction_sets()[: _INSTRUCTION_SETS.index(limit) + 1][-1]


INSTRUCTION_SET = _select_instruction_set(
    os.environ.get("BOOSTCORE_CPU", "").strip().lower() or _INSTRUCTION_SETS[-1]
)


def extend_kernel_path(package_path: MutableSequence[str]) -> None:
    """Append the subdirectory of `INSTRUCTION_SET` to the `__path__` of a kernel package."""
    package_path.append(os.path.join(package_path[0], INSTRUCTION_SET))
