"""sgemm.py [LIBRARY]: multiplies a torch matrix by a JAX one, with the system's own BLAS."""

import sys

import jax
import numpy as np
import tensorspan as ts
import torch

ROW_MAJOR, NO_TRANSPOSE = 101, 111

# Each matrix is followed by the length of its rows, so those dims come twice.
sgemm = ts.load(sys.argv[1] if len(sys.argv) > 1 else "libblas.so.3").function(
    "cblas_sgemm",
    """void(i32 layout, i32 transpose_a, i32 transpose_b, dim<i32> m, dim<i32> n, dim<i32> k,
            f32 alpha, array<f32, m, k> a, dim<i32> k, array<f32, k, n> b, dim<i32> n,
            f32 beta, out array<f32, m, n> c, dim<i32> n)""",
)

a = torch.rand(30, 40)
b = jax.random.uniform(jax.random.key(0), (40, 50))
c = sgemm(ROW_MAJOR, NO_TRANSPOSE, NO_TRANSPOSE, 1, a, b, 0)

assert isinstance(c, torch.Tensor)
np.testing.assert_allclose(c.numpy(), a.numpy() @ np.asarray(b), rtol=1e-5)
print(f"a torch {tuple(a.shape)} times a JAX {b.shape} is a torch {tuple(c.shape)}, as in NumPy")
