"""The stage that solves every value of C at once."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

from lassoflow.configs.schema import Config
from lassoflow.solvers import batch
from lassoflow.solvers.batch import PathResult, SearchSettings, SearchState
from lassoflow.solvers.errors import InputError
from lassoflow.solvers.outcome import Outcome
from lassoflow.tasks.checkpoint import Checkpoint
from lassoflow.tasks.data import Dataset, training_rows
from lassoflow.tasks.retirement import lanes_to_retire
from lassoflow.tasks.stage import Output, Run, key_of, log, stage

COEFS, LANES = "coefs.npz", "lanes.json"


@dataclass(frozen=True)
class Searched(Output):
    def path(self) -> PathResult:
        lanes = json.loads((self.folder / LANES).read_bytes())
        return PathResult(
            Cs=np.array(lanes["Cs"]),
            coefs=sp.load_npz(self.folder / COEFS),
            intercepts=np.array(lanes["intercepts"]),
            objectives=np.array(lanes["objectives"]),
            passes=lanes["passes"],
            outcomes=[Outcome(outcome) for outcome in lanes["outcomes"]],
            histories=[np.array(history) for history in lanes["histories"]],
        )


@stage("search", "solving every C at once (the first run also compiles the kernels)")
def search(run: Run, data: Dataset) -> Searched:
    config = run.config
    if len(data.store.classes) > 2:
        raise InputError(
            f"the label has {len(data.store.classes)} classes, and training needs two: "
            "set data.positive to one of them"
        )
    inputs = [data.key, config.search, _retirement_settings(config)]
    checkpoint = Checkpoint(key_of(inputs), config.compute.checkpoint_seconds)
    output = run.output("search", inputs, lambda to: _save(_solve(config, data, checkpoint), to))
    checkpoint.discard()
    return Searched(output.folder, output.key)


def _retirement_settings(config: Config) -> Any:
    if config.search.stop_early:
        return config.choice.model_dump(include={"metric", "false_positive_rate", "max_nnz"})
    return None


def _solve(config: Config, data: Dataset, checkpoint: Checkpoint) -> PathResult:
    def after_pass(state: SearchState) -> list[int]:
        done, lanes = np.count_nonzero(state.finished), len(state.finished)
        progress = f"search: pass {state.passes}, {done} of {lanes} values of C finished"
        log.info(progress, extra={"transient": True})
        retired = lanes_to_retire(config, data, state)
        if not retired:  # a state saved now would resume with those lanes still running
            checkpoint.save_if_due(state)
        return retired

    settings = SearchSettings(
        l1_ratio=config.search.l1_ratio,
        fit_intercept=config.search.fit_intercept,
        variant=config.search.variant,
        tol=config.search.tol,
        max_passes=config.search.max_passes,
        memory_budget=config.compute.memory_budget,
    )
    resume = checkpoint.load()
    if resume is not None:
        log.info("search: resuming from a checkpoint")
    with training_rows(config, data.store, ["train"]) as rows:
        return batch.search(
            rows, config.search.grid(), settings, callback=after_pass, resume=resume
        )


def _save(path: PathResult, folder: Path) -> None:
    sp.save_npz(folder / COEFS, path.coefs, compressed=False)
    lanes = {
        "Cs": path.Cs.tolist(),
        "intercepts": path.intercepts.tolist(),
        "objectives": path.objectives.tolist(),
        "passes": int(path.passes),
        "outcomes": path.outcomes,
        "histories": [np.asarray(history).tolist() for history in path.histories],
    }
    (folder / LANES).write_text(json.dumps(lanes))
