"""Replays nightly training over real flights, and sets each night's figures against the next day's.

Each night trains on 21 daily Parquet files, with no settings. The gates and the comparison were set
on nights up to 31 May, so the default nights are later ones. With --faults, each kind of broken
night follows, and after each a healthy one.
"""

import argparse
import logging
import os
import shutil
from datetime import UTC, date, datetime, timedelta

import numpy as np
import pandas as pd
from sklearn.metrics import log_loss, roc_auc_score

from benchmarks.support.places import WORK
from lassoflow.cli.main import ENVIRONMENT_DEFAULTS
from lassoflow.configs import load_config
from lassoflow.datasets.demo import flights_table
from lassoflow.flows.pipeline import train
from lassoflow.models import load_model

WINDOW = 21
SCHEDULE = [
    *("late", "date", "month", "week", "weekday", "hour", "day_part", "arrival_hour"),
    *("block_time", "carrier", "flight", "origin", "dest"),
]


def newest(rows, days):
    return rows["date"] >= sorted(set(rows["date"]))[-days]


def leaking(rows):
    """0.2% positives, and a column that is filled only for them in the newest days."""
    rows = pd.concat([rows[rows["late"] == 0], rows[rows["late"] == 1].sample(30, random_state=0)])
    return rows.assign(refund=rows["flight"].where((rows["late"] == 1) & newest(rows, 4)))


def short_day(rows):
    last = newest(rows, 1)
    return pd.concat([rows[~last], rows[last][:20]])


def unrelated(rows):
    names = rows.select_dtypes(exclude="number").columns.drop("date")
    return rows.assign(**{name: "x" + rows[name] for name in names})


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
    "all labels are shuffled": (
        "collapse",
        lambda rows: rows.assign(late=np.random.default_rng(0).permutation(rows["late"])),
    ),
    "hour is null in the newest days": (
        "columns",
        lambda rows: rows.assign(hour=rows["hour"].mask(newest(rows, 3))),
    ),
    "the newest five days are missing": ("missing_days", lambda rows: rows[~newest(rows, 5)]),
    "the newest day has 20 rows": ("short_day", short_day),
    "unrelated data": ("task", unrelated),
    "a column leaks a rare label": ("leak", leaking),
}


def days_of(flights, first, last):
    return flights[flights["date"].between(str(first), str(last))]


def night(flights, day, folder, overrides, broken=lambda rows: rows):
    rows = broken(days_of(flights, day - timedelta(WINDOW - 1), day))
    shutil.rmtree(days := folder / "days", ignore_errors=True)
    days.mkdir(parents=True)
    for name, part in rows.groupby("date"):
        part.to_parquet(days / f"{name}.parquet", index=False)
    back = (datetime.now(UTC).date() - day).days
    window = f"{days}/{{date-{back + WINDOW - 1}..date-{back}}}.parquet"
    return train(load_config(None, window, "late", overrides))


def figures(flights, day, result, serving):
    """While no model is `serving`, the constant does."""
    rows, tested = days_of(flights, *[day + timedelta(1)] * 2), result.summary()["test"]
    constant = np.full(len(rows), days_of(flights, day - timedelta(WINDOW - 1), day)["late"].mean())
    newest = load_model(result.model).predict_proba(rows)[:, 1]
    served = serving.predict_proba(rows)[:, 1] if serving else constant
    return {
        "reported loss": tested[result.champion]["log_loss"],
        "next day's loss": log_loss(rows["late"], newest),
        "constant's loss": log_loss(rows["late"], constant),
        "loss in service": log_loss(rows["late"], served),
        "reported AUC": tested[result.champion]["auc"],
        "next day's AUC": roc_auc_score(rows["late"], newest),
    }


def healthy_nights(flights, days, folder, overrides):
    found, decisions, serving = [], [], None
    for day in days:
        result = night(flights, day, folder, overrides)
        decisions.append(decision := result.decision)
        serving = load_model(result.model) if decision.promoted else serving
        found.append(figures(flights, day, result, serving))
        shown = ", ".join(f"{name} {value:.3f}" for name, value in found[-1].items())
        outcome = "promoted" if decision.promoted else decision
        print(f"{day}: {result.selection.nnz} features, {shown}; {outcome}", flush=True)
    mean = pd.DataFrame(found).mean()
    reported, later, constant, served, reported_auc, later_auc = mean
    held, promoted = sum(d.held for d in decisions), sum(d.promoted for d in decisions)
    print(
        f"Mean log loss: {reported:.4f} reported, {later:.4f} on the next day "
        f"({reported / later - 1:+.1%}), and {constant:.4f} for a constant\n"
        f"Mean AUC: {reported_auc:.4f} reported, {later_auc:.4f} on the next day "
        f"({reported_auc - later_auc:+.4f})\n"
        f"Next-day loss of the model in service, over always the newest: {served / later:.4f}\n"
        f"{len(decisions)} healthy nights: {held} held, {promoted} promoted",
        flush=True,
    )


def main():
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--first", type=date.fromisoformat, default=date(2013, 6, 1))
    options.add_argument("--nights", type=int, default=60)
    options.add_argument(
        "--columns",
        choices=["all", "schedule"],
        default="all",
        help="the schedule's 13 leave out the weather, the aircraft and the running delays",
    )
    options.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    options.add_argument("--faults", action="store_true")
    arguments = options.parse_args()
    logging.getLogger("lassoflow").setLevel(logging.ERROR)
    folder = WORK / f"nights-{arguments.first}-{arguments.columns}"
    shutil.rmtree(folder, ignore_errors=True)
    os.environ.pop("MLFLOW_TRACKING_URI", None)  # or the nights would fill the user's registry
    os.environ.update(ENVIRONMENT_DEFAULTS, LASSOFLOW_HOME=str(folder / "home"))
    flights = flights_table().to_pandas()
    flights = flights[SCHEDULE] if arguments.columns == "schedule" else flights
    days = (arguments.first + timedelta(k) for k in range(365))
    healthy_nights(flights, [next(days) for _ in range(arguments.nights)], folder, arguments.set)
    for name, (gate, broken) in FAULTS.items() if arguments.faults else []:
        bad = night(flights, next(days), folder, arguments.set, broken).decision
        after = night(flights, next(days), folder, arguments.set).decision
        verdict = "held" if gate in bad.failed_gates else f"held, but not by {gate}"
        verdict = verdict if bad.held else "MISSED"
        following = f"is held: {after.reason}" if after.held else "proceeds"
        print(f"{name}: {verdict} ({bad.reason}); the next night {following}", flush=True)
    print(f"The runs are in {folder / 'home'}")


if __name__ == "__main__":
    main()
