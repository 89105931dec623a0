from lassoflow.flows import select_features, train_l1


def test_flows_have_their_names_and_flat_parameters():
    assert (train_l1.name, select_features.name) == ("train-l1", "select-features")
    for flow in [train_l1, select_features]:
        assert list(flow.parameters.properties) == ["config", "data", "label", "overrides", "out"]


def test_recorded_parameters_hold_no_credentials():
    given = {"data": "s3://ann:pw@bucket/a.csv", "overrides": ["data.test=s3://bucket/b?sig=pw"]}
    assert train_l1.serialize_parameters(given) == {
        "data": "s3://bucket/a.csv",
        "overrides": ["data.test=s3://bucket/b"],
    }
