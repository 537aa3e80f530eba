"""The student as an ONNX graph: encoded features and context in, calibrated probabilities out."""

import json
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, helper, numpy_helper, shape_inference

from amendflow.model.bundle import Bundle

OPSET = 17
_IR_VERSION = 8


def to_onnx(bundle: Bundle) -> bytes:
    """Inputs `features` and `context` are what `Predictor.encode` returns. The outputs depend on the task."""
    network = bundle.network
    nodes: list[NodeProto] = []
    constants: list[TensorProto] = []

    def op(kind: str, *inputs: Any, **attributes: Any) -> str:
        names = [value if isinstance(value, str) else constant(value) for value in inputs]
        nodes.append(helper.make_node(kind, names, [f"{kind}{len(nodes)}"], **attributes))
        return str(nodes[-1].output[0])

    def constant(value: Any) -> str:
        constants.append(numpy_helper.from_array(np.asarray(value, np.float32), f"constant{len(constants)}"))
        return str(constants[-1].name)

    h = op("Gemm", "context", network.context, network.bias)
    if network.reads_features:
        h = op("Add", h, op("MatMul", "features", network.features))
    for weight, bias in network.layers:
        h = op("Gemm", op("Relu", h), weight, bias)
    linking = np.zeros((len(network.context), 1))
    linking[bundle.store.linking] = 1
    linked = op("Greater", op("MatMul", op("Abs", "context"), linking), 0)
    results = bundle.target.onnx(op, h, lambda of: op("Where", linked, of(bundle.with_edges), of(bundle.without_edges)))
    nodes += [helper.make_node("Identity", [value], [name]) for name, value in results.items()]

    inputs = [
        helper.make_tensor_value_info(name, TensorProto.FLOAT, ["nodes", len(weights)])
        for name, weights in (("features", network.features), ("context", network.context))
    ]
    graph = helper.make_graph(
        nodes, "amendflow", inputs, list(map(helper.make_empty_tensor_value_info, results)), constants
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=_IR_VERSION)
    helper.set_model_props(model, {"classes": json.dumps(bundle.classes)})
    return bytes(shape_inference.infer_shapes(model).SerializeToString())
