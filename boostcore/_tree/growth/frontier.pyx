"""The priority queue from which `TreeGrower` takes the next leaf to split."""

from libc.stdlib cimport free

from boostcore._runtime.memory cimport reserve_bytes


cdef inline bint is_before(FrontierEntry a, FrontierEntry b) noexcept nogil:
    """Return whether `a` is popped before `b`. The order is total, so ties are deterministic."""
    return a.priority > b.priority or (a.priority == b.priority and a.tree_node < b.tree_node)


cdef class Frontier:
    """A binary max-heap of the leaves that have a valid split."""

    def __dealloc__(self):
        free(self.memory.data)

    cdef int push(self, FrontierEntry entry) except -1 nogil:
        cdef Py_ssize_t index = self.size
        self.entries = <FrontierEntry*>reserve_bytes(
            &self.memory, (index + 1) * sizeof(FrontierEntry)
        )
        self.size += 1
        while index and is_before(entry, self.entries[(index - 1) // 2]):
            self.entries[index] = self.entries[(index - 1) // 2]
            index = (index - 1) // 2
        self.entries[index] = entry
        return 0

    cdef FrontierEntry pop(self) noexcept nogil:
        """Remove and return the entry with the highest priority. The heap must not be empty."""
        cdef FrontierEntry top = self.entries[0], last = self.entries[self.size - 1]
        cdef Py_ssize_t index = 0, child = 1
        self.size -= 1
        while child < self.size:
            if child + 1 < self.size and is_before(self.entries[child + 1], self.entries[child]):
                child += 1
            if not is_before(self.entries[child], last):
                break
            self.entries[index] = self.entries[child]
            index, child = child, 2 * child + 1
        self.entries[index] = last
        return top
