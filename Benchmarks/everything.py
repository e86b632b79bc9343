"""Time every feature through the library, the commands and the panels, and print Markdown.

Run it on an idle Linux machine: python Benchmarks/everything.py. docs/speed.md has the method.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
TOOLS = ("unfolding", "skull")
INTERFACES = ("library", "command", "panel")
SIZES = ("small", "large")

Rows = dict[str, dict[tuple[str, str], str]]


def run(module: str, *arguments: str | Path) -> list[dict]:
    """The measurements of one fresh process."""
    words = [sys.executable, "-m", f"Benchmarks.features.{module}", *arguments]
    done = subprocess.run(words, cwd=ROOT, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{module} {' '.join(map(str, arguments))} failed:\n{done.stderr}")
    return [json.loads(line) for line in done.stdout.splitlines() if line.startswith("{")]


def cell(measured: dict) -> str:
    seconds = measured["seconds"]
    return f"{seconds:.{3 if seconds < 0.1 else 2}f} ({measured['peak_gb']:.1f})"


def print_table(title: str, rows: Rows, columns: list[tuple[str, str]]) -> None:
    print(f"\n### {title}\n")
    print("| Seconds (peak GB) |", " | ".join(map(", ".join, columns)), "|")
    print("| --- |" + " ---: |" * len(columns))
    for name, cells in rows.items():
        print(f"| {name} |", " | ".join(cells.get(column, "") for column in columns), "|")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, choices in (("tools", TOOLS), ("interfaces", INTERFACES), ("sizes", SIZES)):
        parser.add_argument(f"--{name}", nargs="+", choices=choices, default=choices)
    parser.add_argument("--limits", action="store_true", help="only the largest scan; needs 10 GB")
    parser.add_argument("--thorough", action="store_true", help="every row on the large inputs too")
    arguments, start = parser.parse_args(), time.perf_counter()
    print(f"{os.cpu_count()} cores, with a load of {os.getloadavg()[0]:.1f} at the start.")
    columns = [(interface, size) for interface in arguments.interfaces for size in arguments.sizes]
    flags = ["--thorough"] if arguments.thorough else []
    for tool in arguments.tools:
        rows: Rows = {}
        for size in ["limit"] if arguments.limits else arguments.sizes:
            with tempfile.TemporaryDirectory() as folder:
                run("inputs", tool, size, folder)
                for interface in ["command"] if arguments.limits else arguments.interfaces:
                    for measured in run(interface, tool, size, folder, *flags):
                        rows.setdefault(measured["name"], {})[interface, size] = cell(measured)
        print_table(tool.title(), rows, [("command", "limit")] if arguments.limits else columns)
    print(f"\nAll of it took {time.perf_counter() - start:.0f} s.")


if __name__ == "__main__":
    main()
