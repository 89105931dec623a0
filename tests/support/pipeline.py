"""Small data sets with a known structure, and ways to run the pipeline on them."""

import subprocess
import sys

import numpy as np
import pandas as pd
from scipy.special import expit

from lassoflow.configs import load_config
from support.processes import clean_env

BRIEF = ["xgboost.rounds=25", "compute.n_jobs=1"]
QUICK = ["search.Cs=[0.01, 0.1, 1, 10]", "search.plain=true", *BRIEF]


def additive_table(n=3000, seed=0):
    """A logistic model describes it exactly; `noise` and `shop` tell nothing."""
    rng = np.random.default_rng(seed)
    colour, size = rng.integers(4, size=n), rng.normal(size=n).round(3)
    chance = expit(np.array([-2.5, -1.5, -1, 1])[colour] + 1.5 * size)
    return pd.DataFrame(
        {
            "bought": np.where(rng.random(n) < chance, "yes", "no"),
            "colour": np.array(["red", "green", "blue", "black"])[colour],
            "size": np.where(rng.random(n) < 0.03, np.nan, size),
            "noise": rng.normal(size=n).round(4),
            "shop": [f"s{k}" for k in rng.integers(60, size=n)],
        }
    )


def interacting_table(n=3000, seed=0):
    """The label depends mostly on whether two signs agree, which only trees can learn."""
    rng = np.random.default_rng(seed)
    a, b = rng.normal(size=(2, n)).round(3)
    chance = expit(2.5 * np.sign(a * b) + 0.8 * a + 0.8 * b)
    return pd.DataFrame({"label": (rng.random(n) < chance).astype(int), "a": a, "b": b})


def pets_table(n=2000, seed=0):
    """Three classes of unequal size, from a softmax of `home` and `size`; `shop` tells nothing."""
    rng = np.random.default_rng(seed)
    home, size = rng.integers(3, size=n), rng.normal(size=n).round(3)
    scores = 2 * np.eye(3)[home] + np.outer(size, [0, 1.5, -1.5]) + [1, 0, -1]
    return pd.DataFrame(
        {
            "label": np.array(["cat", "dog", "fish"])[(scores + rng.gumbel(size=(n, 3))).argmax(1)],
            "home": np.array(["flat", "farm", "boat"])[home],
            "size": size,
            "shop": [f"s{k}" for k in rng.integers(60, size=n)],
        }
    )


def shaped_table(n=6000, seed=0):
    """The label follows the pair of `shop` and `day`, and jumps at the `age` of 40."""
    rng = np.random.default_rng(seed)
    (shop, day, till), age = rng.integers(6, size=(3, n)), rng.integers(18, 80, n)
    chance = expit(2.0 * ((shop + day) % 2) + 2.0 * (age >= 40) - 2.5)
    names = np.array(list("abcdef"))
    columns = {"shop": names[shop], "day": names[day], "till": names[till], "age": age}
    noise = rng.normal(size=n).round(4)
    return pd.DataFrame({"label": (rng.random(n) < chance) * 1, **columns, "noise": noise})


def wide_file(folder, n=2000):
    """Far more features than rows can pin down, so that a large C overfits."""
    rng, lines = np.random.default_rng(0), []
    for _ in range(n):
        ids = np.unique(rng.zipf(1.2, 30) % 3000 + 1)
        label = int(np.sum(np.sin(ids[ids < 30])) + rng.logistic() > 0)
        lines.append(" ".join([str(label), *(f"{j}:1" for j in ids)]))
    (folder / "wide.svm").write_text("\n".join(lines))
    return folder / "wide.svm"


def as_csv(table, folder, name="rows.csv"):
    table.to_csv(folder / name, index=False)
    return str(folder / name)


def quick_config(data, *overrides, label=None):
    return load_config(None, str(data), label, [*QUICK, *overrides])


def default_config(data, *overrides, label=None):
    """With all that a run does unasked."""
    return load_config(None, str(data), label, [*BRIEF, *overrides])


def as_flags(overrides):
    return [part for override in overrides for part in ("--set", override)]


def start_command(*arguments, home, stdin=None):
    """The command in a process of its own, with embedded servers under `home`."""
    return subprocess.Popen(
        [sys.executable, "-m", "lassoflow.cli", *map(str, arguments)],
        env=clean_env(LASSOFLOW_HOME=home),
        stdin=stdin,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )
