"""FTRL from a file to a saved model, against Vowpal Wabbit's `--ftrl`. Run by benchmarks.online.

Both read the same file in Vowpal Wabbit's own format, hash it into the same number of buckets,
learn one L1 strength at the same rates, parse in a second thread, and save a resumable state.
Ours is what `lassoflow update` runs, so it also keeps its ledger and its features' names.
Imports, compilation and MLflow are not timed.
"""

import shutil
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp
from scipy.special import expit
from sklearn.metrics import log_loss

from lassoflow.configs import load_config
from lassoflow.models import load_model
from lassoflow.tasks.online import learn, publish
from lassoflow.tasks.stage import open_run
from lassoflow.training.online.folder import OnlineFolder

BITS, ALPHA, BETA, L1, L2 = 22, 0.1, 1.0, 1.0, 1.0
TEST_ROWS, REPEATS = 20_000, 3


def write_rows(X: sp.csr_matrix, y: np.ndarray, path: Path, *, words: bool) -> None:
    """As `w17 w90`, or as `17:0.25 90:0.5`, whose numbers Vowpal Wabbit need not hash."""
    with path.open("w") as file:
        for start in range(0, len(y), TEST_ROWS):
            part, labels = X[start : start + TEST_ROWS], y[start : start + TEST_ROWS]
            ids = pa.array(part.indices).cast(pa.string())
            pieces = ["w", ids] if words else [ids, ":", pa.array(part.data.round(3)).cast("str")]
            tokens = pa.ListArray.from_arrays(part.indptr, pc.binary_join_element_wise(*pieces, ""))
            rows = zip(labels, pc.binary_join(tokens, " ").to_pylist(), strict=True)
            file.writelines(f"{2 * label - 1} | {row}\n" for label, row in rows)


def run_ours(data: Path, model: Path) -> None:
    settings = {"alpha": ALPHA, "beta": BETA, "l1": L1, "l2": L2}
    overrides = [f"features.hashing={BITS}", *(f"online.{k}={v}" for k, v in settings.items())]
    config, folder = load_config(None, str(data), None, overrides), OnlineFolder(model)
    with folder.locked(), open_run(config) as run:
        publish(run, folder, learn(run, folder))


def run_vowpal(*arguments: object) -> None:
    """Given `-d`, a workspace runs the command line's own native loop over the file."""
    from vowpalwabbit import Workspace

    words = ["--quiet", "--loss_function", "logistic", *map(str, arguments)]
    Workspace(arg_list=words).finish()


def timed(run: Callable[[], None]) -> tuple[float, float]:
    """Seconds by the clock, and of CPU in all threads."""
    clock, cpu = time.perf_counter(), time.process_time()
    run()
    return time.perf_counter() - clock, time.process_time() - cpu


def race(train: Path, test: Path, labels: np.ndarray) -> tuple[float, float]:
    """Vowpal Wabbit's time over ours, and our test log loss over its."""
    ours, theirs, scores = (train.with_name(name) for name in ("ours", "theirs", "scores"))
    flags = ["--ftrl", "--ftrl_alpha", ALPHA, "--ftrl_beta", BETA, "--l1", L1, "--l2", L2]
    run_ours(test, ours)  # compiles
    seconds = []
    for _ in range(REPEATS):
        shutil.rmtree(ours)
        seconds.append(
            [
                timed(lambda: run_ours(train, ours)),
                timed(lambda: run_vowpal("-d", train, "-b", BITS, *flags, "-f", theirs)),
            ]
        )
    run_vowpal("-d", test, "-t", "-i", theirs, "-p", scores)
    losses = [
        log_loss(labels, load_model(ours).predict_proba(test)),
        log_loss(labels, expit(np.loadtxt(scores))),
    ]
    shutil.rmtree(ours)
    least = np.min(seconds, axis=0)
    for name, (clock, cpu), loss in zip(["lassoflow", "Vowpal Wabbit"], least, losses, strict=True):
        print(
            f"  {name:13} {clock:.2f} s ({cpu:.2f} s of CPU), {least[1, 0] / clock:.2f}x, "
            f"test log loss {loss:.4f}",
            flush=True,
        )
    return least[1, 0] / least[0, 0], losses[0] / losses[1]


def against_vowpal_wabbit(X: sp.csr_matrix, y: np.ndarray) -> dict[str, bool]:
    """Each target, and whether it is met."""
    targets = {}
    with tempfile.TemporaryDirectory() as scratch:
        train, test = Path(scratch, "train.vw"), Path(scratch, "test.vw")
        for kind in "words", "numbers":
            write_rows(X[TEST_ROWS:], y[TEST_ROWS:], train, words=kind == "words")
            write_rows(X[:TEST_ROWS], y[:TEST_ROWS], test, words=kind == "words")
            size = train.stat().st_size / 1e6
            print(f"FTRL from a file of {kind}: {len(y) - TEST_ROWS:,} rows, {size:.0f} MB")
            speed, loss = race(train, test, y[:TEST_ROWS])
            targets[f"no slower than Vowpal Wabbit on {kind}"] = speed >= 1
            targets[f"log loss within 1% of Vowpal Wabbit's on {kind}"] = loss <= 1.01
    return targets
