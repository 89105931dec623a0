"""Describes what the installed lassoflow's guides promise, as values that a test can compare.

`python -m support.surface`, run from `tests/` at a release, records it in `tests/released/`.
"""

import contextlib
import importlib
import inspect
import io
import json
import os
import re
import tempfile
from importlib.metadata import version
from pathlib import Path

import mlflow
import typer

from lassoflow.cli.main import app, run
from lassoflow.configs.features import ColumnConfig
from lassoflow.configs.schema import settings
from support.pipeline import BRIEF, additive_table, as_csv, as_flags, pets_table

# The names that the guides and examples use, by the module that they import them from.
GUIDED_NAMES = {
    "configs": ["load_config"],
    "datasets": ["read_svmlight"],
    "datasets.demo": ["flights_table"],
    "flows": ["score_batch", "select_features", "train_l1", "update_online"],
    "flows.pipeline": ["select", "train", "update"],
    "models": [
        *("Model", "SavedSelector", "TableClassifier", "TableSelector"),
        *("explain", "export_model", "load_model"),
    ],
    "solvers": [
        *("BlockProximalClassifier", "FTRLClassifier", "InputError", "L1FeatureSelector"),
        *("L1LogisticRegression", "L1LogisticRegressionCV", "LazySGDClassifier"),
        "logistic_path",
    ],
    "solvers.multinomial": ["multinomial_path"],
    "solvers.online": ["FTRLSettings", "FTRLState", "LazySettings", "LazyState", "plot_trace"],
}
# Logged models, deployments and the console script hold these.
STORED_NAMES = {
    "cli.main": ["main"],
    "flows.online": ["update_online"],
    "flows.scoring": ["score_batch"],
    "flows.training": ["select_features", "train_l1"],
    "models.pyfunc": ["_load_pyfunc"],
}
# The guides show no call of these, so their parameters are no promise.
UNCALLED = {"Model", "multinomial_path"}


def python_names(root):
    """Each name's description, with only the members that the guides under `root` mention."""
    pages = [root / "README.md", *root.glob("docs/*.md"), *root.glob("examples/**/*.py")]
    words = {"()", "value"}
    for page in pages:
        if page.name not in ("api.md", "architecture.md"):
            text = page.read_text(encoding="utf-8")
            code = (
                re.findall(r"```.*?```|`.*?`", text, re.DOTALL) if page.suffix == ".md" else [text]
            )
            words.update(re.findall(r"\w+", " ".join(code)))
    found = {}
    for module, names in (GUIDED_NAMES | STORED_NAMES).items():
        for name in names:
            dotted, shown = (
                f"lassoflow.{module}:{name}",
                words - ({"()"} if name in UNCALLED else set()),
            )
            found[dotted] = {key: value for key, value in describe(dotted).items() if key in shown}
    return found


def describe(dotted):
    """The parameters of a function, or of a class and each method."""
    module, _, name = dotted.partition(":")
    found = getattr(importlib.import_module(module), name)
    if hasattr(found, "fn"):
        return {"value": found.name, "()": parameters(found.fn)}
    if inspect.isclass(found) and issubclass(found, Exception):
        return {"value": issubclass(found, ValueError)}
    described = {"()": parameters(found)}
    if inspect.isclass(found):
        ours = [base for base in found.__mro__ if base.__module__.startswith("lassoflow")]
        for member in sorted({key for base in ours for key in vars(base)}):
            if (
                not member.startswith(("_", "model_", "set_"))
                and not member.isupper()
                and not (name in UNCALLED and member in found.__dataclass_fields__)
            ):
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
    return found | {"predict": {"header": header.split(",")}}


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
            "python": python_names(Path.cwd().parent),
            "commands": commands(),
            "config": config_keys(),
            "outputs": outputs(Path(scratch)),
        }
    file = Path(__file__).parents[1] / "released" / f"{version('lassoflow')}.json"
    file.write_text(json.dumps(surface, indent=1, ensure_ascii=False) + "\n", encoding="utf-8")
