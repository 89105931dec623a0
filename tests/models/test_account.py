import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from lassoflow.datasets.features.rules import Check
from lassoflow.models import explain, level_rows, load_model, term_rows
from lassoflow.models.effects import accounting, levels
from lassoflow.models.folder import saved_bytes
from lassoflow.training import measuring
from support.accounts import SHOP, awkward_case, remeasured, scores_of, shop, shop_rows, trained
from support.online import Updated

FORMATS = Path(__file__).parents[1] / "formats"


def effect_of(column, number, is_value):
    """A column's effect for a row, by the account alone. `is_value` tests the row's category."""
    for level in reversed(column.levels):  # a category counts before a special code
        is_own = level.kind == "value" and (
            is_value(level.value) if isinstance(level.value, str) else level.value == number
        )
        if is_own or (level.kind == "missing" and is_value("")):
            return np.array(level.effect)
    if math.isnan(number):
        return np.array(column.levels[-1].effect)
    ranges = [level for level in column.levels if level.kind == "range"]
    level = next(own for own in ranges if own.high is None or number < own.high)
    beyond, first = 0, np.array(level.effect)
    if column.extrapolates and None in (level.low, level.high):
        beyond, level = level.low is not None, ranges[1 if level.low is None else -2]
    if level.effect_at_high is None:
        return first
    places = np.array([number, level.low, level.high])
    x, low, high = np.sign(places) * np.log1p(abs(places)) if column.logarithmic else places
    return first + ((x - low) / (high - low) - beyond) * np.subtract(
        level.effect_at_high, level.effect
    )


def holds(condition, row):
    cell = row[condition.column]
    if condition.test == "within":
        return condition.value[0] <= cell < condition.value[1]
    return pd.isna(cell) if condition.test == "missing" else cell == condition.value


def test_its_figures_alone_rebuild_each_rows_score():
    model, rows = shop()
    account = model.account
    assert account.joint
    assert account.base == pytest.approx(scores_of(model, rows).mean(axis=0))
    for row, (score,) in zip(
        rows[:200].to_dict("records"), scores_of(model, rows[:200]), strict=True
    ):
        total = account.base[0]
        for column in account.columns:
            cell = row[column.column]
            if column.kind == "terms":
                found = [own.effect[0] for own in column.levels if f" {own.value} " in f" {cell} "]
                total += column.without[0] + sum(found)
            else:
                number, text = (
                    cell if column.kind == "number" else math.nan,
                    "" if pd.isna(cell) else cell,
                )
                total += effect_of(column, number, lambda value, text=text: value == text)[0]
        for term in account.joint:
            total += term.weight[0] * (
                all(holds(c, row) for c in term.conditions) - term.seen.share
            )
        assert total == pytest.approx(score, abs=1e-5)


def assert_levels_are_exact(model, rows):
    """On rows in any spelling, which the model's own readers read."""
    (cells,) = model.map_batches(lambda cells: cells, rows, lambda _: None)
    features = model.featurizer.transform(cells)
    effects = {column.name: column for column in model.account.columns}
    for column, known in zip(model.parts.columns, model.measured.columns, strict=True):
        if column.kind == "terms":
            continue
        numbers = np.full(cells.n_rows, np.nan)
        if reader := column.number:
            read = reader.read(cells)
            numbers = np.where(np.isin(read, reader.special), read, reader.as_written(cells))
        texts = {"": np.isnan(numbers)}
        if column.text:
            values = ["", *(own.value for own in effects[column.name].levels)]
            texts = {
                v: Check(field=column.text, value=v).holds(cells)
                for v in values
                if isinstance(v, str)
            }
        found = [
            effect_of(effects[column.name], number, lambda v, at=at, texts=texts: texts[v][at])
            for at, number in enumerate(numbers)
        ]
        expected = features[:, column.features] @ model.weights[:, column.features].T - known.mean
        np.testing.assert_allclose(found, expected, atol=1e-5, rtol=1e-6, err_msg=column.name)


@pytest.mark.parametrize("kind", ["table steps rules classes shrunk", "odd"])
def test_levels_are_exact_for_codes_words_second_readings_and_unseen_values(kind):
    model, _, rows = awkward_case(kind)
    assert_levels_are_exact(model, rows)
    for column in model.account.columns:
        assert sum(level.seen.rows for level in column.levels) == model.account.seen.rows


@pytest.mark.parametrize("folder", ["0.1.0/multiclass", "0.2.0/xgboost", "online"])
def test_a_model_that_was_never_measured_has_exact_levels_and_says_so(folder, tmp_path):
    rows = pd.read_csv(file := FORMATS / "0.2.0/rows.csv")[:40]
    model = Updated(file, tmp_path).model if folder == "online" else load_model(FORMATS / folder)
    assert "a" in model.feature_names
    assert_levels_are_exact(model, rows.assign(a=rows["a"] * np.geomspace(1, 1e4, 40)))
    account = model.account
    assert account.seen is account.columns[0].importance is None
    assert "without features" in account.notes[0]
    assert ("Trees" in account.notes[-1]) == (model.kind == "xgboost")


