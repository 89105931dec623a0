"""A registered model over time: each version, its figures, and the changes of champion."""

from dataclasses import asdict, dataclass
from typing import Any, Self

from mlflow.entities import RunData
from mlflow.entities.model_registry import ModelVersion

from lassoflow.solvers.evaluation.metrics import Metric
from lassoflow.tracking import names
from lassoflow.tracking.registry.versions import (
    Move,
    Versions,
    as_time,
    failed_gates_of,
    moves_to,
    outcome_of,
)
from lassoflow.training.curve import Table, as_text


@dataclass(frozen=True)
class VersionRecord:
    """One version. A figure is None if its run did not log it, or has been deleted.

    Attributes
    ----------
    outcome : the `decision` as people read it, which tells "rejected" from "held".
    family : None for a version from release 0.2.0 or before.
    nnz, bytes : the model's size, in features and on disk.
    newcomer, holder : the `metric` of this version and of the champion, on rows new to both.
    reported, later : its test figures, and those on the rows that came after it learned.
    """

    version: int
    created: str
    decision: str | None
    outcome: str | None
    reason: str | None
    failed_gates: list[str]
    data_date: str | None
    run_id: str | None
    kind: str | None
    family: str | None
    nnz: int | None
    bytes: int | None
    metric: str | None
    newcomer: float | None
    holder: float | None
    drift: dict[str, float]
    reported: dict[str, float]
    later: dict[str, float]

    @classmethod
    def of(cls, version: ModelVersion, run: RunData) -> Self:
        metrics, is_online = run.metrics, run.tags.get(names.FLOW) == "update-online"
        nnz, size = metrics.get(names.CHOSEN + names.NNZ), metrics.get(names.REGISTRY + "bytes")
        tested = _under(f"{names.TEST}{run.tags.get(names.WINNER)}/", metrics)
        tested = _under(f"{names.VALIDATION}linear/", metrics) if is_online else tested
        return cls(
            version=int(version.version),
            created=as_time(version.creation_timestamp, "seconds"),
            decision=version.tags.get(names.DECISION),
            outcome=outcome_of(version),
            reason=version.tags.get(names.REASON),
            failed_gates=failed_gates_of(version),
            data_date=version.tags.get(names.DATA_DATE),
            run_id=version.run_id,
            kind="online" if is_online else run.tags.get(names.WINNER),
            family=version.tags.get(names.FAMILY),
            nnz=None if nnz is None else int(nnz),
            bytes=None if size is None else int(size),
            metric=version.tags.get(names.COMPARED_BY) or run.params.get("choice.metric"),
            newcomer=metrics.get(names.REGISTRY + "newcomer"),
            holder=metrics.get(names.REGISTRY + "holder"),
            drift=_under(names.DRIFT, metrics),
            reported={name: tested[name] for name in [*map(str, Metric), "rows"] if name in tested},
            later=_under(names.LATER, metrics),
        )

    @property
    def is_of_number(self) -> bool:
        return self.family not in (None, "logistic")

    @property
    def shown_kind(self) -> str:
        """With a number's family, on which the scale of the deviance depends."""
        return f"{self.kind or '-'}, {self.family}" if self.is_of_number else self.kind or "-"

    @property
    def is_held(self) -> bool:
        return self.outcome == "held"

    @property
    def shown_outcome(self) -> str:
        if self.is_held:
            return f"HELD: {', '.join(self.failed_gates) or 'no comparison'}"
        return self.outcome or "-"


@dataclass(frozen=True)
class History:
    """A registered model's versions and changes of champion, each with the newest first."""

    name: str
    champion: int | None
    records: list[VersionRecord]
    moves: list[Move]

    @classmethod
    def of(cls, versions: Versions, count: int | None = None) -> Self:
        """The history of the newest `count` versions, or of all."""
        records, moves = [], []
        for version in versions.newest(count):
            run = versions.run_of(version)
            records.append(VersionRecord.of(version, run.data if run else RunData()))
            moves += moves_to(version)
        return cls(versions.name, versions.champion(), records, sorted(moves, reverse=True))

    def summary(self) -> dict[str, Any]:
        """What `--json` prints."""
        return {
            "name": self.name,
            "champion": self.champion,
            "versions": [asdict(record) for record in self.records],
            "moves": [move._asdict() for move in self.moves],
        }

    @property
    def headline(self) -> str:
        if self.champion is None:
            return f"No version of {self.name} is in service."
        uri = f"models:/{self.name}@{names.ALIAS}"
        return f"Version {self.champion} of {self.name} is in service, as {uri}."

    def table(self) -> Table:
        header = ["data date", "version", "decision", "model", "features", "bytes", "metric"]
        header += ["new", "champion", "label shift", "unseen values", "shared features"]
        rows = [
            [
                *(n.data_date or "-", str(n.version), n.shown_outcome, n.shown_kind),
                *(_cell(n.nnz, ","), _cell(n.bytes, ","), n.metric or "-"),
                *(_cell(n.newcomer), _cell(n.holder)),
                *(_cell(n.drift.get(name), ".1%") for name in _DRIFT),
            ]
            for n in self.records
        ]
        return Table(header, rows, "<><<>><>>>>>")

    def reasons(self) -> Table:
        rows = [[str(n.version), n.created, n.shown_outcome, n.reason or "-"] for n in self.records]
        return Table(["version", "created", "decision", "reason"], rows, "><<<")

    def table_of_holds(self) -> Table:
        held = [record for record in self.records if record.is_held]
        rows = [[n.data_date or "-", str(n.version), n.reason or "-"] for n in held]
        return Table(["data date", "version", "reason"], rows, "<><", "Why versions were held")

    @property
    def later_metrics(self) -> tuple[str, str]:
        """The loss and the score of the newest version that later rows have judged."""
        is_of_number = next((n.is_of_number for n in self.records if n.later), False)
        return ("deviance", "r2") if is_of_number else ("log_loss", "auc")

    def table_of_later(self) -> Table:
        """The versions that later rows have judged, each beside its own test figures."""
        loss, score = self.later_metrics
        header = ["data date", "version", "later rows", f"{loss} reported", "later", "constant"]
        header += [f"{score} reported", "later"]
        rows = [
            [
                *(n.data_date or "-", str(n.version), _cell(n.later.get("rows"), ",.0f")),
                *(_cell(of.get(loss)) for of in (n.reported, n.later)),
                _cell(n.later.get(f"constant_{loss}")),
                *(_cell(of.get(score)) for of in (n.reported, n.later)),
            ]
            for n in self.records
            if n.later
        ]
        return Table(header, rows, "<>>>>>>>", "On the rows that came after each version")

    def table_of_moves(self, *, by_hand: bool = False) -> Table:
        moves = [move for move in self.moves if not (by_hand and move.how == "promoted")]
        rows = [
            [m.time[:19].replace("T", " "), _cell(m.before, "d"), str(m.version), m.how]
            for m in moves
        ]
        title = "Promotions and rollbacks by hand" if by_hand else "Changes of champion"
        return Table(["time (UTC)", "from", "to", "how"], rows, "<>><", title)


_DRIFT = ("label_shift", "unseen_rate", "feature_overlap")


def _under(prefix: str, metrics: dict[str, float]) -> dict[str, float]:
    found = sorted(name for name in metrics if name.startswith(prefix))
    return {name.removeprefix(prefix): metrics[name] for name in found}


def _cell(value: float | None, spec: str | None = None) -> str:
    return "-" if value is None else format(value, spec) if spec else as_text(value)
