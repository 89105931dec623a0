"""The command line that the races share."""

import argparse
import math

from benchmarks.support import datasets

QUICK_SETS = ["w8a", "rcv1-sample", "urls"]
QUICK_PEERS = ["LIBLINEAR", "adelie"]
QUICK_PATIENCE = 10.0


def parser(description: str | None) -> argparse.ArgumentParser:
    options = argparse.ArgumentParser(description=description)
    options.add_argument(
        "sets", nargs="*", help=f"svmlight files, or any of: {', '.join(datasets.RECIPES)}"
    )
    options.add_argument("--quick", action="store_true", help="a few sets and peers, briefly")
    options.add_argument(
        "--patience", type=float, help="stop a peer at this multiple of our time (default: 50)"
    )
    options.add_argument(
        "--most-seconds", type=float, default=math.inf, help="stop a peer by then in any case"
    )
    return options


def parse(options: argparse.ArgumentParser) -> argparse.Namespace:
    chosen = options.parse_args()
    every = datasets.available()
    quick = [name for name in QUICK_SETS if name in every] or ["flights"]
    chosen.sets = chosen.sets or (quick if chosen.quick else every)
    chosen.patience = chosen.patience or (QUICK_PATIENCE if chosen.quick else 50.0)
    return chosen


def peer_limit(chosen: argparse.Namespace, our_seconds: float) -> float:
    return min(chosen.patience * our_seconds, chosen.most_seconds)
