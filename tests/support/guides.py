"""Follows a page of the manual as its reader would, and compares what it shows with what happens.

A block of YAML is saved under the name that the text before it gives. A block of `sh` is run, and
a block that comes straight after it shows some of its output. So is a block of `python` that has
such output, in one namespace with those before it.
"""

import io
import os
import re
import subprocess
import sys
from contextlib import ExitStack, chdir, contextmanager, redirect_stdout, suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from lassoflow.cli.servers.service import free_port
from support.processes import PATIENCE, clean_env, wait_for
from support.stack import NEVER

ROOT = Path(__file__).parents[2]
# The commands that keep running, each with the words by which it says that it is ready.
SERVERS = {"lassoflow up": "Ctrl-C", "mlflow models serve": "Uvicorn running"}
FIGURE = r"(?<![\d.])0\.\d{4,}"
# Another processor's rounding may choose a neighbouring model, so figures need only be this close.
CLOSE = 0.02


class Step(NamedTuple):
    commands: str
    shown: str
    printed: str


def follow(page, folder, **variables):
    """Yields a step for each block of commands, which must succeed. Servers get free ports."""
    text, prefect = (ROOT / "docs" / page).read_text(encoding="utf-8"), free_port()
    changes = {
        "CHECKOUT": str(ROOT),
        "lassoflow up": f"lassoflow up --prefect-port {prefect} --mlflow-port 0",
        ":4200": f":{prefect}",
        "5001": str(free_port()),
        "0 2 * * *": NEVER,
    }
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    env = clean_env(PATH=path, PREFECT_HOME=folder / "prefect", COLUMNS=200, **variables)
    blocks, exports = re.findall(r"(.*?)^```(\w*)\n(.*?)^```\n", text, re.M | re.S), ""
    names = {}
    with ExitStack() as servers:
        for (before, kind, body), (between, _, after) in zip(
            blocks, [*blocks[1:], ("", "", "")], strict=True
        ):
            if kind == "yaml":
                (folder / re.findall(r"Save this as `(.+?)`", before)[-1]).write_text(body)
            if kind == "python" and not between.strip():
                with chdir(folder), redirect_stdout(io.StringIO()) as output:
                    exec(body, names)
                yield Step(body, after, output.getvalue())
            if kind != "sh":
                continue
            script = re.sub("|".join(map(re.escape, changes)), lambda old: changes[old[0]], body)
            command = ["bash", "-ec", exports + script]
            exports += "".join(re.findall(r"^export .*\n", script, re.M))
            ready = next((words for start, words in SERVERS.items() if start in body), None)
            printed = servers.enter_context(running(command, folder, env, ready))
            yield Step(body, "" if between.strip() else after, printed)


@contextmanager
def running(command, folder, env, ready):
    """What the command has printed when it ends or, if it is a server, when it is `ready`."""
    output = folder / f".output-{len(list(folder.glob('.output-*')))}"
    with output.open("w") as file:
        process = psutil.Popen(command, cwd=folder, env=env, stdout=file, stderr=subprocess.STDOUT)
    try:
        wait_for(lambda: process.poll() is not None or (ready and ready in output.read_text()))
        assert process.poll() == (None if ready else 0), output.read_text()
        yield output.read_text()
    finally:
        if process.poll() is None:
            family = [process, *process.children(recursive=True)]
            for member in family:
                with suppress(psutil.NoSuchProcess):
                    member.terminate()
            psutil.wait_procs(family, PATIENCE)


def unprinted(step):
    """The lines that the page shows and the commands did not print, in that order.

    `...` stands for anything. Versions must be equal and figures close; other numbers may differ.
    """
    missing, lines = [], step.printed.splitlines()
    for shown in filter(str.strip, step.shown.splitlines()):
        at = next((at for at, line in enumerate(lines) if reads_as(line, shown)), None)
        if at is None:
            missing.append(shown)
        elif shown.strip() != "...":
            lines = lines[at + 1 :]
    return missing


def reads_as(line, shown):
    parts = {
        r"\.\.\.": ".*",
        r"[Vv]ersion \d+": None,
        FIGURE: r"(\d\.\d+)",
        r"\d(?:[\d.,]|e[-+])*(?<=\d)": r"\d[\d.,e+-]*",
        r"\s+": r"\s+",
        r".": None,
    }
    ways = list(parts.values())
    tokens = re.finditer("|".join(f"({part})" for part in parts), shown.strip())
    pattern = "".join(ways[token.lastindex - 1] or re.escape(token[0]) for token in tokens)
    found = re.fullmatch(pattern, line.strip())
    return bool(found) and all(
        abs(float(printed) - float(figure)) <= CLOSE
        for printed, figure in zip(found.groups(), re.findall(FIGURE, shown), strict=True)
    )
