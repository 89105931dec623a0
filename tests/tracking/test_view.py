"""What needs no browser. tests/browser checks that the UI draws the view."""

import json

from lassoflow.tracking import names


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
    for saved, stays in ("the user's own", True), ("tags.outcome != 'stopped early'", False):
        nights.client.set_experiment_tag(experiment, names.VIEW, saved)
        nights.train(13)
        assert (view_of(nights).tags[names.VIEW] == saved) == stays
