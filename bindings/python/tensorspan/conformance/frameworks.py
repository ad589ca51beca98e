"""Adapters for the Python frameworks that run on the CPU, and for some also on the GPU."""

# mypy: disable-error-code="import-not-found, import-untyped, no-any-return"

import contextlib
import ctypes
import math
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from . import gpu
from .adapter import (
    Adapter,
    Axes,
    DType,
    Unsupported,
    Values,
    as_bytes,
    gather,
    in_items,
    is_builtin,
    numpy_type,
    type_name,
)


def native_type(module: Any, dtype: DType) -> Any:
    if not hasattr(module, type_name(dtype)):
        raise Unsupported
    return getattr(module, type_name(dtype))


def numpy_type_of(native: Any) -> DType:
    """For types that print as "module.name"."""
    return numpy_type(str(native).rpartition(".")[2])


class NumPy(Adapter):
    name = "numpy"
    version = np.__version__

    def make(self, values: Values, place: str) -> Any:
        if values.dtype.names:
            raise Unsupported
        return values

    def read(self, tensor: Any) -> Values:
        return tensor if tensor.dtype.isnative else tensor.astype(tensor.dtype.newbyteorder())

    def address(self, tensor: Any) -> int:
        return tensor.ctypes.data

    def restride(self, flat: Any, shape: Axes, strides: Axes, offset: int) -> Any:
        return np.ndarray(shape, flat.dtype, as_bytes(flat), offset, strides)

    def mark(self, tensor: Any, flag: str) -> Any:
        if flag == "byte-swapped":
            return tensor.view(tensor.dtype.newbyteorder())
        if flag != "read-only":
            raise Unsupported
        tensor.flags.writeable = False
        return tensor


class Torch(Adapter):
    name = "torch"

    def __init__(self) -> None:
        import torch

        self.torch = torch
        self.version = torch.__version__
        if gpu.driver() and torch.cuda.is_available():
            torch.cuda.init()
            self.places = ("cpu", "pinned", "cuda")

    def make(self, values: Values, place: str) -> Any:
        dtype = native_type(self.torch, values.dtype)
        if place == "pinned" and not values.size:
            raise Unsupported  # no memory, so nothing is pinned
        device = "cuda" if place == "cuda" else "cpu"
        if not values.size:
            return self.torch.empty(values.shape, dtype=dtype, device=device)
        data = self.torch.tensor(as_bytes(values), device=device)
        return (data.pin_memory() if place == "pinned" else data).view(dtype).reshape(values.shape)

    def read(self, tensor: Any) -> Values:
        dtype = numpy_type_of(tensor.dtype)
        tensor = tensor.detach().resolve_conj().resolve_neg()
        # Rare types have no copy kernels, so they are read as integers.
        if not is_builtin(dtype):
            tensor = tensor.view(getattr(self.torch, f"int{8 * dtype.itemsize}"))
        return tensor.cpu().numpy().view(dtype)

    def address(self, tensor: Any) -> int:
        return tensor.data_ptr()

    def restride(self, flat: Any, shape: Axes, strides: Axes, offset: int) -> Any:
        *steps, start = in_items([*strides, offset], flat.element_size())
        return flat.as_strided(shape, steps, start)

    def mark(self, tensor: Any, flag: str) -> Any:
        if flag == "conjugated":
            return tensor.conj()
        if flag == "negated":
            return tensor._neg_view()
        if flag != "needs gradients":
            raise Unsupported
        return tensor.detach().requires_grad_()

    def refusal(self, dtype: DType, shape: Axes) -> str | None:
        return None if hasattr(self.torch, type_name(dtype)) else "this torch has no dtype"

    def side_stream(self) -> AbstractContextManager[Any]:
        return self.torch.cuda.stream(self.torch.cuda.Stream())

    @contextlib.contextmanager
    def busy(self, values: Values) -> Iterator[Any]:
        filled = self.make(values, "cuda")
        tensor = self.torch.zeros_like(filled)
        self.torch.cuda.synchronize()
        with self.side_stream():
            self.torch.cuda._sleep(gpu.SPIN_CYCLES)
            yield tensor.copy_(filled)


