"""The optional input files: trained weights, and closed curves for trimming."""

import json
import zipfile
import zlib
from pathlib import Path

import numpy as np
from scipy.interpolate import CubicSpline

from neural_anatomy.errors import InputError
from skull_rearrange.core.weights import Weights, shipped_weights

TO_LPS = {"LPS": (1, 1, 1), "RAS": (-1, -1, 1)}
POINTS_PER_SPAN = 10


def read_weights(path: str | Path) -> Weights:
    """An .npz from `skull-rearrange-train`. Reading it runs no code."""
    try:
        with (
            Path(path).open("rb") as file,
            np.lib.npyio.NpzFile(file, allow_pickle=False) as stored,
        ):
            weights = {name: np.asarray(values) for name, values in stored.items()}
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path} is damaged, or is not an .npz file of plain arrays.") from error
    for name, shipped in shipped_weights().items():
        values = weights.get(name, np.array(""))
        # A smaller population has fewer modes.
        fits = values.ndim == shipped.ndim if "modes" in name else values.shape == shipped.shape
        if not fits or values.dtype.kind != shipped.dtype.kind or not np.isfinite(values).all():
            raise InputError(f"{path} does not hold SkullRearrange weights: see its {name}.")
    return weights


def read_closed_curves(path: str | Path) -> list[np.ndarray]:
    """The LPS points along each closed curve of a Slicer markups file, as Slicer draws it."""
    try:
        markups = json.loads(Path(path).read_bytes())["markups"]
        curves = [_spline(markup) for markup in markups if markup["type"] == "ClosedCurve"]
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise InputError(
            f"{path} is not a Slicer markups file (.mrk.json) whose closed curves have at least "
            "three points, in millimetres."
        ) from error
    if not curves:
        raise InputError(f"{path} holds no closed curve.")
    return curves


def _spline(markup: dict) -> np.ndarray:
    placed = [p for p in markup["controlPoints"] if p.get("positionStatus", "defined") == "defined"]
    units = markup.get("coordinateUnits", "mm")
    if len(placed) < 3 or (units[0] if isinstance(units, list) else units) != "mm":
        raise ValueError
    points = np.array([point["position"] for point in (*placed, placed[0])], float)
    points *= TO_LPS[markup.get("coordinateSystem", "LPS")]
    spline = CubicSpline(np.arange(len(points)), points, bc_type="periodic")
    return spline(np.arange(len(placed) * POINTS_PER_SPAN) / POINTS_PER_SPAN)
