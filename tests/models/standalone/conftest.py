import os
from functools import cache

import pytest

from support.awkward import random_case
from support.postgres import PROGRAMS


@pytest.fixture(scope="module", autouse=True)
def _no_server_of_the_users():
    """A check of SQL would otherwise run on the server that PGHOST names."""
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("PG")]:
            patch.delenv(name)
        if PROGRAMS:
            patch.setenv("PATH", f"{PROGRAMS}{os.pathsep}{os.environ['PATH']}")
        yield


@pytest.fixture(scope="session")
def case(tmp_path_factory):
    """By kind: a random model, awkward rows, and the probabilities that a batch gives each."""

    @cache
    def made(kind):
        model, rows = random_case(kind, tmp_path_factory.mktemp("case"))
        batches = (
            model.map_batches(model.batch_predictions, [row], lambda _: None) for row in rows
        )
        return model, rows, [next(batch)[0] for batch in batches]

    return made
