import re
from pathlib import Path

from lassoflow.configs import Config, load_config
from lassoflow.configs.schema import settings

PAGE = (Path(__file__).parents[2] / "docs" / "configuration.md").read_text(encoding="utf-8")
DEFAULTS = dict(re.findall(r"^\| `([a-z][\w.]*)` \| `([^`]*)` \|", PAGE, re.MULTILINE))


def test_the_page_lists_exactly_the_schemas_keys():
    assert set(DEFAULTS) == {key for key, _ in settings()}


def test_the_documented_defaults_are_the_real_ones():
    documented = load_config(overrides=[f"{key}={value}" for key, value in DEFAULTS.items()])
    assert documented.model_dump() == Config().model_dump()


def test_the_example_is_valid(tmp_path):
    (example,) = re.findall(r"```yaml\n(.*?)```", PAGE, re.DOTALL)
    (tmp_path / "clicks.yaml").write_text(example)
    assert load_config(tmp_path / "clicks.yaml").choice.max_nnz == 50_000


def test_each_meaning_is_the_fields_docstring():
    meanings = dict(re.findall(r"^\| `([a-z][\w.]*)` \| `[^`]*` \| (.*) \|$", PAGE, re.MULTILINE))
    assert meanings == {key: field.description for key, field in settings()}
