"""ONNX Runtime's Python OrtValue. The conformance suite covers its types and layouts."""

import numpy as np
import pytest
import tensorspan as ts
from producers import require, watched


def session_of(onnxruntime, operator, output_type):
    """A model of one operator, from 16 floats `x` to `y`."""
    onnx = require("onnx")
    make = onnx.helper
    x = make.make_tensor_value_info("x", onnx.TensorProto.FLOAT, [16])
    y = make.make_value_info("y", output_type(make, x.type))
    graph = make.make_graph([make.make_node(operator, ["x"], ["y"])], "graph", [x], [y])
    model = make.make_model(graph, opset_imports=[make.make_opsetid("", 17)], ir_version=9)
    return onnxruntime.InferenceSession(model.SerializeToString())


def test_an_import_holds_the_array_that_a_value_borrows(onnxruntime):
    source, is_held = watched()
    shared = ts.to(onnxruntime.OrtValue.ortvalue_from_numpy(source), "numpy")
    assert np.shares_memory(shared, source)
    del source
    assert is_held()
    del shared
    assert not is_held()


def test_a_large_temporary_keeps_its_values(onnxruntime):
    shared = ts.to(onnxruntime.OrtValue.ortvalue_from_numpy(np.full(10**7, 7, "f4")), "numpy")
    assert (shared == 7).all()


def test_a_value_over_a_read_only_array_is_read_only(onnxruntime):
    source = np.frombuffer(b"constant", np.uint8)
    assert ts.view(onnxruntime.OrtValue.ortvalue_from_numpy(source)).readonly


def test_a_binding_holds_lent_memory_and_a_run_writes_to_it(onnxruntime):
    session = session_of(onnxruntime, "Neg", lambda _, tensor: tensor)
    (source, is_held), result = watched(), np.zeros(16, np.float32)
    binding = session.io_binding()
    binding.bind_ortvalue_input("x", ts.to(source, "onnxruntime"))
    binding.bind_ortvalue_output("y", ts.to(result, "onnxruntime"))
    del source
    assert is_held()
    session.run_with_iobinding(binding)
    assert result.tolist() == [-i for i in range(16)]
    del binding
    assert not is_held()


def test_an_output_outlasts_its_session(onnxruntime):
    session = session_of(onnxruntime, "Neg", lambda _, tensor: tensor)
    (value,) = session.run_with_ort_values(["y"], {"x": ts.to(np.ones(16, "f4"), "onnxruntime")})
    shared = ts.to(value, "numpy")
    assert shared.ctypes.data == value.data_ptr()
    del session, value
    assert (shared == -1).all()


def test_what_is_no_tensor_of_whole_bytes_is_refused(onnxruntime):
    session = session_of(
        onnxruntime, "SequenceConstruct", lambda make, tensor: make.make_sequence_type_proto(tensor)
    )
    (sequence,) = session.run_with_ort_values(["y"], {"x": ts.to(np.ones(16, "f4"), "onnxruntime")})
    with pytest.raises(BufferError, match="sequence"):
        ts.view(sequence)
    int4 = 22
    with pytest.raises(BufferError, match="element type 22"):
        ts.view(onnxruntime.OrtValue.ortvalue_from_shape_and_type([2], int4))
