from cpython.pythread cimport PyThread_type_lock
from libc.stdint cimport int64_t

from boostcore._runtime.memory cimport Arena

# Executes task `task_index` of a job. `thread_index`, in [0, n_threads), selects per-thread memory.
ctypedef int (*TaskFunction)(
    void* task_context, Py_ssize_t task_index, int thread_index
) except -1 nogil


cdef struct ThreadState:
    int64_t task_range  # atomic; the thread's unclaimed tasks, packed as stop << 32 | next
    int64_t is_sleeping  # atomic; 1 from just before the thread blocks until it is woken
    PyThread_type_lock wakeup_lock  # a binary semaphore: releasing it wakes the thread
    char padding[104]  # to 128 bytes, which prevents false sharing


cdef struct JobState:
    int64_t job_generation  # atomic; incremented for each job, and at shutdown
    int64_t is_closing  # atomic; tells the background threads to exit
    int64_t has_failed  # atomic; a task of the current job raised an exception
    TaskFunction task_function
    void* task_context
    char padding[88]  # separates the frequently written counter from the fields above
    int64_t n_unfinished_tasks  # atomic


cdef class ThreadPool:
    cdef readonly int n_threads  # including the calling thread
    cdef ThreadState* thread_states  # shape (n_threads,)
    cdef JobState* job
    cdef int64_t next_signal_check_ns  # on the monotonic clock
    cdef ThreadPool parent
    cdef Arena arena
    cdef list threads  # the running background threads
    cdef object error  # the first exception of the current job

    cdef int run_parallel(
        self, TaskFunction task_function, void* task_context, Py_ssize_t n_tasks
    ) except -1 nogil
    cdef int run_serial(
        self, TaskFunction task_function, void* task_context, Py_ssize_t n_tasks
    ) except -1 nogil
    cdef int check_interrupt(self) except -1 nogil
    cdef void execute_tasks(self, int thread_index) noexcept nogil
    cdef void wait_until(
        self, int thread_index, int64_t* counter, int64_t value, bint expect_equal
    ) noexcept nogil
    cdef void block_thread(self, int thread_index) noexcept nogil
    cdef void wake_thread(self, int thread_index) noexcept nogil
    cdef void notify_threads(self) noexcept nogil
    cdef int raise_task_error(self) except -1 with gil


cdef inline Py_ssize_t count_blocks(Py_ssize_t n_items, Py_ssize_t block_size) noexcept nogil:
    """Return ceil(n_items / block_size)."""
    return (n_items + block_size - 1) // block_size
