"""Writes a model as one Python file: the runtime, and the description that it runs."""

import json
from importlib.resources import files

from lassoflow.models.standalone.runtime import Description

_LINE = 90
_ENDING = """

# The model

_SCORER = Scorer(json.loads(
{description}
))
predict = _SCORER.predict
"""
_FOR_CLASSES = """\
predict_proba = _SCORER.predict_proba
CLASSES = _SCORER.classes
"""


def python_source(description: Description) -> str:
    """A module that defines `predict(row)` and, for classes, `predict_proba(row)` and `CLASSES`."""
    # The runtime finds a category by its key, so the file need not disclose the categories.
    tables = [{k: v for k, v in table.items() if k != "values"} for table in description["tables"]]
    checks = [{k: v for k, v in check.items() if k != "value"} for check in description["checks"]]
    description = description | {"tables": tables, "checks": checks}
    text = json.dumps(description, separators=(",", ":"), allow_nan=False)
    lines = (f"    {text[start : start + _LINE]!a}" for start in range(0, len(text), _LINE))
    runtime = files(__package__).joinpath("runtime.py").read_text(encoding="utf-8")
    ending = _ENDING.format(description="\n".join(lines))
    return runtime + ending + _FOR_CLASSES * bool(description["classes"])
