"""Memory management for Cython code that works on raw pointers.

Kernels take pointers instead of typed memoryviews, so that C structs can hold them without the GIL.
An `Arena` ties the lifetime of the memory behind those pointers to a Python object.
"""

cimport cython
from cpython.buffer cimport PyBUF_STRIDES, PyBuffer_Release, PyObject_GetBuffer
from libc.stdlib cimport realloc

import numpy as np

cdef enum:
    CACHE_LINE_BYTES = 64


cdef dict DTYPES = {code: np.dtype(code) for code in "? i1 i2 i4 i8 u1 u2 u4 u8 f4 f8".split()}


# Owners read their blocks in __dealloc__, so the cycle collector must not release the blocks first.
@cython.no_gc
cdef class Arena:
    """Owner of memory blocks, which are all released with the last reference to the arena.

    Blocks are NumPy arrays, because NumPy requests huge pages and reports to tracemalloc.
    """

    def __cinit__(self):
        self.pinned_views = []

    cdef void* allocate_zeros(self, size_t n_bytes) except NULL:
        """Return a zeroed block of `n_bytes` that is aligned to a cache line.

        At least one cache line of padding follows it, so vector loops may overrun its end.
        """
        cdef size_t address = <size_t>self.pin_array(
            np.zeros(n_bytes + 2 * CACHE_LINE_BYTES, "u1"), "u1"
        )
        return <void*>((address + CACHE_LINE_BYTES - 1) // CACHE_LINE_BYTES * CACHE_LINE_BYTES)

    cdef void* pin_array(self, object array, str dtype) except? NULL:
        """Keep `array` alive and return its data pointer, or NULL if `array` is None.

        Raises TypeError unless it is C-contiguous, aligned and of `dtype`, a code such as "f8".
        """
        if array is None:
            return NULL
        flags = array.flags
        if array.dtype != DTYPES[dtype] or not flags.c_contiguous or not flags.aligned:
            raise TypeError(f"expected a contiguous, aligned array of {dtype}")
        # Unlike a plain reference, a memoryview also prevents the array from being resized.
        self.pinned_views.append(memoryview(array))
        return get_data_pointer(array)


cdef void* get_data_pointer(object array) except? NULL:
    """Return the address of the first element. The caller checks the layout, and keeps it alive."""
    cdef Py_buffer view
    PyObject_GetBuffer(array, &view, PyBUF_STRIDES)
    cdef void* data = view.buf
    PyBuffer_Release(&view)
    return data


cdef int raise_memory_error() except -1 with gil:
    raise MemoryError


cdef void* grow_buffer(GrowableBuffer* buffer, size_t n_bytes) except NULL nogil:
    """Reallocate `buffer` to twice `n_bytes`, so that repeated growth takes linear time."""
    cdef size_t capacity = 2 * n_bytes + CACHE_LINE_BYTES
    cdef void* data = realloc(buffer.data, capacity)
    if data == NULL:
        raise_memory_error()
    buffer.data, buffer.capacity = data, capacity
    return data
