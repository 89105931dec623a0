"""No text of a report is cut off or covered, at 1280 pixels."""

import json

import numpy as np
import pytest

from lassoflow.flows.pipeline import train
from support.amounts import policies, settings_for
from support.browser import spoilt_text
from support.homes import home as home
from support.pipeline import as_csv, default_config, pets_table, shaped_table

LONG = "WWW a name that goes on and on, far beyond the room that any plot has 猫猫猫"


def two_classes():
    rows = shaped_table(3000).replace({"a": LONG})
    rows["age"] = (rows["age"] * 1e6).mask(rows["noise"] > 1).mask(rows["noise"] < -1, -99999)
    options = json.dumps({"special": [-99999], "monotone": "increasing"})
    return rows.rename(columns={"day": LONG}), [f"features.columns.age={options}"]


def many_classes():
    rows = pets_table(3000)
    rows["label"] += np.where(rows["size"] > 0.5, LONG, np.where(rows["size"] > -0.5, "", " kit"))
    rows["note"] = [f"we saw it at a {home} on day {k}" for k, home in enumerate(rows.pop("home"))]
    return rows, []


def a_number():
    rows = policies("gaussian").rename(columns={"value": "label"})
    return rows.assign(label=rows["label"] * 1e9), settings_for("gaussian")


@pytest.fixture(scope="module")
def reports(browser, tmp_path_factory):
    found = {}
    for make in two_classes, many_classes, a_number:
        rows, settings = make()
        file = as_csv(rows, tmp_path_factory.mktemp("rows"))
        config = default_config(file, *settings, "registry.enabled=false", label="label")
        found[make.__name__] = train(config).report.as_uri()
    return found


@pytest.mark.parametrize("name", ["two_classes", "many_classes", "a_number"])
def test_no_text_is_cut_off_or_covered(page, reports, name):
    page.goto(reports[name])
    assert page.locator("#effects svg").count()
    assert spoilt_text(page) == []


@pytest.mark.parametrize(
    ("style", "fault"),
    [
        ("#by-rank svg text { translate: 0 20px }", "cut off: predicted"),
        ("#paths [id^=legend] { translate: 0 60px }", "on the plot: chosen"),
        ("#effects svg text { font-size: 22px !important }", "covered: "),
        ("#figures { min-width: 1100px }", "cut off: 95% interval"),
    ],
)
def test_the_measurement_finds_each_kind_of_fault(page, reports, style, fault):
    page.goto(reports["two_classes"])
    page.add_style_tag(content=style)
    assert any(found.startswith(fault) for found in spoilt_text(page))
