from functools import cache

import pytest

from support.awkward import random_case


@pytest.fixture(scope="session")
def case(tmp_path_factory):
    """By kind: a random model, awkward rows, and the probabilities that a batch gives each."""

    @cache
    def made(kind):
        model, rows = random_case(kind, tmp_path_factory.mktemp("case"))
        batches = (model.map_batches(model.batch_proba, [row], lambda _: None) for row in rows)
        return model, rows, [next(batch)[0] for batch in batches]

    return made
