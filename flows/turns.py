"""Lets one run of a scheduled deployment work at a time, while the others wait in Prefect.

A Prefect server that is killed can forget who holds a deployment's slot, and nothing would free it.
So a slot expires, unless the run that holds it keeps renewing it.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import httpx
from prefect import runtime
from prefect.client.orchestration import get_client
from prefect.client.schemas.actions import GlobalConcurrencyLimitUpdate
from prefect.exceptions import PrefectException

from lassoflow.core.errors import log
from lassoflow.core.home import home
from lassoflow.core.storage import is_locked, locked
from lassoflow.tracking.prefect_ui import own_flow_run

IN_TURN = ("train-l1/prod", "update-online/prod")
SLOT_SECONDS = 90
_RENEWALS_A_SLOT = 3


def renew_slot(deployment: str) -> float:
    """Postpone the expiry of a deployment's slot. Returns the seconds until it expires."""
    with get_client(sync_client=True) as client:
        if not (limit := client.read_deployment_by_name(deployment).global_concurrency_limit):
            return SLOT_SECONDS
        decay = limit.slot_decay_per_second or 1 / SLOT_SECONDS
        # Prefect counts the decay from the limit's last update.
        update = GlobalConcurrencyLimitUpdate(slot_decay_per_second=decay)
        client.update_global_concurrency_limit(limit.name, update)
    return 1 / decay


@contextmanager
def taking_turn() -> Iterator[None]:
    """Keep the slot while a flow runs. A lock also stops a run let in during a server outage."""
    deployment = getattr(own_flow_run(), "deployment_id", None)
    name = deployment and f"{runtime.flow_run.flow_name}/{runtime.deployment.name}"
    if name not in IN_TURN:
        yield
        return
    ended = threading.Event()

    def keep_renewing() -> None:
        seconds: float = SLOT_SECONDS
        while not ended.is_set():
            with suppress(httpx.HTTPError, PrefectException):
                seconds = renew_slot(name)
            ended.wait(seconds / _RENEWALS_A_SLOT)

    threading.Thread(target=keep_renewing, daemon=True).start()
    try:
        if is_locked(lock := home() / f"deployment-{deployment}.lock"):
            log.info("waiting for the previous run of this deployment to finish")
        with locked(lock):
            yield
    finally:
        ended.set()
