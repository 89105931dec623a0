"""What a run does with short text: character n-grams, many classes, and the trees."""

from string import ascii_lowercase

import numpy as np
import pandas as pd
import pytest

from lassoflow.solvers.pruning import WIDEST_RATIO
from lassoflow.tasks.ingest import ingest
from lassoflow.tasks.stage import open_run
from lassoflow.training import challenge
from lassoflow.training.discovery import texts
from lassoflow.training.discovery.discover import sought_in
from support.pipeline import as_csv, default_config
from support.trained import selected

STEMS = ["refund", "payment", "travel", "locked", "salary", "wallet"]
ADDRESS = "zqxjv@kwvyq.example"


def messages(n_rows=1500, n_classes=2, *, inflected=True, seed=0):
    """A stem mostly tells the class. If it is `inflected`, no word that holds it comes twice."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(n_classes, size=n_rows)
    stems = np.where(rng.random(n_rows) < 0.8, labels, rng.integers(n_classes, size=n_rows))
    endings = rng.choice(list(ascii_lowercase), (n_rows, 5 * inflected))
    others = rng.choice(["my", "the", "card", "please", "today", "help", "is", "why"], (n_rows, 5))
    rows = zip(stems, endings, others, strict=True)
    written = [" ".join([STEMS[stem] + "".join(ending), *rest]) for stem, ending, rest in rows]
    return pd.DataFrame({"label": labels, "text": written})


def offers_characters(table, folder, *overrides):
    with open_run(default_config(as_csv(table, folder), *overrides)) as run:
        sought = sought_in(ingest(run).ingested, run.settings.discovery)
    return any(text.takes_characters for text in sought.texts)


def test_characters_read_new_words_and_are_served_with_personal_values_masked(tmp_path):
    table = messages()
    has_address = (table.index % 4 == 0) & ((table["label"] == 1) | (table.index % 20 == 0))
    table.loc[has_address, "text"] += f" {ADDRESS}"
    _, data, selection = selected(default_config(as_csv(table, tmp_path)))
    assert selection.found.with_characters == ("text",)
    new = messages(500, seed=1)
    assert np.mean(selection.model().predict_proba(new).argmax(axis=1) == new["label"]) > 0.8
    names = data.store.featurizer.names()
    assert "text.chars[refu]" in names
    assert not {f"text.chars[{ADDRESS[k : k + 4]}]" for k in range(len(ADDRESS) - 3)} & {*names}


def test_characters_that_add_nothing_to_the_words_are_left_out(tmp_path):
    _, _, selection = selected(default_config(as_csv(messages(inflected=False), tmp_path)))
    assert [family.unit for family in selection.found.families] == ["words"]


@pytest.mark.parametrize("limit", ["LONGEST_MEAN_BYTES", "MOST_TEXT_BYTES"])
def test_long_or_very_many_texts_get_no_characters(limit, tmp_path, monkeypatch):
    monkeypatch.setattr(texts, limit, {"LONGEST_MEAN_BYTES": 20, "MOST_TEXT_BYTES": 20_000}[limit])
    _, _, selection = selected(default_config(as_csv(messages(), tmp_path)))
    assert selection.found.with_characters == ()


@pytest.mark.parametrize(
    ("setting", "is_offered"),
    [
        ("features.columns.text=text", True),
        ("features.columns.text.chars=0", False),
        ("features.columns.text.max_features=50", False),
        ("features.columns.text=url", False),
        ("search.penalty_factors={text.words: 2}", False),
        ("discover.characters=false", False),
    ],
)
def test_a_users_settings_for_the_column_stay(setting, is_offered, tmp_path):
    assert offers_characters(messages(), tmp_path, setting) == is_offered


def test_a_word_that_is_left_out_does_not_come_back_as_characters(tmp_path):
    table = messages()
    table.loc[table["label"] == 1, "text"] += " resolved"
    table["size"] = table.index % 7
    assert not offers_characters(table, tmp_path)
    assert offers_characters(table, tmp_path, "features.keep_leaks=true")


def test_many_classes_get_a_wide_net_and_no_trees_unless_it_is_held_back(tmp_path, monkeypatch):
    monkeypatch.setattr(challenge, "MOST_NGRAMS_A_ROUND", 10)
    monkeypatch.setattr("lassoflow.solvers.problems._COSTLY_WEIGHTS", 10)
    path = as_csv(messages(n_classes=len(STEMS)), tmp_path)

    def compared(*overrides):
        run, data, selection = selected(default_config(path, "xgboost.rounds=2", *overrides))
        assert selection.searched.smaller[1].method.l1_ratio == WIDEST_RATIO
        return challenge.boost(run, data, selection)

    skipped = compared()
    assert skipped.trees is None
    assert "each round would grow 6 trees" in skipped.reason
    assert compared("xgboost.drop_hopeless=false").trees
    assert compared("choice.max_nnz=1000").trees
    words = as_csv(messages(n_classes=len(STEMS), inflected=False), tmp_path, "words.csv")
    assert challenge.boost(*selected(default_config(words, "search.plain=true"))).trees
