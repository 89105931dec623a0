"""Registers the deployments on the Prefect server that the settings name."""

from typing import Any

from prefect.client.orchestration import get_client
from prefect.client.schemas.actions import GlobalConcurrencyLimitUpdate, WorkPoolCreate
from prefect.client.schemas.filters import FlowRunFilter, WorkPoolFilter
from prefect.deployments.runner import EntrypointType
from prefect.exceptions import ObjectNotFound
from prefect.schedules import Cron, Schedule
from prefect.states import Crashed
from prefect.workers.process import ProcessWorker

from lassoflow.configs.schedule import DEFAULT_CRON, TIMEZONE_VARIABLE, Plan
from lassoflow.core.errors import InputError
from lassoflow.flows.online import update_online
from lassoflow.flows.scoring import score_batch
from lassoflow.flows.training import backtest_l1, select_features, train_l1
from lassoflow.flows.turns import IN_TURN, renew_slot
from lassoflow.tracking.webhook import set_webhook


def deploy(plan: Plan) -> list[str]:
    """Create or replace the deployments, and return their names."""
    nightly, updates = schedules_of(plan)
    _ensure_pool(plan.pool)
    table: list[tuple[Any, str, dict[str, Any], dict[str, Any]]] = [
        (train_l1, "prod", {}, {"schedule": nightly, "concurrency_limit": 1}),
        (train_l1, "dev", {"dev": True}, {}),
        (select_features, "prod", {}, {}),
        (backtest_l1, "prod", {}, {}),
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
    for name in IN_TURN:
        renew_slot(name)
    if plan.webhook:
        set_webhook(plan.webhook)
    return [f"{flow.name}/{name}" for flow, name, *_ in table]


def schedules_of(plan: Plan) -> tuple[Schedule, Schedule | None]:
    """The schedule of training, and that of online updates if they have one."""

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
    """Mark a pool's unfinished runs as crashed, or they would block their deployments.

    Call this only while the pool has no worker.
    """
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
