"""A label that is a number is read exactly, and one that is refused gets its file and line."""

import json
import re
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.sparse as sp
from hypothesis import example, given
from hypothesis import strategies as st

from lassoflow.configs.data import DataConfig
from lassoflow.core.errors import InputError
from lassoflow.datasets.inspection import inspect_data
from lassoflow.datasets.readers.columns import canonical_label, canonical_labels
from support.amounts import policies
from support.commands import command as command
from support.homes import home as home
from support.stores import NO_SPLIT

N = 120
RANDOM = np.random.default_rng(0)
PRICES, CENTS = RANDOM.lognormal(5, 3, N), RANDOM.integers(1, 10**8, N)
FORMATS = ["csv", "jsonl", "parquet", "svm", "vw", "npz"]


def written(shop, suffix, labels):
    path, table = shop.path(f".{suffix}"), pd.DataFrame({"x": np.arange(N) % 7, "y": labels})
    match suffix:
        case "csv":
            table.to_csv(path, index=False, header=["x", "Price"])
        case "xlsx":
            table.to_excel(path, index=False, header=["x", "Price"])
        case "jsonl":
            rows = ({"x": x, "Price": y} for x, y in table.itertuples(index=False))
            path.write_text("\n".join(map(json.dumps, rows)))
        case "parquet":
            pq.write_table(pa.table({"x": table.x, "Price": labels}), path)
        case "npz":
            sp.save_npz(path, sp.csr_matrix(table[["x"]]))
            np.save(path.with_suffix(".labels.npy"), labels)
        case _:
            bar = "| a" * (suffix == "vw")
            path.write_text("".join(f"{y} {bar}1:{x}\n" for x, y in table.itertuples(index=False)))
    return {"content": path, "label": None if suffix in FORMATS[3:] else "price"}


def labels_read(rows):
    return np.concatenate([rows.target.encode(batch)["value"] for batch in rows.batches("train")])


@pytest.mark.parametrize("suffix", [*FORMATS, "xlsx"])
def test_every_format_gives_every_bit(shop, suffix):
    # A workbook stores 16 digits.
    labels = CENTS / 100 if suffix == "xlsx" else np.append(PRICES[3:], [-2.5, 1e-30, 3e25])
    rows = shop.ingest(**written(shop, suffix, labels), split=NO_SPLIT)
    assert labels_read(rows).tolist() == labels.tolist()


def test_parquet_decimals(shop):
    labels = [Decimal(int(cents)).scaleb(-2) for cents in CENTS]
    rows = shop.ingest(**written(shop, "parquet", labels), split=NO_SPLIT)
    assert labels_read(rows).tolist() == (CENTS / 100).tolist()


@pytest.mark.parametrize(
    ("spelling", "marks", "unit"),
    [("{:,.2f}", ",.", 1), ("{:,.2f} €", ".,", 1), ("${:,.2f}", ",.", 1), ("{:.2f}%", ".,", 100)],
)
@pytest.mark.parametrize("header", ["", "x;y\n"])
def test_numbers_as_spreadsheets_write_them(shop, spelling, marks, unit, header):
    cells = [spelling.format(y).translate(str.maketrans(",.", marks)) for y in CENTS / 100]
    path = shop.file(header + "".join(f"{row % 7};{y}\n" for row, y in enumerate(cells)))
    rows = shop.ingest(path, label=-1, split=NO_SPLIT)
    assert labels_read(rows).tolist() == (CENTS / 100 / unit).tolist()


@given(
    st.floats().map(repr)
    | st.from_regex(r"[+-]?[0-9]{0,18}\.?[0-9]{0,22}([eE][+-]?[0-9]{1,3})?", fullmatch=True)
)
@example("1.00000000000000000001")
@example("-0.0")
@example("0.00009")
def test_the_quick_way_respells_a_number_as_the_slow_one_does(label):
    assert canonical_labels(pa.array([label])).to_pylist() == [canonical_label(label) or None]


