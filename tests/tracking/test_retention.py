"""`tracking.keep_days`, against the real embedded store."""

import sqlite3
from contextlib import closing

import pytest
from mlflow.entities import ViewType

from lassoflow.flows import pipeline
from lassoflow.models import load_model
from lassoflow.tracking import names

KEEP = "tracking.keep_days=30"


def pass_days(home, days):
    with closing(sqlite3.connect(home / "mlflow.db")) as database, database:
        database.execute("UPDATE runs SET start_time = start_time - ?", [days * 86_400_000])


def logged_model(nights, result):
    (output,) = nights.client.get_run(result.run_id).outputs.model_outputs
    return output.model_id


def traces(home, *ids):
    """The files that are named by any of these ids, and the tables of runs or models with one."""
    found = [path for path in home.rglob("*") if any(id in path.name for id in ids)]
    with closing(sqlite3.connect(home / "mlflow.db")) as database:
        for table in "runs", "metrics", "latest_metrics", "params", "tags", "logged_models":
            rows = str(database.execute(f"SELECT * FROM {table}").fetchall())
            found += [table] * any(id in rows for id in ids)
    return found


def versions_of(nights):
    found = nights.client.search_model_versions(f"name = '{nights.name}'")
    return sorted(int(version.version) for version in found)


@pytest.mark.filterwarnings("ignore:.*transition_model_version_stage")
@pytest.mark.long
def test_old_nights_go_whole_and_what_may_serve_stays(nights, home, command):
    client, name = nights.client, nights.name
    results = [nights.train(13 + k, "registry.promote=false") for k in range(6)]
    gone, aliased, restorable, champion, borrowed, staged = results
    for version in 1, 3, 4:
        command("promote", name, "--to", version)
    client.set_registered_model_alias(name, "canary", "2")
    client.create_registered_model("theirs")
    client.create_model_version("theirs", client.get_model_version(name, "5").source)
    client.transition_model_version_stage(name, "6", "Staging")
    experiment = client.get_run(gone.run_id).info.experiment_id
    children = client.search_runs([experiment], f"tags.{names.PARENT_RUN} = '{gone.run_id}'")
    ids = gone.run_id, logged_model(nights, gone), *(child.info.run_id for child in children)

    pass_days(home, 29)
    nights.train(19, KEEP, "registry.promote=false")
    pass_days(home, 2)
    nights.train(19, "registry.promote=false")
    assert (versions_of(nights), gone.model.exists()) == ([*range(1, 9)], True)
    assert len(traces(home, *ids)) >= 10

    nights.train(19, KEEP, "registry.promote=false")
    assert versions_of(nights) == [*range(2, 10)]
    assert (traces(home, *ids), gone.model.parent.exists()) == ([], False)
    for result in aliased, restorable, champion, borrowed, staged:
        assert result.report.exists()
        assert client.list_artifacts(result.run_id, "profile")
        assert load_model(f"runs:/{result.run_id}/linear").nnz == load_model(result.model).nnz
    command("rollback", name)
    assert "version 3" in nights.train(20).decision.reason
    assert "Version" in command("history", name).out


def test_what_is_not_this_jobs_stays(nights, home):
    client, unpromoted = nights.client, "registry.promote=false"
    ours = nights.train(13, unpromoted)
    renamed = ours.run.config.registry.model_copy(update={"name": "other"})
    other_name = pipeline.train(ours.run.config.model_copy(update={"registry": renamed}))
    other_experiment = nights.train(13, unpromoted, "tracking.experiment=other")
    other_flow = nights.update(1, unpromoted)
    experiment = client.get_run(ours.run_id).info.experiment_id
    users = client.create_run(experiment, tags={names.PARENT_RUN: ours.run_id}).info.run_id
    client.set_terminated(users)
    client.delete_experiment(binned := client.create_experiment("binned"))
    pass_days(home, 31)
    nights.train(14, KEEP)
    assert not ours.report.exists()
    assert ours.model == other_name.model  # equal models share a folder
    assert load_model(other_name.model).nnz
    left = client.search_runs([experiment, client.get_experiment_by_name("other").experiment_id])
    kept = {other_name.run_id, other_experiment.run_id, other_flow.run_id, users}
    assert kept <= {run.info.run_id for run in left}
    assert binned in [e.experiment_id for e in client.search_experiments(ViewType.DELETED_ONLY)]
    client.restore_experiment(binned)  # later tests share the home


def test_a_failure_to_delete_only_warns_and_the_next_night_finishes(
    nights, home, monkeypatch, caplog
):
    def refuse(*_):
        raise PermissionError("not yours")

    old = nights.train(13, "registry.promote=false")
    pass_days(home, 31)
    with monkeypatch.context() as patch:
        patch.setattr("lassoflow.tracking.retention.remove", refuse)
        assert nights.train(14, KEEP).decision.promoted
    assert "not all old runs could be deleted: not yours" in caplog.text
    nights.train(14, KEEP)
    assert traces(home, old.run_id) == []


def test_the_models_in_a_home_share_one_wheel(nights, home):
    models = [logged_model(nights, nights.train(last)) for last in (13, 14)]
    first, second = (next(home.glob(f"artifacts/models/{id}/*/wheels/*.whl")) for id in models)
    assert first.samefile(second)
