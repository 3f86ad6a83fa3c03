# SPDX-License-Identifier: BSD-2-Clause
"""sums.c, for mpi4py."""

import random

import numpy as np
from mpi4py import MPI

world = MPI.COMM_WORLD
sizes = random.Random(1)
wrong = 0
for step in range(1, 11):
    count = sizes.randrange(1 << 16, 3 << 16)
    news = np.full(count, step if world.rank == 0 else 0)
    world.Bcast(news)
    wrong += world.allreduce(bool((news != step).any()), MPI.LOR)
    sums = np.zeros_like(news)
    world.Allreduce(np.full(count, step), sums)
    wrong += world.allreduce(bool((sums != step * world.size).any()), MPI.LOR)
    del news, sums
if world.rank == 0:
    print(f"{wrong} of 20 results are wrong")
