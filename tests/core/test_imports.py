from graphlib import TopologicalSorter
from pathlib import Path

import grimp

import lassoflow.core

ROOT = Path(lassoflow.core.__file__).parents[1]
LAYERS = [init.parent.name for init in ROOT.glob("*/__init__.py")]


def test_no_modules_import_each_other_in_a_circle():
    graph = grimp.build_graph(*(f"lassoflow.{layer}" for layer in LAYERS), cache_dir=None)
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    order = list(TopologicalSorter(imports).static_order())
    assert order.index("lassoflow.core.errors") < order.index("lassoflow.cli.main")
