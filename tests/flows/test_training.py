import pytest

from lassoflow.flows import select_features, train_l1
from lassoflow.flows.base import flow_config
from lassoflow.tracking.prefect_ui import overview_markdown
from lassoflow.training.curve import Table


def test_flows_have_their_names_and_flat_parameters():
    assert (train_l1.name, select_features.name) == ("train-l1", "select-features")
    for flow in [train_l1, select_features]:
        assert list(flow.parameters.properties)[:4] == ["config", "data", "label", "overrides"]


def test_recorded_parameters_hold_no_credentials():
    given = {"data": "s3://ann:pw@bucket/a.csv", "overrides": ["data.test=s3://bucket/b?sig=pw"]}
    assert train_l1.serialize_parameters(given) == {
        "data": "s3://bucket/a.csv",
        "overrides": ["data.test=s3://bucket/b"],
    }


def test_the_demo_is_trained_only_when_no_data_is_named():
    assert flow_config(None, None, None, None).data.path == "demo:flights"
    for own in flow_config(None, "a.csv", 0, None), flow_config(None, None, 0, ["data.path=a.csv"]):
        assert (own.data.path, own.data.label, own.features.crosses) == ("a.csv", "0", ())


def test_dev_is_quick_and_never_registers_under_the_real_name():
    overrides = ["xgboost.rounds=7", "registry.name=real"]
    config = flow_config("demo", None, None, overrides)
    dev = flow_config("demo", None, None, overrides, dev=True)
    assert (dev.search.count, dev.xgboost.rounds) == (7, 7)
    assert (dev.registry.name, dev.tracking.experiment) == ("real-dev", "lassoflow-demo-dev")
    assert (dev.data, dev.features) == (config.data, config.features)


@pytest.mark.parametrize(("penalty", "l1_ratio"), [("elasticnet", 0.5), ("l2", 0), ("l0", 1)])
def test_dev_leaves_the_users_penalty_alone(penalty, l1_ratio, tmp_path):
    (tmp_path / "own.yaml").write_text(f"search: {{penalty: {penalty}, min_C: 50}}")
    overridden = flow_config("demo", None, None, [f"search.penalty={penalty}"], dev=True)
    in_file = flow_config(str(tmp_path / "own.yaml"), "a.csv", None, None, dev=True)
    for search in overridden.search, in_file.search:
        assert (search.penalty, search.l1_ratio, search.count) == (penalty, l1_ratio, 7)
    assert in_file.search.grid().min() == pytest.approx(50)


def test_users_text_stays_text_in_a_result_table():
    table = overview_markdown([Table(["a"], [["x|<b>\n[y](s3://ann:pw@z)"]], "<")])
    assert table.splitlines()[2] == r"| x\|\<b\> \[y\](s3://z) |"
