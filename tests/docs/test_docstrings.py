"""Every example in a docstring runs, in a folder that holds `shop.csv` and a `model` of it."""

import ast
import doctest
import importlib
import shutil
from pathlib import Path

import pytest

from lassoflow.models.folder import save_model
from support.pipeline import additive_table, as_csv
from support.trained import linear_model_of

ROOT = Path(__file__).parents[2]


def examples(*, of_flows):
    for init in sorted(ROOT.glob("*/__init__.py")):
        for file in sorted(init.parent.rglob("*.py")):
            module = ".".join(["lassoflow", *file.relative_to(ROOT).with_suffix("").parts])
            for node in ast.walk(ast.parse(file.read_bytes())):
                text = isinstance(node, ast.ClassDef | ast.FunctionDef) and ast.get_docstring(node)
                if text and ">>>" in text and ("\nArgs:" in text) == of_flows:
                    yield pytest.param(module, text, id=node.name)


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prepared")
    data = as_csv(additive_table(), folder, "shop.csv")
    save_model(linear_model_of(data, "search.Cs=0.1", label="bought"), folder / "model")
    return folder


@pytest.fixture
def check(prepared, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(prepared, tmp_path / "here"))

    def run(module, text):
        names, report = dict(vars(importlib.import_module(module))), []
        test = doctest.DocTestParser().get_doctest(text, names, module, None, 0)
        assert not doctest.DocTestRunner().run(test, out=report.append).failed, "".join(report)

    return run


@pytest.fixture(scope="module")
def prefect_server():
    from prefect.testing.utilities import prefect_test_harness

    with prefect_test_harness(server_startup_timeout=300):
        yield


@pytest.mark.parametrize(("module", "text"), list(examples(of_flows=False)))
def test_example(check, module, text):
    check(module, text)


@pytest.mark.slow
@pytest.mark.parametrize(("module", "text"), list(examples(of_flows=True)))
def test_example_of_a_flow(check, prefect_server, module, text):
    check(module, text)
