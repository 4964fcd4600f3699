"""Measure the peak memory of a call."""

import tracemalloc


def measure_peak_bytes(function, *args):
    """Return the lower peak of two calls.

    The tracer sees the whole process, so one call can include allocations that do not recur, such
    as a lazy import or the growth of one of the interpreter's tables.
    """
    peaks = []
    for _ in range(2):
        tracemalloc.start()
        try:
            function(*args)
            peaks.append(tracemalloc.get_traced_memory()[1])
        finally:
            tracemalloc.stop()
    return min(peaks)
