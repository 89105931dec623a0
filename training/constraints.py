"""Where `monotone` and `search.nonnegative` cannot hold."""

from collections.abc import Iterable, Iterator

from lassoflow.core.errors import InputError
from lassoflow.datasets.features.categories import monotone_columns
from lassoflow.datasets.features.planner import AnyFamily
from lassoflow.datasets.ingestion.parts import Ingested


def refuse_many_classes(rows: Ingested, nonnegative: bool) -> None:
    given = [f"features.columns.{name}.monotone" for name in monotone_columns(rows.families)]
    given += ["search.nonnegative"] * nonnegative
    if given and rows.target.n_margins > 1:
        raise InputError(
            f"{min(given)} needs two classes or a number, but the label has "
            f"{len(rows.target.classes)} classes; set data.positive to train one class against "
            "the rest"
        )


def about_lengths(families: Iterable[AnyFamily]) -> Iterator[str]:
    """Warnings of the columns in which `search.nonnegative` cannot keep its promise."""
    scaled = (f for f in families if f.normalize or f.weighting == "sublinear")
    for column, normalizes in {min(f.inputs): f.normalize for f in scaled}.items():
        setting = "normalize" if normalizes else "weighting=sublinear"
        yield (
            f"features.columns.{column}.{setting} divides by the row's length, so added content "
            "can lower a score in spite of search.nonnegative"
        )
