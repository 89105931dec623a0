import datetime

import pyarrow.parquet as pq

from lassoflow.configs import load_config
from lassoflow.core.cache import prune_cache
from lassoflow.core.home import cache_root
from lassoflow.datasets.source import open_data


def test_the_demo_table_holds_arrived_flights_and_timetable_columns(tmp_path, monkeypatch):
    monkeypatch.setenv("LASSOFLOW_HOME", str(tmp_path))
    demo = load_config("demo")
    with open_data(demo.data) as data:
        assert data.config.path == "demo:flights"
        (file,) = data.source().files
        assert prune_cache(cache_root(), max_bytes=0) == []
        table = pq.read_table(file)
    assert [entry.stage for entry in prune_cache(cache_root(), max_bytes=0)] == ["demo"]

    assert table.num_rows == 327_346
    assert table["late"].to_numpy().sum() == 77_630
    assert set(table.column_names) == {"late", *demo.features.columns}
    # The first record: UA 1545, timetabled from 5:15 to 8:19, 11 minutes late.
    assert table.slice(0, 1).to_pylist() == [
        {"late": 0, "date": "2013-01-01", "month": 1, "week": 1, "weekday": "Tue", "hour": 5}
        | {"day_part": 1, "arrival_hour": 8, "block_time": 180, "carrier": "UA", "flight": 1545}
        | {"origin": "EWR", "dest": "IAH"}
    ]
    for row in table.take(list(range(0, table.num_rows, 5000))).to_pylist():
        date = datetime.date.fromisoformat(row["date"])
        assert row["weekday"] == date.strftime("%a")
