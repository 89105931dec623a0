"""What needs no browser. tests/browser checks that the UI draws the view."""

import json

import mlflow

from lassoflow.core.home import tracking_uri
from lassoflow.flows.pipeline import select
from lassoflow.tracking import names
from support.pipeline import additive_table, as_csv, quick_config


def test_the_view_finds_each_nights_children_in_a_colour_of_their_own(tmp_path):
    config = quick_config(as_csv(additive_table(300), tmp_path), label="bought")
    first = select(config).run_id
    client = mlflow.MlflowClient(tracking_uri())
    experiment = client.get_experiment(client.get_run(first).info.experiment_id)
    view = json.loads(json.loads(experiment.tags[names.VIEW])["state"])
    client.set_experiment_tag(experiment.experiment_id, names.VIEW, "the user's own")
    second = select(config).run_id

    shown = client.search_runs(
        [experiment.experiment_id], view["searchFilter"], order_by=[f"{view['orderByKey']} DESC"]
    )
    assert [run.data.tags["mlflow.parentRunId"] for run in shown] == [second] * 4 + [first] * 4
    colours = [client.get_run(parent).data.tags[names.COLOUR] for parent in (second, first)]
    assert [run.data.tags[names.COLOUR] for run in shown] == [colours[0]] * 4 + [colours[1]] * 4
    assert colours[0] != colours[1]
    assert client.get_experiment(experiment.experiment_id).tags[names.VIEW] == "the user's own"
