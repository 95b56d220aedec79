"""Time cvxreg beside its peers at equal accuracy: ``python -m benchmarks --help``."""

from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
