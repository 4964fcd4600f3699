cdef struct GrowableBuffer:
    # A heap block that `reserve_bytes` enlarges. A zeroed struct is an empty buffer. The owner must
    # call free(data).
    void* data
    size_t capacity  # in bytes


cdef class Arena:
    cdef list pinned_views  # a memoryview of each array that the arena keeps alive
    cdef void* allocate_zeros(self, size_t n_bytes) except NULL
    cdef void* pin_array(self, object array, str dtype) except? NULL


cdef void* get_data_pointer(object array) except? NULL
cdef void* grow_buffer(GrowableBuffer* buffer, size_t n_bytes) except NULL nogil


cdef inline void* reserve_bytes(GrowableBuffer* buffer, size_t n_bytes) except NULL nogil:
    """Ensure a capacity of `n_bytes`, preserving the contents, and return the data pointer."""
    return buffer.data if n_bytes < buffer.capacity else grow_buffer(buffer, n_bytes)
