"""Where the benchmarks find data, and keep their own files."""

from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
WORK = ROOT / "benchmarks" / ".work"
PUBLIC = ROOT.parent / "shared" / "data"
CLICK_WRITER = ROOT.parent / "shared" / "tools" / "clicks.py"
PEERS_PYTHON = ROOT / ".venv-peers" / "bin" / "python"
OPTBINNING_PYTHON = ROOT / ".venv-optbinning" / "bin" / "python"
FLIGHTS = ROOT / "benchmarks" / "flights.yaml"
GENES = WORK / "genes.svm"
