"""Writes the model that the examples run: y = relu(x @ W + b), from (batch, 3) to (batch, 2)."""

import argparse

import onnx
from onnx import TensorProto, helper


def build_model() -> onnx.ModelProto:
    graph = helper.make_graph(
        nodes=[
            helper.make_node("Gemm", ["x", "W", "b"], ["z"]),
            helper.make_node("Relu", ["z"], ["y"]),
        ],
        name="tiny",
        inputs=[helper.make_tensor_value_info("x", TensorProto.FLOAT, ["batch", 3])],
        outputs=[helper.make_tensor_value_info("y", TensorProto.FLOAT, ["batch", 2])],
        initializer=[
            helper.make_tensor("W", TensorProto.FLOAT, [3, 2], [1, -1, 2, 0, 3, 1]),
            helper.make_tensor("b", TensorProto.FLOAT, [2], [0.5, -3]),
        ],
    )
    # The onnx package's default versions can be newer than any released runtime reads.
    return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", help="the ONNX file to write")
    onnx.save(build_model(), parser.parse_args().path)


if __name__ == "__main__":
    main()
