"""The public tables, divided and scored in the same way for us and for every peer.

Copies of rows are dropped, and at most 30,000 rows drawn. The tool gets the first 70% to divide as
it likes, and its final model is scored on the rest.
"""

import json
import os
import signal
import subprocess
import time
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from benchmarks.support.places import OPTBINNING_PYTHON, PEERS_PYTHON, PUBLIC, ROOT, WORK
from lassoflow.configs import load_config
from lassoflow.datasets.targets.numbers import NumberTarget
from lassoflow.models.model import Model
from lassoflow.solvers.evaluation.classification import Classification
from lassoflow.solvers.evaluation.metrics import Estimate, Metric
from lassoflow.solvers.evaluation.regression import amounts

MOST_ROWS, TRAINING_SHARE = 30_000, 0.7
_FAMILIES = {"doctor_visits": "poisson", "bemtpl97": "poisson", "aus_auto_loss": "tweedie"}


class Entry(NamedTuple):
    """A tool's predictions for the test rows, its CPU seconds, and the lines of any scorecard."""

    predictions: np.ndarray
    seconds: float
    card_size: int


class Ours(NamedTuple):
    linear: Model
    winner: Model
    seconds: float
    stages: dict[str, float]


@dataclass(frozen=True)
class Case:
    """If it is for `tuning`, the training rows are divided again, and the test rows stay unread."""

    name: str
    task: str
    label: str
    exposure: str | None
    family: str | None
    has_classes: bool
    is_text: bool
    tuning: bool

    @cached_property
    def folder(self) -> Path:
        folder = WORK / "tables" / f"{self.name}{'-tuning' * self.tuning}"
        if not (folder / "case.json").exists():
            rows = pd.read_csv(PUBLIC / "tables" / f"{self.name}.csv.gz")
            rows = rows.drop(columns="order", errors="ignore").drop_duplicates()
            rows = rows.sample(min(MOST_ROWS, len(rows)), random_state=0)
            rows = rows[: int(TRAINING_SHARE * len(rows))] if self.tuning else rows
            folder.mkdir(parents=True, exist_ok=True)
            rows[: (cut := int(TRAINING_SHARE * len(rows)))].to_csv(
                folder / "train.csv", index=False
            )
            rows[cut:].to_csv(folder / "test.csv", index=False)
            (folder / "case.json").write_text(json.dumps(asdict(self)))
        return folder

    @cached_property
    def labels(self) -> np.ndarray:
        """Those of the test rows."""
        train, test = (pd.read_csv(self.folder / f"{name}.csv") for name in ("train", "test"))
        if self.has_classes:
            every = pd.concat([train[self.label], test[self.label]])
            return np.unique(every, return_inverse=True)[1][len(train) :]
        return amounts(test[self.label], test[self.exposure] if self.exposure else 1)

    def loss(self, predictions: np.ndarray) -> Estimate:
        """The log loss; the deviance of the table's family; or else the squared error."""
        task = (
            Classification() if self.has_classes else NumberTarget(family=self.family or "gaussian")
        )
        return task.estimate(Metric.LOG_LOSS, self.labels, predictions, np.ones(len(self.labels)))

    def peer(self, name: str, *, again: bool = True) -> Entry:
        entry = (
            self.peer_within(name, 0) if again else self._saved(name) or self.peer_within(name, 0)
        )
        assert entry
        return entry

    def peer_within(self, name: str, seconds: float) -> Entry | None:
        """None if it was stopped after so many CPU seconds. 0 sets no limit."""
        script = ROOT / "benchmarks" / "support" / "table_peers.py"
        python = OPTBINNING_PYTHON if name == "OptBinning" else PEERS_PYTHON
        command = [python, "-P", script, name, self.folder, str(seconds)]
        one_thread = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
        if (
            ended := subprocess.run(command, env=one_thread, check=False)
        ).returncode == -signal.SIGPROF:
            return None
        ended.check_returncode()
        return self._saved(name)

    def _saved(self, name: str) -> Entry | None:
        if not (file := self.folder / f"{name}.npz").exists():
            return None
        saved = np.load(file)
        return Entry(saved["predictions"], float(saved["seconds"]), int(saved.get("card_size", 0)))

    def train(self, *overrides: str, config: str | None = None) -> Ours:
        """The stages of `train` up to the final models, on one thread. Call it in an empty home."""
        from lassoflow.flows.pipeline import train_stages
        from lassoflow.tasks.stage import open_run
        from lassoflow.training.measuring import measured

        given = {"data.family": self.family, "data.exposure": self.exposure, "compute.n_jobs": 1}
        settings = [*(f"{key}={value}" for key, value in given.items() if value), *overrides]
        started = time.process_time()
        with open_run(
            load_config(config, str(self.folder / "train.csv"), self.label, settings)
        ) as run:
            trained = train_stages(run)
            final = measured(run, trained.data, trained.final, trained.comparison.winner)
            models = (final[kind].model() for kind in ("linear", trained.comparison.winner))
            return Ours(*models, time.process_time() - started, dict(run.seconds))

    def predictions(self, model: Model) -> np.ndarray:
        """With the classes in the order of `labels`."""
        batches = model.map_batches(
            model.batch_predictions, self.folder / "test.csv", lambda _: None
        )
        found = np.concatenate([*batches])
        return found[:, np.argsort(model.classes)] if self.has_classes else found


def cases(*, tuning: bool = False) -> list[Case]:
    return [
        Case(
            *(entry["name"], entry["task"], entry["label"], entry.get("exposure")),
            family=_FAMILIES.get(entry["name"]),
            has_classes=entry["task"] in ("binary", "multiclass"),
            is_text=entry["kind"] == "text",
            tuning=tuning,
        )
        for entry in json.loads((PUBLIC / "tables" / "index.json").read_text())
    ]
