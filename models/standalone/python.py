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
CLASSES = _SCORER.classes
predict_proba = _SCORER.predict_proba
predict = _SCORER.predict
"""


def python_source(description: Description) -> str:
    """A module that defines `CLASSES`, `predict_proba(row)` and `predict(row)`."""
    # The runtime finds a category by its key, so the file need not disclose the categories.
    tables = [{k: v for k, v in table.items() if k != "values"} for table in description["tables"]]
    text = json.dumps(description | {"tables": tables}, separators=(",", ":"), allow_nan=False)
    lines = (f"    {text[start : start + _LINE]!a}" for start in range(0, len(text), _LINE))
    runtime = files(__package__).joinpath("runtime.py").read_text(encoding="utf-8")
    return runtime + _ENDING.format(description="\n".join(lines))
