"""Writes the nightly job's files: the real flights of May 2013, dated to end yesterday."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

from lassoflow.datasets.demo import flights_table

TIMETABLE = ["hour", "carrier", "origin", "dest"]
AN_HOUR_BEFORE = ["humidity", "visibility", "origin_delay", "carrier_waiting", "aircraft_slack"]

flights, today = flights_table().to_pandas(), datetime.now(UTC).date()
Path("days").mkdir(exist_ok=True)
for back in range(1, 32):
    rows = flights[flights["date"] == f"2013-05-{32 - back:02}"]
    file = f"days/{today - timedelta(back)}.parquet"
    rows[["late", *TIMETABLE, *AN_HOUR_BEFORE]].to_parquet(file, index=False)
