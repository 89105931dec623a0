"""Features' names hold no personal values, and the features themselves do not change."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from lassoflow.configs import load_config
from lassoflow.datasets.engines.engine import ThreadEngine
from lassoflow.datasets.features.masking import as_written
from lassoflow.datasets.store.build import build_store
from support.stores import ingest, matrix_of

WHO = np.arange(1200) % 12
EMAILS = [f"zq{k}zq@jx.example" for k in WHO]
PHONES = [f"555010{k + 7700}" for k in WHO]
MASK = re.compile(r"\(masked [a-z]{12}\)")
PIECES = re.compile(r"zq|jx|770|771|192\.0")


def stores(folder, path, *overrides):
    """The store with masked names, and the one with names in clear."""
    config = load_config(None, str(path), None, overrides)
    rows = ingest(config.data, config.features, config.split, 0, folder / "rows")
    return [
        build_store(rows, folder / str(on), engine=ThreadEngine(), mask_personal=on)
        for on in (True, False)
    ]


def names_of(folder, columns, *overrides):
    table = pa.table({"label": WHO % 2, "n": np.arange(len(WHO)), **columns})
    pq.write_table(table, folder / "rows.parquet")
    settings = "features.columns.n=ignore", "split.group=n", *overrides
    masked, clear = stores(folder, folder / "rows.parquet", *settings)
    assert (matrix_of(masked, "train") != matrix_of(clear, "train")).nnz == 0
    names = clear.featurizer.names()
    assert as_written(masked.featurizer, set(names)) == names
    for conditions in masked.featurizer.conditions():
        for condition in conditions:
            assert condition.masked == bool(MASK.fullmatch(str(condition.value)))
            assert (
                condition.masked
                or condition.test == "within"
                or not PIECES.search(str(condition.value))
            )
    return masked.featurizer.names(), names


@pytest.mark.parametrize("hashing", ["", "18"])
@pytest.mark.parametrize(
    ("cells", "kind", "kept"),
    [
        ([*EMAILS[1:], ""][:600] + ["nobody"] * 600, "categorical", "x=nobody"),
        ([*PHONES[:600], *["12"] * 600], "categorical", "x=12"),
        ([f"192.0.2.{k}" if k else "1.2.3" for k in WHO], "categorical", "x=1.2.3"),
        ([[email, "new"] for email in EMAILS], "tags", "x=new"),
        ([f'{{"{email}": 2, "new": 1}}' for email in EMAILS], "vector", "x[new]"),
        ([f"Write to {email} or ring 555 010 7700" for email in EMAILS], "text", "x:or ring"),
        ([f"https://shop.test/?to={email}&a=1" for email in EMAILS], "url", "x.chars[shop.]"),
        ([f"write to {email}" for email in EMAILS], "bytes", "x.bytes[writ]"),
    ],
)
def test_every_kind_of_name_is_masked_and_stays_distinct(tmp_path, cells, kind, kept, hashing):
    settings = f"features.columns.x={kind}", f"features.hashing={hashing}"
    masked, clear = names_of(tmp_path, {"x": cells}, *settings)
    assert any(map(PIECES.search, clear))
    assert not any(PIECES.search(MASK.sub("", name)) for name in masked)
    assert len(set(masked)) == len(masked)
    assert kept in masked


def test_a_word_of_an_address_is_shown_if_it_also_stands_by_itself(tmp_path):
    notes = [f"an example for {email}" for email in EMAILS]
    masked, _ = names_of(tmp_path, {"x": notes}, "features.columns.x=text")
    shown = {name for name in masked if not MASK.search(name)}
    assert shown == {"x:an", "x:example", "x:for", "x:an example", "x:example for"}


def test_a_cross_masks_only_its_personal_fields_and_no_bin_edge(tmp_path):
    columns = {"email": EMAILS, "sales": 5_550_104_477.5 + 1000 * np.arange(len(WHO))}
    settings = "features.crosses=[[email, sales]]", "features.columns.sales=numeric"
    masked, clear = names_of(tmp_path, columns, *settings)
    alone = dict(zip(clear, masked, strict=True))
    assert any(" & sales=[555" in name for name in masked)
    for name, shown in alone.items():
        email, _, rest = name.partition(" & ")
        assert shown == (f"{alone[email]} & {rest}" if rest else alone[name])
        assert shown == name if name.startswith("sales") else "zq@" not in shown


def test_a_mask_is_the_same_in_every_run(tmp_path):
    masked, clear = names_of(tmp_path, {"email": EMAILS})
    assert masked[clear.index("email=zq0zq@jx.example")] == "email=(masked yaetgjrmlslp)"


def test_vowpal_wabbits_names_are_masked_and_svmlights_ids_are_not(tmp_path):
    lines = {
        "vw": [f"{k % 2} |user {EMAILS[k]} new n:{k}" for k in range(200)],
        "svm": [f"{k % 2} 1:{k} 5550104477:1" for k in range(200)],
    }
    names = {}
    for suffix, own in lines.items():
        (path := tmp_path / f"rows.{suffix}").write_text("\n".join(own))
        names[suffix] = stores(tmp_path / suffix, path)[0].featurizer.names()
    assert names["svm"] == ["1", "5550104477"]
    assert len(set(names["vw"])) == 14
    assert {name for name in names["vw"] if not MASK.fullmatch(name)} == {"user^new", "user^n"}


def test_phone_numbers_that_are_crossed_as_whole_numbers_are_masked(tmp_path):
    columns = {"x": [*map(int, PHONES)], "shop": WHO % 3}
    masked, clear = names_of(tmp_path, columns, "features.crosses=[[x, shop]]")
    assert "x=5550107700 & shop=0" in clear
    assert all(re.fullmatch(rf"x={MASK.pattern} & shop=\d", name) for name in masked if "&" in name)


def test_numbers_with_a_country_code_are_no_quantity(tmp_path):
    masked, clear = names_of(tmp_path, {"x": [f"+4477009001{k:02}" for k in WHO]})
    assert sorted(clear) == [f"x=+4477009001{k:02}" for k in range(12)]
    assert all(map(MASK.search, masked))
