"""Each kind of broken night is held for its own reason, and the next healthy one proceeds."""

import numpy as np
import pytest

from lassoflow.flows.pipeline import train
from support.nights import day, inverted, rows_of
from support.pipeline import as_csv, as_flags, quick_config


def since(first, **columns):
    """Changes those columns in the rows from day `first` on."""

    def change(rows):
        newer = rows["date"] >= day(first)
        made = rows.assign(**columns)
        return rows.assign(**{name: rows[name].mask(newer, made[name]) for name in columns})

    return change


def unrelated(rows):
    return rows.assign(colour="x" + rows["colour"], shop="x" + rows["shop"])


def leaking(rows):
    """It begins after the training rows, or training would leave the column out."""
    is_late = rows["date"] >= sorted(set(rows["date"]))[-2]
    return rows.assign(refund=np.where(is_late & (rows["bought"] == "yes"), "y", None))


def short(rows):
    return rows[:-196]


def shuffled(rows):
    """The labels keep their shares, and belong to other rows."""
    return rows.assign(bought=np.random.default_rng(0).permutation(rows["bought"]))


def misaligned(rows):
    """The newest day's positives go to the rows that are least likely to be."""
    last = rows[rows["date"] == day(14)].sort_values("size")
    rows.loc[last.index, "bought"] = last["bought"].sort_values(ascending=False).to_numpy()
    return rows


BROKEN = {
    "no positives": (since(8, bought="no"), "class_rows", "'yes' is in 0 of the"),
    "one day of no positives": (since(14, bought="no"), "label_shift", "on 2026-01-15, 0.0%"),
    "inverted": (inverted, "label_shift", "standard deviations"),
    "shuffled": (shuffled, "collapse", "AUC fell from 0.8"),
    "one day misaligned": (misaligned, "collapse", "AUC fell from 0.8"),
    "null": (since(12, size=np.nan), "columns", "column 'size' is missing in 100%"),
    "dropped": (lambda rows: rows.drop(columns="size"), "columns", "'size' is missing"),
    "constant": (since(14, colour="red"), "columns", "column 'colour' is constant"),
    "other unit": (since(14, size=lambda r: r["size"] * 100), "columns", "outside its usual range"),
    "absent": (lambda rows: rows[rows["date"] < day(10)], "missing_days", "last 5 days"),
    "short": (short, "short_day", "2026-01-15, has 4 rows, against a usual 200"),
    "unrelated": (unrelated, "task", "set registry.name"),
    "leak": (leaking, "leak", "column 'refund' gives the label away"),
}


@pytest.mark.parametrize(("change", "gate", "figures"), BROKEN.values(), ids=BROKEN)
def test_a_broken_night_is_held_and_the_next_proceeds(nights, change, gate, figures):
    nights.train(13)
    result = nights.train(14, change=change)
    decision = result.summary()["registry"]
    assert gate in decision["failed_gates"]
    assert figures in decision["reason"]
    assert (decision["promoted"], decision["held"], nights.holder) == (False, True, 1)
    tags = nights.client.get_run(result.run_id).data.tags
    assert gate in tags["lassoflow.failed_gates"]
    assert nights.train(15, "registry.tolerance=100").decision.promoted


@pytest.mark.parametrize("fault", ["no positives", "null", "absent", "short", "leak"])
def test_what_needs_no_holder_holds_a_first_model(nights, fault):
    change, gate, _ = BROKEN[fault]
    assert gate in nights.train(14, change=change).decision.failed_gates
    assert nights.holder is None


