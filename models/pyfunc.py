"""A model as MLflow serves it. Logged models name this module, so it must not move."""

import base64
from pathlib import Path
from typing import Any

import pandas as pd
from mlflow.exceptions import MlflowException
from mlflow.models import ModelSignature
from mlflow.types import ColSpec, DataType, Schema
from mlflow.types.schema import AnyType

from lassoflow.core.errors import InputError
from lassoflow.datasets.readers.layout import CONTENT
from lassoflow.models.inputs import LackingColumn
from lassoflow.models.load import MLFLOW_DATA, VERSION_FILE, load_model
from lassoflow.models.model import Model
from lassoflow.models.records import LINE

VERSION_COLUMN = "model_version"
_OUTPUT_TYPES = {
    "b": DataType.boolean,
    "i": DataType.long,
    "f": DataType.double,
    "U": DataType.string,
}


class BadRequest(MlflowException, InputError):
    """A fault in a request. MLflow's server shows its client only errors of this kind."""


class ServedModel:
    """Each answer ends with the `version`. Models of releases up to 0.2.0 have none to give."""

    def __init__(self, model: Model, version: str | None = None) -> None:
        self.model, layout = model, model.origin.layout
        self._about = {} if version is None else {VERSION_COLUMN: version}
        self._needed = {LINE} if layout.is_sparse else {*model.featurizer.input_columns}
        self._binary = {CONTENT} if layout.format == "files" else {*layout.binary_columns}
        self._parents = _parents(model)
        self._required = self._needed - {*model.inputs.optional}
        # Release 0.1.0 did not note which columns had missing cells, so any may be null.
        self._refuses_nulls = layout.is_sparse or model.origin.usual is not None

    def predict(self, model_input: Any, params: dict[str, Any] | None = None) -> pd.DataFrame:
        try:
            rows = self._rows(model_input) if isinstance(model_input, pd.DataFrame) else model_input
            columns = self._columns(rows)
        except LackingColumn as error:
            advice = 'Among several rows MLflow reads null as an absent key, so send "" for missing'
            raise BadRequest.invalid_parameter_value(f"{error}. {advice}") from None
        except InputError as error:
            raise BadRequest.invalid_parameter_value(str(error)) from None
        return pd.DataFrame(columns | self._about, index=getattr(model_input, "index", None))

    def _columns(self, rows: Any) -> dict[str, Any]:
        if not (model := self.model).target.classes:
            return {"prediction": model.predict(rows)}
        return model.target.columns(model.predict_proba(rows), model.threshold)

    def _rows(self, frame: pd.DataFrame) -> Any:
        """The request's rows: dicts if that is quicker, or if it nests or leaves out a column."""
        names = list(frame.columns)
        for name in self._binary & self._needed & {*names}:
            frame = frame.copy()
            frame[name] = [_decoded(cell, name) for cell in frame[name]]
        is_single = len(frame) == 1 and "float32" not in map(str, frame.dtypes)
        is_single &= not (self.model.origin.layout.is_sparse and pd.isna(frame.to_numpy()).any())
        if not is_single and self._needed <= {*names} and self._parents.isdisjoint(names):
            for name in sorted(self._required) if self._refuses_nulls else ():
                if (is_null := frame[name].isna().to_numpy()).any():
                    raise LackingColumn(int(is_null.argmax()), name)
            return frame
        cells = frame.to_numpy(object)
        # pandas fills a key that one of several rows lacks with a null, so that counts as absent.
        in_doubt = len(frame) > 1 or self.model.origin.layout.is_sparse
        absent = pd.isna(cells) & (self._refuses_nulls and in_doubt)
        return [
            {name: cell for name, cell, is_absent in zip(names, *row, strict=True) if not is_absent}
            for row in zip(cells, absent, strict=True)
        ]


def _decoded(cell: Any, name: str) -> Any:
    """JSON has no bytes, so MLflow's clients send them in base64."""
    if not isinstance(cell, str):
        return cell
    try:
        return base64.b64decode("".join(cell.splitlines()), validate=True)
    except ValueError:
        raise InputError(f"column {name!r} holds bytes, so send it in base64") from None


def _load_pyfunc(path: str) -> ServedModel:
    file = Path(path).parents[len(MLFLOW_DATA.parts) - 1] / VERSION_FILE
    return ServedModel(load_model(path), file.read_text("utf-8") if file.exists() else None)


def _parents(model: Model) -> set[str]:
    """The keys under which a request may nest a column, such as `user` for `user.age`."""
    names = {*model.inputs.kinds} if model.origin.layout.format != "csv" else set()
    return {name[:at] for name in names for at in range(1, len(name)) if name[at] == "."} - names


def _optional(model: Model) -> set[str]:
    starts = tuple(f"{parent}." for parent in _parents(model))
    nested = (name for name in model.inputs.kinds if name.startswith(starts))
    return {*model.inputs.optional, *nested, *_parents(model)}


def signature(model: Model) -> ModelSignature:
    """Raw columns in, of any type: MLflow would refuse integers for a double or a string."""
    layout = model.origin.layout
    if layout.is_sparse:
        inputs = [ColSpec(DataType.string, LINE)]
    else:
        names = list(model.inputs.kinds) or layout.feature_columns[:1]
        optional = _optional(model)
        names += sorted(_parents(model))
        inputs = [ColSpec(AnyType(), name, required=name not in optional) for name in names]
    columns = model.target.columns(model.target.no_predictions(), model.threshold)
    outputs = [ColSpec(_OUTPUT_TYPES[values.dtype.kind], name) for name, values in columns.items()]
    outputs.append(ColSpec(DataType.string, VERSION_COLUMN))
    return ModelSignature(Schema(list(inputs)), Schema(list(outputs)))
