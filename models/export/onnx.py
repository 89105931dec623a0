"""The linear model as an ONNX graph over its selected features."""

import json
from importlib.metadata import version
from typing import BinaryIO

import numpy as np

from lassoflow.core.errors import missing_extra
from lassoflow.models.model import Model

# Old enough for any maintained runtime.
OPSET, IR_VERSION = 13, 7


def write_onnx(model: Model, file: BinaryIO) -> None:
    """In: `features`, float32 (n, d). Out: `label` (n,) and `probabilities`, float32 (n, K)."""
    try:
        from onnx import TensorProto, helper, numpy_helper
    except ImportError:
        raise missing_extra("onnx", "exporting to ONNX", "onnx") from None

    node, tensor = helper.make_node, helper.make_tensor_value_info
    weights, intercepts = model.weights, model.intercepts
    classes = model.classes.astype(object) if model.classes.dtype.kind == "U" else model.classes
    constants = {"classes": classes}
    if model.target.positive:  # the sigmoid of a score is the softmax of (0, score)
        weights, intercepts = np.vstack([0 * weights, weights]), np.append(0, intercepts)
        constants |= {"positive": np.array(1), "threshold": np.array(model.threshold, np.float32)}
        decision = [
            node("Gather", ["probabilities", "positive"], ["chance"], axis=1),
            node("Greater", ["chance", "threshold"], ["is_positive"]),
            node("Cast", ["is_positive"], ["code"], to=TensorProto.INT64),
        ]
    else:
        decision = [node("ArgMax", ["scores"], ["code"], axis=1, keepdims=0)]
    constants["weights"] = weights.T.astype(np.float32)
    constants["intercepts"] = intercepts.astype(np.float32)
    nodes = [
        node("MatMul", ["features", "weights"], ["products"]),
        node("Add", ["products", "intercepts"], ["scores"]),
        node("Softmax", ["scores"], ["probabilities"], axis=1),
        *decision,
        node("Gather", ["classes", "code"], ["label"]),
    ]
    graph = helper.make_graph(
        nodes,
        "lassoflow",
        [tensor("features", TensorProto.FLOAT, ["rows", model.nnz])],
        [
            tensor("label", helper.np_dtype_to_tensor_dtype(classes.dtype), ["rows"]),
            tensor("probabilities", TensorProto.FLOAT, ["rows", len(classes)]),
        ],
        [numpy_helper.from_array(values, name) for name, values in constants.items()],
    )
    exported = helper.make_model(
        graph,
        ir_version=IR_VERSION,
        opset_imports=[helper.make_opsetid("", OPSET)],
        producer_name="lassoflow",
        producer_version=version("lassoflow"),
    )
    metadata = {"feature_names": model.feature_names, "classes": model.classes.tolist()}
    helper.set_model_props(exported, {key: json.dumps(value) for key, value in metadata.items()})
    file.write(exported.SerializeToString())
