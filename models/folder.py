"""A model on disk. Nothing in its folder is code or pickle."""

import io
import json
import tempfile
from contextlib import suppress
from functools import partial
from importlib.metadata import version
from pathlib import Path

import numpy as np

from lassoflow.configs.start import Start
from lassoflow.core.errors import InputError, first_line
from lassoflow.core.storage import Manifest, checksums_in, read_entries, replace_entries, writing_to
from lassoflow.datasets.features.featurizer import load_featurizer
from lassoflow.models.model import Fit, Model, Origin

FORMAT = "lassoflow-model"
MANIFEST, WEIGHTS, FEATURIZER, TREES = "model.json", "weights.npy", "featurizer", "trees.ubj"
MEASUREMENTS = "measurements.bin"
ENTRIES = [WEIGHTS, FEATURIZER, TREES, MEASUREMENTS, MANIFEST]


class _ModelManifest(Manifest):
    FILE = MANIFEST
    INDENT = 1

    format: str = FORMAT
    written_by: str
    intercepts: list[float]
    threshold: float
    trees_start: Start | None
    fit: Fit | None
    origin: Origin


def save_model(model: Model, folder: Path) -> None:
    """Write `model` into `folder`, replacing an earlier model and leaving other files alone.

    Whenever it is read, even after a kill, the folder gives the whole of one model.
    """
    check_destination(folder)
    with writing_to(folder):
        replace_entries(folder, ENTRIES, partial(write_model, model))


def write_model(model: Model, folder: Path) -> None:
    """Write `model` into an empty folder that nobody else can see yet."""
    model.featurizer.save(folder / FEATURIZER)
    np.save(weights := io.BytesIO(), model.weights, allow_pickle=False)
    files = {WEIGHTS: weights.getbuffer()}
    if model.trees:
        files[TREES] = memoryview(model.trees.to_bytes())
    if model.measurements:
        files[MEASUREMENTS] = memoryview(model.measurements)
    _ModelManifest(
        written_by=f"lassoflow {version('lassoflow')}",
        intercepts=model.intercepts.tolist(),
        threshold=model.threshold,
        trees_start=model.trees.start if model.trees else None,
        fit=model.fit,
        origin=model.origin,
        checksums=checksums_in(folder),
    ).write(folder, files)


def check_destination(folder: Path) -> None:
    """Refuse a place where saving would fail, or would replace what is not a model."""
    existing = next(path for path in [folder, *folder.absolute().parents] if path.exists())
    if not existing.is_dir():
        raise InputError(f"cannot save a model in {folder}: {existing} is not a folder")
    try:
        tempfile.TemporaryFile(dir=existing).close()
    except OSError as error:
        raise InputError(f"cannot save a model in {folder}: {error.strerror}") from None
    taken = [entry for entry in ENTRIES if (folder / entry).exists()]
    if taken and not holds_model(folder):
        raise InputError(f"{folder / taken[-1]} is not part of a lassoflow model; move it away")


def holds_model(folder: Path) -> bool:
    """Whether the folder has a manifest of ours. The model may still be damaged."""

    def is_ours(place: Path) -> bool:
        with suppress(OSError, ValueError, KeyError, TypeError):
            return bool(json.loads((place / MANIFEST).read_bytes())["format"] == FORMAT)
        return False

    return read_entries(folder, MANIFEST, is_ours)


def saved_bytes(model: Model) -> int:
    with tempfile.TemporaryDirectory() as name:
        write_model(model, Path(name))
        return sum(file.stat().st_size for file in Path(name).rglob("*") if file.is_file())


def read_model(folder: Path) -> Model:
    return read_entries(folder, MANIFEST, _read)


def _read(folder: Path) -> Model:
    if not holds_model(folder):
        raise InputError(f"{folder} is not a lassoflow model: it has no readable {MANIFEST}")
    manifest, trees, measurements = _ModelManifest.read(folder), None, None
    try:
        manifest.check(folder)
        featurizer = load_featurizer(folder / FEATURIZER)
        weights = np.load(io.BytesIO(manifest.file(folder, WEIGHTS)), allow_pickle=False)
        if weights.shape != (len(manifest.intercepts), featurizer.n_features):
            raise ValueError(f"{WEIGHTS} does not match the features")
        if manifest.trees_start:
            from lassoflow.models.trees import Trees  # linear models load without XGBoost

            content, units = bytes(manifest.file(folder, TREES)), manifest.origin.target.units
            trees = Trees.from_bytes(content, manifest.trees_start, units)
        if MEASUREMENTS in manifest.checksums:
            measurements = bytes(manifest.file(folder, MEASUREMENTS))
    except InputError:
        raise
    except (OSError, ValueError, EOFError) as error:
        raise InputError(f"the model in {folder} is damaged: {first_line(error)}") from None
    linear = featurizer, weights, np.array(manifest.intercepts), manifest.origin, manifest.fit
    return Model(*linear, trees, manifest.threshold, measurements)
