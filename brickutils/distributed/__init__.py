"""Training on several processes or machines, through MPI.

Under ``mpiexec``, importing this package joins the other ranks. Without it, all works as in one
process, and mpi4py is not needed.
"""

from brickutils.distributed._data_parallel import DataParallel
from brickutils.distributed._launch import join, rank, size
from brickutils.distributed._mpi import RankError
from brickutils.distributed._schemes import ShardedScheme

__all__ = ["DataParallel", "RankError", "ShardedScheme", "rank", "size"]

join()
