"""The point in time at which `time_limit` ends a fit."""

import math
from time import monotonic
from typing import Any, Self

from boostcore._distributed.distributed_context import LOCAL_CONTEXT, DistributedContext


class Deadline:
    """A deadline `seconds` from now, or none if that is None or infinite."""

    def __init__(
        self, seconds: float | None = None, context: DistributedContext = LOCAL_CONTEXT
    ) -> None:
        self._end_time = math.inf if seconds is None else monotonic() + seconds
        self._context = context

    def has_passed(self) -> bool:
        """Return whether it has passed on any worker. All workers must call this together."""
        if self._end_time == math.inf:
            return False
        return bool(self._context.allreduce_count(int(monotonic() >= self._end_time)))

    def share(self, context: DistributedContext, fraction: float = 1.0) -> Self:
        """Return the deadline of the workers of `context`, after a fraction of the time left."""
        return type(self)(fraction * (self._end_time - monotonic()), context)

    def __reduce__(self) -> tuple[Any, ...]:
        # The monotonic clocks of two machines have different origins.
        return type(self), (self._end_time - monotonic(),)


NO_DEADLINE = Deadline()
