from datetime import date, timedelta

import fsspec
import pytest

from lassoflow.configs import load_config
from lassoflow.core.errors import InputError
from lassoflow.tasks import dates
from lassoflow.tasks.dates import dated, fill_dates, run_day

DAY = date(2024, 3, 1)


@pytest.mark.parametrize(
    ("template", "paths"),
    [
        ("a/{b}/100%.csv", ["a/{b}/100%.csv"]),
        ("{date}.csv", ["2024-03-01.csv"]),
        ("y={date-1:%Y}/{date-1:%m/%d}", ["y=2024/02/29"]),
        ("{date-2..date:%d}-{date:%m}", ["28-03", "29-03", "01-03"]),
        ("{date-1..date:%m}/{date-1..date:%d}", ["02/29", "03/01"]),
        ("{date-40..date-1:%Y-%m}", ["2024-01", "2024-02"]),
    ],
)
def test_dates_are_filled_in(template, paths):
    assert fill_dates(template, DAY) == paths


@pytest.mark.parametrize(
    "template",
    ["{date - 1}", "{date..date-1}", "{date-9999..date}", "{date-1..date}{date-2..date}"],
)
def test_a_malformed_date_is_refused(template):
    with pytest.raises(InputError, match="path"):
        fill_dates(template, DAY)


@pytest.mark.parametrize("ending", ["", "/*.csv", "/rows.csv"])
@pytest.mark.parametrize("scheme", ["", "memory://"])
def test_a_window_passes_over_days_without_files(tmp_path, monkeypatch, caplog, scheme, ending):
    monkeypatch.setattr(dates, "run_day", lambda: DAY)
    for day in 26, 28:
        with fsspec.open(f"{scheme}{tmp_path}/{day}/rows.csv", "w") as file:
            file.write("a\n1\n")
    (tmp_path / "27").mkdir()

    def paths(window):
        return dated(load_config(data=f"{scheme}{tmp_path}/{{{window}:%d}}{ending}")).data.path

    assert paths("date-4..date-1") == tuple(f"{scheme}{tmp_path}/{d}{ending}" for d in (26, 28))
    assert "2 of 4 days have no data" in caplog.text
    with pytest.raises(InputError, match="no day of the window has data"):
        paths("date-9..date-8")


def test_the_day_is_that_of_the_time_zone(monkeypatch):
    days = []
    for zone in "Etc/GMT+12", "Etc/GMT-12":
        monkeypatch.setenv("LASSOFLOW_TIMEZONE", zone)
        days.append(run_day())
    assert days[1] - days[0] == timedelta(1)
    monkeypatch.setenv("LASSOFLOW_TIMEZONE", "Mars/Olympus")
    with pytest.raises(InputError, match="not a time zone"):
        run_day()
