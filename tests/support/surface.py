"""Describes what the installed lassoflow offers, as plain values that a test can compare.

`python -m support.surface`, run from `tests/` at a release, records it in `tests/released/`.
"""

import contextlib
import importlib
import inspect
import io
import json
import os
import tempfile
from importlib.metadata import version
from pathlib import Path

import mlflow
import typer

from lassoflow.cli.main import app, run
from lassoflow.configs.features import ColumnConfig
from lassoflow.configs.schema import settings
from support.pipeline import BRIEF, additive_table, as_csv, as_flags, pets_table

PACKAGES = [
    "configs",
    "datasets",
    "datasets.readers",
    "flows",
    "models",
    "solvers",
    "solvers.multinomial",
    "solvers.online",
]
# Named in the docs and examples, or stored in logged models, deployments and the console script.
OTHER_NAMES = [
    "lassoflow.cli.main:main",
    "lassoflow.flows.online:update_online",
    "lassoflow.flows.pipeline:select",
    "lassoflow.flows.pipeline:train",
    "lassoflow.flows.scoring:score_batch",
    "lassoflow.flows.training:select_features",
    "lassoflow.flows.training:train_l1",
    "lassoflow.models.pyfunc:_load_pyfunc",
    "lassoflow.solvers.penalty:Penalty",
]
# No public function makes or takes these by themselves, so their methods are the solver's own.
OPAQUE = {"RowBlocks"}


def public_names():
    modules = [importlib.import_module(f"lassoflow.{package}") for package in PACKAGES]
    return [f"{m.__name__}:{name}" for m in modules for name in m.__all__] + OTHER_NAMES


def describe(dotted):
    """A constant's value, or the parameters of a function, or of a class and each method."""
    module, _, name = dotted.partition(":")
    found = getattr(importlib.import_module(module), name)
    if isinstance(found, str):
        return {"value": found}
    if hasattr(found, "fn"):
        return {"value": found.name, "()": parameters(found.fn)}
    if inspect.isclass(found) and issubclass(found, Exception):
        return {"value": issubclass(found, ValueError)}
    described = {"()": parameters(found)}
    if inspect.isclass(found) and name not in OPAQUE:
        ours = [base for base in found.__mro__ if base.__module__.startswith("lassoflow")]
        for member in sorted({key for base in ours for key in vars(base)}):
            if not member.startswith(("_", "model_", "set_")) and not member.isupper():
                value = getattr(found, member)
                described[member] = parameters(value) if callable(value) else []
    return described


def parameters(function):
    """Each as `name` or `name=default`, with `*` before those that need their name."""
    listed = []
    for found in inspect.signature(function).parameters.values():
        plain = isinstance(found.default, str | int | float | None)
        default = "" if found.default is found.empty else f"={found.default!r}" if plain else "=…"
        listed.append(f"{'*' * (found.kind is found.KEYWORD_ONLY)}{found.name}{default}")
    return listed


def commands():
    root = typer.main.get_command(app)
    return {
        name: {
            "arguments": [p.name for p in command.params if p.param_type_name == "argument"],
            "flags": [flag for p in command.params for flag in p.opts if flag.startswith("-")],
            "required": [p.name for p in command.params if p.required],
        }
        for name, command in {"": root, **root.commands}.items()
    }


def config_keys():
    columns = [f"features.columns.NAME.{option}" for option in ColumnConfig.model_fields]
    return [key for key, _ in settings()] + columns


def outputs(folder):
    """The keys, columns, metrics, tags and artifacts that the commands give on small data."""
    nights = [as_csv(additive_table(1500, seed), folder, f"{seed}.csv") for seed in range(2)]
    pets, model, found = as_csv(pets_table(600), folder, "pets.csv"), folder / "model", {}
    training = ["--no-prefect", "--json", *as_flags([*BRIEF, "search.Cs=[1, 10]"])]
    learning = ["--no-prefect", "--json", "--model", folder / "online"]
    learning += as_flags(["registry.name=online", "online.trace=[colour=red]"])
    named = as_flags(["registry.name=nightly"])
    for night in nights:  # the second has a champion to be compared with
        found["train"] = _reported("train", night, "--label", "bought", *training, *named)
        found["update"] = _reported("update", night, "--label", "bought", *learning)
    found["select"] = _reported("select", nights[0], "--label", "bought", *training)
    found["train, many classes"] = _reported("train", pets, *training, "--out", model)
    for command in ["inspect", pets], ["champion", "nightly"], ["cache"]:
        found[command[0]] = {"json": _keys(json.loads(_printed(*command, "--json")))}
    registered = _client().get_model_version("nightly", "2")
    found["registry"] = {"tags": sorted(registered.tags.keys() - {"lassoflow.replaced"})}
    header = _printed("predict", model, pets, "--explain", 1).partition("\n")[0]
    return found | {"predict": {"header": [header]}}


def _printed(*arguments):
    with contextlib.redirect_stdout(io.StringIO()) as output:
        assert run(list(map(str, arguments))) == 0
    return output.getvalue()


def _client():
    uri = f"sqlite:///{os.environ['LASSOFLOW_HOME']}/mlflow.db"
    return mlflow.MlflowClient(uri, registry_uri=uri)


def _reported(*arguments):
    summary, client = json.loads(_printed(*arguments)), _client()
    parent = client.get_run(summary["run_id"])
    below = f"tags.mlflow.parentRunId = '{summary['run_id']}'"
    children = client.search_runs([parent.info.experiment_id], below)
    found = {
        "json": _keys(summary),
        "artifacts": sorted(file.path for file in client.list_artifacts(summary["run_id"])),
    }
    for kind in ("metrics", "params", "tags"):
        found[kind] = sorted(getattr(parent.data, kind))
        found[f"child {kind}"] = sorted({key for c in children for key in getattr(c.data, kind)})
    return found


def _keys(value, prefix=""):
    if isinstance(value, list):
        return sorted({key for item in value for key in _keys(item, prefix)})
    if isinstance(value, dict) and value:
        return sorted(key for name, v in value.items() for key in _keys(v, f"{prefix}/{name}"))
    return [prefix]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["LASSOFLOW_HOME"] = f"{scratch}/home"
        surface = {
            "python": {name: describe(name) for name in public_names()},
            "commands": commands(),
            "config": config_keys(),
            "outputs": outputs(Path(scratch)),
        }
    file = Path(__file__).parents[1] / "released" / f"{version('lassoflow')}.json"
    file.write_text(json.dumps(surface, indent=1, ensure_ascii=False) + "\n", encoding="utf-8")
