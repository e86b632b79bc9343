"""Time both whole commands beside those of another checkout, in turns, and print the ratios.

python Benchmarks/release.py CHECKOUT, on an idle Linux machine with the real cases.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
DATA = ROOT.parent / "shared" / "data"
FOLDERS = ("Common", "NeuralUnfolding", "SkullRearrange")
RIBS = DATA / "unfolding" / "ribs-01"
COMMANDS = {
    "A hemicraniectomy": ("skull_rearrange", DATA / "skulls/validation/hemi-003/defective.nii.gz"),
    "Ribs from labels": (
        *("neural_unfolding", RIBS / "volume.nii.gz", RIBS / "labels.nii.gz"),
        *("--segment", "92-115"),
    ),
}
RUNS = 7


def seconds(checkout: Path, package: str, *arguments: str | Path) -> float:
    script = f"import sys; from {package}.command import main; sys.exit(main())"
    path = os.pathsep.join(str(checkout / folder) for folder in FOLDERS)
    with tempfile.TemporaryDirectory() as folder:
        words = [sys.executable, "-c", script, *arguments, "-o", Path(folder, "result")]
        start = time.perf_counter()
        subprocess.run(
            words, env=os.environ | {"PYTHONPATH": path}, capture_output=True, check=True
        )
        return time.perf_counter() - start


def main() -> None:
    checkouts = Path(sys.argv[1]).resolve(), ROOT
    print("| Seconds | Other checkout | This one | Times as fast |\n| --- | ---: | ---: | ---: |")
    for name, command in COMMANDS.items():
        turns = [[seconds(checkout, *command) for checkout in checkouts] for _ in range(RUNS)]
        other, own = map(statistics.median, zip(*turns, strict=True))
        print(f"| {name} | {other:.1f} | {own:.1f} | {other / own:.2f} |")


if __name__ == "__main__":
    main()
