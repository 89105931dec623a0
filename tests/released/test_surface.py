"""What a release's guides promised still holds. `support/surface.py` made the records."""

import json
from pathlib import Path

import pytest

from support import surface
from support.homes import home as home

RELEASES = {
    file.stem: json.loads(file.read_bytes()) for file in Path(__file__).parent.glob("*.json")
}


def released(part):
    return [
        pytest.param(name, was, id=f"{release}-{name}")
        for release, record in RELEASES.items()
        for name, was in record[part].items()
    ]


def accepts_the_same_calls(was, now):
    """Parameters keep their place and default; one may gain a default, and new ones need one."""

    def matches(old, new):
        return old.lstrip("*") in (new.lstrip("*"), new.lstrip("*").partition("=")[0])

    positional = [old for old in was if not old.startswith("*")]
    in_place = all(
        matches(old, new) and not new.startswith("*")
        for old, new in zip(positional, now, strict=False)
    )
    all_there = all(any(matches(old, new) for new in now) for old in was)
    added = [new for new in now if not any(matches(old, new) for old in was)]
    return in_place and all_there and all("=" in new for new in added)


@pytest.mark.parametrize(
    ("now", "accepted"),
    [
        (["a", "b=1", "*c=2", "*d=3"], True),
        (["a=0", "b=1", "c=2"], True),
        (["a", "b=5", "*c=2"], False),
        (["a", "*b=1", "*c=2"], False),
        (["a", "d=0", "b=1", "*c=2"], False),
        (["a", "b=1"], False),
        (["a", "b=1", "*c=2", "*d"], False),
    ],
)
def test_the_comparison_of_signatures(now, accepted):
    assert accepts_the_same_calls(["a", "b=1", "*c=2"], now) == accepted


@pytest.mark.parametrize(("name", "was"), released("python"))
def test_python_name(name, was):
    now = surface.describe(name)
    assert was.keys() <= now.keys()
    assert was.get("value", now.get("value")) == now.get("value")
    for member in was.keys() - {"value"}:
        assert accepts_the_same_calls(was[member], now[member]), (member, now[member])


@pytest.mark.parametrize(("name", "was"), released("commands"))
def test_command(name, was):
    now = surface.commands()[name]
    assert now["arguments"][: len(was["arguments"])] == was["arguments"]
    assert set(was["flags"]) <= set(now["flags"])
    assert set(now["required"]) <= set(was["required"])


@pytest.mark.parametrize("release", RELEASES)
def test_config_keys(release):
    assert set(RELEASES[release]["config"]) <= set(surface.config_keys())


@pytest.fixture(scope="module")
def outputs(tmp_path_factory):
    return surface.outputs(tmp_path_factory.mktemp("outputs"))


@pytest.mark.parametrize(("name", "was"), released("outputs"))
def test_keys_columns_metrics_and_tags(outputs, name, was):
    lost = {kind: set(names) - set(outputs[name][kind]) for kind, names in was.items()}
    assert not any(lost.values()), lost
