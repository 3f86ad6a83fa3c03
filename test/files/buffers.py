# SPDX-License-Identifier: BSD-2-Clause
"""Two mpi4py ranks send from Python's buffers that are mapped from a file."""

import ctypes
import tempfile
from multiprocessing import shared_memory

import numpy as np
from mpi4py import MPI

SIZE = 512 << 10


def exchange(kind, buffer):
    """Call exchange() of the preloaded library."""
    address = np.frombuffer(buffer, np.uint8).ctypes.data
    ctypes.CDLL(None).exchange(kind.encode(), ctypes.c_void_p(address), SIZE)


with tempfile.NamedTemporaryFile() as file:
    exchange("numpy.memmap", np.memmap(file.name, mode="w+", shape=SIZE))
    exchange("numpy.memmap, copy on write", np.memmap(file.name, mode="c", shape=SIZE))

window = MPI.Win.Allocate_shared(SIZE)
exchange("Win.Allocate_shared", window.tomemory())
window.Free()

segment = shared_memory.SharedMemory(create=True, size=SIZE)
exchange("shared_memory", segment.buf)
segment.unlink()
