"""Time to equal quality: each solver gets the loosest tolerance that reaches the target."""

import atexit
import json
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from functools import cache

import numpy as np
import scipy.sparse as sp
from scipy.special import kl_div, softmax

from benchmarks.support.contenders import CONTENDERS, OURS, entrant
from benchmarks.support.datasets import Dataset
from benchmarks.support.places import PEERS_PYTHON, WORK

GRID = np.geomspace(0.01, 100, 16).tolist()
REFERENCE_TOL = 2e-5
TIGHTEST_TOL = 1e-12
# A limit also covers the repeats of a quick fit, so none is shorter.
SHORTEST_LIMIT = 2.0
ENDED_EARLY = "ended its path early"


@dataclass(frozen=True)
class Attempt:
    tol: float
    seconds: float
    peak_bytes: int
    objectives: np.ndarray
    nnz: np.ndarray
    accuracy: np.ndarray  # means nothing where the labels are numbers


# Each row's loss, from its label and x·w. Numbers get the intercept that is best for the weights.
LOSSES = {
    "logistic": lambda y, margins: np.logaddexp(0, (1 - 2 * y) * margins),
    "gaussian": lambda y, margins: (y - margins - np.mean(y - margins)) ** 2 / 2,
    "poisson": lambda y, margins: kl_div(y, y.sum() * softmax(margins)),
}


def objectives(data: Dataset, Cs: list[float], coefs: sp.csr_matrix) -> np.ndarray:
    """Each C's objective in float64, whatever the solver reports."""
    margins = data.X @ coefs.T.toarray(order="C")
    losses = [LOSSES[data.family](data.y, column).sum() for column in margins.T]
    return (losses + np.ravel(abs(coefs).sum(axis=1)) / Cs) / len(data.y)


@cache
def _stopwatch(name: str) -> subprocess.Popen:
    contender = CONTENDERS[name]
    python = PEERS_PYTHON if contender.own_environment else sys.executable
    # Solvers that get one process a core must not start more threads in each.
    threads = {} if contender.cores == "threads" else {"OPENBLAS_NUM_THREADS": "1"}
    threads |= {"OMP_NUM_THREADS": "1"} if contender.cores == "one" else {}
    process = subprocess.Popen(
        [python, "-m", "benchmarks.support.stopwatch", name],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        env=os.environ | threads,
    )
    atexit.register(process.communicate)
    return process


def timed(
    name: str, data: Dataset, Cs: list[float], tol: float, limit: float | None = None
) -> tuple[dict, sp.csr_matrix | None]:
    """A fit's seconds and peak bytes, and its weights; or else why it was stopped."""
    if CONTENDERS[name].own_environment and not PEERS_PYTHON.exists():
        return {"stopped": "not installed"}, None
    limit = limit and max(limit, SHORTEST_LIMIT)
    with tempfile.TemporaryDirectory() as folder:
        out = f"{folder}/coefs.npz"
        request = {"file": str(data.file), "tol": tol, "Cs": Cs, "limit": limit, "out": out}
        process = _stopwatch(name)
        print(json.dumps(request), file=process.stdin, flush=True)
        report = json.loads(process.stdout.readline() or '{"stopped": "not installed"}')
        return report, None if "stopped" in report else sp.load_npz(out).tocsr()


