from numpy.typing import ArrayLike

from boostcore._distributed.communicator import Communicator
from boostcore._distributed.distributed_context import DistributedContext

class ClusterContext(DistributedContext):
    def __init__(
        self, communicator: Communicator, partition_ids: ArrayLike, partition_sizes: ArrayLike
    ) -> None: ...

def create_context(
    communicator: Communicator | None, partition_ids: ArrayLike, partition_sizes: ArrayLike
) -> DistributedContext: ...
