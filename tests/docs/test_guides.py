"""The guides end as they say, when followed to the letter."""

import shutil
from datetime import UTC, datetime, time, timedelta

import pytest

from support.guides import Step, follow, unprinted
from support.processes import wait_for
from support.shared_data import shared_path
from support.stack import receiver


def check(page, folder, **variables):
    steps = list(follow(page, folder, **variables))
    assert sum(bool(step.shown) for step in steps) >= 3
    for step in steps:
        assert unprinted(step) == [], f"{step.commands}\n{step.printed}"
    return "".join(step.printed for step in steps)


@pytest.mark.long
def test_the_walk_through(tmp_path):
    check("walkthrough.md", tmp_path)


@pytest.mark.long
def test_the_claims_tariff(tmp_path):
    shutil.copy(shared_path("tables/bemtpl97.csv.gz"), tmp_path)
    assert "differs from predict by at most" in check("claims.md", tmp_path)


@pytest.mark.long
def test_the_credit_scorecard(tmp_path):
    shutil.copy(shared_path("tables/credit_data.csv.gz"), tmp_path)
    check("scorecard.md", tmp_path)
    assert len(list(tmp_path.glob("scorecard-*.png"))) == 2


@pytest.mark.long
def test_the_nightly_job(tmp_path):
    # The files are dated to end yesterday, so the day must not turn meanwhile.
    wait_for(lambda: datetime.now(UTC).time() < time(23, 56))
    with receiver() as (url, received):
        printed = check("nightly.md", tmp_path, YOUR_CHAT_WEBHOOK=url)
    (message,) = received
    assert (message["name"], message["failed_gates"]) == ("delays", ["columns"])
    assert "'origin_delay' is missing" in message["text"]
    yesterday = datetime.now(UTC).date() - timedelta(1)
    assert f"prefect.flow-run.Held * {yesterday} " in printed  # the run is named after its data


@pytest.mark.parametrize(
    ("shown", "is_printed"),
    [
        ("Version 3 is promoted on 2026-12-25\n...\nauc 0.7100 in 12 ...", True),
        ("Version 2 is promoted on 2026-12-25", False),
        ("Version 3 is held on 2026-12-25", False),
        ("auc 0.8100 in 1,204 features", False),
        ("auc ...\nVersion 3 ...", False),
    ],
)
def test_a_page_may_differ_only_in_dates_counts_and_last_digits(shown, is_printed):
    printed = "Version 3 is promoted on 2027-01-02\n  auc   0.7012 in 1,204 features\n"
    assert (unprinted(Step("", shown, printed)) == []) == is_printed
