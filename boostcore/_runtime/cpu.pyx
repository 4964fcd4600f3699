"""Detect the instruction sets that the CPU and the operating system support."""

cdef extern from "cpu.h":
    bint bc_has_avx2()
    bint bc_has_avx512()


def get_supported_instruction_sets():
    """Return the names of the supported instruction sets, from narrowest to widest."""
    if not bc_has_avx2():
        return ["baseline"]
    return ["baseline", "avx2", "avx512"] if bc_has_avx512() else ["baseline", "avx2"]
