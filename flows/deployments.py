"""Registers the deployments on the Prefect server that the settings name."""

from typing import Any

from prefect.automations import AutomationCore
from prefect.blocks.webhook import Webhook
from prefect.client.orchestration import get_client
from prefect.client.schemas.actions import GlobalConcurrencyLimitUpdate, WorkPoolCreate
from prefect.client.schemas.filters import FlowRunFilter, WorkPoolFilter
from prefect.deployments.runner import EntrypointType
from prefect.events.actions import CallWebhook
from prefect.events.schemas.automations import EventTrigger, Posture
from prefect.exceptions import ObjectNotFound
from prefect.schedules import Cron, Schedule
from prefect.states import Crashed
from prefect.workers.process import ProcessWorker
from pydantic import SecretStr

from lassoflow.configs.schedule import DEFAULT_CRON, TIMEZONE_VARIABLE, Plan
from lassoflow.core.errors import InputError
from lassoflow.flows.base import IN_TURN
from lassoflow.flows.online import update_online
from lassoflow.flows.scoring import score_batch
from lassoflow.flows.training import select_features, train_l1

SLOT_SECONDS = 90
HELD_HOOK = "lassoflow-held"


def deploy(plan: Plan) -> list[str]:
    """Their names. Doing it again replaces them."""
    nightly, updates = schedules_of(plan)
    _ensure_pool(plan.pool)
    table: list[tuple[Any, str, dict[str, Any], dict[str, Any]]] = [
        (train_l1, "prod", {}, {"schedule": nightly, "concurrency_limit": 1}),
        (train_l1, "dev", {"dev": True}, {}),
        (select_features, "prod", {}, {}),
        (score_batch, "prod", {}, {}),
        (update_online, "prod", {}, {"schedule": updates, "concurrency_limit": 1}),
    ]
    # Without a folder of its own, a run starts in a temporary one and loses a relative home.
    job = {"working_dir": plan.working_dir, "env": {TIMEZONE_VARIABLE: plan.timezone}}
    for flow, name, parameters, options in table:
        flow.to_deployment(
            name,
            parameters={"config": plan.config, **parameters},
            work_pool_name=plan.pool,
            job_variables=job,
            entrypoint_type=EntrypointType.MODULE_PATH,
            **options,
        ).apply()
    _let_slots_expire([f"{flow}/prod" for flow in IN_TURN])
    if plan.webhook:
        _call_when_held(plan.webhook)
    return [f"{flow.name}/{name}" for flow, name, *_ in table]


def schedules_of(plan: Plan) -> tuple[Schedule, Schedule | None]:
    """For training, and for online updates if they have one."""

    def parsed(cron: str) -> Schedule:
        try:
            return Cron(cron, timezone=plan.timezone)
        except ValueError:
            raise InputError(f"{cron!r} is not a cron schedule such as {DEFAULT_CRON!r}") from None

    return parsed(plan.cron), parsed(plan.update_cron) if plan.update_cron else None


def has_worker(pool: str, name: str) -> bool:
    with get_client(sync_client=True) as client:
        return any(worker.name == name for worker in client.read_workers_for_work_pool(pool))


def clear_interrupted_runs(pool: str) -> None:
    """For a pool with no worker: runs that a power cut left would block their deployment."""
    active = {"type": {"any_": ["PENDING", "RUNNING", "CANCELLING"]}}
    in_pool = WorkPoolFilter.model_validate({"name": {"any_": [pool]}})
    with get_client(sync_client=True) as client:
        runs = client.read_flow_runs(
            flow_run_filter=FlowRunFilter.model_validate({"state": active}),
            work_pool_filter=in_pool,
        )
        for run in runs:
            client.set_flow_run_state(run.id, Crashed(message="Its worker stopped."), force=True)
        for deployment in client.read_deployments(work_pool_filter=in_pool):
            if (limit := deployment.global_concurrency_limit) and limit.active_slots:
                freed = GlobalConcurrencyLimitUpdate(active_slots=0)
                client.update_global_concurrency_limit(limit.name, freed)


def _ensure_pool(name: str) -> None:
    with get_client(sync_client=True) as client:
        try:
            kind = client.read_work_pool(name).type
        except ObjectNotFound:
            template = ProcessWorker.get_default_base_job_template()
            pool = WorkPoolCreate(name=name, type="process", base_job_template=template)
            kind = client.create_work_pool(pool).type
    if kind != "process":
        raise InputError(f"the work pool {name!r} is of type {kind}; --pool needs a process pool")


def _let_slots_expire(deployments: list[str]) -> None:
    """A server that is killed keeps a run's slot and forgets its lease, so nothing would free it.

    A run that is let in while the last one still lives waits for that one's lock.
    """
    with get_client(sync_client=True) as client:
        for name in deployments:
            if limit := client.read_deployment_by_name(name).global_concurrency_limit:
                decay = GlobalConcurrencyLimitUpdate(slot_decay_per_second=1 / SLOT_SECONDS)
                client.update_global_concurrency_limit(limit.name, decay)


def _call_when_held(url: str) -> None:
    """An automation that posts a held run's event as JSON. Prefect keeps the URL as a secret."""
    headers: Any = {"Content-Type": "application/json"}
    block: Any = Webhook(url=SecretStr(url), headers=headers).save(HELD_HOOK, overwrite=True)
    held = EventTrigger(expect={"lassoflow.model.held"}, posture=Posture.Reactive, threshold=1)
    automation = AutomationCore(
        name=HELD_HOOK,
        trigger=held,
        actions=[CallWebhook(block_document_id=block, payload="{{ event.payload | tojson }}")],
    )
    with get_client(sync_client=True) as client:
        if known := client.read_automations_by_name(HELD_HOOK):
            client.update_automation(known[0].id, automation)
        else:
            client.create_automation(automation)
