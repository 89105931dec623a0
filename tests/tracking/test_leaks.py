import numpy as np
import pytest

from support.nights import day


def noise(rows):
    return np.random.default_rng(0).random(len(rows))


def with_refunds(first=0, share=1.0):
    def change(rows):
        is_filled = (rows["bought"] == "yes") & (rows["date"] >= day(first)) & (noise(rows) < share)
        return rows.assign(refund=np.where(is_filled, "y", None))

    return change


def with_notes(first):
    def change(rows):
        words = np.random.default_rng(0).choice([*"abcdefghij"], (len(rows), 6))
        endings = np.where((rows["bought"] == "yes") & (rows["date"] >= day(first)), "paid", "")
        return rows.assign(note=[" ".join(note) for note in np.c_[words, endings]])

    return change


def test_a_sure_leak_is_left_out_unless_named_and_is_then_held(nights):
    named = nights.train(13, "features.columns.refund=categorical", change=with_refunds())
    assert (named.decision.failed_gates, nights.holder) == (["leak"], None)
    result = nights.train(13, change=with_refunds())
    assert result.decision.promoted
    assert result.data.ingested.summary["columns"]["refund"] == "ignore"


def test_a_near_leak_is_held_only_where_it_is_new(nights):
    change = with_refunds(share=0.7)
    assert nights.train(13, change=change).decision.promoted
    assert not nights.train(14, change=change).decision.failed_gates
    nights.name += "2"
    assert nights.train(13).decision.promoted
    assert nights.train(14, change=change).decision.failed_gates == ["leak"]


@pytest.mark.parametrize(
    ("changed", "name"), [(with_refunds, "column 'refund'"), (with_notes, "feature 'note:paid'")]
)
def test_a_leak_that_begins_on_the_newest_day_is_held(nights, changed, name):
    nights.train(13, change=changed(99))
    decision = nights.train(14, change=changed(14)).decision
    assert f"{name} gives the label away" in decision.reason
    assert nights.holder == 1


def test_a_leak_that_begins_in_a_stream_is_held(nights):
    assert nights.update(0, change=with_notes(1)).decision.promoted
    assert "leak" in nights.update(1, change=with_notes(1)).decision.failed_gates
    assert nights.holder == 1


def test_a_copy_of_a_number_that_begins_on_the_newest_day_is_held(nights):
    def with_quotes(first):
        def change(rows):
            prices = np.exp((rows["colour"] == "red") + 2 * noise(rows))
            guesses = np.random.default_rng(1).lognormal(0, 0.8, len(rows))
            quotes = prices * np.where(rows["date"] >= day(first), 1.2, guesses)
            return rows.assign(bought=prices, quote=quotes)

        return change

    assert nights.train(13, "data.family=gamma", change=with_quotes(99)).decision.promoted
    decision = nights.train(14, "data.family=gamma", change=with_quotes(14)).decision
    assert "column 'quote' gives the label away by keeping its order" in decision.reason
