"""Archives a home with one registered model beside this release's fixtures.

Run it after `write_fixtures.py`. MLflow records absolute paths, so the archive has `PLACE` where
the home's own path stood, and its database as SQL text.
"""

import io
import os
import sqlite3
import sys
import tarfile
import tempfile
from contextlib import chdir, closing
from importlib.metadata import version
from pathlib import Path

import numpy as np

PLACE, DATABASE = b"<home>", "mlflow.sql"
# The cache is rebuilt, and opening a home needs neither reports nor the packaged code.
LEFT_OUT = "cache/*", "*.whl", "*.html", "*.svg", "*.png", "*.py", "*.lock", "mlflow.db*"


def train(folder):
    from lassoflow.configs import load_config
    from lassoflow.flows import pipeline
    from lassoflow.models import load_model

    Path("rows.csv").write_bytes((folder / "rows.csv").read_bytes())
    settings = ["search.Cs=[1, 10]", "xgboost.enabled=false", "split.test=0.3"]
    pipeline.train(load_config(None, "rows.csv", "label", settings))
    return load_model("models:/lassoflow@champion").predict_proba(folder / "later.csv")


def contents(home):
    with closing(sqlite3.connect(home / "mlflow.db")) as database:
        yield DATABASE, "\n".join(database.iterdump()).encode()
    for file in sorted(filter(Path.is_file, home.rglob("*"))):
        name = file.relative_to(home)
        if name.parts[0] != "cache" and not any(map(name.match, LEFT_OUT)):
            yield name.as_posix(), file.read_bytes()


def restore(archive, home):
    """Unpack an archived home into a new folder."""
    with tarfile.open(archive) as tar:
        for member in tar:
            (path := home / member.name).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(tar.extractfile(member).read().replace(PLACE, bytes(home)))
    with closing(sqlite3.connect(home / "mlflow.db")) as database:
        database.executescript((home / DATABASE).read_text(encoding="utf-8"))


if __name__ == "__main__":
    folder = Path(__file__).absolute().parent / version("lassoflow")
    sys.argv[0] = "train.py"  # which MLflow records
    with tempfile.TemporaryDirectory() as name, chdir(name):
        os.environ["LASSOFLOW_HOME"] = name
        np.save(folder / "home.npy", train(folder))
        with tarfile.open(folder / "home.tar.xz", "w:xz") as tar:
            for file, content in contents(Path(name)):
                member, content = tarfile.TarInfo(file), content.replace(name.encode(), PLACE)
                member.size = len(content)
                tar.addfile(member, io.BytesIO(content))
