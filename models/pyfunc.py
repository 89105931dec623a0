"""A model as MLflow serves it. Logged models name this module, so it must not move."""

from typing import Any

import pandas as pd
from mlflow.models import ModelSignature
from mlflow.types import ColSpec, DataType, Schema
from mlflow.types.schema import AnyType

from lassoflow.models.inputs import LINE
from lassoflow.models.load import load_model
from lassoflow.models.model import Model
from lassoflow.models.predictions import empty_prediction_columns, prediction_columns

_OUTPUT_TYPES = {
    "b": DataType.boolean,
    "i": DataType.long,
    "f": DataType.double,
    "U": DataType.string,
}


class ServedModel:
    def __init__(self, model: Model) -> None:
        self.model = model

    def predict(self, model_input: Any, params: dict[str, Any] | None = None) -> pd.DataFrame:
        columns = prediction_columns(self.model, self.model.predict_proba(model_input))
        return pd.DataFrame(columns, index=getattr(model_input, "index", None))


def _load_pyfunc(path: str) -> ServedModel:
    return ServedModel(load_model(path))


def signature(model: Model) -> ModelSignature:
    """Raw columns in, of any type: MLflow would refuse integers for a double or a string."""
    layout = model.origin.layout
    if layout.is_sparse:
        inputs = [ColSpec(DataType.string, LINE)]
    else:
        names = list(model.featurizer.input_columns) or layout.feature_columns[:1]
        inputs = [ColSpec(AnyType(), name) for name in names]
    outputs = [
        ColSpec(_OUTPUT_TYPES[values.dtype.kind], name)
        for name, values in empty_prediction_columns(model).items()
    ]
    return ModelSignature(Schema(list(inputs)), Schema(list(outputs)))
