"""The student as an ONNX graph: encoded features and context in, calibrated probabilities out."""

import json

import numpy as np
from onnx import NodeProto, TensorProto, helper, numpy_helper

from amendflow.model.bundle import Bundle

OPSET = 17
_IR_VERSION = 8


def to_onnx(bundle: Bundle) -> bytes:
    """Inputs `features` and `context` are what `Predictor.encode` returns; `label` indexes the classes."""
    network, classes = bundle.network, len(bundle.classes)
    constants = {f"network.{name}": array for name, array in network.arrays().items()} | {"zero": np.float32(0)}
    for mode in ("with_edges", "without_edges"):
        decision = getattr(bundle, mode)
        constants[f"{mode}.temperature"] = np.float32(decision.temperature)
        constants[f"{mode}.weights"] = np.array(decision.weights or [1] * classes, np.float32)

    nodes: list[NodeProto] = []

    def op(kind: str, *inputs: str, out: str | None = None, **attributes: object) -> str:
        nodes.append(helper.make_node(kind, inputs, [out or f"{kind}{len(nodes)}"], **attributes))  # type: ignore[arg-type]
        return str(nodes[-1].output[0])

    h = op("Gemm", "context", "network.context", "network.bias")
    if len(network.features):
        h = op("Add", h, op("MatMul", "features", "network.features"))
    for i in range(len(network.layers)):
        h = op("Gemm", op("Relu", h), f"network.layer{i}.weight", f"network.layer{i}.bias")
    linked = op("Greater", op("ReduceL1", "context", axes=[1]), "zero")
    temperature, weights = (
        op("Where", linked, f"with_edges.{part}", f"without_edges.{part}") for part in ("temperature", "weights")
    )
    op("Softmax", op("Div", h, temperature), out="probabilities", axis=1)
    op("ArgMax", op("Mul", "probabilities", weights), out="label", axis=1, keepdims=0)

    used = {name for node in nodes for name in node.input}
    value = helper.make_tensor_value_info
    graph = helper.make_graph(
        nodes,
        "amendflow",
        [
            value("features", TensorProto.FLOAT, ["nodes", len(network.features)]),
            value("context", TensorProto.FLOAT, ["nodes", len(network.context)]),
        ],
        [value("probabilities", TensorProto.FLOAT, ["nodes", classes]), value("label", TensorProto.INT64, ["nodes"])],
        [numpy_helper.from_array(np.asarray(array), name) for name, array in constants.items() if name in used],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=_IR_VERSION)
    helper.set_model_props(model, {"classes": json.dumps(bundle.classes)})
    return bytes(model.SerializeToString())
