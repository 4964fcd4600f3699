"""Report the version and the CPU resources that this installation uses."""

from importlib.metadata import version

from boostcore._runtime.dispatch import INSTRUCTION_SET
from boostcore._runtime.parallel_policy import count_usable_cores


def show_config() -> dict[str, str | int]:
    """Print and return the version, the selected instruction set and the default thread count.

    Returns
    -------
    dict
        Has the keys "version", "instruction_set" ("baseline", "avx2" or "avx512") and "threads".
    """
    build_info: dict[str, str | int] = {
        "version": version("boostcore"),
        "instruction_set": INSTRUCTION_SET,
        "threads": count_usable_cores(),
    }
    for name, value in build_info.items():
        print(f"{name}: {value}")
    return build_info
