"""A work-stealing pool of standard library threads, which all parallel loops of the package use.

A *job* is one call of `run_parallel`: a function that is applied to the *task* indices 0 to
`n_tasks - 1`. Thread 0 is the calling thread, and the others are *background threads*.

The threads synchronize only through the atomic fields of `JobState` and `ThreadState`, never
through the GIL, so the pool behaves the same on free-threaded Python. The other shared fields are
ordered by those atomics: the task function is written before the task ranges are published, and
`error` is written by the one thread that sets `has_failed`, before it reports its tasks finished.
"""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from cpython.pythread cimport (
    WAIT_LOCK,
    PyThread_acquire_lock,
    PyThread_allocate_lock,
    PyThread_free_lock,
    PyThread_release_lock,
)

from threading import Thread

from boostcore._thresholds import speed


cdef extern from "atomics.h" nogil:
    int64_t atomic_load "bc_atomic_load"(int64_t* address)
    int64_t atomic_fetch_add "bc_atomic_fetch_add"(int64_t* address, int64_t value)
    int64_t atomic_exchange "bc_atomic_exchange"(int64_t* address, int64_t value)
    void pause_cpu "bc_pause"()
    void yield_core "bc_yield"()
    int64_t monotonic_ns "bc_monotonic_ns"()

cdef extern from "Python.h":
    # Evaluates to 1 if an exception is set, which makes Cython propagate that exception.
    int raise_pending_error "!!PyErr_Occurred"() except 1
    int acquire_lock_timed "PyThread_acquire_lock_timed"(
        PyThread_type_lock lock, long long timeout_microseconds, int is_interruptible
    ) nogil

# A TaskFunction whose return value Cython does not check, so that the caller can.
ctypedef int (*UncheckedTaskFunction)(
    void* task_context, Py_ssize_t task_index, int thread_index
) noexcept nogil

cdef enum:
    NO_TASK = -1  # a task index that only checks for an interrupt
    NO_TIMEOUT = -1
    SERIAL_TASKS_PER_INTERRUPT_CHECK = 16  # each check reads the clock

cdef int64_t SPIN_NS = speed.THREAD_SPIN_NANOSECONDS
cdef int64_t YIELD_NS = speed.THREAD_YIELD_NANOSECONDS
cdef int64_t SIGNAL_CHECK_INTERVAL_NS = speed.SIGNAL_CHECK_INTERVAL_NANOSECONDS


