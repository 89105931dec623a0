"""Finds which rows a saved model learned from. Its run keeps that, so the model stays small."""

from contextlib import suppress

import numpy as np

from lassoflow.core.errors import InputError
from lassoflow.core.home import tracking_uri
from lassoflow.models.model import Model
from lassoflow.tracking import names
from lassoflow.tracking.registry.candidate import digest_of
from lassoflow.tracking.registry.profile import DataProfile
from lassoflow.tracking.store import explaining_store_errors, open_client
from lassoflow.training.seen_rows import LearnedRows


def learned_by(model: Model, run_id: str | None) -> LearnedRows | None:
    """None if no run tells. Without a `run_id`, the run is looked for by the model's digest."""
    with suppress(InputError):  # its profile may have been deleted
        if run_id := run_id or _run_that_made(model):
            profile = DataProfile.of_run(run_id)
            by_group = model.origin.split_rule.method == "group"
            if profile.learned is None and profile.marks is not None and not by_group:
                return LearnedRows(profile.marks, np.empty(0, np.uint32))
            return profile.learned
    return None


def _run_that_made(model: Model) -> str | None:
    with explaining_store_errors(uri := tracking_uri()):
        client, tagged = open_client(uri), f"tags.`{names.DIGEST}` = '{digest_of(model)}'"
        experiments = [experiment.experiment_id for experiment in client.search_experiments()]
        found = client.search_runs(experiments, tagged, max_results=1)
    return str(found[0].info.run_id) if found else None
