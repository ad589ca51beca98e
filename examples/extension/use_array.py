"""Takes the example's types through each protocol."""

import multiprocessing
import pickle
from typing import Any

import numpy as np
import tensorspan as ts
from tinyarray import Array
from tinymatrix import Matrix, doubled


def fill(array: Any) -> None:
    np.from_dlpack(array)[...] = 7


if __name__ == "__main__":
    a = np.arange(6, dtype="float32").reshape(2, 3)
    array = Array.from_any(a)
    assert np.shares_memory(np.from_dlpack(array), a)
    assert memoryview(array).tolist() == a.tolist()
    assert memoryview(pickle.loads(pickle.dumps(array))).tolist() == a.tolist()

    # Shared memory reaches another process by descriptor, so both see the same items.
    matrix = Matrix.from_any(ts.copy(a, shared=True))
    worker = multiprocessing.get_context("spawn").Process(target=fill, args=(matrix,))
    worker.start()
    worker.join()
    assert np.asarray(matrix).tolist() == [[7] * 3] * 2

    assert doubled(a).tolist() == (2 * a).tolist()
    print(type(doubled(a)), type(doubled(Matrix(2, 2))))
