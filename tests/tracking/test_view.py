"""What needs no browser. tests/browser checks that the UI draws the view."""

import json

from lassoflow.tracking import names
from lassoflow.tracking.view import _RELEASED_VIEW
from support.nights import inverted


def view_of(nights):
    return nights.client.get_experiment_by_name(nights.name)


def test_the_view_has_a_line_for_each_night_named_by_its_date_with_its_chosen_point(nights):
    results = [nights.train(last, "search.Cs=[0.01, 0.1, 1]") for last in (13, 14)]
    experiment, client = view_of(nights), nights.client
    view = json.loads(json.loads(experiment.tags[names.VIEW])["state"])
    shown = client.search_runs([experiment.experiment_id], view["searchFilter"])
    assert [run.info.run_name for run in shown] == ["2026-01-15 train-l1", "2026-01-14 train-l1"]
    assert len({run.data.tags[names.COLOUR] for run in shown}) == 2
    curve, chosen = (
        {(m.step, m.value) for m in client.get_metric_history(results[0].run_id, key)}
        for key in view["compareRunCharts"][0]["selectedMetricKeys"]
    )
    assert [nnz for nnz, _ in chosen] == [results[0].curve.chosen.nnz]
    assert chosen < curve


def test_a_users_view_stays_and_the_last_releases_is_replaced(nights):
    nights.train(13)
    experiment = view_of(nights).experiment_id
    released = "tags.outcome != 'stopped early'", json.dumps({"state": json.dumps(_RELEASED_VIEW)})
    for saved, stays in ("the user's own", True), (released[0], False), (released[1], False):
        nights.client.set_experiment_tag(experiment, names.VIEW, saved)
        nights.train(13)
        assert (view_of(nights).tags[names.VIEW] == saved) == stays


def test_the_view_shows_which_version_serves_and_the_winners_figure(nights, command):
    def shown():
        experiment = view_of(nights)
        view = json.loads(json.loads(experiment.tags[names.VIEW])["state"])
        runs = nights.client.search_runs([experiment.experiment_id], view["searchFilter"])
        columns = [column.strip("`").split(".`") for column in view["selectedColumns"]]
        return [[getattr(run.data, kind).get(key) for kind, key in columns] for run in runs[::-1]]

    def by_signs(rows):
        agree = (rows["size"] * rows["noise"] > 0) ^ (rows.index % 7 == 0)
        return rows.assign(bought=agree.map({True: "yes", False: "no"}))

    first = nights.train(13, "xgboost.enabled=true", "search.Cs=100", change=by_signs)
    nights.train(14, change=lambda rows: inverted(by_signs(rows)).assign(size=None))
    serving = f"{nights.name}@champion"
    assert first.champion == "xgboost"
    assert shown()[0][1] == first.summary()["test"]["xgboost"]["auc"]
    assert [row[3:5] for row in shown()] == [[serving, "promoted"], [None, "held"]]
    command("promote", nights.name)
    assert [row[3:5] for row in shown()] == [[None, "promoted"], [serving, "promoted by hand"]]
    command("rollback", nights.name)
    assert [row[3:5] for row in shown()] == [[serving, "restored"], [None, "rolled back"]]
