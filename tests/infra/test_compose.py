import re
from pathlib import Path

import yaml

INFRA = Path(__file__).parents[2] / "infra"


def test_ports_are_published_on_loopback_only():
    services = yaml.safe_load((INFRA / "compose.yaml").read_text())["services"].values()
    ports = [port for service in services for port in service.get("ports", [])]
    assert ports
    assert all(port.startswith("127.0.0.1:") for port in ports)


def test_the_image_does_not_run_as_root():
    assert int(re.findall(r"^USER (\S+)", (INFRA / "Dockerfile").read_text(), re.M)[-1]) > 0


def test_one_service_builds_the_image_and_mlflow_waits_for_its_schema():
    services = yaml.safe_load((INFRA / "compose.yaml").read_text())["services"]
    assert sum("build" in service for service in services.values()) == 1
    (step,) = services["mlflow"]["depends_on"]
    assert services[step]["command"].startswith("mlflow db upgrade")
