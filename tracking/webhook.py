"""The address to which a held run posts its decision. Prefect keeps it as a secret.

The run posts by itself, because Prefect's action for webhooks counts any answer as a success.
"""

from typing import Any

from pydantic import SecretStr

from lassoflow.core.errors import first_line
from lassoflow.tracking.prefect_ui import prefect_flow_run

BLOCK, SECONDS = "lassoflow-held", 30


def set_webhook(url: str) -> None:
    from prefect.blocks.system import Secret
    from prefect.client.orchestration import get_client

    Secret(value=SecretStr(url)).save(BLOCK, overwrite=True)
    with get_client(sync_client=True) as client:
        for automation in client.read_automations_by_name(BLOCK):  # 0.2.0's would post as well
            client.delete_automation(automation.id)


def webhook() -> str | None:
    """The address on this flow run's server, if there is one."""
    if prefect_flow_run() is None:
        return None
    from prefect.blocks.system import Secret

    try:
        block: Any = Secret.load(BLOCK)
    except ValueError:  # there is no such block
        return None
    return str(block.get())


def post(url: str, values: dict[str, Any]) -> None:
    """Post JSON. A failure raises ConnectionError, whose message omits the secret address."""
    import httpx

    try:
        answer = httpx.post(url, json=values, timeout=SECONDS)
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise ConnectionError(f"the webhook cannot be reached: {first_line(error)}") from None
    if not answer.is_success:
        raise ConnectionError(f"the webhook answered {answer.status_code} {answer.reason_phrase}")
