"""Installs lassoflow outside the checkout, checks that no file is missing, and trains with it.

    .venv/bin/python tests/packaging/check_wheel.py          # a wheel of the working tree
    .venv/bin/python tests/packaging/check_wheel.py --git    # HEAD, from a local git URL

The new environment borrows this one's dependencies, so only lassoflow itself is installed.
"""

import argparse
import json
import os
import random
import shutil
import subprocess
import sys
import sysconfig
import tomllib
import venv
from pathlib import Path
from tempfile import TemporaryDirectory

ROOT = Path(__file__).resolve().parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
LAYERS = list(PROJECT["tool"]["setuptools"]["package-dir"].values())
# Runs in the new environment. Every module must import, and from there.
IMPORT_ALL = """
import importlib, sys
for name in sys.argv[1:]:
    assert importlib.import_module(name).__file__.startswith(sys.prefix), f"{name} is shadowed"
"""


def output_of(*command, **options):
    finished = subprocess.run(command, stdout=subprocess.PIPE, text=True, timeout=900, **options)
    if finished.returncode:
        sys.exit(f"{' '.join(map(str, command))[:200]} failed")
    return finished.stdout


def pip(*arguments):
    output_of(sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check", *arguments)


def project_files(committed):
    listing = ["ls-tree", "-r", "--name-only", "HEAD"]
    if not committed:
        listing = ["ls-files", "--cached", "--others", "--exclude-standard"]
    names = output_of("git", *listing, cwd=ROOT).splitlines()
    return [Path(name) for name in names if committed or (ROOT / name).is_file()]


def build_wheel(files, scratch):
    """From a copy, where no earlier build's leftovers can slip in."""
    for file in files:
        (scratch / "source" / file).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / file, scratch / "source" / file)
    pip("wheel", "--no-deps", "--wheel-dir", scratch, scratch / "source")
    shutil.rmtree(scratch / "source")
    return next(scratch.glob("*.whl"))


def install(requirement, environment):
    """Returns the environment's folders of scripts and of packages."""
    venv.create(environment)
    paths = sysconfig.get_paths("venv", {"base": environment, "platbase": environment})
    scripts, packages = Path(paths["scripts"]), Path(paths["purelib"])
    pip("--python", scripts / "python", "install", "--no-deps", requirement)
    # Python reads no .pth file in a folder added this way, so the editable install stays out.
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    return scripts, packages


def check_contents(sources, packages):
    if missing := [str(file) for file in sources if not (packages / "lassoflow" / file).is_file()]:
        sys.exit(f"the package lacks {', '.join(missing)}")
    stray = [path.name for path in packages.iterdir() if path.is_dir()]
    if stray := [name for name in stray if not name.startswith("lassoflow")]:
        sys.exit(f"the package installs {', '.join(stray)} outside its namespace")


def lend_kernels(sources, packages):
    """Compiling is most of a first run. Numba uses a cached kernel only if its source matches."""
    for folder in {file.parent / "__pycache__" for file in sources}:
        (packages / "lassoflow" / folder).mkdir(exist_ok=True)
        for kernel in (ROOT / folder).glob("*.nb[ic]"):
            shutil.copy(kernel, packages / "lassoflow" / folder)


def check_training(scripts, sources, scratch):
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("PYTHONPATH", "MLFLOW", "PREFECT", "DASK", "LASSOFLOW"))
    }
    elsewhere = {"cwd": scratch, "env": inherited | {"PREFECT_HOME": str(scratch / "prefect")}}
    modules = [
        ".".join(["lassoflow", *file.with_suffix("").parts]).removesuffix(".__init__")
        for file in sources
        if file.suffix == ".py" and file.stem != "__main__"
    ]
    output_of(scripts / "python", "-c", IMPORT_ALL, *modules, **elsewhere)

    rng = random.Random(0)
    rows = [f"{k % 2} {rng.randint(1, 5) + 4 * (k % 2)}:1 {k + 10}:1\n" for k in range(600)]
    (scratch / "rows.svm").write_text("".join(rows))
    train = ["train", "rows.svm", "--config", "dev", "--no-prefect", "--json"]
    result = json.loads(output_of(scripts / "lassoflow", *train, **elsewhere))
    if result["test"]["linear"]["auc"] < 0.9 or "<svg" not in Path(result["report"]).read_text():
        sys.exit(f"training gave a poor model or no report: {result}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--git", action="store_true", help="install HEAD from a local git URL")
    from_git = parser.parse_args().git
    files = project_files(committed=from_git)
    sources = [file for file in files if file.parts[0] in LAYERS]
    with TemporaryDirectory() as name:
        scratch = Path(name).resolve()
        requirement = f"git+{ROOT.as_uri()}" if from_git else build_wheel(files, scratch)
        scripts, packages = install(requirement, scratch / "environment")
        check_contents(sources, packages)
        lend_kernels(sources, packages)
        check_training(scripts, sources, scratch)
    print(f"{len(sources)} source files installed, and lassoflow train ran outside the checkout")


if __name__ == "__main__":
    main()
