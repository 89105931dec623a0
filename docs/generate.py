"""Writes the API and command references from the source: `python docs/generate.py`."""

import importlib
import inspect
import re
import textwrap
from pathlib import Path
from typing import Any

import typer

from lassoflow.cli.main import app

NOTICE = "<!-- Written by docs/generate.py from the source. Edit that, and run `make docs`. -->"
PACKAGES = {
    "solvers": None,
    "solvers.online": None,
    "models": None,
    "flows": ["train_l1", "select_features", "backtest_l1", "update_online", "score_batch"],
    "flows.pipeline": ["train", "select", "backtest", "update"],
    "configs": None,
    "datasets": None,
}
# What the flows return. Users get these, and never make them.
RESULTS = [
    "tracking.results:Result",
    "tracking.results:Update",
    "tracking.backtests:Backtest",
    "tasks.score:Scores",
]
# Members that only our own modules call. The page would promise to keep them.
INTERNAL = {"batch_columns", "is_online", "single_row", "tree_signs", "widened"}
API_INTRODUCTION = """\
The names on this page are public: they and their arguments keep working in later releases, as do
the [commands](commands.md), the [settings](configuration.md) and the [logged names](tracking.md).
Any other module may change. Bad input raises `InputError`.

The examples run as tests, in a folder that holds `shop.csv` (3,000 rows with the label `bought` and
the columns `colour`, `size`, `noise` and `shop`) and the folder `model`, trained on it."""
COMMANDS_INTRODUCTION = """\
Results go to standard output, and progress and warnings to standard error. The exit status is 0 on
success, 2 for bad input or settings, 3 for a held run under `registry.fail_on_hold`, and 1 for any
other failure."""
_SECTION = re.compile(r"^(\w+)(?:\n-{3,}|(?<=Args):|(?<=Examples):)\n", re.MULTILINE)


def api() -> str:
    parts = ["# Python API", NOTICE, API_INTRODUCTION]
    parts.append(" · ".join(f"[`{p}`](#lassoflow{p.replace('.', '')})" for p in PACKAGES))
    for package, names in PACKAGES.items():
        module = importlib.import_module(f"lassoflow.{package}")
        parts += [f"## `{module.__name__}`", inspect.getdoc(module) or ""]
        for name in names or sorted(module.__all__, key=str.lower):
            found = getattr(module, name)
            parts += _entry(name, getattr(found, "fn", found))
    parts.append("## What the flows return")
    for module_name, _, name in (result.partition(":") for result in RESULTS):
        found = getattr(importlib.import_module(f"lassoflow.{module_name}"), name)
        parts += [f"### `{name}`", *_described(found), *_members(found, ["summary"])]
    return "\n\n".join(parts) + "\n"


def _entry(name: str, found: Any) -> list[str]:
    is_class = inspect.isclass(found)
    is_callable = not (is_class and (issubclass(found, Exception) or inspect.isabstract(found)))
    call = is_callable and textwrap.fill(name + _parameters(found), 96, subsequent_indent="    ")
    parts = [f"### `{name}`", *[f"```python\n{call}\n```"] * is_callable, *_described(found)]
    return parts + (_members(found) if is_class else [])


def _parameters(function: Any) -> str:
    shown = []
    for parameter in inspect.signature(function).parameters.values():
        if parameter.kind is parameter.KEYWORD_ONLY and "*" not in shown:
            shown.append("*")
        is_plain = isinstance(parameter.default, str | int | float | tuple | None)
        default = f"={parameter.default!r}" if is_plain else "=..."
        shown.append(parameter.name + default * (parameter.default is not parameter.empty))
    return f"({', '.join(name for name in shown if name != 'self')})"


def _described(found: Any) -> list[str]:
    summary, *sections = _SECTION.split(inspect.getdoc(found) or "")
    parts = [summary.strip()]
    for title, body in zip(sections[::2], sections[1::2], strict=True):
        body = textwrap.dedent(body).strip()
        rows = re.findall(r"^([\w, ]+?) ?: (.*(?:\n +.*)*)", body, re.MULTILINE)
        if title == "Examples":
            parts.append(f"```pycon\n{body}\n```")
        elif rows:
            cells = [(", ".join(f"`{n}`" for n in names.split(", ")), text) for names, text in rows]
            parts.append(_table([title.replace("Args", "Parameters"), ""], cells))
        else:
            parts.append(f"{title}: {body}")
    return parts


def _members(found: type, only: list[str] | None = None) -> list[str]:
    """Its own documented methods and properties, and those of our base classes."""
    ours = [base for base in found.__mro__ if base.__module__.startswith("lassoflow")]
    rows = []
    for name in only or dict.fromkeys(name for base in ours for name in vars(base)):
        member = None if name in INTERNAL else getattr(found, name, None)
        is_method = inspect.isroutine(member) and not hasattr(member, "attrname")
        is_own = is_method or isinstance(member, property) or hasattr(member, "attrname")
        if is_own and not name.startswith(("_", "set_", "model_")) and inspect.getdoc(member):
            text = (inspect.getdoc(member) or "").partition("\n\n")[0]
            rows.append((f"`{name}{_parameters(member) if is_method else ''}`", text))
    return [_table(["Members", ""], rows)] * bool(rows)


def commands() -> str:
    parts = ["# Commands", NOTICE, COMMANDS_INTRODUCTION]
    for name, command in typer.main.get_command(app).commands.items():
        arguments = [p.metavar for p in command.params if p.param_type_name == "argument"]
        usage = " ".join(["lassoflow", name, *arguments, "[OPTIONS]"])
        rows = [(f"`{_spelled(p)}`", _explained(p)) for p in command.params]
        parts += [f"## `{name}`", command.help, f"```\n{usage}\n```", _table(["Takes", ""], rows)]
    return "\n\n".join(parts) + "\n"


def _spelled(parameter: Any) -> str:
    if parameter.param_type_name == "argument":
        return parameter.metavar.strip("[]")
    return f"{parameter.opts[0]} {parameter.metavar or ''}".strip()


def _explained(parameter: Any) -> str:
    if parameter.required and parameter.param_type_name == "option":
        return f"{parameter.help} Required."
    return parameter.help + f" Default: `{parameter.default}`." * bool(parameter.default)


def _table(header: list[str], rows: list[tuple[str, str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    cells = [[" ".join(cell.split()).replace("|", r"\|") for cell in line] for line in lines]
    return "\n".join(f"| {' | '.join(line)} |" for line in cells)


PAGES = {"api.md": api, "commands.md": commands}

if __name__ == "__main__":
    for page, text in PAGES.items():
        Path(__file__).with_name(page).write_text(text(), encoding="utf-8")