def test_a_leak_is_found_among_rare_positives(nights):
    def rare(rows):
        positives = rows.index[rows["bought"] == "yes"]
        rows = rows.drop(positives.difference(positives[:: len(positives) // 40]))
        return rows.assign(refund=rows["noise"].where(rows["bought"] == "yes"))

    result = nights.train(13, change=rare, per_day=2000)
    assert (
        result.data.ingested.summary["labels"]["yes"]
        < 0.0025 * result.data.ingested.summary["rows"]
    )
    assert any("'refund'" in warning for warning in result.summary()["warnings"])
    assert result.data.ingested.summary["columns"]["refund"] == "ignore"


def test_a_backfill_out_of_order_never_puts_older_data_in_service(nights):
    decisions = [nights.train(last, "registry.tolerance=100").decision for last in (15, 17, 18, 16)]
    assert [d.failed_gates for d in decisions] == [[], [], [], ["older_data"]]
    assert (
        "ends at 2026-01-17, but that of version 3 ends later, at 2026-01-19" in decisions[3].reason
    )
    assert nights.holder == 3


def test_a_week_of_one_class_is_held_though_it_cannot_be_split_by_time(nights):
    change, *_ = BROKEN["no positives"]
    assert nights.train(14, change=change, given=[]).decision.failed_gates[0] == "class_rows"
    nights.train(13, given=[])
    assert "label_shift" in nights.train(14, change=change, given=[]).decision.failed_gates


def test_crosses_of_numbers_do_not_hide_that_every_word_is_new(nights):
    def with_counts(rows):
        return rows.assign(a=rows.index % 3, b=rows.index % 5, c=rows.index % 7)

    crosses = "features.crosses=[[a, b], [a, c], [b, c]]"
    nights.train(13, crosses, change=with_counts)
    decision = nights.train(14, crosses, change=lambda rows: unrelated(with_counts(rows))).decision
    assert decision.drift["unseen_rate"] < 0.5
    assert decision.failed_gates == ["task"]


def test_a_column_with_many_gaps_may_have_more_but_not_be_empty(nights):
    def gaps(share):
        def change(rows):
            shares = np.where(rows["date"] == day(14), share, 0.45)
            return rows.assign(size=rows["size"].mask(rows.index % 20 < 20 * shares))

        return change

    nights.train(13, change=gaps(0.45))
    assert nights.train(14, change=gaps(1)).decision.failed_gates == ["columns"]
    assert nights.train(14, change=gaps(0.85)).decision.failed_gates == []


def test_a_day_that_is_always_short_is_no_fault(nights):
    def quiet_thursdays(rows):
        return rows[~rows["date"].isin([day(0), day(7), day(14)]) | (rows.index % 20 == 0)]

    nights.train(13, change=quiet_thursdays)
    assert nights.train(14, change=quiet_thursdays).decision.failed_gates == []


def test_a_single_table_may_end_early_in_a_day_every_night(nights):
    for last in 13, 14:
        path = as_csv(short(rows_of(last - 13, last)), nights.folder)
        config = quick_config(
            path, "xgboost.enabled=false", f"registry.name={nights.name}", label="bought"
        )
        assert train(config).decision.promoted


def test_the_gates_know_the_days_of_rows_that_are_split_at_random(nights):
    change, gate, figures = BROKEN["one day of no positives"]
    decision = nights.train(14, change=change, given=["split.random=true"]).decision
    assert gate in decision.failed_gates
    assert figures in decision.reason


def test_losing_the_comparison_is_no_gate(nights):
    nights.train(13)
    decision = nights.train(14, "search.Cs=0.003", "registry.fail_on_hold=true").decision
    assert (decision.promoted, decision.held, decision.failed_gates) == (False, False, [])


def test_a_gate_has_a_switch(nights):
    change, *_ = BROKEN["absent"]
    assert nights.train(14, "gates.missing_days=false", change=change).decision.promoted
    assert not nights.train(14, "gates.missing_days=5", change=change).decision.failed_gates


def test_floors_bound_all_rows_or_each_value_of_a_column(nights):
    def held(floor, **options):
        decision = nights.train(13, f"gates.floors=[{floor}]", **options).decision
        return decision.reason if decision.failed_gates == ["floors"] else None

    def spoilt_for_red(rows):
        return rows.assign(size=rows["size"].mask(rows["colour"] == "red", -rows["size"]))

    assert "below the minimum of 0.99" in held("{metric: auc, at_least: 0.99}")
    by_colour = "{metric: auc, at_least: 0.5, by: colour, min_rows: 20}"
    assert "where colour is 'red'" in held(by_colour, change=spoilt_for_red)
    assert held(by_colour) is None


def test_one_command_accepts_a_lasting_change(nights, command):
    nights.train(13)
    change, *_ = BROKEN["other unit"]
    held = nights.train(14, change=change).decision
    assert f"lassoflow promote {nights.name} --to 2" in str(held)
    promoted = command("promote", nights.name, "--to", 2).out
    assert promoted == f"Version 2 of {nights.name} is now in service. It replaces version 1.\n"
    assert nights.train(15, change=change).decision.failed_gates == []
    assert "no version 9" in command("promote", nights.name, "--to", 9, status=2).err


def test_a_held_run_exits_with_0_unless_asked(nights, command):
    rows = as_csv(leaking(rows_of(0, 5)), nights.folder)
    settings = ["search.Cs=1", "xgboost.enabled=false", f"registry.name={nights.name}"]
    arguments = ["train", rows, "--label", "bought", "--no-prefect", *as_flags(settings)]
    assert "is HELD for review: column 'refund' gives the label away" in command(*arguments).out
    assert "HELD" in command(*arguments, "--set", "registry.fail_on_hold=true", status=3).out


def test_shuffled_labels_are_held_even_if_the_champion_is_weak(nights):
    weak = {"given": ["features.columns={size: ignore}"], "per_day": 400}

    def noisy(rows):
        is_noise = np.arange(len(rows)) % 3 == 0
        return rows.assign(bought=rows["bought"].mask(is_noise, shuffled(rows)["bought"]))

    first = nights.train(13, change=noisy, **weak)
    assert first.decision.promoted
    assert first.summary()["test"]["linear"]["auc"] < 0.7
    assert "collapse" in nights.train(14, change=shuffled, **weak).decision.failed_gates
