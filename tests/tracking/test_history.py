"""What people read of each version: its outcome, the reason for a hold, and how it did later."""

import json

from lassoflow.tracking import names


def history_of(nights, command):
    """As JSON, in the terminal and as a page."""
    page = nights.folder / "history.html"
    versions = json.loads(command("history", nights.name, "--json", "--out", page).out)["versions"]
    return versions[::-1], command("history", nights.name).out, page.read_text()


def test_each_outcome_has_one_word_and_a_hold_has_its_reason(nights, command, caplog):
    settings = {
        "promoted": [],
        "rejected": ["registry.promote=false"],
        "held": ["registry.min_rows=100000"],
    }
    results = {
        word: nights.train(13 + k, *settings[word], drawn=True) for k, word in enumerate(settings)
    }
    held = results["held"].decision
    warnings = [record.getMessage() for record in caplog.records if record.levelname == "WARNING"]
    assert [warning for warning in warnings if warning.startswith("Version")] == [str(held)]
    versions, *texts = history_of(nights, command)
    for (word, result), version in zip(results.items(), versions, strict=True):
        tags = nights.client.get_run(result.run_id).data.tags
        assert tags[names.VERSION_OUTCOME] == version["outcome"] == word
        assert f" is {word}" in str(result.decision).lower()
        assert f" is {word}" in result.report.read_text().lower()
        assert all(word in text.lower() for text in texts)
    assert not held.failed_gates
    assert all("HELD: no comparison" in text and "registry.min_rows" in text for text in texts)
    assert [version["decision"] for version in versions] == ["promoted", "held", "held"]

    # As release 0.2.0 left them.
    for version, reason in ("2", "it is worse than version 1"), ("3", "it cannot be compared"):
        nights.client.delete_model_version_tag(nights.name, version, names.VERSION_OUTCOME)
        nights.client.set_model_version_tag(nights.name, version, names.REASON, reason)
    assert [version["outcome"] for version in history_of(nights, command)[0]] == [*settings]


def test_later_figures_stand_beside_the_reported_ones(nights, command):
    first, _ = nights.train(13), nights.train(13, "seed=1")
    later = {"auc": 0.7123, "log_loss": 0.4567, "constant_log_loss": 0.6789, "rows": 1234}
    for name, value in later.items():
        nights.client.log_metric(first.run_id, names.LATER + name, value)
    (one, two), terminal, page = history_of(nights, command)
    tested = first.summary()["test"]["linear"]
    assert (one["later"], two["later"]) == (later, {})
    assert one["reported"]["auc"] == tested["auc"]
    cells = ["1,234", f"{tested['log_loss']:.4f}", "0.4567", "0.6789", f"{tested['auc']:.4f}"]
    assert " ".join([*cells, "0.7123"]) in " ".join(terminal.split())
    assert all(text in page for text in [*cells, "0.7123", "on later rows", "a constant"])