class Paddle(Adapter):
    name = "paddle"
    recent_types = ("uint32", "uint64", "float8")

    def __init__(self) -> None:
        import paddle

        self.paddle = paddle
        self.version = paddle.__version__
        if gpu.driver() and paddle.is_compiled_with_cuda():
            self.places = ("cpu", "pinned", "cuda")

    def make(self, values: Values, place: str) -> Any:
        dtype = native_type(self.paddle, values.dtype)
        if values.dtype == np.uint16:
            raise Unsupported  # to Paddle's Python code, uint16 is a name for bfloat16
        if place != "cpu" and not values.size:
            raise Unsupported  # no memory, so it is nowhere
        host = {"cpu": self.paddle.CPUPlace, "pinned": self.paddle.CUDAPinnedPlace}
        where = self.paddle.CUDAPlace(0) if place == "cuda" else host[place]()
        if values.dtype.name == "bfloat16":
            return self.paddle.to_tensor(values.view(np.uint16), place=where)
        if is_builtin(values.dtype) and (values.dtype.kind != "u" or values.itemsize == 1):
            return self.paddle.to_tensor(values, place=where)
        if not values.size or not values.ndim:
            raise Unsupported
        return self.paddle.to_tensor(values.view(np.uint8), place=where).view(dtype)

    def read(self, tensor: Any) -> Values:
        dtype = numpy_type_of(tensor.dtype)
        if is_builtin(dtype) and (dtype.kind != "u" or dtype.itemsize == 1):
            return tensor.numpy()
        # numpy() has no answer, or a misleading one, for the other types.
        strides = [stride * dtype.itemsize for stride in tensor.strides]
        fetch = gpu.fetch_on(self.stream()) if "cuda" in self.places else ctypes.string_at
        shape = tuple(tensor.shape)
        return gather(tensor.data_ptr() if all(shape) else 0, shape, strides, dtype, fetch)

    def address(self, tensor: Any) -> int:
        return tensor.data_ptr()

    def restride(self, flat: Any, shape: Axes, strides: Axes, offset: int) -> Any:
        if numpy_type_of(flat.dtype) in (np.uint32, np.uint64):
            raise Unsupported  # as_strided has no kernel for them
        *steps, _ = in_items([*strides, offset], flat.element_size())
        return self.paddle.as_strided(flat, shape, steps, offset)

    def mark(self, tensor: Any, flag: str) -> Any:
        if flag != "needs gradients":
            raise Unsupported
        tensor.stop_gradient = False
        return tensor

    def refusal(self, dtype: DType, shape: Axes) -> str | None:
        is_old = not hasattr(self.paddle.Tensor, "__dlpack_c_exchange_api__")
        return "release 3.3" if is_old and dtype.name.startswith(self.recent_types) else None

    def stream(self) -> Any:
        return self.paddle.device.current_stream().stream_base.cuda_stream

    def side_stream(self) -> AbstractContextManager[Any]:
        return self.paddle.device.stream_guard(self.paddle.device.Stream())

    @contextlib.contextmanager
    def busy(self, values: Values) -> Iterator[Any]:
        filled, tensor = self.make(values, "cuda"), self.make(np.zeros_like(values), "cuda")
        self.paddle.device.current_stream().synchronize()
        with self.side_stream():
            gpu.copy_late(tensor.data_ptr(), filled.data_ptr(), values.nbytes, self.stream())
            yield tensor


class Jax(Adapter):
    name = "jax"
    immutable = True

    def __init__(self) -> None:
        os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
        import jax

        jax.config.update("jax_enable_x64", True)
        self.jax = jax
        self.version = jax.__version__
        if jax.default_backend() == "gpu":
            self.places = ("cpu", "cuda")
            self.slow_copy = jax.jit(self.copy_after_work)

    def make(self, values: Values, place: str) -> Any:
        if values.dtype.names:
            raise Unsupported
        return self.jax.device_put(values, self.jax.devices(place)[0])

    def read(self, tensor: Any) -> Values:
        return np.asarray(tensor)

    def address(self, tensor: Any) -> int:
        return tensor.unsafe_buffer_pointer()

    def copy_after_work(self, values: Values, work: Any) -> Any:
        for _ in range(40):
            work = self.jax.numpy.tanh(work @ work)
        return values + work[0, 0]

    @contextlib.contextmanager
    def busy(self, values: Values) -> Iterator[Any]:
        zeros = self.jax.numpy.zeros((4096, 4096), "float32")
        yield self.slow_copy(self.make(values, "cuda"), zeros)


class TensorFlow(Adapter):
    name = "tensorflow"
    immutable = True

    def __init__(self) -> None:
        os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
        import tensorflow

        self.tf = tensorflow
        self.version = tensorflow.__version__

    def make(self, values: Values, place: str) -> Any:
        with self.tf.device("CPU"):
            return self.tf.constant(values, native_type(self.tf, values.dtype))

    def read(self, tensor: Any) -> Values:
        return np.asarray(tensor.numpy())

    def address(self, tensor: Any) -> int:
        # _numpy() makes no copy, except of a scalar.
        return (tensor if tensor.ndim else self.tf.reshape(tensor, [1]))._numpy().ctypes.data


