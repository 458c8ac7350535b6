"""Training on several processes or machines, through MPI.

Under ``mpiexec``, importing this package joins the other ranks. Without it, all works as in one
process, and mpi4py is not needed.
"""

from brickutils.distributed.data_parallel import DataParallel
from brickutils.distributed.launch import join, rank, size
from brickutils.distributed.mpi import RankError
from brickutils.distributed.schemes import ShardedScheme

__all__ = ["DataParallel", "RankError", "ShardedScheme", "rank", "size"]

join()
