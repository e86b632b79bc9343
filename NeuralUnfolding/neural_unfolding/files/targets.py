"""Curves and points from any file that Slicer or VMTK keeps them in."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

from neural_anatomy.errors import InputError
from neural_anatomy.files.markups import parse_file
from neural_unfolding.files.markups import parse_markups, write_markups
from neural_unfolding.files.point_tables import parse_points
from neural_unfolding.targets.markups import Markup, markup_of
from neural_unfolding.targets.target import Target

TABLES = (".fcsv", ".csv", ".tsv", ".txt")
MODELS = (".vtp", ".vtk", ".stl", ".ply", ".obj")

Item = TypeVar("Item")


def read_targets(*paths: str | Path) -> list[Target]:
    """Every curve, line and point list in the files, with curves followed as Slicer draws them."""
    return [target for path in paths for target in _read(Path(path), _targets)]


def read_markups(*paths: str | Path) -> list[Markup]:
    """The placed control points of every markup in the files."""
    return [markup for path in paths for markup in _read(Path(path), _markups)]


def write_targets(targets: Sequence[Target], path: str | Path) -> None:
    """A .mrk.json file with every point of each target as a control point."""
    write_markups([markup_of(target) for target in targets], path)


def _read(path: Path, parse: Callable[[Path], list[Item]]) -> list[Item]:
    items = parse_file(path, parse)
    if not items:
        raise InputError(f"{path} holds no placed points.")
    return items


def _markups(path: Path) -> list[Markup]:
    if path.suffix.lower() in TABLES:
        points = parse_points(path.read_bytes())
        return [Markup(path.stem, "Fiducial", points)] if len(points) else []
    if path.suffix.lower() != ".json":
        raise InputError("it is not a .mrk.json, .fcsv, .csv or .tsv file of points.")
    return parse_markups(path)


def _targets(path: Path) -> list[Target]:
    if path.suffix.lower() in MODELS:
        from neural_unfolding.files.models import read_model  # VTK is slow to load

        return read_model(path)
    return [markup.target() for markup in _markups(path)]
