"""What a run with no settings gives: `python -m benchmarks.models [PART]...`.

Figures are on test rows. With `--on validation` they leave those alone, for tuning.
"""

import argparse
import logging
import tempfile
import time
from functools import cache
from pathlib import Path
from statistics import geometric_mean

import numpy as np
import pandas as pd

from benchmarks.support import rivals
from benchmarks.support.curves import LossCurve
from benchmarks.support.pipeline_cases import FIXED_GRID, NO_REFIT, case, empty_home
from benchmarks.support.places import PUBLIC
from benchmarks.support.tables import header, row
from lassoflow.configs.schema import Config
from lassoflow.flows.pipeline import select
from lassoflow.models.folder import saved_bytes
from lassoflow.solvers.outcome import Outcome
from lassoflow.tracking.results import Result
from lassoflow.training.curve import Scored

SIZES = 100, 300, 1000, 3000
WIDE = "imdb", "urls", "flights"
# Twice as fine as the default grid, and reaching below 100 features.
PLAIN = "search.plain=true", "search.min_C=0.001", "search.max_C=10", "search.count=32"
NARROW = {
    name: (
        f"features.columns.{column}={{words: 1, max_features: 2000}}",
        "features.other_columns=ignore",
    )
    for name, column in (("imdb", "text"), ("sms", "column_1"))
}
SEEDS, SHUFFLED_ROWS = 5, 10_000


@cache
def selected(name: str, *overrides: str) -> Result:
    return select(case(name, NO_REFIT, *overrides))


def scored(result: Result, split: str) -> Scored:
    return result.selection.outer.scored or result.data.score(result.selection.model(), split)


def curve_of(result: Result, split: str) -> LossCurve:
    fits = (p.solution for p in result.curve.points if p.outcome != Outcome.STOPPED_EARLY)
    return LossCurve.of(result.data.store, split, [fit.weights for fit in fits if fit])


def times_fewer(ours: LossCurve, theirs: LossCurve, sizes: tuple[int, ...]) -> list[float]:
    return [size / ours.needs(loss) for size, loss in map(theirs.at, sizes)]


def curves(split: str) -> None:
    header("Times fewer features than plain L1 with", *(f"{size:,}" for size in SIZES))
    every = []
    for name in WIDE:
        ours, plain = (curve_of(selected(name, *settings), split) for settings in ((), PLAIN))
        every += (ratios := times_fewer(ours, plain, SIZES))
        row(name, *(f"{ratio:.2f}" for ratio in ratios))
    print(f"\nGeometric mean {geometric_mean(every):.2f}; the least {min(every):.2f}")


def subsets(split: str) -> None:
    """Both sides get our matrix. It is narrow, since the peer takes minutes on a wide one."""
    sizes = 30, 100, 300
    header("Times fewer than fastsparsegams with", *sizes, "Our seconds", "Its seconds")
    for name in "imdb", "sms":
        result, started = selected(name, *NARROW[name], FIXED_GRID), time.perf_counter()
        store, own = result.data.store, sum(result.run.seconds.values())
        models = rivals.best_subsets(store, max(sizes))
        seconds, theirs = time.perf_counter() - started, LossCurve.of(store, split, models)
        ratios = zip(times_fewer(curve_of(result, split), theirs, sizes), sizes, strict=True)
        cells = (f"{ratio:.2f} at {theirs.at(size)[0]:,.0f}" for ratio, size in ratios)
        row(name, *cells, f"{own:.0f}", f"{seconds:.0f}")


def accuracy(split: str) -> None:
    header("The chosen linear model", "Features", "AUC", "Accuracy", "Log loss", "Seconds")
    for name in (*WIDE, "demo", "adult", "20news"):
        result = selected(name)
        figures = scored(result, split).figures(result.run.config.choice)
        cells = (f"{figures[metric]:.4f}" for metric in ("auc", "accuracy", "log_loss"))
        row(name, f"{result.selection.nnz:,}", *cells, f"{sum(result.run.seconds.values()):.0f}")


def trees(split: str) -> None:
    header("Tables", "Linear AUC", "kB", "Tuned XGBoost AUC", "kB", "Difference ± error", "Its s")
    for name in "demo", "adult":
        result, started = selected(name), time.perf_counter()
        config, ours = result.run.config, scored(result, split)
        chances, size = rivals.tuned_trees(result.data, list(config.features.columns), split)
        theirs = Scored(
            ours.target, ours.labels, np.column_stack([1 - chances, chances]), ours.weights
        )
        own, other = (rows.figure(config.choice, "auc") for rows in (ours, theirs))
        row(
            name,
            *(f"{own.value:.4f}", f"{saved_bytes(result.selection.model()) / 1e3:,.0f}"),
            *(f"{other.value:.4f}", f"{size / 1e3:,.0f}"),
            f"{own.value - other.value:+.4f} ± {own.paired_error(other):.4f}",
            f"{time.perf_counter() - started:.0f}",
        )


def report_auc(title: str, config: Config, split: str) -> float:
    result = select(config)
    rows = scored(result, split)
    low, high = rows.interval("auc", auc := rows.figure(config.choice, "auc"))
    seconds = f"{sum(result.run.seconds.values()):.0f}"
    row(title, result.selection.nnz, f"{auc.value:.3f}", f"{low:.3f}–{high:.3f}", seconds)
    return auc.value


def seeds(split: str) -> None:
    header("Prostate, out of fold", "Features", "AUC", "95% interval", "Seconds")
    aucs = [report_auc(f"seed {k}", case("prostate", f"seed={k}"), split) for k in range(SEEDS)]
    print(f"\nSpread {np.ptp(aucs):.3f}")


def shuffled(split: str) -> None:
    header("Shuffled labels", "Features", "AUC", "95% interval", "Seconds")
    urls = PUBLIC / "phishing-urls" / "urls.tsv.gz"
    tables = {
        "a table": pd.read_csv(PUBLIC / "adult" / "train.csv.gz"),
        "text": pd.read_parquet(PUBLIC / "imdb" / "train.parquet", columns=["label", "text"]),
        "URLs": pd.read_csv(urls, sep="\t", names=["label", "url"], quoting=3),
        "many classes": pd.read_parquet(PUBLIC / "20news" / "train.parquet")[:3000],
        "small and wide": pd.read_csv(PUBLIC / "prostate" / "singh.csv.gz").iloc[:, :2000],
    }
    random = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        files = {}
        for title, table in tables.items():
            table = table[:SHUFFLED_ROWS].copy()
            table["label"] = random.permutation(table["label"].to_numpy())
            table.to_parquet(files.setdefault(title, Path(folder, f"{title}.parquet")))
        ids = pd.read_csv(PUBLIC / "w8a" / "w8a.gz", header=None)[0].str.partition(" ")
        lines = random.permutation(ids[0].to_numpy()) + " " + ids[2]
        files.setdefault("sparse ids", Path(folder, "ids.svm")).write_text("\n".join(lines))
        for title, file in files.items():
            report_auc(title, case(title, NO_REFIT, f"data.path={file}"), split)


def main() -> None:
    parts = {part.__name__: part for part in (curves, accuracy, subsets, trees, seeds, shuffled)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=parts, help=f"of: {', '.join(parts)}")
    parser.add_argument("--on", choices=["test", "validation"], default="test")
    chosen, started = parser.parse_args(), time.perf_counter()
    logging.getLogger("lassoflow").setLevel(logging.ERROR)
    with empty_home():
        for name in chosen.parts:
            parts[name](chosen.on)
    print(f"\n{(time.perf_counter() - started) / 60:.1f} minutes")


if __name__ == "__main__":
    main()
