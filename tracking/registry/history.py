"""A registered model over time: each version, its figures, and the changes of champion."""

from dataclasses import asdict, dataclass, field
from typing import Any, Self

from mlflow.entities import RunData
from mlflow.entities.model_registry import ModelVersion

from lassoflow.tracking import names
from lassoflow.tracking.registry.versions import (
    Move,
    Versions,
    as_time,
    failed_gates_of,
    in_service,
    moves_to,
)
from lassoflow.tracking.store import ignoring
from lassoflow.training.curve import Table


@dataclass(frozen=True)
class Night:
    """One version. A figure is None if its run did not log it, or has been deleted.

    Attributes
    ----------
    nnz, bytes : the model's size, in features and on disk.
    newcomer, holder : the `metric` of this version and of the champion, on rows new to both.
    """

    version: int
    created: str
    decision: str | None
    reason: str | None
    failed_gates: list[str]
    data_date: str | None
    run_id: str | None
    kind: str | None = None
    nnz: int | None = None
    bytes: int | None = None
    metric: str | None = None
    newcomer: float | None = None
    holder: float | None = None
    drift: dict[str, float] = field(default_factory=dict)

    @classmethod
    def of(cls, version: ModelVersion, run: RunData | None) -> Self:
        tags, logged = version.tags, _logged(run) if run else {}
        return cls(
            int(version.version),
            as_time(version.creation_timestamp, "seconds"),
            tags.get(names.DECISION),
            tags.get(names.REASON),
            failed_gates_of(version),
            tags.get(names.DATA_DATE),
            version.run_id,
            **logged,
        )

    @property
    def outcome(self) -> str:
        """The decision for people, which tells a failed gate from a lost comparison."""
        if self.decision != "held":
            return self.decision or "-"
        if self.failed_gates:
            return f"HELD: {', '.join(self.failed_gates)}"
        return "held" if self.holder is None else "not promoted"


def _logged(run: RunData) -> dict[str, Any]:
    metrics, is_online = run.metrics, run.tags.get(names.FLOW) == "update-online"
    nnz, size = metrics.get(names.CHOSEN + names.NNZ), metrics.get(names.REGISTRY + "bytes")
    return {
        "kind": "online" if is_online else run.tags.get(names.WINNER),
        "nnz": None if nnz is None else int(nnz),
        "bytes": None if size is None else int(size),
        "metric": run.params.get("choice.metric"),
        "newcomer": metrics.get(names.REGISTRY + "newcomer"),
        "holder": metrics.get(names.REGISTRY + "holder"),
        "drift": {
            name.removeprefix(names.DRIFT): value
            for name, value in sorted(metrics.items())
            if name.startswith(names.DRIFT)
        },
    }


@dataclass(frozen=True)
class History:
    """`nights` and `moves` are newest first."""

    name: str
    champion: int | None
    nights: list[Night]
    moves: list[Move]

    @classmethod
    def of(cls, versions: Versions, count: int | None = None) -> Self:
        """Of the newest `count` versions, or of all."""
        nights, moves = [], []
        for version in versions.newest(count):
            run = None
            with ignoring("RESOURCE_DOES_NOT_EXIST"):
                run = versions.client.get_run(version.run_id).data if version.run_id else None
            nights.append(Night.of(version, run))
            moves += moves_to(version)
        return cls(versions.name, versions.champion(), nights, sorted(moves, reverse=True))

    def summary(self) -> dict[str, Any]:
        """What `--json` prints."""
        return {
            "name": self.name,
            "champion": self.champion,
            "versions": [asdict(night) for night in self.nights],
            "moves": [move._asdict() for move in self.moves],
        }

    @property
    def headline(self) -> str:
        return in_service(self.name, self.champion)

    def table(self) -> Table:
        header = ["data date", "version", "decision", "model", "features", "bytes", "metric"]
        header += ["new", "champion", "label shift", "unseen values", "shared features"]
        rows = [
            [
                *(n.data_date or "-", str(n.version), n.outcome, n.kind or "-"),
                *(_cell(n.nnz, ","), _cell(n.bytes, ","), n.metric or "-"),
                *(_cell(n.newcomer, ".4f"), _cell(n.holder, ".4f")),
                *(_cell(n.drift.get(name), ".1%") for name in _DRIFT),
            ]
            for n in self.nights
        ]
        return Table(header, rows, "<><<>><>>>>>")

    def reasons(self) -> Table:
        rows = [[str(n.version), n.created, n.outcome, n.reason or "-"] for n in self.nights]
        return Table(["version", "created", "decision", "reason"], rows, "><<<")

    def table_of_moves(self, *, by_hand: bool = False) -> Table:
        moves = [move for move in self.moves if not (by_hand and move.how == "promoted")]
        rows = [
            [m.time[:19].replace("T", " "), _cell(m.before, "d"), str(m.version), m.how]
            for m in moves
        ]
        title = "Promotions and rollbacks by hand" if by_hand else "Changes of champion"
        return Table(["time (UTC)", "from", "to", "how"], rows, "<>><", title)


_DRIFT = ("label_shift", "unseen_rate", "feature_overlap")


def _cell(value: float | None, spec: str) -> str:
    return "-" if value is None else format(value, spec)