@pytest.mark.parametrize("suffix", FORMATS)
@pytest.mark.parametrize(
    ("bad", "family", "cause"),
    [
        (-1.0, "poisson", "holds '-1' where a number of 0 or more, for the family poisson,"),
        (0.0, "gamma", "holds '0' where a number above 0"),
        (1e200, None, "where a finite number up to 1e+100"),
    ],
)
def test_a_refused_label_gets_its_line_or_is_set_aside(shop, suffix, bad, family, cause):
    data = written(shop, suffix, np.where(np.arange(N) == 50, bad, PRICES)) | {"family": family}
    unit, number = "row" if suffix in ("parquet", "npz") else "line", 51 + (suffix == "csv")
    start = "the label's column 'Price' " if data["label"] else "the label "
    with pytest.raises(InputError, match=re.escape(cause)) as error:
        shop.ingest(**data)
    assert str(error.value).startswith(f"{data['content']}, {unit} {number}: {start}")
    rows = shop.ingest(**data, on_bad_rows="skip", split=NO_SPLIT)
    reject = json.loads(rows.rejects[0].read_text())
    assert f"{reject['file']}, {unit} {reject[unit]}: {reject['cause']}" == str(error.value)
    assert labels_read(rows).tolist() == np.delete(PRICES, 50).tolist()
    assert rows.summary["skipped_rows"] == 1


@pytest.mark.parametrize("bad", ["ask", "inf", "-inf"])
def test_a_stray_cell_does_not_turn_prices_into_classes(shop, bad):
    data = written(shop, "csv", [*PRICES[:50], bad, *PRICES[51:]])
    with pytest.raises(InputError, match=f"line 52: the label's column 'Price' holds '{bad}'"):
        shop.ingest(**data)


@pytest.mark.parametrize(("family", "label"), [("poisson", "claims"), ("tweedie", "cost")])
def test_a_stray_negative_claim_does_not_change_the_family(shop, family, label):
    table = policies(family, N)
    table.loc[50, label] = -1
    data = {"content": table.to_dict("list"), "label": label, "exposure": "years"}
    with pytest.raises(InputError, match=f"line 52: .*'{label}' holds '-1' .* family {family}"):
        shop.ingest(**data)
    rows = shop.ingest(**data, on_bad_rows="skip")
    assert (rows.target.family, rows.summary["skipped_rows"]) == (family, 1)


@pytest.mark.parametrize(("bad", "cause"), [("", "is empty"), ("0", "holds '0'"), ("x", "holds")])
def test_only_a_labelled_row_needs_an_exposure(shop, bad, cause):
    table = policies("poisson", N).astype(str)
    table.loc[[10, 50], "years"], table.loc[10, "claims"] = bad, ""
    data = {"content": table.to_dict("list"), "label": "claims", "exposure": "years"}
    with pytest.raises(InputError, match=f"line 52: column 'years' {cause}.* an exposure above 0"):
        shop.ingest(**data)
    summary = shop.ingest(**data, on_bad_rows="skip").summary
    assert (summary["skipped_rows"], summary["unlabelled_rows"]) == (1, 1)


@pytest.mark.parametrize(
    ("names", "data", "expected"),
    [
        (["x", "y"], {}, "y"),
        (["region", "claims", "years"], {"exposure": "years"}, "claims"),
        (["target", "region", "claims"], {"exposure": "target"}, "claims"),
        (["class", "y", "region"], {"family": "gamma"}, "y"),
    ],
)
def test_the_label_is_guessed_among_numbers_but_is_never_the_exposure(shop, names, data, expected):
    table = {name: ["a", "b"] * 60 if name == "region" else RANDOM.random(N) for name in names}
    assert shop.ingest(table, **data).layout.label == expected


def test_several_numbers_leave_the_choice_to_the_user(shop):
    with pytest.raises(InputError, match="it could be 'claims', 'age'"):
        shop.ingest(policies("poisson", N).to_dict("list"), exposure="years")


def test_inspect_tells_the_family_and_why(shop, command):
    path = shop.file(policies("poisson", N).to_dict("list"))
    shown = command("inspect", path, "--label", "claims", "--set", "data.exposure=years").out
    assert "family: poisson\nreason: data.exposure is set and the labels are counts\n" in shown
    assert re.search(r"years +exposure", shown)
    report = inspect_data(DataConfig(path=written(shop, "svm", PRICES)["content"]))
    assert report["family"] == "gaussian"
    assert "training also tries gamma" in report["reason"]