@cython.no_gc_clear  # __dealloc__ reads memory that `arena` owns
cdef class ThreadPool:
    """The calling thread, and `n_threads - 1` background threads that run inside a `with` block.

    No thread outlives the block, so a later fork inherits no locks. Each thread starts on the same
    range of task indices in every job, which keeps its cache warm, and then steals unclaimed tasks
    from the others. The caller waits only for claimed tasks, never for a thread that the operating
    system has not scheduled. Outside a `with` block, the calling thread executes all tasks.

    Only one thread at a time may submit jobs to a pool.

    Parameters
    ----------
    n_threads : int, default=1
        Number of threads, including the caller.
    parent : ThreadPool, optional
        For a *nested pool*, which is used inside a task of another pool: that other pool. The
        nested pool raises RuntimeError once a task of `parent` has failed, to cancel its work.
    """

    def __cinit__(self, int n_threads=1, ThreadPool parent=None):
        self.arena, self.parent = Arena(), parent
        self.threads = []
        self.job = <JobState*>self.arena.allocate_zeros(sizeof(JobState))
        self.thread_states = <ThreadState*>self.arena.allocate_zeros(
            n_threads * sizeof(ThreadState)
        )
        self.n_threads = n_threads
        self.next_signal_check_ns = monotonic_ns() + SIGNAL_CHECK_INTERVAL_NS

    def __enter__(self):
        cdef int thread_index
        cdef ThreadState* state
        try:
            for thread_index in range(self.n_threads):
                state = &self.thread_states[thread_index]
                state.wakeup_lock = PyThread_allocate_lock()
                if state.wakeup_lock == NULL:
                    raise MemoryError
                PyThread_acquire_lock(state.wakeup_lock, WAIT_LOCK)
            for thread_index in range(1, self.n_threads):
                thread = Thread(
                    target=self._run_thread_loop, args=(thread_index,), name="boostcore",
                    daemon=True,
                )
                try:
                    thread.start()
                except RuntimeError:
                    break  # out of threads or stack memory; the others steal this thread's tasks
                self.threads.append(thread)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *exc_info):
        atomic_exchange(&self.job.is_closing, 1)
        self.notify_threads()
        while self.threads:
            self.threads.pop().join()

    def _run_thread_loop(self, int thread_index):
        """Execute the tasks of each job on a background thread, until the pool closes."""
        cdef int64_t generation
        with nogil:
            while True:
                # Read this first, so that a job that is submitted meanwhile ends the wait below.
                generation = atomic_load(&self.job.job_generation)
                if atomic_load(&self.job.is_closing):
                    break
                self.execute_tasks(thread_index)
                self.wait_until(thread_index, &self.job.job_generation, generation, False)

    def __dealloc__(self):
        cdef int thread_index
        for thread_index in range(self.n_threads):
            if self.thread_states[thread_index].wakeup_lock != NULL:
                PyThread_free_lock(self.thread_states[thread_index].wakeup_lock)

    def map_indices(self, function, Py_ssize_t n_tasks):
        """Call `function(task_index)` in parallel for each index in `range(n_tasks)`.

        Results are discarded. `function` must be thread-safe, and should release the GIL.
        """
        cdef void* task_context = <void*>function
        with nogil:
            self.run_parallel(call_python_function, task_context, n_tasks)

    cdef int run_parallel(
        self, TaskFunction task_function, void* task_context, Py_ssize_t n_tasks
    ) except -1 nogil:
        """Execute all tasks. If one raises, skip those not yet started and re-raise its error."""
        cdef int thread_index
        cdef int64_t start, stop
        if self.n_threads == 1 or n_tasks <= 1:
            return self.run_serial(task_function, task_context, n_tasks)
        self.job.task_function, self.job.task_context = task_function, task_context
        atomic_exchange(&self.job.n_unfinished_tasks, n_tasks)
        for thread_index in range(self.n_threads):
            start = count_blocks(n_tasks * thread_index, self.n_threads)
            stop = count_blocks(n_tasks * (thread_index + 1), self.n_threads)
            atomic_exchange(&self.thread_states[thread_index].task_range, stop << 32 | start)
        self.notify_threads()
        self.execute_tasks(0)
        self.wait_until(0, &self.job.n_unfinished_tasks, 0, True)
        if atomic_load(&self.job.has_failed):
            self.raise_task_error()
        return 0

    cdef int run_serial(
        self, TaskFunction task_function, void* task_context, Py_ssize_t n_tasks
    ) except -1 nogil:
        """Execute all tasks in order on the calling thread."""
        cdef Py_ssize_t task_index
        for task_index in range(n_tasks):
            if task_index % SERIAL_TASKS_PER_INTERRUPT_CHECK == 0:
                self.check_interrupt()
            task_function(task_context, task_index, 0)
        return 0

    cdef int check_interrupt(self) except -1 nogil:
        """Raise if a task of the parent pool has failed, or if a signal handler raises (Ctrl-C)."""
        cdef int64_t now_ns = monotonic_ns()
        if self.parent is not None and atomic_load(&self.parent.job.has_failed):
            raise_cancelled()
        if now_ns >= self.next_signal_check_ns:
            self.next_signal_check_ns = now_ns + SIGNAL_CHECK_INTERVAL_NS
            run_signal_handlers()
        return 0

    cdef void execute_tasks(self, int thread_index) noexcept nogil:
        """Claim and execute tasks from this thread's range, and then from each other thread's."""
        cdef int offset
        cdef int64_t* task_range
        cdef int64_t claimed_range, n_executed = 0
        for offset in range(self.n_threads):
            task_range = &self.thread_states[(thread_index + offset) % self.n_threads].task_range
            while has_unclaimed_task(atomic_load(task_range)):
                # One atomic addition both claims the next index and reads the range's stop.
                claimed_range = atomic_fetch_add(task_range, 1)
                if has_unclaimed_task(claimed_range):
                    try_task(<void*>self, claimed_range & 0xFFFFFFFFU, thread_index)
                    n_executed += 1
        # The background thread that finishes the job wakes the caller.
        if (
            n_executed
            and atomic_fetch_add(&self.job.n_unfinished_tasks, -n_executed) == n_executed
            and thread_index
        ):
            self.wake_thread(0)

    cdef void wait_until(
        self, int thread_index, int64_t* counter, int64_t value, bint expect_equal
    ) noexcept nogil:
        """Spin, then yield, then block, until `(counter[0] == value) == expect_equal`."""
        cdef ThreadState* state = &self.thread_states[thread_index]
        cdef int64_t elapsed_ns, start_ns = monotonic_ns()
        while (atomic_load(counter) == value) != expect_equal:
            elapsed_ns = monotonic_ns() - start_ns
            if elapsed_ns < SPIN_NS:
                pause_cpu()
            elif elapsed_ns < YIELD_NS:
                yield_core()
            else:
                atomic_exchange(&state.is_sleeping, 1)
                # Test again after setting the flag, so that no wakeup is lost. If the condition now
                # holds but `wake_thread` cleared the flag first, it releases the lock, and this
                # thread must consume that release.
                if (
                    (atomic_load(counter) == value) != expect_equal
                    or not atomic_exchange(&state.is_sleeping, 0)
                ):
                    self.block_thread(thread_index)

    cdef void block_thread(self, int thread_index) noexcept nogil:
        """Block until `wake_thread` releases the thread's lock."""
        cdef PyThread_type_lock lock = self.thread_states[thread_index].wakeup_lock
        # Only the calling thread can handle Ctrl-C, so it wakes periodically to check for it.
        cdef long long timeout = NO_TIMEOUT if thread_index else SIGNAL_CHECK_INTERVAL_NS // 1000
        while not acquire_lock_timed(lock, timeout, 0):
            try_task(<void*>self, NO_TASK, 0)

    cdef void wake_thread(self, int thread_index) noexcept nogil:
        cdef ThreadState* state = &self.thread_states[thread_index]
        # The load avoids a write to the cache line of a thread that is still spinning.
        if atomic_load(&state.is_sleeping) and atomic_exchange(&state.is_sleeping, 0):
            PyThread_release_lock(state.wakeup_lock)

    cdef void notify_threads(self) noexcept nogil:
        """Signal a new job, or the shutdown, to all background threads."""
        cdef int thread_index
        atomic_fetch_add(&self.job.job_generation, 1)
        for thread_index in range(1, self.n_threads):
            self.wake_thread(thread_index)

    cdef int raise_task_error(self) except -1 with gil:
        """Raise the recorded exception, and reset the pool for the next job."""
        atomic_exchange(&self.job.has_failed, 0)
        error, self.error = self.error, None
        raise error


