"""share.py for GPU tensors.

torch.multiprocessing lends the sender's own memory, so the sender must stay alive; tensorspan
takes a snapshot of an ordinary tensor. A read in the receiver makes the GPU switch processes.
"""

from share import report

if __name__ == "__main__":
    report("cuda", reads=False)
    report("cuda", reads=True, note=", with one item read")
