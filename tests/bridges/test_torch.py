import mmap
import platform
import warnings
import weakref

import numpy as np
import pytest
import tensorspan as ts
from producers import queue_release, watched


def test_negative_strides_are_refused_or_copied(torch):
    source = np.arange(3.0)[::-1]
    with pytest.raises(BufferError, match="axis 0"):
        ts.to(source, "torch")
    assert ts.to(source, "torch", copy=None).tolist() == [2, 1, 0]


def test_gaps_and_broadcasts_are_shared(torch):
    source = np.arange(10)
    assert ts.to(source[::2], "torch").stride() == (2,)
    assert ts.to(torch.tensor([7]).expand(10), "numpy").strides == (0,)


def test_partial_strides_are_refused_or_copied(torch):
    source = np.array([(1, 0), (2, 0), (3, 0)], [("value", "f4"), ("pad", "u1")])["value"]
    with pytest.raises(BufferError, match="stride"):
        ts.to(source, "torch")
    assert ts.to(source, "torch", copy=None).tolist() == [1, 2, 3]


@pytest.mark.parametrize("target", ["numpy", "torch"])
def test_lazy_conjugate_and_sign_are_refused_or_applied(torch, target):
    conjugate = torch.tensor([1 + 2j]).conj()
    for source, word, value in (conjugate, "conjugat", 1 - 2j), (conjugate.imag, "negat|sign", -2):
        with pytest.raises(BufferError, match=word):
            ts.to(source, target)
        assert ts.to(source, target, copy=None).tolist() == [value]


def test_read_only_needs_consent(torch):
    source = np.arange(3)
    source.flags.writeable = False
    with pytest.raises(BufferError, match="ignore_readonly"):
        ts.to(ts.to(source, "numpy"), "torch")
    assert ts.to(source, "torch", ignore_readonly=True).data_ptr() == source.ctypes.data
    assert ts.to(source, "torch", copy=None).data_ptr() != source.ctypes.data


def test_copy_policy(torch):
    source = np.arange(3)
    assert ts.to(source, "torch", copy=None).data_ptr() == source.ctypes.data
    copied = ts.to(source, "torch", copy=True)
    assert copied.data_ptr() != source.ctypes.data
    assert copied.tolist() == [0, 1, 2]


def test_gradients_need_detach(torch):
    parameter = torch.nn.Parameter(torch.ones(2))
    assert ts.framework_of(parameter) == "torch"
    for copy in False, None, True:
        with pytest.raises(BufferError, match="detach=True"):
            ts.to(parameter, "numpy", copy=copy)
    assert ts.to(parameter, "numpy", detach=True).ctypes.data == parameter.data_ptr()
    assert parameter.requires_grad


def test_every_dtype_comes_back_unchanged(torch):
    names = """bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 bfloat16 float32
        float64 complex32 complex64 complex128 float8_e4m3fn float8_e4m3fnuz float8_e5m2
        float8_e5m2fnuz float8_e8m0fnu float4_e2m1fn_x2"""
    for name in filter(vars(torch).__contains__, names.split()):
        source = torch.zeros(16, dtype=torch.uint8).view(getattr(torch, name))
        assert ts.view(source).dtype == name
        back = ts.to(source, "torch")
        assert (back.dtype, back.shape) == (source.dtype, source.shape)


def test_a_view_outlasts_changes_to_the_tensor(torch):
    source = torch.ones(1024, 4096)
    view = ts.view(source)
    source.t_()
    assert view.shape == (1024, 4096)
    source.data = torch.zeros(1)
    source.set_()
    torch.zeros(1024, 4096)
    assert ts.to(view, "numpy").all()


def test_tensors_without_plain_memory_are_refused(torch):
    from torch._subclasses import FakeTensorMode

    with FakeTensorMode():
        fake = torch.ones(3)
    for source in fake, torch.eye(2).to_sparse(), torch.ones(2, device="meta"):
        with pytest.raises(BufferError):
            ts.view(source)
    with pytest.raises(BufferError):
        torch.vmap(ts.view)(torch.ones(2, 2))


