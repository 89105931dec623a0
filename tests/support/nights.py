"""A shop's daily files, and nightly runs over a window of them."""

from contextlib import nullcontext
from datetime import UTC, date, datetime, timedelta
from itertools import count
from unittest.mock import patch

import mlflow
import numpy as np
import pytest

from lassoflow.core.home import tracking_uri
from lassoflow.flows import pipeline
from support.online import online_config
from support.pipeline import additive_table, quick_config

WINDOW, DAY_ROWS = 14, 200
BY_DATE = "split.time=date", "features.columns={date: ignore}"
FIRST = date(2026, 1, 1)


def day(number):
    return str(FIRST + timedelta(number))


def rows_of(first, last, per_day=DAY_ROWS):
    """Those days' rows, which are the same whatever the window."""
    days = np.arange(40 * per_day) // per_day
    rows = additive_table(len(days)).assign(date=[day(int(k)) for k in days])
    return rows[(first <= days) & (days <= last)].copy()


def inverted(rows):
    return rows.assign(bought=rows["bought"].map({"yes": "no", "no": "yes"}))


class Nights:
    def __init__(self, folder, name):
        self.folder, self.name, self._numbers = folder, name, count()
        self.client = mlflow.MlflowClient(tracking_uri())

    def train(self, last, *overrides, change=None, per_day=DAY_ROWS, given=BY_DATE, drawn=False):
        """On the window that ends on day `last`, as `change` leaves it.

        Ordinary nights' reports are all alike and take a third of the run, so unless it is to be
        `drawn`, such a night's is empty.
        """
        (days := self.folder / f"night-{next(self._numbers)}").mkdir()
        rows = rows_of(last - WINDOW + 1, last, per_day)
        for name, part in (change(rows) if change else rows).groupby("date"):
            part.to_parquet(days / f"{name}.parquet", index=False)
        back = (datetime.now(UTC).date() - FIRST).days - last
        window = f"{days}/{{date{-back - WINDOW + 1:+}..date{-back:+}}}.parquet"
        settings = ["search.Cs=1", "xgboost.enabled=false", *given, *self._named()]
        is_ordinary = (change, given) == (None, BY_DATE) and all(
            own.startswith(("registry.", "tracking.")) for own in overrides
        )
        undrawn = patch("lassoflow.tracking.report.page.render_report", return_value="")
        with undrawn if is_ordinary and not drawn else nullcontext():
            return pipeline.train(quick_config(window, *settings, *overrides, label="bought"))

    def update(self, number, *overrides, change=lambda rows: rows):
        """Feeds the online learner that day's rows; with None, nothing new."""
        (inbox := self.folder / "inbox").mkdir(exist_ok=True)
        if number is not None:
            rows = change(rows_of(number, number))
            rows.to_parquet(inbox / f"{day(number)}.parquet", index=False)
        settings = [*self._named(), "features.columns={date: ignore}", "online.l1=1", *overrides]
        config = online_config(inbox, *settings, label="bought")
        return pipeline.update(config, self.folder / "learner")

    def _named(self):
        return [f"registry.name={self.name}", f"tracking.experiment={self.name}"]

    @property
    def holder(self):
        aliases = self.client.get_registered_model(self.name).aliases
        return int(aliases["champion"]) if aliases else None


@pytest.fixture
def nights(tmp_path, request):
    """Registers under the test's own name."""
    return Nights(tmp_path, "".join(filter(str.isalnum, request.node.name))[-60:])
