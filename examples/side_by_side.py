"""Check and time the algorithms for scans, histograms and sparse products beside each other.

    python -m examples.side_by_side

`kerngen run` does the work, and `kerngen diff NAME NAME` shows how two of them differ.
"""

import json
import subprocess
import sys

import kerngen


def compare(title: str, patterns: list[str], **sizes: int) -> None:
    records = []
    for pattern in patterns:
        size = ",".join(f"{name}={value}" for name, value in sizes.items())
        command = [
            sys.executable,
            "-m",
            "kerngen",
            "run",
            pattern,
            "--size",
            size,
            "--repeats",
            "3",
            "--json",
        ]
        records += json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    records.sort(key=lambda record: record["seconds"])
    print(f"\n{title}")
    for record in records:
        seconds = record["seconds"]
        print(f"  {record['name']:32} {1e6 * seconds:12,.1f} µs {seconds / records[0]['seconds']:8.1f} times")


def main() -> None:
    device = kerngen.Registry().device
    n = 2**15 if device.emulated else 2**24
    print(f"On {device.name}.", "Its times say nothing about a GPU's." if device.emulated else "")
    compare(f"Running sums of {n:,} floats", ["scan_float32_[lkb]*"], outer=1, n=n, inner=1)
    compare(f"Counts of {n:,} bytes, a fifth of them equal", ["histogram_uint8_[lphg]*"], n=n, bins=256)
    rows = n // 64
    title = f"Products with {rows:,} uneven rows and random columns"
    compare(title, ["sspmv_[cejp]*"], m=rows, n=rows, entries=16 * rows, width=100)


if __name__ == "__main__":
    main()
