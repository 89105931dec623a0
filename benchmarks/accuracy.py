"""The champion's test AUC against `LogisticRegressionCV`: `python -m benchmarks.accuracy`.

The peer gets the pipeline's own matrices and grid of C, and tunes for AUC on the pipeline's
validation rows. Its cost is bounded by that single fold and by a loose tolerance while it tunes.
The C that it chooses is then fitted at a tighter one, and it is credited with the better of its
loose and tight fits on the test rows. On text that is the loose one: stopping short of the optimum
regularises it.

Both sides are compared twice: fitted on the training rows, and refitted with the validation rows
as well.
"""

import tempfile
import time
from pathlib import Path

import numpy as np
import scipy.sparse as sp

from benchmarks.support.pipeline_cases import FIXED_GRID, NO_REFIT, cases, empty_home
from benchmarks.support.stores import matrix_of
from lassoflow.configs.schema import Config
from lassoflow.datasets.store.blocks import BlockStore
from lassoflow.solvers.evaluation.metrics import Estimate, Metric, estimate, to_probabilities

SEEN = ("train", "validation")
TUNING_TOL, FINAL_TOL = 1e-2, 1e-3


def peer_weights(store: BlockStore, Cs: np.ndarray) -> list[list[np.ndarray]]:
    """Without and with the validation rows, the loose and the tight weights, intercept last."""
    # Imported here: scikit-learn loads OpenMP, which must first see the command's settings.
    from sklearn.linear_model import LogisticRegression, LogisticRegressionCV
    from sklearn.model_selection import PredefinedSplit

    started, options = time.perf_counter(), {"solver": "liblinear", "random_state": 0}
    X = sp.vstack([matrix_of(store, split) for split in SEEN], format="csr", dtype=np.float64)
    y, n_train = np.concatenate([store.labels(split) for split in SEEN]), len(store.labels("train"))
    tuned = LogisticRegressionCV(
        Cs=Cs,
        l1_ratios=[1.0],
        cv=PredefinedSplit(np.where(np.arange(len(y)) < n_train, -1, 0)),
        scoring="roc_auc",
        tol=TUNING_TOL,
        use_legacy_attributes=False,
        **options,
    ).fit(X, y)
    print(
        f"  the peer chose C={tuned.C_:.3g}, in {time.perf_counter() - started:.0f} s", flush=True
    )

    def tight(n_rows: int) -> np.ndarray:
        model = LogisticRegression(C=tuned.C_, l1_ratio=1, tol=FINAL_TOL, **options)
        model.fit(X[:n_rows], y[:n_rows])
        return np.append(model.coef_, model.intercept_)

    return [
        [tuned.coefs_paths_[0, 0, list(Cs).index(tuned.C_), 0], tight(n_train)],
        [np.append(tuned.coef_, tuned.intercept_), tight(len(y))],
    ]


def compare(name: str, config: Config) -> bool:
    """Whether the champion is no worse, both times."""
    from lassoflow.flows.pipeline import train
    from lassoflow.training.refitting import Recipe, with_trees
    from lassoflow.training.runner import ScratchRunner
    from lassoflow.training.settings import Settings

    result = train(config)
    data, champion = result.data, result.evaluated[result.champion].model()
    store, seconds = data.store, sum(result.run.seconds.values())
    print(f"{name}: {len(store.labels('train')):,} training rows, {store.n_features:,} features")
    print(f"  we chose {result.champion} at C={result.selection.fit.C:.3g}, in {seconds:.0f} s")
    settings = Settings.of(config)
    with tempfile.TemporaryDirectory() as folder:
        run = ScratchRunner(settings, data.engine, Path(folder), print)
        recipe = Recipe.of(run, data, result.selection, SEEN)
        linear = recipe.problem.model(recipe.solved(), SEEN)
    ours = [champion, with_trees(linear, champion, data, settings.boost)]

    def auc(probabilities: np.ndarray) -> Estimate:
        return estimate(Metric.AUC, store.labels("test"), probabilities, store.weights("test"))

    def peer_auc(weights: np.ndarray) -> Estimate:
        return auc(to_probabilities(matrix_of(store, "test") @ weights[:-1] + weights[-1]))

    holds = True
    for model, fits in zip(ours, peer_weights(store, config.search.grid()), strict=True):
        weights = max(fits, key=lambda weights: peer_auc(weights).value)
        own, theirs = auc(data.score(model, "test").predictions), peer_auc(weights)
        print(
            f"  on {' and '.join(model.origin.trained_on)}: test AUC {own.value:.4f} with "
            f"{model.nnz:,} features, against {theirs.value:.4f} with "
            f"{np.count_nonzero(weights[:-1]):,}; "
            f"difference {own.value - theirs.value:+.5f} ± {own.paired_error(theirs):.5f}",
            flush=True,
        )
        holds &= not theirs.beats(own, 1.0)
    return holds


def main() -> None:
    with empty_home():
        worse = [name for name, config in cases(FIXED_GRID, NO_REFIT) if not compare(name, config)]
    if worse:
        raise SystemExit(f"worse than the peer by over one standard error on: {', '.join(worse)}")


if __name__ == "__main__":
    main()
