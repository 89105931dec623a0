"""Sixteen values of C over 0.01–100, against every peer. Each set's result is kept on disk."""

import json
import sys
from argparse import Namespace

import numpy as np

from benchmarks.path_report import RESULTS, TARGETS, report
from benchmarks.support import datasets, options
from benchmarks.support.contenders import OURS, PEERS
from benchmarks.support.race import GRID, Race


def race_peers(race: Race, peers: list[str], chosen: Namespace) -> None:
    ours = [race.run(OURS, target) for target in TARGETS]
    for target, our_attempt in zip(TARGETS, ours, strict=True):
        limit = options.peer_limit(chosen, our_attempt.seconds)
        for peer in peers:
            reached = race.run(peer, target, limit)
            if reached and (chosen.prune or chosen.quick):
                limit = min(limit, reached.seconds)


def figures(race: Race, name: str, target: float) -> dict:
    """Non-zeros and accuracy are those at the C where our model is most accurate."""
    attempt = race.reaching(name, target)
    if attempt is None:
        return {"stopped": race.stopped.get(name, "never reached it")}
    lane = np.argmax(race.reaching(OURS, target).accuracy)
    return {
        "seconds": attempt.seconds,
        "tol": attempt.tol,
        "distance": race.distance(attempt),
        "C": race.Cs[lane],
        "objective": attempt.objectives[lane],
        "nnz": int(attempt.nnz[lane]),
        "accuracy": attempt.accuracy[lane],
        "peak_bytes": attempt.peak_bytes,
    }


def main() -> None:
    parser = options.parser(__doc__)
    parser.add_argument("--peer", action="append", choices=PEERS, help="only this one; repeatable")
    parser.add_argument("--prune", action="store_true", help="stop a peer once another has won")
    chosen = options.parse(parser)
    peers = chosen.peer or (options.QUICK_PEERS if chosen.quick else list(PEERS))
    RESULTS.mkdir(parents=True, exist_ok=True)
    names = []
    for data in map(datasets.load, chosen.sets):
        print(data, file=sys.stderr)
        race = Race(data, GRID)
        race_peers(race, peers, chosen)
        solvers = {name: [figures(race, name, t) for t in TARGETS] for name in [OURS, *peers]}
        result = {"name": data.name, "shape": data.X.shape, "nnz": data.X.nnz, "solvers": solvers}
        (RESULTS / f"{data.name}.json").write_text(json.dumps(result, indent=1))
        names.append(data.name)
    report(names)


if __name__ == "__main__":
    main()
