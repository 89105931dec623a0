import socket
import traceback

import mlflow
import pytest
from mlflow.exceptions import MlflowException

from lassoflow.cli.servers.service import HOST
from lassoflow.core.redaction import redacting_errors


def test_an_error_of_mlflows_client_loses_the_password_in_its_url(monkeypatch):
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    with socket.socket() as not_listening:
        not_listening.bind((HOST, 0))
        address = f"{HOST}:{not_listening.getsockname()[1]}"
        client = mlflow.MlflowClient(f"http://ann:hunter2@{address}")
        with pytest.raises(MlflowException, match=address) as failure, redacting_errors():
            client.get_experiment("0")
    assert "hunter2" not in "".join(traceback.format_exception(failure.value))
