import gc
import os

import pytest
from hypothesis import HealthCheck, settings

os.environ.update(
    DO_NOT_TRACK="1", PREFECT_SERVER_ANALYTICS_ENABLED="false", MLFLOW_DISABLE_TELEMETRY="true"
)
# As in the commands, since Python's default spends a tenth of the time on looking for garbage.
gc.set_threshold(100_000)

settings.register_profile(
    "seeded",
    derandomize=True,
    max_examples=30,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

SLOWEST_FILES = [
    "test_up",
    "test_guides",
    "test_processes",
    "test_faults",
    "test_cluster",
    "test_update",
    "test_gates",
    "test_lifecycle",
    "test_unusual_numbers",
]
# These start servers or processes, or train many models, so `make test-quick` leaves them out.
SLOW = {
    *SLOWEST_FILES,
    "cli",
    "examples",
    "flows",
    "tracking",
    "sources",
    "formats",
    "standalone",
    "released",
    "test_ledger",
    "test_prune",
    "test_pruning",
    "test_table_estimators",
    "test_folder",
    "test_serving",
    "test_docstrings",
}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """The longest files start first, so that no worker is left alone with one at the end."""
    for item in items:
        if SLOW & {item.path.stem, item.path.parent.name}:
            item.add_marker(pytest.mark.slow)
    order = {stem: place for place, stem in enumerate(SLOWEST_FILES)}
    items.sort(key=lambda item: order.get(item.path.stem, len(order)))
    gc.freeze()  # the libraries and the tests live to the end
