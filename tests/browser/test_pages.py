"""The clicks of docs/tracking.md, on two nights' runs under `lassoflow up`."""

import json

import pytest

from lassoflow.tracking.view import VIEW_NAME
from support.browser import spoilt_text
from support.pipeline import additive_table
from support.stack import stack as stack

MARKUP = "<img src=x onerror=alert(1)> $a^$ 猫"
CS = [0.01, 0.03, 0.1, 1]


@pytest.fixture(scope="module")
def nights(browser, stack):
    """Each night's flow run id and MLflow run."""
    flow_runs = []
    for night in range(2):
        rows = additive_table(2000, seed=night).replace({"black": MARKUP})
        rows.to_csv(stack.folder / "rows.csv", index=False)
        overrides = json.dumps([f"search.Cs={CS}", "choice.max_nnz=20"])
        flow_runs.append(stack.run("train-l1/prod", "--param", f"overrides={overrides}"))
    return [(flow_run, stack.mlflow_run(flow_run).info) for flow_run in flow_runs]


def open_mlflow(page, stack, route):
    page.goto(f"{stack.mlflow_url}/#/{route}")
    page.get_by_role("button", name="Close", exact=True).click()  # the assistant's panel


def test_the_view_draws_a_line_and_a_chosen_point_for_each_night(page, stack, nights):
    open_mlflow(page, stack, "experiments")
    page.get_by_role("button", name="Model training").click()
    page.get_by_role("link", name="shop", exact=True).click()
    page.get_by_role("button", name="Views").click()
    page.get_by_text(VIEW_NAME).click()
    page.get_by_text("shop@champion").wait_for()
    page.locator("label", has=page.locator("input[value=CHART]")).click()
    page.get_by_text("by_nnz/auc vs by_nnz/chosen_auc").wait_for()
    chart = page.locator(".js-plotly-plot").first
    chart.locator(".scatterlayer .point").nth(1).wait_for(state="attached")
    drawn = "chart => chart.data.map(line => [line.uuid, line.mode, line.x.length])"
    marked = {run for run, *look in chart.evaluate(drawn) if run and look == ["lines+markers", 1]}
    assert marked == {run.run_id for _, run in nights}
    assert chart.evaluate("chart => chart.layout.xaxis.type") == "log"


def test_the_parents_first_charts_are_the_curve(page, stack, nights):
    run = nights[0][1]
    open_mlflow(page, stack, f"experiments/{run.experiment_id}/runs/{run.run_id}/model-metrics")
    page.get_by_text("(by_nnz/accuracy)").wait_for()
    page.locator(".js-plotly-plot").first.locator(".scatterlayer .point").nth(2).wait_for()


def test_prefect_shows_the_stages_and_leads_to_the_report(page, stack, nights):
    flow_run, run = nights[1]
    page.goto(f"{stack.prefect_url}/v2/runs/flow-run/{flow_run}?tab=Artifacts")
    page.get_by_text("Completed").first.wait_for()
    page.get_by_text("result", exact=True).click()
    page.get_by_role("cell", name="0.03", exact=True).wait_for()
    page.go_back()
    page.get_by_text("mlflow-run").click()
    page.goto(page.locator(f"a[href*='{run.run_id}']").first.get_attribute("href"))
    page.get_by_role("tab", name="Artifacts").click()
    page.get_by_text("report.html").click()
    report = page.frame_locator("iframe")
    assert run.run_id in report.locator("header").inner_text()


@pytest.mark.parametrize("width", [1280, 420])
def test_the_report_fits_and_fetches_nothing(page, stack, nights, width):
    events = []
    for event in ["request", "dialog", "console", "pageerror"]:
        page.on(event, lambda happened: events.append(happened))
    page.set_viewport_size({"width": width, "height": 900})
    page.goto((stack.home / "reports" / f"{nights[0][1].run_id}.html").as_uri())
    assert "<img src=x" in page.locator("#effects").text_content()
    assert {plot.bounding_box()["width"] > 250 for plot in page.locator("svg:visible").all()} == {
        True
    }
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert len(events) == 1  # the page itself
    # On a phone, a wide table scrolls within its section.
    assert width < 1280 or spoilt_text(page) == []


def test_the_history_fits(page, stack, nights):
    file, place = stack.folder / "history.html", {"LASSOFLOW_HOME": stack.home}
    stack.python("-m", "lassoflow.cli", "history", "--out", file, **place)
    page.goto(file.as_uri())
    assert page.locator("svg").count() >= 4
    assert spoilt_text(page) == []
    assert page.locator("section").evaluate_all("all => all.every(s => s.scrollWidth <= 1040)")