class Race:
    """The best known objectives start from a tight fit of ours, and fall if any solver's do."""

    def __init__(self, data: Dataset, Cs: list[float]) -> None:
        self.data, self.Cs, self.ours = data, Cs, entrant(OURS, data.family)
        self.attempts: dict[str, list[Attempt]] = {name: [] for name in CONTENDERS}
        # For a solver that was stopped: the seconds it was allowed, or what else ended it.
        self.stopped: dict[str, float | str] = {}
        self._stopped_tol: dict[str, float] = {}
        # If set, distances are measured from these objectives instead.
        self.mark: np.ndarray | None = None
        # Kept by C, so that the races on one file share what any of them has found.
        self._best_file = WORK / f"{data.name}.best-{data.file.stat().st_mtime_ns}.json"
        self._known = json.loads(self._best_file.read_text()) if self._best_file.exists() else {}
        self.best = np.array([self._known.get(str(C), np.inf) for C in Cs])
        if np.isinf(self.best).any():
            self.note(objectives(data, Cs, timed(self.ours, data, Cs, REFERENCE_TOL)[1]))

    def note(self, found: np.ndarray) -> None:
        self.best = np.fmin(self.best, found)
        self._known.update(zip(map(str, self.Cs), self.best.tolist(), strict=True))
        self._best_file.write_text(json.dumps(self._known))

    def distance(self, attempt: Attempt) -> float:
        mark = self.best if self.mark is None else self.mark
        return float(np.max(attempt.objectives / mark - 1))

    def reaching(self, name: str, target: float) -> Attempt | None:
        """The solver's quickest attempt that is within `target` of the best at every C."""
        near = [one for one in self.attempts[name] if self.distance(one) <= target]
        return min(near, key=lambda attempt: attempt.seconds, default=None)

    def run(self, name: str, target: float, limit: float | None = None) -> Attempt | None:
        """Tighten the tolerance tenfold until it reaches `target`, then loosen it while it does."""
        tried = [attempt.tol for attempt in self.attempts[name]]
        tol = min(tried) / 10 if tried else CONTENDERS[name].loosest_tol
        while not self.reaching(name, target) and name not in self.stopped:
            if tol < TIGHTEST_TOL:
                self.stopped[name] = "never reached it"
            elif attempt := self.attempt(name, tol, limit):
                # So far off, a single decade would only waste time.
                tol /= 100 if self.distance(attempt) > max(1000 * target, 0.1) else 10
            elif self.stopped[name] == ENDED_EARLY:  # a loose fit may have led it astray
                del self.stopped[name]
                tol /= 100
        if not self.reaching(name, target) and (tol := self._last_chance(name, target)):
            self.attempt(name, tol, limit)
        while (reached := self._loosest(name, target)) and self._gap_above(name, reached) > 4:
            if not self.attempt(name, reached.tol * self._gap_above(name, reached) ** 0.5, limit):
                break
        return self.reaching(name, target)

    def _loosest(self, name: str, target: float) -> Attempt | None:
        """Where times are close, chance may make a tighter attempt the quickest."""
        near = [one for one in self.attempts[name] if self.distance(one) <= target]
        return max(near, key=lambda attempt: attempt.tol, default=None)

    def _last_chance(self, name: str, target: float) -> float | None:
        """Half a decade looser than where it was stopped, unless that is hopeless.

        It is if the last run's distance, falling as the tolerance's square, would still be too far.
        """
        if name not in self._stopped_tol or not self.attempts[name]:
            return None
        tol, last = self._stopped_tol[name] * 10**0.5, min(self.attempts[name], key=lambda a: a.tol)
        hopeful = tol < last.tol / 2 and self.distance(last) * (tol / last.tol) ** 2 <= target
        return tol if hopeful else None

    def _gap_above(self, name: str, reached: Attempt) -> float:
        """The ratio to the next looser tolerance that has been tried, or else to 1."""
        looser = [one.tol for one in self.attempts[name] if one.tol > reached.tol]
        return min(looser, default=min(1, 100 * reached.tol)) / reached.tol

    def attempt(self, name: str, tol: float, limit: float | None = None) -> Attempt | None:
        report, coefs = timed(name, self.data, self.Cs, tol, limit)
        if coefs is None or coefs.shape[0] != len(self.Cs):
            self.stopped[name] = report.get("stopped", ENDED_EARLY)
            self._stopped_tol[name] = tol
            print(f"  {name}, tol {tol:.0e}: stopped ({self.stopped[name]})", file=sys.stderr)
            return None
        coefs.eliminate_zeros()
        right = (self.data.X_test @ coefs.T.toarray() > 0) == self.data.y_test[:, None]
        found = objectives(self.data, self.Cs, coefs)
        self.note(found)
        nnz, accuracy = np.diff(coefs.indptr), right.mean(axis=0)
        attempt = Attempt(tol, objectives=found, nnz=nnz, accuracy=accuracy, **report)
        self.attempts[name].append(attempt)
        progress = f"{attempt.seconds:.3g} s, {self.distance(attempt):.1e} from the best"
        print(f"  {name}, tol {tol:.0e}: {progress}", file=sys.stderr)
        return attempt

    def seconds(self, name: str, target: float) -> float | None:
        """Its time to `target` or, if it ran out of time, that limit: a lower bound."""
        if reached := self.reaching(name, target):
            return reached.seconds
        limit = self.stopped.get(name)
        return limit if isinstance(limit, float) else None

    def ratio(self, name: str, target: float, our_seconds: float) -> "Ratio | None":
        seconds = self.seconds(name, target)
        return seconds and Ratio(seconds / our_seconds, not self.reaching(name, target))


@dataclass(frozen=True, order=True)
class Ratio:
    """A peer's time over ours."""

    value: float
    at_least: bool = False

    def __str__(self) -> str:
        return f"{'> ' * self.at_least}{self.value:.{int(self.value < 20)}f}×"


def geometric_mean(ratios: list[Ratio]) -> Ratio:
    mean = np.exp(np.mean(np.log([ratio.value for ratio in ratios])))
    return Ratio(float(mean), any(ratio.at_least for ratio in ratios))