def test_a_refusal_names_the_way_out_and_no_stack_frames(torch):
    quantized = torch.quantize_per_tensor(torch.ones(2), 0.5, 0, torch.qint8)
    for source in quantized, torch.ones(2, device="meta"):
        with pytest.raises(BufferError, match="dequantize") as caught:
            ts.view(source)
        assert "\n" not in str(caught.value)


@pytest.mark.parametrize("offset", [0, 5, 1 << 30])
def test_a_slice_of_missing_storage_is_refused(torch, offset):
    """Its address is the bare offset. Sharded training frees its parameters' storage so."""
    freed = torch.empty(offset + 3, dtype=torch.uint8)[offset:]
    freed.untyped_storage().resize_(0)
    with torch._subclasses.FakeTensorMode():
        fake = torch.ones(offset + 3)[offset:]
    for source in freed, fake, torch._efficientzerotensor(offset + 3)[offset:]:
        with pytest.raises(BufferError, match="no memory"):
            ts.view(source)


def test_memory_at_a_low_address_is_shared(torch):
    map_32bit = 0x40 if platform.machine() == "x86_64" else 0
    memory = mmap.mmap(-1, 8, mmap.MAP_PRIVATE | map_32bit)
    memory[5] = 7
    assert ts.to(torch.frombuffer(memory, dtype=torch.uint8)[5:], "numpy").tolist() == [7, 0, 0]


@pytest.mark.parametrize("count", [16, 0])
def test_memory_is_held_until_the_last_view_goes(torch, count):
    source, is_held = watched()
    part = ts.to(source[:count], "torch")[2:]
    del source
    assert is_held() or count == 0
    del part
    assert not is_held()


def test_current_stream_without_a_gpu(torch):
    if torch.cuda.is_available():
        pytest.skip("this torch has a GPU")
    stream = ts.current_stream("torch")
    assert stream.query()
    with pytest.raises(AttributeError):
        _ = stream.cuda_stream
    with pytest.raises(BufferError, match="CUDA"):
        ts.current_stream("torch", "cuda")


def test_a_queued_release_that_changes_the_tensor_runs_before_it_is_described(torch):
    source, larger = torch.zeros(4), torch.ones(1000, 1000)

    class Meddler(bytearray):
        def __del__(self):
            source.set_(larger)

    queue_release(Meddler(4))
    view = ts.view(source)
    assert (view.shape, view.data_ptr) == ((1000, 1000), larger.data_ptr())


def test_a_type_that_this_torch_lacks_is_refused_by_name(torch):
    source = ts.empty(2, "float4_e2m1fn_x2")
    if hasattr(torch, source.dtype):
        assert ts.to(source, "torch").dtype == torch.float4_e2m1fn_x2
        return
    for copy in False, True:
        with pytest.raises(BufferError, match="no dtype float4_e2m1fn_x2; upgrade"):
            ts.to(source, "torch", copy=copy)


@pytest.mark.parametrize(
    ("index", "needed"),
    [(np.s_[:], 96), (np.s_[3:], 96), (np.s_[:, 0], 76), (np.s_[1, 1], 32), (np.s_[:2, ::2], 44)],
)
def test_a_tensor_must_fit_its_storage(torch, index, needed):
    source = torch.ones(4, 6)[index]
    source.untyped_storage().resize_(needed)
    assert ts.to(source, "numpy").all()
    source.untyped_storage().resize_(needed - 1)
    for hand_over in ts.view, ts.copy, lambda out: ts.copy(np.ones(out.shape, "f4"), out=out):
        with pytest.raises(BufferError, match=f"needs {needed} bytes of storage.*{needed - 1}"):
            hand_over(source)
    assert ts.view(source.new_empty(0)).shape == (0,)


