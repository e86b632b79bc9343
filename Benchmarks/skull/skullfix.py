"""Score the default completion on a downloaded copy of SkullFix, and print a Markdown table.

    python -m Benchmarks.skull.skullfix FOLDER [CASE ...]

FOLDER is the data set's training set: it has defective_skull/ and implant/, each with 000.nrrd
and so on. Without a CASE, all are scored but those on which the shipped weights were trained.
"""

import argparse
from pathlib import Path

import numpy as np

from Benchmarks.skull.metrics import Overlap, overlap
from skull_rearrange import api

TRAINED_ON = {f"{number:03}" for number in range(10, 90)}


def score(defective: Path, implant: Path) -> tuple[Overlap, bool]:
    """One case's figures, and whether it got a part that passed the product's own checks."""
    skull, true = api.read_scan(defective), api.read_scan(implant)
    design = api.design_implants(skull)
    figures = overlap(design.repair.missing_bone.voxels, true.voxels > 0, skull)
    return figures, bool(design.implants) and not design.failures


def print_row(name: str, figures: Overlap, passed: str) -> None:
    print("| {} | {:.3f} | {:.3f} | {:.2f} | {:.2f} | {} |".format(name, *figures, passed))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="holds defective_skull/ and implant/")
    parser.add_argument("cases", nargs="*", metavar="CASE", help="a number such as 007")
    arguments = parser.parse_args()
    folder = arguments.folder
    found = {path.name[:3]: path.name for path in folder.glob("defective_skull/[0-9]*.n*")}
    cases = arguments.cases or sorted(found.keys() - TRAINED_ON)
    if not cases or not found.keys() >= set(cases):
        parser.error(f"{folder / 'defective_skull'} lacks the cases to score, such as 000.nrrd")

    print("| Case | Dice | Boundary Dice | HD95, mm | HD, mm | Checks |\n" + "| --- " * 6 + "|")
    rows, passes = [], 0
    for case in cases:
        figures, passed = score(*(folder / d / found[case] for d in ("defective_skull", "implant")))
        name = f"{case} (trained on)" if case in TRAINED_ON else case
        print_row(name, figures, "passed" if passed else "FAILED")
        rows.append(figures)
        passes += passed
    print_row("Mean", Overlap(*np.mean(rows, 0)), f"{passes} of {len(rows)}")


if __name__ == "__main__":
    main()
