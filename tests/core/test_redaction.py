import socket
import traceback

import mlflow
import pytest
import sqlalchemy
from mlflow.exceptions import MlflowException

from lassoflow.cli.servers.service import HOST
from lassoflow.configs import load_config
from lassoflow.core.errors import InputError
from lassoflow.core.redaction import reaching, redact, redact_all, redact_settings, redacting_errors


def test_an_error_of_mlflows_client_loses_the_password_in_its_url(monkeypatch):
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    with socket.socket() as not_listening:
        not_listening.bind((HOST, 0))
        address = f"{HOST}:{not_listening.getsockname()[1]}"
        client = mlflow.MlflowClient(f"http://ann:hunter2@{address}")
        with pytest.raises(MlflowException, match=address) as failure, redacting_errors():
            client.get_experiment("0")
    assert "hunter2" not in "".join(traceback.format_exception(failure.value))


DATABASE = "postgresql://db:5432/shop"
# Every part of a secret holds `qz`.
SECRETS = [
    ("postgresql://ann:qz qz@db:5432/shop", DATABASE),
    ("postgresql://ann:12/qz@db:5432/shop", DATABASE),
    ("postgresql://ann:12 qz@db:5432/shop", DATABASE),
    ("postgresql://ann:qz#qz?qz@db:5432/shop", DATABASE),
    ("postgresql://ann:qz::qz@db:5432/shop", DATABASE),
    ("postgresql://ann@corp:qz%40qz@db:5432/shop", DATABASE),
    ("postgresql://ann:qz@[::1]:5432/shop", "postgresql://[::1]:5432/shop"),
    ("postgresql://ann:qzqz@qzqz@db:5432/shop", "postgresql://***"),
    ("postgresql://ann:qzqz@qzqz/qz qz?qz=qz@db/shop", "postgresql://***"),
    ("postgresql://db:5432/shop?options=-c search_path=a/b&password=qz qz", DATABASE),
    ("postgresql://db:5432/shop?password=qzqz@qzqz", "postgresql://***"),
    ("postgresql://ann:qzqz/shop", "postgresql://***"),
    ("mssql+pyodbc:///?odbc_connect=DRIVER={SQL Server};PWD=qz qz@qz", "mssql+pyodbc:///"),
    ("mssql+pyodbc://db/shop;UID=ann;PWD={qz;qz}", "mssql+pyodbc://db/shop;UID=ann;PWD=***"),
    ("DRIVER={SQL Server};UID=ann;Pwd={qz; qz}", "DRIVER={SQL Server};UID=ann;Pwd=***"),
    ("PWD=qz;DSN=shop", "PWD=***"),
    ("host=db password='qz qz' dbname=shop", "host=db password=***"),
    ("https://ann:12/qz@example.com/a.csv", "https://example.com/a.csv"),
    ("https://ann:qz#qz qz@example.com:8443", "https://example.com:8443"),
    ("https://ann:[qz@qz/qz@example.com/a.csv?sig=qz@qz", "https://example.com/a.csv"),
    ("https://example.com:8443/a.csv?to=qz@qz&sig=qz/qz", "https://example.com:8443/a.csv"),
    ("zip://a.csv::s3://key:qz/qz@bucket/a.zip?sig=qz/qz", "zip://a.csv::s3://bucket/a.zip"),
]


@pytest.mark.parametrize(("location", "shown"), SECRETS)
def test_a_location_keeps_its_place_and_loses_its_secrets(location, shown):
    assert redact(location) == shown
    settings = {"path": [location], "overrides": [f"data.path={location}"]}
    if "://" in location:
        settings["overrides"] += [f'data.path=["s3://bucket/a.csv","{location}"]']
    assert redact_settings(settings)["path"] == [shown]
    assert "qz" not in str(redact_settings(settings))


@pytest.mark.parametrize("location", [location for location, _ in SECRETS if "://" in location])
def test_a_message_that_quotes_a_url_loses_its_secrets(location):
    assert "qz" not in redact_all(f"the request to {location} failed")
    with pytest.raises(InputError, match=r"^cannot read") as failure, reaching(location):
        raise OSError(f"cannot parse {location!r}")
    assert "qz" not in str(failure.value)


def test_a_password_that_is_taken_for_a_host_is_hidden_and_explained():
    url = "postgresql://ann:qzqz@qzqz@db/shop"
    with pytest.raises(InputError, match="write it as %40") as failure, reaching(url):
        raise OSError(f"failed to resolve host {sqlalchemy.make_url(url).host!r}")
    assert "qz" not in str(failure.value)


@pytest.mark.parametrize(
    "text",
    [
        "sqlite:////srv/ann@work/my shop.db",
        "s3://bucket/day=1/part-[0-9]?.csv",
        "https://example.com/package@1.2/a.csv",
        "MLflow at http://127.0.0.1:5000: there is no models:/shop@champion",
        "the feature plan=free & password=weak gives the label away",
        "password=weak",
    ],
)
def test_text_without_secrets_stays_as_it_is(text):
    assert redact_all(text) == text == redact_settings(text)


@pytest.mark.parametrize(
    "arguments",
    [
        {"config": "https://example.com/a.yaml?sig=qz qz"},
        {"overrides": ["postgresql://ann:qz qz@db/shop"]},
        {"overrides": ["postgresql://db/shop?password=qz"]},
        {"overrides": ["data.format=postgresql://ann:qz qz@db/shop"]},
        {"overrides": ["data.path=[postgresql://ann:qz qz@db/shop"]},
    ],
)
def test_a_misplaced_url_is_refused_without_its_secrets(arguments):
    with pytest.raises(InputError, match=r"://|data\.path, line 1") as failure:
        load_config(**arguments)
    assert "qz" not in str(failure.value)