DESTINATIONS = {
    "itself": lambda saved: saved,
    "a slice that is gone by then": lambda saved: ts.view(saved[:]),
    "detached": lambda saved: saved.detach(),
    "a view of a Tensor": lambda saved: ts.view(saved).reshape((2,)),
    "by way of NumPy": lambda saved: ts.to(saved, "numpy")[::-1],
}


@pytest.mark.parametrize("destination", DESTINATIONS)
def test_a_write_to_a_saved_tensor_fails_the_backward_pass(torch, destination):
    weight, saved = torch.ones(2, requires_grad=True), torch.full((2,), 3.0)
    out = DESTINATIONS[destination](saved)
    loss = (weight * saved).sum()
    ts.copy(out)
    loss.backward(retain_graph=True)
    assert weight.grad.tolist() == [3, 3]
    ts.copy(np.full(2, 9, np.float32), out=out)
    assert saved.tolist() == [9, 9]
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


@pytest.mark.parametrize("is_leaf", [True, False])
def test_a_write_with_detach_is_counted_too(torch, is_leaf):
    saved = torch.ones(2, requires_grad=True)
    saved = saved if is_leaf else saved + 1
    loss = (saved * saved).sum()
    ts.copy(np.full(2, 9, np.float32), out=saved, detach=True)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_writes_in_and_out_of_inference_mode(torch):
    ordinary = torch.zeros(2)
    with torch.inference_mode():
        inference = torch.zeros(2)
        for out in ordinary, inference:
            ts.copy(np.ones(2, np.float32), out=out)
    assert (ordinary._version, inference.tolist()) == (1, [1, 1])
    ts.copy(np.full(2, 2, np.float32), out=inference)
    assert inference.tolist() == [2, 2]
    inference.data = torch.zeros(2)  # no longer an inference tensor, but still with no counter
    ts.copy(np.full(2, 3, np.float32), out=inference)
    assert ts.to(inference, "numpy").tolist() == [3, 3]


def test_every_leaf_of_a_tree_that_is_written_is_counted(torch):
    values = {"small": np.ones(2, np.float32), "large": np.ones((300, 500), np.float32).T}
    out = {name: torch.zeros(value.shape) for name, value in values.items()}
    ts.copy(values, out=out)
    assert [tensor._version for tensor in out.values()] == [1, 1]


def test_a_detached_view_does_not_hold_the_graph(torch):
    weight = torch.ones(2, requires_grad=True)
    values, is_held = watched(2)
    view = ts.view(weight * torch.from_numpy(values), detach=True)
    del values
    assert not is_held()
    assert ts.to(view, "numpy").tolist() == [0, 1]


@pytest.mark.parametrize("attribute", ["data", "cached"])
def test_a_tensor_that_is_given_its_own_view_is_freed(torch, attribute):
    values, is_held = watched(2)
    weight = torch.nn.Parameter(torch.from_numpy(values))
    setattr(weight, attribute, ts.to(weight, "torch", detach=True))
    del values, weight
    assert not is_held()


def test_a_detached_view_does_not_hold_the_gradient(torch):
    weight = torch.ones(2, requires_grad=True)
    view = ts.view(weight, detach=True)
    weight.sum().backward()
    gradient = weakref.ref(weight.grad)
    del weight
    assert gradient() is None and view.shape == (2,)


def test_many_views_count_writes_in_and_out_of_inference_mode(torch):
    tensors = [torch.zeros(1) for _ in range(3000)]
    for is_inference in (True, False, True):
        with torch.inference_mode(is_inference):
            ts.copy([np.ones(1, np.float32)] * len(tensors), out=tensors)
    assert {tensor._version for tensor in tensors} == {3}


def test_an_import_lets_go_of_its_tensor(torch):
    for source in torch.ones(2), torch.ones(2, requires_grad=True), torch.eye(2).to_sparse():
        reference = weakref.ref(source := source.clone())
        try:
            ts.view(source).close()
        except BufferError:
            assert source.requires_grad or source.is_sparse
        del source
        assert reference() is None


