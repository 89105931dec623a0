"""Training runs in processes of their own, which kill themselves at a chosen moment."""

import json
import logging
import multiprocessing
import os
import signal
import sys
from pathlib import Path

from lassoflow.core.storage import PENDING
from lassoflow.flows.pipeline import train

# What a run would otherwise import as it goes, in each process anew.
PRELOADED = [
    "lassoflow.flows.pipeline",
    "lassoflow.training.boosting",
    "mlflow.store.model_registry.sqlalchemy_store",
    "mlflow.store.tracking.sqlalchemy_store",
    "numba.np.arraymath",
    "pytest",
]


def context():
    """Its processes start with the libraries loaded."""
    found = multiprocessing.get_context("forkserver")
    found.set_forkserver_preload(PRELOADED)
    return found


def train_until(config, moment, home, record):
    """The exit code. It dies on a message that starts with `moment`, or just before the stage
    of that name commits its folder. `record` gets a JSON list of its messages."""
    process = context().Process(target=_train, args=(config, moment, home, record))
    process.start()
    process.join()
    return process.exitcode


def _train(config, moment, home, record):
    os.environ["LASSOFLOW_HOME"] = str(home)
    messages = []

    def die():
        os.kill(os.getpid(), signal.SIGKILL)

    class Listener(logging.Handler):
        def emit(self, entry):
            messages.append(entry.getMessage())
            record.write_text(json.dumps(messages))
            if moment and " " in moment and messages[-1].startswith(moment):
                die()

    def before_commit(event, arguments):
        if event == "os.rename" and _commits(Path(arguments[1]), moment):
            die()

    logging.getLogger("lassoflow").addHandler(Listener())
    logging.getLogger("lassoflow").setLevel(logging.INFO)
    sys.addaudithook(before_commit)
    train(config)


def _commits(target, stage):
    """Whether a rename makes a stage's cache entry, or a model in the home, appear."""
    return (target.parents[2] if target.name == PENDING else target.parent).name == stage
