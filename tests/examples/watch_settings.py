"""Runs the foreign flow, and prints the process's settings before and after the subflow."""

import json
import logging
import os
import runpy
import signal
import sys
import warnings

import matplotlib
import mlflow
import sklearn
from prefect.client.orchestration import get_client
from prefect.settings import get_current_settings

project = sys.argv[1]
sys.path.insert(0, project)

from flows import nightly  # noqa: E402


def settings():
    root = logging.getLogger()
    return {
        "environment": dict(os.environ),
        "folder": os.getcwd(),
        "mlflow": [mlflow.get_tracking_uri(), mlflow.get_registry_uri()],
        "active run": mlflow.active_run().info.run_id,
        "active model": mlflow.get_active_model_id(),
        "prefect": get_current_settings().model_dump_json(),
        "logging": repr([root.level, root.handlers, logging.getLogger("lassoflow").handlers]),
        "signals": repr([signal.getsignal(s) for s in (signal.SIGINT, signal.SIGTERM)]),
        "warnings": warnings.showwarning.__module__,
        "matplotlib": repr(dict.items(matplotlib.rcParams)),
        "sklearn": sklearn.get_config(),
    }


def watched(**parameters):
    seen["before"] = settings()
    result = select_features(**parameters)
    seen["after"] = settings()
    with get_client(sync_client=True) as client:
        runs = client.read_flow_runs()
        seen["is subflow"] = {
            client.read_flow(run.flow_id).name: run.parent_task_run_id is not None for run in runs
        }
    seen["run"] = result.run_id
    return result


seen, select_features, nightly.select_features = {}, nightly.select_features, watched
runpy.run_path(f"{project}/main.py", run_name="__main__")
print(json.dumps(seen))
