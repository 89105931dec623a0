from datetime import UTC, date, datetime

import fsspec
import pytest

from lassoflow.configs.data import DataConfig
from lassoflow.core.errors import InputError
from lassoflow.datasets import read_svmlight
from lassoflow.datasets.inspection import inspect_data
from lassoflow.datasets.source import dated_paths, day_of, open_data
from support.reading import fingerprint_of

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
    assert list(dated_paths(template, DAY)) == paths


@pytest.mark.parametrize(
    "template",
    ["{date - 1}", "{date..date-1}", "{date-9999..date}", "{date-1..date}{date-2..date}"],
)
def test_a_malformed_date_is_refused(template):
    with pytest.raises(InputError, match="path"):
        dated_paths(template, DAY)


@pytest.mark.parametrize("ending", ["", "/*.csv", "/rows.csv"])
@pytest.mark.parametrize("scheme", ["", "memory://"])
def test_a_window_passes_over_days_without_files(tmp_path, caplog, scheme, ending):
    for day in 26, 28:
        with fsspec.open(f"{scheme}{tmp_path}/{day}/rows.csv", "w") as file:
            file.write("a\n1\n")
    (tmp_path / "27").mkdir()

    def paths(window):
        config = DataConfig(path=f"{scheme}{tmp_path}/{{{window}:%d}}{ending}")
        with open_data(config, day=DAY) as data, open_data(data.config) as again:
            assert again.config == data.config
            return data.config.path

    assert paths("date-4..date-1") == tuple(f"{scheme}{tmp_path}/{d}{ending}" for d in (26, 28))
    assert caplog.text.count("2 of 4 days have no data") == 1
    with pytest.raises(InputError, match="no data for any day from"):
        paths("date-9..date-8")


def test_the_day_is_that_of_the_time_zone(monkeypatch):
    evening = datetime(2024, 2, 29, 23, tzinfo=UTC)
    monkeypatch.delenv("LASSOFLOW_TIMEZONE", raising=False)
    assert day_of(evening) == date(2024, 2, 29)
    monkeypatch.setenv("LASSOFLOW_TIMEZONE", "Asia/Tokyo")
    assert day_of(evening) == DAY
    monkeypatch.setenv("LASSOFLOW_TIMEZONE", "Mars/Olympus")
    with pytest.raises(InputError, match="not a time zone"):
        day_of(None)


def test_the_python_functions_fill_in_dates(tmp_path):
    for year in range(date.today().year - 1, date.today().year + 2):
        (file := tmp_path / f"{year}.svm").write_text("1 1:1\n0 2:1\n")
    config = DataConfig(path=tmp_path / "{date:%Y}.svm")
    assert read_svmlight(config.path)[1].tolist() == [1, 0]
    assert inspect_data(config)["rows"] == 2
    assert fingerprint_of(config.path) == fingerprint_of(file)
