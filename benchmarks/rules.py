"""Our models against boosted trees on the public tables: `python -m benchmarks.rules [PART ...]`.

`benchmarks/support/protocol.py` says how rows are divided. Losses are given over LightGBM's, and
times are CPU seconds on one thread, from the file to the final models.
"""

import argparse
import logging
import time
from itertools import combinations
from unittest.mock import patch

import numpy as np
from scipy.stats import gmean
from sklearn.metrics import log_loss

from benchmarks.support.pipeline_cases import empty_home
from benchmarks.support.protocol import Case, cases
from benchmarks.support.tables import header, row
from lassoflow.datasets.demo import flights_table
from lassoflow.models import TableClassifier
from lassoflow.training import teaching

BUDGETS, SEEDS, SIZES = (100, 30), 5, (7500, 30_000, 120_000)
EBM_PATIENCE = 3.5  # times our own seconds
_NO_TREES = "xgboost.enabled=false"


def two_classes(tables: list[Case]) -> None:
    header(
        *("Table", "Terms", "Linear", *(f"{size} terms" for size in BUDGETS), "Winner"),
        *("CatBoost", "Seconds", "CatBoost's", "EBM's"),
    )
    sizes, ratios, seconds = [], [], []
    for case in tables:
        ours, base = case.train(), case.loss(case.peer("LightGBM").predictions).value
        smaller = [case.train(f"choice.max_nnz={size}", _NO_TREES).linear for size in BUDGETS]
        catboost, limit = case.peer("CatBoost"), EBM_PATIENCE * ours.seconds
        predictions = [*map(case.predictions, [ours.linear, *smaller, ours.winner])]
        ratios.append([case.loss(p).value / base for p in [*predictions, catboost.predictions]])
        ebm = case.peer_within("EBM", limit)
        seconds.append([ours.seconds, catboost.seconds, ebm.seconds if ebm else limit])
        sizes.append(ours.linear.nnz)
        *times, last = _cells(seconds[-1], ".1f")
        row(case.name, sizes[-1], *_cells(ratios[-1]), *times, last if ebm else f"over {last}")
    totals = _cells(np.sum(seconds, axis=0), ".0f")
    row("Median; geometric mean; sum", f"{np.median(sizes):g}", *_cells(gmean(ratios)), *totals)


def others(tables: list[Case]) -> None:
    header("Table", "Family", "Terms", "Linear", "Winner", "Seconds")
    ratios = []
    for case in tables:
        ours, base = case.train(), case.loss(case.peer("LightGBM").predictions).value
        ratios.append(
            [case.loss(case.predictions(m)).value / base for m in (ours.linear, ours.winner)]
        )
        row(
            case.name,
            ours.linear.family,
            ours.linear.nnz,
            *_cells(ratios[-1]),
            f"{ours.seconds:.1f}",
        )
    row("Geometric mean", "", "", *_cells(gmean(ratios)), "")


def seeds(tables: list[Case]) -> None:
    """How much of the riskiest tenth of the test rows two seeds' models share, on average."""
    header("Table", "Overlap")
    overlaps = []
    for case in tables:
        rarer, tenths = np.bincount(case.labels).argmin(), []
        for seed in range(SEEDS):
            risks = case.predictions(case.train(f"seed={seed}", _NO_TREES).linear)[:, rarer]
            tenths.append(set(np.argsort(-risks, kind="stable")[: len(risks) // 10]))
        overlaps.append(np.mean([len(a & b) / len(a) for a, b in combinations(tenths, 2)]))
        row(case.name, f"{overlaps[-1]:.0%}")
    row("Median", f"{np.median(overlaps):.0%}")


def text(tables: list[Case]) -> None:
    header("Table", "Terms", "Accuracy", "Seconds")
    for case in tables:
        ours = case.train()
        accuracy = np.mean(case.predictions(ours.winner).argmax(axis=1) == case.labels)
        row(case.name, f"{ours.winner.nnz:,}", f"{accuracy:.4f}", f"{ours.seconds:.1f}")


def sizes() -> None:
    """Where a teacher stops paying: runs on ever more flights, scored on 100,000 others."""
    header("Rows", "Log loss with a teacher", "Without", "Terms", "Without", "Seconds", "Without")
    flights = flights_table().to_pandas().drop(columns="date").sample(frac=1, random_state=0)
    settings = {"split.random": True, "compute.n_jobs": 1}
    new = flights[-100_000:]
    for size in SIZES:
        rows, found = flights[:size], []
        for limit in size, 0:
            with patch.object(teaching, "MOST_ROWS", limit):
                started = time.process_time()
                fitted = TableClassifier(settings=settings).fit(
                    rows.drop(columns="late"), rows.late
                )
            seconds = time.process_time() - started
            found.append(
                (log_loss(new.late, fitted.predict_proba(new)), fitted.model_.nnz, seconds)
            )
        losses, terms, times = zip(*found, strict=True)
        row(f"{size:,}", *_cells(losses, ".4f"), *terms, *_cells(times, ".0f"))


def _cells(numbers: list[float] | np.ndarray, form: str = ".3f") -> list[str]:
    return [format(number, form) for number in numbers]


PARTS = {
    "two": (two_classes, ["binary"], False),
    "seeds": (seeds, ["binary"], False),
    "many": (others, ["multiclass"], False),
    "numbers": (others, ["regression", "count"], False),
    "text": (text, ["multiclass"], True),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of: {', '.join(PARTS)}; or sizes alone")
    parser.add_argument("--tuning", action="store_true", help="leave the test rows unread")
    chosen = parser.parse_args()
    every = cases(tuning=chosen.tuning)
    logging.disable(logging.WARNING)
    if chosen.parts == ["sizes"]:
        return sizes()
    for part in chosen.parts or PARTS:
        show, tasks, is_text = PARTS[part]
        tables = [case for case in every if case.task in tasks and case.is_text == is_text]
        with empty_home():
            tables[0].train(
                "seed=99", "split.test=0.8"
            )  # loads the kernels before any clock starts
            show(tables)


if __name__ == "__main__":
    main()
