"""Build the extension modules. Each kernel is compiled once per instruction set."""

import os
import shutil
import sys
import sysconfig
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

GENERATED_DIRECTORY = Path("build", "cython")
HEADER_DIRECTORIES = [Path("boostcore", "_runtime"), Path("boostcore", "_runtime", "simd")]
KERNEL_PACKAGE_NAMES = ("kernels", "_kernels")
MAX_CYTHON_PROCESSES = 8
PLATFORM = sysconfig.get_platform()
# A stable-ABI wheel serves the Python version that built it and all later ones. It does not serve
# free-threaded interpreters, which get one wheel per version.
USES_STABLE_ABI = not sysconfig.get_config_var("Py_GIL_DISABLED")
COMPILER_DIRECTIVES = {
    "language_level": 3,
    "boundscheck": False,
    "wraparound": False,
    "cdivision": True,
    "auto_pickle": False,
    "binding": False,
    "freethreading_compatible": True,
}

# Contraction into fused multiply-adds would make results differ between CPUs.
if PLATFORM.startswith("win"):
    COMMON_FLAGS = ["/O2", "/fp:precise"]
    X86_FLAGS = {"avx2": ["/arch:AVX2"], "avx512": ["/arch:AVX512"]}
else:
    COMMON_FLAGS = ["-O3", "-g0", "-ffp-contract=off", "-fno-trapping-math", "-fno-math-errno"]
    AVX2 = ["-mavx2", "-mbmi", "-mbmi2", "-mpopcnt"]
    AVX512 = ["-mavx512f", "-mavx512bw", "-mavx512dq", "-mavx512vl", "-mprefer-vector-width=512"]
    X86_FLAGS = {"avx2": AVX2, "avx512": AVX2 + AVX512}
if sys.platform == "darwin":
    # A universal2 build also compiles for arm64, which must not receive these flags.
    X86_FLAGS = {
        instruction_set: [argument for flag in flags for argument in ("-Xarch_x86_64", flag)]
        for instruction_set, flags in X86_FLAGS.items()
    }
IS_X86 = PLATFORM.endswith(("x86_64", "amd64", "universal2"))
INSTRUCTION_SET_FLAGS = {"baseline": [], **(X86_FLAGS if IS_X86 else {})}


def make_extension(name: str, source: Path, flags: list[str]) -> Extension:
    return Extension(
        name,
        [str(source)],
        include_dirs=list(map(str, HEADER_DIRECTORIES)),
        depends=[str(header) for path in HEADER_DIRECTORIES for header in path.glob("*.h")],
        extra_compile_args=COMMON_FLAGS + flags,
        # Symbols are stripped unless CFLAGS is set, as it is for sanitizers and profilers.
        extra_link_args=["-s"] * (sys.platform == "linux" and "CFLAGS" not in os.environ),
        define_macros=[("Py_LIMITED_API", hex(sys.hexversion >> 16 << 16))] * USES_STABLE_ABI,
        py_limited_api=USES_STABLE_ABI,
    )


def expand_instruction_sets(extension: Extension) -> list[Extension]:
    """Return one extension per instruction set for a kernel, and any other extension unchanged."""
    package, _, module = extension.name.rpartition(".")
    if package.rpartition(".")[2] not in KERNEL_PACKAGE_NAMES:
        return [extension]
    source, variants = Path(extension.sources[0]), []
    for instruction_set, flags in INSTRUCTION_SET_FLAGS.items():
        # An in-place build copies the variant to this directory, and does not create it.
        Path(*package.split("."), instruction_set).mkdir(exist_ok=True)
        # Object files are named after their sources, so each variant needs its own copy.
        source_copy = shutil.copy2(source, source.with_stem(f"{module}_{instruction_set}"))
        variants.append(make_extension(f"{package}.{instruction_set}.{module}", source_copy, flags))
    return variants


# The worker processes of `cythonize` can import this file.
if __name__ == "__main__":
    extensions = cythonize(
        [
            make_extension(".".join(path.with_suffix("").parts), path, [])
            for path in sorted(Path("boostcore").rglob("*.pyx"))
        ],
        build_dir=str(GENERATED_DIRECTORY),
        compiler_directives=COMPILER_DIRECTIVES,
        nthreads=min(os.process_cpu_count(), MAX_CYTHON_PROCESSES),
    )
    setup(
        ext_modules=[
            variant for module in extensions for variant in expand_instruction_sets(module)
        ],
        options={
            "build_ext": {"parallel": os.process_cpu_count()},
            "bdist_wheel": {"py_limited_api": f"cp3{sys.version_info.minor}"}
            if USES_STABLE_ABI
            else {},
        },
    )