def test_a_tangent_needs_detach(torch):
    forward_ad, primal = torch.autograd.forward_ad, torch.ones(2)
    with forward_ad.dual_level():
        dual = forward_ad.make_dual(primal, torch.ones(2))
        for source in dual, dual * 2, dual[:1]:
            with pytest.raises(BufferError, match="detach=True"):
                ts.to(source, "numpy", copy=True)
        assert ts.view(dual, detach=True).data_ptr == primal.data_ptr()
        assert ts.view(primal).shape == ts.view(torch.arange(2)).shape == (2,)
    assert ts.view(dual).data_ptr == primal.data_ptr()


@pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::DeprecationWarning")
@pytest.mark.parametrize(
    "function",
    [
        lambda x: x + ts.view(x).shape[0],
        lambda x: x + ts.to(np.full(2, 2, np.float32), "torch"),
        lambda x: x + ts.to(np.full(2, 2, np.float32), "torch", copy=True),
    ],
    ids=["import", "export", "copy"],
)
def test_a_hand_over_in_a_trace_warns_of_its_constant(torch, function):
    with pytest.warns(torch.jit.TracerWarning, match="tensorspan.*constant"):
        traced = torch.jit.trace(function, torch.zeros(2), check_trace=False)
    assert traced(torch.ones(2)).tolist() == [3, 3]
    with warnings.catch_warnings(action="error"):
        assert function(torch.ones(2)).tolist() == [3, 3]


@pytest.mark.parametrize("detach", [False, True])
def test_each_transform_is_named(torch, detach):
    ones = torch.ones(2)
    for transformed in (
        *(getattr(torch.func, name) for name in ("grad", "vmap", "jacrev", "functionalize")),
        lambda function: lambda x: torch.func.jvp(function, (x,), (x,)),
    ):
        with pytest.raises(BufferError, match=r"torch\.func.*outside the transform"):
            transformed(lambda x: ts.view(x, detach=detach))(ones)


def test_a_copy_inside_a_transform_is_a_constant(torch):
    def scale(x):
        return (x * ts.to(np.arange(2, dtype=np.float32), "torch", copy=True)).sum()

    assert torch.func.grad(scale)(torch.ones(2)).tolist() == [0, 1]


@pytest.mark.parametrize("requires_grad", [False, True])
def test_a_subclass_is_shared_unless_it_wraps_other_tensors(torch, requires_grad):
    class Plain(torch.Tensor):
        pass

    class Wrapper(torch.Tensor):
        @classmethod
        def __torch_dispatch__(cls, function, types, arguments=(), keywords=None):
            raise NotImplementedError

    plain = torch.ones(2, requires_grad=requires_grad).as_subclass(Plain)
    assert ts.view(plain, detach=requires_grad).data_ptr == plain.data_ptr()
    wrapper = torch.Tensor._make_wrapper_subclass(Wrapper, (2,), requires_grad=requires_grad)
    with pytest.raises(BufferError, match="Wrapper'> wraps other tensors"):
        ts.view(wrapper)


@pytest.mark.parametrize("shape", [(2, 3, 4), (3, 1, 2), (2, 0, 3), ()])
@pytest.mark.parametrize("order", ["C", "F"])
def test_a_copy_in_either_order_is_the_frameworks_own_memory(torch, shape, order):
    source = np.arange(np.prod(shape), dtype=np.int16).reshape(shape)
    tensor, array = (ts.to(source, name, order=order, copy=True) for name in ("torch", "numpy"))
    assert tensor.untyped_storage().resizable() and array.flags.owndata
    for result in tensor.numpy(), array:
        assert result.flags[f"{order}_CONTIGUOUS"]
        np.testing.assert_array_equal(result, source, strict=True)


def test_a_copy_keeps_to_its_type_and_device_whatever_the_defaults(torch):
    for dtype in "?bBhilefdFD" * 2:
        with torch.device("meta"):
            result = ts.to(np.ones(2, dtype), "torch", copy=True)
        np.testing.assert_array_equal(result.numpy(), np.ones(2, dtype), strict=True)
