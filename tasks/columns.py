"""The stage that measures what each raw column is worth to the chosen model."""

from pathlib import Path

from pydantic import TypeAdapter

from lassoflow.core.storage import write_checked
from lassoflow.tasks.stage import Run, stage
from lassoflow.tracking.results import Selection
from lassoflow.training.dataset import Dataset
from lassoflow.training.importance import ColumnUse, column_uses
from lassoflow.training.problem import TrainingProblem

USES = "columns.json"
_LIST = TypeAdapter(list[ColumnUse])


def columns(run: Run, data: Dataset, selection: Selection) -> list[ColumnUse]:
    """Empty unless there are columns to compare."""
    is_table = len(data.store.featurizer.input_columns) > 1 and not data.ingested.layout.is_sparse
    if run.config.search.plain or not (is_table and data.can_validate and selection.nnz):
        return []
    return _columns(run, data, selection)


@stage("columns", "fitting again without each column")
def _columns(run: Run, data: Dataset, selection: Selection) -> list[ColumnUse]:
    def write(folder: Path) -> None:
        uses = column_uses(TrainingProblem(run.config, data), run.engine, selection.candidate)
        write_checked(folder / USES, _LIST.dump_json(uses))

    output = run.output("columns", [selection.key], write)
    return _LIST.validate_json((output.folder / USES).read_bytes())
