"""Writes the models that onnxruntime.c runs, into a folder."""

import sys
from pathlib import Path

import onnx
from onnx import TensorProto, helper


def vector(name, kind=TensorProto.FLOAT):
    return helper.make_tensor_value_info(name, kind, ["n"])


GRAPHS = {
    "pair": (
        [helper.make_node(op, ["a", "b"], [op]) for op in ("Add", "Sub")],
        [vector("a"), vector("b")],
        [vector("Add"), vector("Sub")],
    ),
    "echo": ([], [vector("x")], [vector("x")]),
    "constant": (
        [helper.make_node("Constant", [], ["y"], value_floats=[1.0, 2.0])],
        [],
        [vector("y")],
    ),
    "no_tensors": (
        [
            helper.make_node("Cast", ["x"], ["text"], to=TensorProto.STRING),
            helper.make_node("SequenceConstruct", ["x"], ["list"]),
        ],
        [vector("x")],
        [
            vector("text", TensorProto.STRING),
            helper.make_tensor_sequence_value_info("list", TensorProto.FLOAT, None),
        ],
    ),
}

for name, (nodes, inputs, outputs) in GRAPHS.items():
    graph = helper.make_graph(nodes, name, inputs, outputs)
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    onnx.save(model, Path(sys.argv[1], f"{name}.onnx"))
