from datetime import UTC, date, datetime, time, timedelta
from statistics import mean
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

from lassoflow.configs import load_config
from lassoflow.core.cache import prune_cache
from lassoflow.core.home import cache_root
from lassoflow.datasets.demo import known_before, read_records
from lassoflow.datasets.source import open_data

MINUTE, HOUR, DAY = timedelta(minutes=1), timedelta(hours=1), timedelta(days=1)
# Each ends a stretch of three days. The clocks changed on 10 March and 3 November, and storms
# kept flights waiting past midnight on 8 March and 27 June.
LAST_DAYS = [date(2013, 1, 3), date(2013, 3, 10), date(2013, 6, 28), date(2013, 11, 3)]
WEATHER = {"temperature": "temp", "humidity": "humid", "wind_speed": "wind_speed"}
WEATHER |= {"precipitation": "precip", "pressure": "pressure", "visibility": "visib"}


def test_the_demo_table_holds_the_flights_that_arrived(tmp_path, monkeypatch):
    monkeypatch.setenv("LASSOFLOW_HOME", str(tmp_path))
    with open_data(load_config("demo").data) as data:
        assert data.config.path == "demo:flights"
        (file,) = data.source().files
        assert prune_cache(cache_root(), max_bytes=0) == []
        table = pq.read_table(file)
    assert [entry.stage for entry in prune_cache(cache_root(), max_bytes=0)] == ["demo"]

    assert table.num_rows == 327_346
    assert table["late"].to_numpy().sum() == 77_630
    # The first record: UA 1545, timetabled from 5:15 to 8:19, 11 minutes late.
    assert table.select(range(17)).slice(0, 1).to_pylist() == [
        {"late": 0, "date": "2013-01-01", "month": 1, "week": 1, "weekday": "Tue", "hour": 5}
        | {"day_part": 1, "arrival_hour": 8, "block_time": 180, "carrier": "UA", "flight": 1545}
        | {"origin": "EWR", "dest": "IAH", "aircraft": "N14228", "aircraft_model": "737-824"}
        | {"aircraft_year": 1999, "seats": 149}
    ]
    for row in table.take(list(range(0, table.num_rows, 5000))).to_pylist():
        assert row["weekday"] == date.fromisoformat(row["date"]).strftime("%a")


@pytest.fixture(scope="module")
def all_records():
    return read_records()


@pytest.fixture(scope="module", params=LAST_DAYS, ids=str)
def records(request, all_records):
    def recent(table):
        days = pc.add(pc.multiply(table["month"], 100), table["day"])
        wanted = [int(f"{request.param - back * DAY:%m%d}") for back in range(3)]
        return table.filter(pc.is_in(days, pa.array(wanted)))

    flights, weather = recent(all_records.flights), recent(all_records.weather)
    return all_records._replace(flights=flights, weather=weather)


@pytest.fixture(scope="module")
def flights(records):
    """Each record, with the moments at which it was due to leave and land, and did."""
    zones = {airport["faa"]: airport["tzone"] for airport in records.airports.to_pylist()}
    zones |= dict.fromkeys(["BQN", "PSE", "SJU", "STT"], "America/Puerto_Rico")
    flights = records.flights.to_pylist()
    for flight in flights:
        due = flight["due"] = flight["time_hour"].astimezone(UTC) + flight["minute"] * MINUTE
        day = date(flight["year"], flight["month"], flight["day"])
        clock = time(*divmod(flight["sched_arr_time"], 100), fold=1)
        there = ZoneInfo(zones[flight["dest"]])
        landings = (datetime.combine(on, clock, there).astimezone(UTC) for on in (day, day + DAY))
        lands = flight["lands"] = next(landing for landing in landings if landing > due)
        for event, planned, delay in ("left", due, "dep_delay"), ("landed", lands, "arr_delay"):
            flight[event] = None if flight[delay] is None else planned + flight[delay] * MINUTE
    return flights


def worked_out(flight, flights, weather):
    now, known = flight["due"] - HOUR, {}

    def lately(column, event, span=3 * HOUR):
        alike = (other for other in flights if other[column] == flight[column] and other[event])
        return [other for other in alike if now - span <= other[event] < now]

    def average(others, delay):
        return mean(other[delay] for other in others) if others else None

    for name in "origin", "carrier":
        known[f"{name}_delay"] = average(lately(name, "left"), "dep_delay")
        has_left = [bool(other["left"] and other["left"] < now) for other in lately(name, "due")]
        known[f"{name}_waiting"] = has_left.count(False)
    known["dest_delay"] = average(lately("dest", "landed"), "arr_delay")
    known["aircraft_delay"] = known["aircraft_slack"] = None
    if trips := lately("tailnum", "left", DAY):
        last = max(trips, key=lambda trip: trip["left"])
        back = last["left"] + 2 * (last["lands"] - last["due"])
        known["aircraft_delay"] = last["dep_delay"]
        known["aircraft_slack"] = (flight["due"] - back) / MINUTE
    hours = [row for row in weather if row["origin"] == flight["origin"]]
    ended = [row for row in hours if row["time_hour"] + HOUR <= now]
    report = max(ended, key=lambda row: row["time_hour"])
    return known | {name: report[theirs] for name, theirs in WEATHER.items()}


def test_each_value_is_what_a_look_through_the_earlier_records_gives(records, flights):
    table, weather = known_before(records).to_pylist(), records.weather.to_pylist()
    for row, flight in list(zip(table, flights, strict=True))[::11]:
        expected = worked_out(flight, flights, weather)
        for name, value in expected.items():
            rounding = 0.0051 if name in WEATHER else 0.051
            assert row[name] == pytest.approx(value, abs=rounding), (name, flight)


def test_no_flight_had_left_when_its_forecast_was_made(all_records):
    assert pc.min(all_records.flights["dep_delay"]).as_py() > -60


@pytest.mark.parametrize("hours_before_the_last", [3.25, 11, 17.5, 26])
def test_what_happens_later_changes_no_row(records, flights, hours_before_the_last):
    times, random = pd.DataFrame(flights), np.random.default_rng(0)
    now = times["due"].max().floor("h") - hours_before_the_last * HOUR
    changed = records.flights.to_pandas()
    for event, planned, delay in ("left", "due", "dep_delay"), ("landed", "lands", "arr_delay"):
        # What has yet to happen now happens at another time from now on, or never.
        later = (now - times[planned]) / MINUTE + random.choice([0, 1, 200, np.nan], len(times))
        changed[delay] = changed[delay].where(times[event] < now, later)
    changed[["dep_time", "arr_time", "air_time"]] = 0
    weather = records.weather.to_pandas()
    weather.loc[weather["time_hour"] + HOUR > now, list(WEATHER.values())] = -1
    other = records._replace(
        flights=pa.Table.from_pandas(changed, records.flights.schema),
        weather=pa.Table.from_pandas(weather, records.weather.schema),
    )

    before, after = known_before(records), known_before(other)
    is_forecast = (times["due"] - HOUR <= now).to_numpy()
    assert before.filter(is_forecast).num_rows > 300
    assert before.filter(is_forecast).equals(after.filter(is_forecast))
    assert not before.equals(after)
