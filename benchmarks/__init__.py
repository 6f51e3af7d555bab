"""Speed, memory and accuracy, measured beside the peers in one run: python -m benchmarks."""

from pathlib import Path

Row = dict[str, object]

AXPY = Path(__file__).parent.parent / "examples/axpy"
