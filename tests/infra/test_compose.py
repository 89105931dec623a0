import re
import tomllib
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


def test_the_image_has_every_extra_that_users_can_install():
    project = tomllib.loads((INFRA.parent / "pyproject.toml").read_text())["project"]
    installed = re.search(r"pip install .*'\.\[(.+?)\]'", (INFRA / "Dockerfile").read_text())[1]
    extras = project["optional-dependencies"].keys() - {"bench", "browser", "dev"}
    assert set(installed.split(",")) == extras >= {"delta", "s3", "sql", "xlsx"}


def test_what_reads_the_data_is_passed_credentials_that_no_file_holds():
    services = yaml.safe_load((INFRA / "compose.yaml").read_text())["services"]
    worker = services["worker"]["environment"]
    assert (worker["AWS_SECRET_ACCESS_KEY"], worker["PGPASSWORD"]) == (None, None)
    job = yaml.safe_load((INFRA / "kubernetes" / "train.yaml").read_text())
    (driver,) = job["spec"]["template"]["spec"]["containers"]
    assert driver["envFrom"] == [{"secretRef": {"name": "lassoflow-credentials", "optional": True}}]


def test_one_service_builds_the_image_and_mlflow_waits_for_its_schema():
    services = yaml.safe_load((INFRA / "compose.yaml").read_text())["services"]
    assert sum("build" in service for service in services.values()) == 1
    (step,) = services["mlflow"]["depends_on"]
    assert services[step]["command"].startswith("mlflow db upgrade")