def test_levels_and_bars_count_the_training_rows_but_hide_the_outcome_of_few():
    model, rows = shop()
    bought, table = rows.bought == "yes", pd.DataFrame(level_rows(model.account))
    table = table.set_index(["column", "level"])
    sets = {
        ("plan", "basic"): rows.plan == "basic",
        ("age", "(missing)"): rows.age.isna(),
        ("age", "30 to 49"): rows.age.between(30, 49),
        ("age", "-1"): rows.age == -1,
    }
    for key, own in sets.items():
        found = table.loc[key, ["rows", "share", "outcome"]].tolist()
        assert found == pytest.approx([own.sum(), own.mean(), bought[own].mean()])
    assert table.loc[("plan", "rare"), "rows"] == (rows.plan == "rare").sum() < 10
    plans = table.loc["plan"].query("rows > 0").sort_values("rows")
    assert plans["outcome"].isna().tolist() == [True, True] + [False] * (len(plans) - 2)
    size = model.account.columns[0]
    assert size.name == "size"
    for bar in size.histogram:
        assert bar.seen.rows == rows["size"].between(bar.low, bar.high, "left").sum()
        assert bar.seen.outcome is None
    plans = pd.Series([dict(row)["plan"] for row in explain(model, rows, 1000)])
    overall = plans[rows.plan == "basic"].mean()
    assert table.loc[("plan", "basic"), "overall"] == pytest.approx(overall, rel=0.01)
    terms = pd.DataFrame(term_rows(model.account)).set_index("term")
    assert terms.loc["great", "rows"] == rows.note.str.contains("great").sum()


def test_the_total_gives_away_no_outcome_of_the_few_rows_that_lack_a_term():
    model, rows = shop()
    for lacking, is_hidden in (0, False), (9, True), (10, False):
        notes = np.where(rows.index < lacking, "fine", "great")
        terms = pd.DataFrame(term_rows(remeasured(model, rows.assign(note=notes)).account))
        assert pd.isna(terms.set_index("term").loc["great", "outcome"]) == is_hidden


def test_it_says_how_much_trees_add():
    model, rows, _ = awkward_case("table rules scratch")
    moved = scores_of(model, rows) - scores_of(replace(model, trees=None), rows)
    assert model.account.trees == pytest.approx(np.abs(moved - moved.mean()).mean())


def test_only_the_most_telling_are_listed_and_the_reasons_still_add_up(monkeypatch):
    model, rows = shop()
    monkeypatch.setattr(levels, "MOST_TERMS", 1)
    monkeypatch.setattr(accounting, "MOST_JOINT", 2)
    short = remeasured(model, rows)
    (note,) = [column for column in short.account.columns if column.kind == "terms"]
    assert [level.name for level in note.levels] == ["great"]
    assert note.unlisted == sum(name.startswith("note:") for name in model.feature_names) - 1
    assert short.account.unlisted == len(model.account.joint) - 2
    totals = [row.base + sum(own.amount for own in row) for row in explain(short, rows, 1000)]
    np.testing.assert_allclose(totals, scores_of(model, rows)[:, 0], atol=1e-5)


def test_a_sample_stands_for_all_rows_by_their_weights(monkeypatch):
    monkeypatch.setattr(measuring, "MOST_ROWS", 600)
    rows = shop_rows().assign(weight=lambda rows: 1 + 3 * (rows.plan == "basic"))
    account = trained(rows, *SHOP, "data.weight=weight").account
    (basic,) = [row for row in level_rows(account) if row["level"] == "basic"]
    assert account.seen.rows == len(rows)
    assert basic["rows"] == pytest.approx((rows.plan == "basic").sum(), rel=0.1)
    assert basic["share"] == pytest.approx(0.8, abs=0.03)


def test_the_sample_shrinks_with_the_memory_budget_down_to_a_floor(monkeypatch):
    sizes, measure = [], measuring.measure

    def counting(model, sample, *others):
        sizes.append(len(sample))
        return measure(model, sample, *others)

    monkeypatch.setattr(measuring, "measure", counting)
    for floor in measuring.FEWEST_BYTES, 0:
        monkeypatch.setattr(measuring, "FEWEST_BYTES", floor)
        account = trained(rows := shop_rows(), *SHOP, "compute.memory_budget=100kB").account
        assert account.seen.rows == len(rows)
    assert 0 < sizes[1] < sizes[0] / 2 == len(rows) / 2


def test_measurements_give_way_to_a_limit_on_bytes():
    model, rows = shop()
    limited = trained(rows, *SHOP, f"choice.max_bytes={saved_bytes(model) - 200}")
    assert limited.nnz == model.nnz
    assert limited.account.seen is None
