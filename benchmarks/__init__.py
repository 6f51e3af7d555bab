"""Speed, memory and accuracy, measured beside the peers in one run: python -m benchmarks."""

Row = dict[str, object]
