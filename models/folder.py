"""A model on disk. Nothing in its folder is code or pickle."""

import io
import json
import shutil
import tempfile
from importlib.metadata import version
from pathlib import Path

import numpy as np
from pydantic import BaseModel, ValidationError

from lassoflow.configs.training import Start
from lassoflow.datasets import Featurizer
from lassoflow.datasets.manifest import read_checked, write_checked
from lassoflow.datasets.readers.streams import first_line
from lassoflow.models.model import Fit, Model, Origin
from lassoflow.solvers.errors import InputError

FORMAT = "lassoflow-model"
FORMAT_VERSION = 1
MANIFEST, WEIGHTS, FEATURIZER, TREES = "model.json", "weights.npy", "featurizer", "trees.ubj"
# The manifest comes last: a folder is a model only once it is complete.
_ENTRIES = [WEIGHTS, FEATURIZER, TREES, MANIFEST]
# A folder so named outlives an interrupted save, and shows that the entries beside it are ours.
_STAGING = ".saving-"


class _Manifest(BaseModel):
    format: str = FORMAT
    format_version: int = FORMAT_VERSION
    written_by: str
    intercepts: list[float]
    threshold: float
    trees_start: Start | None
    fit: Fit | None
    origin: Origin
    checksums: dict[str, str]


def save_model(model: Model, folder: Path) -> None:
    """Writes `model` into `folder`, replacing an earlier model and leaving other files alone."""
    check_destination(folder)
    folder.mkdir(parents=True, exist_ok=True)
    staged = Path(tempfile.mkdtemp(prefix=_STAGING, dir=folder))
    try:
        _write(model, staged)
    except BaseException:
        shutil.rmtree(staged)
        raise
    for entry in reversed(_ENTRIES):
        if (folder / entry).is_dir():
            shutil.rmtree(folder / entry)
        (folder / entry).unlink(missing_ok=True)
    for entry in _ENTRIES:
        if (staged / entry).exists():
            (staged / entry).rename(folder / entry)
    for finished in folder.glob(f"{_STAGING}*"):
        shutil.rmtree(finished)


def check_destination(folder: Path) -> None:
    """Refuses a place where saving would fail, or would replace what is not a model."""
    existing = next(path for path in [folder, *folder.absolute().parents] if path.exists())
    if not existing.is_dir():
        raise InputError(f"cannot save a model in {folder}: {existing} is not a folder")
    try:
        tempfile.TemporaryFile(dir=existing).close()
    except OSError as error:
        raise InputError(f"cannot save a model in {folder}: {error.strerror}") from None
    taken = [entry for entry in _ENTRIES if (folder / entry).exists()]
    if taken and _manifest_values(folder) is None and not any(folder.glob(f"{_STAGING}*")):
        raise InputError(f"{folder / taken[-1]} is not part of a lassoflow model; move it away")


def saved_bytes(model: Model) -> int:
    with tempfile.TemporaryDirectory() as name:
        _write(model, Path(name))
        return sum(file.stat().st_size for file in Path(name).rglob("*") if file.is_file())


def read_model(folder: Path) -> Model:
    values = _manifest_values(folder)
    if values is None:
        raise InputError(f"{folder} is not a lassoflow model: it has no readable {MANIFEST}")
    if values.get("format_version") not in range(FORMAT_VERSION + 1):
        raise InputError(
            f"{folder} has model format {values.get('format_version')}, and this lassoflow reads "
            f"up to {FORMAT_VERSION}: upgrade lassoflow"
        )
    try:
        return _read(_Manifest.model_validate(values), folder)
    except InputError:
        raise
    except ValidationError as error:
        key = ".".join(map(str, error.errors()[0]["loc"]))
        raise InputError(f"{folder / MANIFEST} is damaged at {key}") from None
    except (OSError, ValueError, EOFError) as error:
        raise InputError(f"the model in {folder} is damaged: {first_line(error)}") from None


def _manifest_values(folder: Path) -> dict | None:
    try:
        values = json.loads((folder / MANIFEST).read_bytes())
    except (OSError, ValueError):
        return None
    return values if isinstance(values, dict) and values.get("format") == FORMAT else None


def _write(model: Model, folder: Path) -> None:
    weights = io.BytesIO()
    np.save(weights, model.weights, allow_pickle=False)
    checksums = {WEIGHTS: write_checked(folder / WEIGHTS, weights.getbuffer())}
    (folder / FEATURIZER).mkdir()
    model.featurizer.save(folder / FEATURIZER)
    if model.trees:
        checksums[TREES] = write_checked(folder / TREES, memoryview(model.trees.to_bytes()))
    manifest = _Manifest(
        written_by=f"lassoflow {version('lassoflow')}",
        intercepts=model.intercepts.tolist(),
        threshold=model.threshold,
        trees_start=model.trees.start if model.trees else None,
        fit=model.fit,
        origin=model.origin,
        checksums=checksums,
    )
    (folder / MANIFEST).write_text(manifest.model_dump_json(indent=1), encoding="utf-8")


def _read(manifest: _Manifest, folder: Path) -> Model:
    def content(name: str) -> bytes:
        return bytes(read_checked(folder / name, manifest.checksums.get(name, "")))

    featurizer = Featurizer.load(folder / FEATURIZER)
    weights = np.load(io.BytesIO(content(WEIGHTS)), allow_pickle=False)
    if weights.shape != (len(manifest.intercepts), featurizer.n_features):
        raise ValueError(f"{WEIGHTS} does not match the features")
    trees = None
    if manifest.trees_start:
        from lassoflow.models.trees import Trees  # linear models load without XGBoost

        trees = Trees.from_bytes(content(TREES), manifest.trees_start)
    intercepts = np.array(manifest.intercepts)
    return Model(
        featurizer, weights, intercepts, manifest.origin, manifest.fit, trees, manifest.threshold
    )
