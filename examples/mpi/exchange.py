"""A torch rank and a Paddle rank exchange tensors over MPI, with no copy but MPI's own.

    mpiexec -n 2 python exchange.py

A Tensor speaks DLPack, the buffer protocol and pickle protocol 5, so mpi4py takes it as it is.
"""

import importlib
import pickle

import tensorspan as ts
from mpi4py import MPI
from mpi4py.util import pkl5

world = pkl5.Intracomm(MPI.COMM_WORLD)  # sends a pickle's large buffers out of band
if world.size != 2:
    raise SystemExit("run this with mpiexec -n 2")
other = 1 - world.rank
name = ("torch", "paddle")[world.rank]
framework = importlib.import_module(name)

# When both ranks know the shape, MPI reads one framework's memory and writes the other's.
outgoing = framework.full([256, 256], 1.0 + world.rank)
incoming = framework.zeros([256, 256])
world.Sendrecv(ts.view(outgoing), other, recvbuf=ts.view(incoming), source=other)
assert bool((incoming == 1.0 + other).all())

# Otherwise a small pickle carries the shape and type, and the items go beside it. That also serves
# types that MPI and NumPy have no name for.
rows = 1000 * (1 + world.rank)
weights = framework.full([rows, 512], 0.5 + world.rank, dtype=framework.bfloat16)
message = {"from": name, "weights": ts.view(weights)}

buffers: list[pickle.PickleBuffer] = []
pickle.dumps(message, 5, buffer_callback=buffers.append)
assert ts.view(buffers[0]).data_ptr == weights.data_ptr()  # what MPI is given to send

reply = world.sendrecv(message, other, source=other)
received = ts.to(reply["weights"], name)
assert received.data_ptr() == reply["weights"].data_ptr  # where MPI put it
assert received.dtype == framework.bfloat16 and tuple(received.shape) == (1000 * (1 + other), 512)
assert float(received[-1, -1]) == 0.5 + other

print(f"rank {world.rank} ({name}) has {reply['from']}'s {reply['weights'].shape} bfloat16 weights")
