"""Packs a model for MLflow with a wheel of the scoring code, since no index has lassoflow."""

import base64
import glob
import hashlib
import io
import tempfile
import warnings
import zipfile
from contextlib import suppress
from functools import cache
from importlib.metadata import requires, version
from importlib.resources import files
from pathlib import Path

import mlflow.models
import mlflow.pyfunc
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from lassoflow.core.storage import atomic
from lassoflow.models import pyfunc
from lassoflow.models.folder import write_model
from lassoflow.models.load import MLFLOW_DATA, VERSION_FILE
from lassoflow.models.model import Model

_PACKAGES = ("configs", "core", "datasets", "models", "solvers")
_ONLY_FOR_TRAINING = {"dask", "prefect"}
_FOLDER = "wheels"


def package_model(
    model: Model, folder: Path, run_id: str | None = None, model_id: str | None = None
) -> None:
    """Write a model to a folder in the form that MLflow serves."""
    with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings():
        # An example would copy a row of the user's data into the model.
        warnings.filterwarnings("ignore", ".*An input example was not provided")
        write_model(model, data := Path(scratch, MLFLOW_DATA.name))
        # A loader module, unlike a Python model, needs no pickle.
        mlflow.pyfunc.save_model(
            folder,
            loader_module=pyfunc.__name__,
            data_path=str(data),
            signature=pyfunc.signature(model),
            pip_requirements=list(_requirements()),
            mlflow_model=mlflow.models.Model(run_id=run_id, model_id=model_id),
        )
    (folder / VERSION_FILE).write_text(model_id or "")
    name, content = _wheel()
    (folder / _FOLDER).mkdir()
    (folder / _FOLDER / name).write_bytes(content)
    # pip looks for a wheel's path from where it runs, which in `mlflow models build-docker` is not
    # the model's folder, but for a link from the file. PyPI takes no version with a "+" in it.
    by_link = f"--find-links {_FOLDER}\nlassoflow=={name.split('-')[1]}"
    listed = folder / "requirements.txt"
    listed.write_text(listed.read_text().replace(f"./{_FOLDER}/{name}", by_link))


def share_wheel(folder: Path) -> None:
    """Make the wheel of a model in the home a hard link to an earlier model's.

    It is most of a small model's size. Each model stays whole when the other is deleted.
    """
    name, content = _wheel()
    own = folder / _FOLDER / name
    others = folder.parents[1].glob(f"*/{folder.name}/{_FOLDER}/{glob.escape(name)}")
    with suppress(OSError):  # the file system has no links, or the other model has just gone
        other = next((path for path in others if path != own), None)
        if other and other.read_bytes() == content:
            with atomic(own, durable=False) as link:
                link.hardlink_to(other)


@cache
def _requirements() -> tuple[str, ...]:
    """The libraries at today's versions, for any platform, and the wheel by its path."""
    needed = [
        library
        for library in map(Requirement, requires("lassoflow") or [])
        if library.name not in _ONLY_FOR_TRAINING and "extra" not in str(library.marker)
    ]
    # xgboost and xgboost-cpu, of which each platform has one, share their version.
    installed = {
        library.name.removesuffix("-cpu"): version(library.name)
        for library in needed
        if not library.marker or library.marker.evaluate()
    }
    for library in needed:
        library.specifier = SpecifierSet(f"=={installed[library.name.removesuffix('-cpu')]}")
    return *map(str, needed), f"./{_FOLDER}/{_wheel()[0]}"


@cache
def _wheel() -> tuple[str, bytes]:
    """A wheel of the scoring code. MLflow reuses environments, so the name holds a hash of it."""
    contents = {
        f"lassoflow/{package}/{path.relative_to(root).as_posix()}": path.read_bytes()
        for package in _PACKAGES
        for root in [Path(str(files(f"lassoflow.{package}")))]
        for path in sorted(root.rglob("*"))
        if path.suffix in (".py", ".pyi", ".yaml", ".c", ".h")
    }
    digest = hashlib.sha256(b"".join(contents.values())).hexdigest()[:12]
    release = f"{version('lassoflow')}+{digest}"
    info = f"lassoflow-{release}.dist-info"
    metadata = f"Metadata-Version: 2.1\nName: lassoflow\nVersion: {release}\n"
    contents[f"{info}/METADATA"] = metadata.encode()
    contents[f"{info}/WHEEL"] = b"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
    record = [f"{name},sha256={_digest(data)},{len(data)}\n" for name, data in contents.items()]
    contents[f"{info}/RECORD"] = "".join([*record, f"{info}/RECORD,,\n"]).encode()
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, data in contents.items():
            # Without today's date, every process makes the same bytes.
            entry = zipfile.ZipInfo(name)
            entry.external_attr = 0o100644 << 16
            archive.writestr(entry, data, zipfile.ZIP_DEFLATED)
    return f"lassoflow-{release}-py3-none-any.whl", buffer.getvalue()


def _digest(data: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
