"""Writes the nightly walk-through's files: 25 days of real flights, dated to end yesterday."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

from lassoflow.datasets.demo import flights_table

COLUMNS = ["late", "date", "hour", "carrier", "origin", "dest"]

flights, today = flights_table().to_pandas()[COLUMNS], datetime.now(UTC).date()
Path("days").mkdir(exist_ok=True)
for back in range(1, 26):
    day = today - timedelta(back)
    rows = flights[flights["date"] == f"2013-06-{26 - back:02}"]
    rows.assign(date=day).to_parquet(f"days/{day}.parquet", index=False)
