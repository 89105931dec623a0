"""The linear model as an ONNX graph over its selected features."""

import json
from importlib.metadata import version
from itertools import pairwise
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from lassoflow.core.errors import missing_extra
from lassoflow.models.model import Model
from lassoflow.solvers.losses.tweedie import LARGEST_EXPONENT

# Old enough for any maintained runtime.
OPSET, IR_VERSION = 13, 7


class _Graph(NamedTuple):
    """The operators, and what they take and give besides `features`."""

    nodes: list[Any]
    constants: dict[str, np.ndarray]
    inputs: list[Any]
    outputs: list[Any]


def write_onnx(model: Model, file: BinaryIO) -> None:
    """The graph takes `features`, float32 (n, d), and any `exposure`, float64 (n,).

    It gives `label` (n,) and `probabilities`, float32 (n, K), or else `prediction`, float64 (n,).
    """
    try:
        from onnx import TensorProto, helper, numpy_helper
    except ImportError:
        raise missing_extra("onnx", "exporting to ONNX", "onnx") from None

    nodes, constants, inputs, outputs = (_of_classes if model.target.classes else _of_number)(model)
    features = helper.make_tensor_value_info("features", TensorProto.FLOAT, ["rows", model.nnz])
    arrays = [numpy_helper.from_array(values, name) for name, values in constants.items()]
    exported = helper.make_model(
        helper.make_graph(nodes, "lassoflow", [features, *inputs], outputs, arrays),
        ir_version=IR_VERSION,
        opset_imports=[helper.make_opsetid("", OPSET)],
        producer_name="lassoflow",
        producer_version=version("lassoflow"),
    )
    metadata = {"feature_names": model.feature_names, "classes": model.classes.tolist()}
    helper.set_model_props(exported, {key: json.dumps(value) for key, value in metadata.items()})
    file.write(exported.SerializeToString())


def _of_classes(model: Model) -> _Graph:
    from onnx import TensorProto, helper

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
    outputs = [
        tensor("label", helper.np_dtype_to_tensor_dtype(classes.dtype), ["rows"]),
        tensor("probabilities", TensorProto.FLOAT, ["rows", len(classes)]),
    ]
    return _Graph(nodes, constants, [], outputs)


def _of_number(model: Model) -> _Graph:
    """In double precision, since a label may be too large or too small for single."""
    from onnx import TensorProto, helper

    node, tensor = helper.make_node, helper.make_tensor_value_info
    constants = {"weights": model.weights[0].astype(np.float64), "intercept": model.intercepts}
    steps = [("MatMul", ["weights"]), ("Add", ["intercept"])]
    if model.target.loss.link == "log":
        constants |= {"low": np.array(-LARGEST_EXPONENT), "high": np.array(LARGEST_EXPONENT)}
        steps += [("Clip", ["low", "high"]), ("Exp", [])]
    inputs = [tensor("exposure", TensorProto.DOUBLE, ["rows"])] if model.exposure else []
    steps += [("Mul", [given.name]) for given in inputs]
    names = [*(f"step{at}" for at in range(len(steps))), "prediction"]
    nodes = [node("Cast", ["features"], names[:1], to=TensorProto.DOUBLE)]
    for (operator, others), (given, result) in zip(steps, pairwise(names), strict=True):
        nodes.append(node(operator, [given, *others], [result]))
    return _Graph(nodes, constants, inputs, [tensor("prediction", TensorProto.DOUBLE, ["rows"])])