class Warp(Adapter):
    name = "warp"

    def __init__(self) -> None:
        import warp

        warp.config.log_level = warp.LOG_WARNING
        warp.init()
        self.wp = warp
        self.version = warp.__version__
        if gpu.driver() and warp.is_cuda_available():
            self.places = ("cpu", "cuda")

    def make(self, values: Values, place: str) -> Any:
        if not 1 <= values.ndim <= 4:
            raise Unsupported
        dtype = native_type(self.wp, values.dtype)
        data = self.wp.array(as_bytes(values), dtype=self.wp.uint8, device=place)
        return self.over(data, dtype, values.shape, None, 0)

    def over(self, base: Any, dtype: DType, shape: Axes, strides: Axes | None, offset: int) -> Any:
        if not all(shape):
            return self.wp.empty(shape, dtype, device=base.device)
        result = self.wp.array(
            ptr=base.ptr + offset, dtype=dtype, shape=shape, strides=strides, device=base.device
        )
        result._ref = base
        return result

    def read(self, tensor: Any) -> Values:
        dtype = numpy_type(tensor.dtype.__name__)
        if dtype.name == "bfloat16":
            return tensor.numpy().view(dtype)
        return tensor.numpy()

    def address(self, tensor: Any) -> int:
        return tensor.ptr

    def restride(self, flat: Any, shape: Axes, strides: Axes, offset: int) -> Any:
        in_items([*map(abs, strides), offset], flat.strides[0])
        return self.over(flat, flat.dtype, shape, strides, offset)

    def mark(self, tensor: Any, flag: str) -> Any:
        if flag != "needs gradients" or min(tensor.strides) < 0:
            raise Unsupported
        tensor.requires_grad = True
        return tensor

    def refusal(self, dtype: DType, shape: Axes) -> str | None:
        return None if shape else "1 to 4 axes"

    def side_stream(self) -> AbstractContextManager[Any]:
        return self.wp.ScopedStream(self.wp.Stream("cuda"), sync_enter=False)


class Arrow(Adapter):
    """One axis is a primitive array, and more are a fixed_shape_tensor."""

    name = "arrow"
    immutable = True

    def __init__(self) -> None:
        import pyarrow

        self.pa = pyarrow
        self.version = pyarrow.__version__

    def make(self, values: Values, place: str) -> Any:
        if not is_builtin(values.dtype) or values.dtype.kind not in "iuf" or not values.ndim:
            raise Unsupported
        items = self.pa.array(values.reshape(-1))
        if values.ndim == 1:
            return items
        rows = self.pa.list_(items.type, math.prod(values.shape[1:]))
        storage = self.pa.Array.from_buffers(rows, len(values), [None], children=[items])
        return self.pa.fixed_shape_tensor(items.type, values.shape[1:]).wrap_array(storage)

    def items(self, tensor: Any) -> Any:
        tensor = getattr(tensor, "storage", tensor)
        while isinstance(tensor, self.pa.FixedSizeListArray):
            tensor = tensor.flatten()
        return tensor

    def read(self, tensor: Any) -> Values:
        tensor.validate(full=True)
        shape, row = [len(tensor)], tensor.type
        while isinstance(row, self.pa.FixedSizeListType):
            shape, row = [*shape, row.list_size], row.value_type
        return self.items(tensor).to_numpy().reshape([*shape, *getattr(row, "shape", ())])

    def address(self, tensor: Any) -> int:
        items = self.items(tensor)
        return items.buffers()[1].address + items.offset * items.type.byte_width

    def restride(self, flat: Any, shape: Axes, strides: Axes, offset: int) -> Any:
        *steps, start = in_items([*strides, offset], flat.type.byte_width)
        if steps != [1]:
            raise Unsupported
        return flat.slice(start, shape[0])

    def refusal(self, dtype: DType, shape: Axes) -> str | None:
        return None if shape else "ax[ie]s"


class OnnxRuntimePython(Adapter):
    name = "onnxruntime-python"

    def __init__(self) -> None:
        import onnx
        import onnxruntime

        self.types = onnx.helper
        self.OrtValue = onnxruntime.OrtValue
        self.version = onnxruntime.__version__

    def make(self, values: Values, place: str) -> Any:
        try:
            number = self.types.np_dtype_to_tensor_dtype(values.dtype)
            tensor = self.OrtValue.ortvalue_from_shape_and_type(values.shape, number)
        except (ValueError, RuntimeError):
            raise Unsupported from None
        if values.size:
            ctypes.memmove(tensor.data_ptr(), values.ctypes.data, values.nbytes)
        return tensor

    def read(self, tensor: Any) -> Values:
        # numpy() has no answer for the types of ml_dtypes.
        dtype = self.types.tensor_dtype_to_np_dtype(tensor.element_type())
        data = ctypes.string_at(tensor.data_ptr(), tensor.tensor_size_in_bytes())
        return np.frombuffer(data, dtype).reshape(tensor.shape())

    def address(self, tensor: Any) -> int:
        return tensor.data_ptr()
