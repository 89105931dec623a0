import ast
import inspect
import re
from itertools import pairwise
from pathlib import Path

from lassoflow.configs import Config, load_config
from lassoflow.configs.schema import settings
from lassoflow.configs.section import Section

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
    assert meanings == dict(docstrings(Config))


def docstrings(section, prefix=""):
    """They are read here, since pydantic would read them at every start of a command."""
    body = ast.parse(inspect.getsource(section)).body[0].body
    for field, following in pairwise([*body, None]):
        if isinstance(field, ast.AnnAssign) and (name := field.target.id) in section.model_fields:
            kind = section.model_fields[name].annotation
            if isinstance(kind, type) and issubclass(kind, Section):
                yield from docstrings(kind, f"{prefix}{name}.")
            else:
                yield prefix + name, following.value.value
