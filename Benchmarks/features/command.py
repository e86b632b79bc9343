"""Each figure is a whole process, from its start to its written files."""

import os
import subprocess
import sys
import time
from pathlib import Path

from Benchmarks.features.measuring import report, start


def run(name: str, line: str, statuses: tuple[int, ...] = (0, 3)) -> None:
    program, *words = line.split()
    began = time.perf_counter()
    child = subprocess.Popen([Path(sys.executable).with_name(program), *words], stdout=sys.stderr)
    _pid, status, usage = os.wait4(child.pid, 0)
    if os.waitstatus_to_exitcode(status) not in statuses:
        sys.exit(f"{line} failed.")
    report(name, time.perf_counter() - began, usage.ru_maxrss)


def unfolding(size: str, every_row: bool) -> None:
    run("Unfold curves", "neural-unfold ct.nrrd curves.mrk.json -o first")
    if size == "limit":
        Path("more.csv").write_text("l,p,s\n" + "1.5,2.5,3.5\n" * 5_000_000)
        run("Refuse ten times too many points", "neural-unfold small.nrrd more.csv -o out", (2,))
        return
    run("Find and unfold ribs in a bare CT", "neural-unfold ct.nrrd --find ribs -o out")
    run("Find and unfold the vault in a bare CT", "neural-unfold head.nrrd --find skull -o out")
    if every_row:
        run("Unfold a plate", "neural-unfold head.nrrd plate.nrrd -o out")
        run("Unfold vessels, with profiles", "neural-unfold head.nrrd arteries.mrk.json -o out")
        saved = "--fit first/fit.json -o out"
        run("Apply a saved fit", f"neural-unfold ct.nrrd {saved}")
        run("Show a 10 mm slab", f"neural-unfold ct.nrrd {saved} --slab 10")
        run("Spin", f"neural-unfold ct.nrrd {saved} --spin 45")
        run("Read a DICOM series", f"neural-unfold dicom {saved}")
        exports = "--stack 5 --mesh --dicom"
        run("Export with stack, mesh, DICOM", f"neural-unfold dicom {saved} {exports}")
    if size == "small":
        run("Start", "neural-unfold --help")
        Path("cases.csv").write_text(
            "case,volume,targets,trace,image_loss\n"
            "a,ct.nrrd,ribs.nrrd\nb,ct.nrrd,,clicks.mrk.json\nc,ct.nrrd,curves.mrk.json,,intensity"
        )
        run("Cohort: segments, clicks, image loss", "neural-unfold --cohort cases.csv -o cohort")


def skull(size: str, every_row: bool) -> None:
    run("Design implants", "skull-rearrange skull.nrrd -o out")
    if size == "limit":
        run("Design from a CT", "skull-rearrange ct.nrrd -o out")
        header = "NRRD0004\ntype: short\ndimension: 3\nendian: little\nencoding: raw\n"
        Path("more.nrrd").write_text(header + "sizes: 2048 2048 5000\n\n")
        run("Refuse ten times too many voxels", "skull-rearrange more.nrrd -o out", (2,))
        return
    run("Design from a CT: healed rim, metal", "skull-rearrange ct.nrrd -o out")
    run("Resect, with a guide", "skull-rearrange tumour.nrrd --resect outline.mrk.json -o out")
    if every_row:
        run("Add tabs", "skull-rearrange skull.nrrd --fixation tabs -o out")
        run("Make an onlay", "skull-rearrange skull.nrrd --fixation onlay -o out")
    if size == "small":
        run("Start", "skull-rearrange --help")
        Path("cases.csv").write_text("case,skull,mould\na,dicom,yes\nb,skull.stl")
        run("Cohort: DICOM with mould, STL", "skull-rearrange --cohort cases.csv -o cohort")


if __name__ == "__main__":
    start(unfolding=unfolding, skull=skull)