cdef inline bint has_unclaimed_task(int64_t task_range) noexcept nogil:
    return (task_range & 0xFFFFFFFFU) < (task_range >> 32)


cdef void try_task(void* pool, Py_ssize_t task_index, int thread_index) noexcept nogil:
    """Execute a task, and record its exception instead of raising it."""
    # A `try` statement needs the GIL, so test the return value and fetch the exception afterwards.
    if (<UncheckedTaskFunction>execute_task)(pool, task_index, thread_index) < 0:
        record_task_error(pool)


cdef int execute_task(void* pool, Py_ssize_t task_index, int thread_index) except -1 nogil:
    cdef JobState* job = (<ThreadPool>pool).job
    if atomic_load(&job.has_failed):
        return 0
    if thread_index == 0:
        (<ThreadPool>pool).check_interrupt()
    if task_index == NO_TASK:
        return 0
    return job.task_function(job.task_context, task_index, thread_index)


cdef void record_task_error(void* pool_pointer) noexcept with gil:
    """Clear this thread's pending exception, and store it if it is the job's first."""
    cdef ThreadPool pool = <ThreadPool>pool_pointer
    try:
        raise_pending_error()
    except BaseException as error:
        if not atomic_exchange(&pool.job.has_failed, 1):
            pool.error = error


cdef int raise_cancelled() except -1 with gil:
    raise RuntimeError("The task was cancelled because another task failed.")


cdef int run_signal_handlers() except -1 with gil:
    return PyErr_CheckSignals()


cdef int call_python_function(
    void* function, Py_ssize_t task_index, int thread_index
) except -1 with gil:
    (<object>function)(task_index)
    return 0
