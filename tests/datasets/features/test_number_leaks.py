"""What gives a number away is left out, and what merely predicts it well stays."""

import numpy as np
import pandas as pd
import pytest

from support.amounts import policies
from support.stores import NO_SPLIT

N = 900
RANDOM = np.random.default_rng(0)
A, B, DRAWS = RANDOM.normal(size=N), RANDOM.normal(size=N), RANDOM.random(N)
PRICES, GRADES = np.exp(7 + 0.6 * A + 0.4 * B).round(2), RANDOM.integers(10, size=N)


def outcomes(shop, labels, columns, **data):
    """What becomes of each column that draws a warning."""
    rows = shop.ingest({"label": labels, "a": A, "b": B, **columns}, split=NO_SPLIT, **data)
    used = {name for family in rows.families for name in family.inputs}
    named = [warning.split("'")[1] for warning in rows.warnings if "the label away" in warning]
    assert used >= {"a", "b", *columns} - {*named, "years"}
    return {name: "named" if name in used else "left out" for name in named}


@pytest.mark.parametrize("unit", [1, 100, 1e-80])
def test_a_copy_on_any_scale_is_left_out(shop, unit):
    copies = {
        "euros": (PRICES * 0.92).round(2),
        "hundreds": PRICES.round(-2),
        "thousands": PRICES.round(-3),
        "log": np.log(PRICES),
        "place": pd.Series(PRICES).rank(ascending=False),
        "band": pd.qcut(PRICES, 5, labels=["low", "fair", "usual", "high", "top"]),
        "mostly_filled": np.where(DRAWS < 0.8, PRICES.astype(str), ""),
        "mistyped": np.where(DRAWS < 0.005, 5, PRICES),
    }
    near = {
        "with_fee": PRICES * (1 + 0.05 * DRAWS),
        "seldom_filled": np.where(DRAWS < 0.2, PRICES.astype(str), ""),
    }
    estimate = PRICES * RANDOM.lognormal(0, 0.2, N)
    expected = dict.fromkeys(copies, "left out") | dict.fromkeys(near, "named")
    assert outcomes(shop, PRICES * unit, copies | near | {"estimate": estimate}) == expected


@pytest.mark.parametrize(
    "labels",
    [3 * A + 2 * B, 30 * A + B, 50 * GRADES + 5 * A, 100 * (GRADES > 4) + A, (A + B).clip(0)],
)
def test_an_honest_column_stays_however_strong(shop, labels):
    columns = {"grade": GRADES, "town": [f"t{k}" for k in GRADES], "is_new": GRADES > 4}
    assert "left out" not in outcomes(shop, labels, columns).values()


def test_what_is_known_only_after_a_claim(shop):
    book = policies("poisson", N)
    amount = RANDOM.gamma(book.claims, 700).round(2)
    leaks = {
        "claim": np.where(book.claims > 0, "yes", "no"),
        "amount": amount,
        "average": amount / book.claims,
    }
    columns = leaks | {"years": book.years, "age": book.age}
    found = outcomes(shop, book.claims, columns, exposure="years")
    assert found == dict.fromkeys(leaks, "left out")


def test_the_label_for_one_unit_of_exposure(shop):
    years = (0.1 + DRAWS).round(2)
    columns = {"years": years, "yearly": (PRICES / years).round(2)}
    assert outcomes(shop, PRICES, columns, exposure="years") == {"yearly": "left out"}


def test_a_sparse_feature_and_a_word(shop):
    lines = (f"{y} 1:{a} 2:{b} 3:{np.log(y)}\n" for y, a, b in zip(PRICES, A, B, strict=True))
    (warning,) = shop.ingest(shop.file("".join(lines), ".svm")).warnings
    assert "3' gives the label away by keeping its order" in warning
    assert "left out" in warning
    notes = [f"note w{k} of w{k // 7} was {'paid' if A[k] > 0 else 'seen'} today" for k in range(N)]
    (warning,) = shop.ingest({"label": PRICES * (A > 0), "note": notes}).warnings
    assert "gives the label away by telling whether it is 0, so it is left out" in warning
