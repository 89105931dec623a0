"""Replays nightly training over real flights, and counts the nights that the gates hold.

Each night trains on 21 daily Parquet files, split by time. The gates were set on the nights from
22 January to 30 April, so the default nights are later ones. With --faults, each kind of broken
night follows, and after each a healthy one.
"""

import argparse
import logging
import os
import shutil
from datetime import UTC, date, datetime, timedelta

import pandas as pd

from benchmarks.support.places import WORK
from lassoflow.configs import load_config
from lassoflow.datasets.demo import flights_table
from lassoflow.flows.pipeline import train

WINDOW = 21
SETTINGS = ["split.time=date", "tracking.experiment=flights", "xgboost.rounds=20"]


def newest(rows, days):
    return rows["date"] >= sorted(set(rows["date"]))[-days]


def leaking(rows):
    """0.2% positives, and a column that is filled only for them."""
    rows = pd.concat([rows[rows["late"] == 0], rows[rows["late"] == 1].sample(30, random_state=0)])
    return rows.assign(refund=rows["flight"].where(rows["late"] == 1))


def unrelated(rows):
    words = {
        name: "x" + rows[name].astype(str) for name in ("carrier", "origin", "dest", "weekday")
    }
    return rows.assign(**words)


# Each with the gate that should hold it.
FAULTS = {
    "the newest week's labels are 0": (
        "class_rows",
        lambda rows: rows.assign(late=rows["late"].mask(newest(rows, 7), 0)),
    ),
    "the newest day's labels are 0": (
        "label_shift",
        lambda rows: rows.assign(late=rows["late"].mask(newest(rows, 1), 0)),
    ),
    "all labels are inverted": ("label_shift", lambda rows: rows.assign(late=1 - rows["late"])),
    "hour is null in the newest days": (
        "columns",
        lambda rows: rows.assign(hour=rows["hour"].mask(newest(rows, 3))),
    ),
    "the newest five days are missing": ("missing_days", lambda rows: rows[~newest(rows, 5)]),
    "unrelated data": ("task", unrelated),
    "a column leaks a rare label": ("leak", leaking),
}


def night(flights, day, folder, arguments, broken=lambda rows: rows):
    first = day - timedelta(WINDOW - 1)
    rows = broken(flights[flights["date"].between(str(first), str(day))])
    shutil.rmtree(days := folder / "days", ignore_errors=True)
    days.mkdir(parents=True)
    for name, part in rows.groupby("date"):
        part.to_parquet(days / f"{name}.parquet", index=False)
    back = (datetime.now(UTC).date() - day).days
    window = f"{days}/{{date-{back + WINDOW - 1}..date-{back}}}.parquet"
    return train(load_config(arguments.config, window, "late", SETTINGS + arguments.set)).decision


def main():
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--first", type=date.fromisoformat, default=date(2013, 6, 1))
    options.add_argument("--nights", type=int, default=60)
    options.add_argument("--config", help="such as demo, for its crosses")
    options.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    options.add_argument("--faults", action="store_true")
    arguments = options.parse_args()
    logging.getLogger("lassoflow").setLevel(logging.ERROR)
    folder = WORK / f"nights-{arguments.first}-{arguments.config or 'default'}"
    shutil.rmtree(folder, ignore_errors=True)
    os.environ.pop("MLFLOW_TRACKING_URI", None)  # or the nights would fill the user's registry
    os.environ["LASSOFLOW_HOME"] = str(folder / "home")
    flights, decisions = flights_table().to_pandas(), []
    days = (arguments.first + timedelta(k) for k in range(365))
    for _ in range(arguments.nights):
        decisions.append(decision := night(flights, day := next(days), folder, arguments))
        if decision.held:
            print(day, decision.reason, flush=True)
    held, promoted = sum(d.held for d in decisions), sum(d.promoted for d in decisions)
    print(f"{len(decisions)} healthy nights: {held} held, {promoted} promoted")
    for name, (gate, broken) in FAULTS.items() if arguments.faults else []:
        bad = night(flights, next(days), folder, arguments, broken)
        after = night(flights, next(days), folder, arguments)
        verdict = "held" if gate in bad.failed_gates and not bad.promoted else "MISSED"
        following = f"is held: {after.reason}" if after.held else "proceeds"
        print(f"{name}: {verdict} ({bad.reason}); the next night {following}", flush=True)
    print(f"The runs are in {folder / 'home'}")


if __name__ == "__main__":
    main()
