"""The optional input files: trained weights, closed curves and points."""

import tokenize
import zipfile
import zlib
from functools import lru_cache
from pathlib import Path

import numpy as np

from neural_anatomy.core.provenance import Fingerprint
from neural_anatomy.core.splines import slicer_spline
from neural_anatomy.errors import InputError, check_is_file
from neural_anatomy.files.markups import parse_file, stored_markups
from skull_rearrange.completion.weights import Weights, shipped_weights, upgraded


def read_weights(path: str | Path) -> Weights:
    """Read and check an .npz from `skull-rearrange-train`. Reading it runs no code."""
    check_is_file(Path(path))
    try:
        with (
            Path(path).open("rb") as file,
            np.lib.npyio.NpzFile(file, allow_pickle=False) as stored,
        ):
            arrays = {name: np.asarray(values) for name, values in stored.items()}
    except (
        ValueError,
        EOFError,
        OSError,
        RuntimeError,
        zipfile.BadZipFile,
        zlib.error,
        tokenize.TokenError,
    ) as error:
        raise InputError(f"{path} is damaged, or is not an .npz file of plain arrays.") from error
    try:
        weights = upgraded(arrays)
    except (InputError, KeyError, ValueError, TypeError) as error:
        raise InputError(
            f"{path} does not hold SkullRearrange weights that this version can read."
        ) from error
    for name, shipped in shipped_weights().items():
        values = weights.get(name, np.array(""))
        # A smaller population has fewer modes.
        fits = values.ndim == shipped.ndim if "modes" in name else values.shape == shipped.shape
        if not fits or values.dtype.kind != shipped.dtype.kind or not np.isfinite(values).all():
            raise InputError(f"{path} does not hold SkullRearrange weights: see its {name}.")
    return weights


def file_fingerprint(path: Path) -> Fingerprint:
    """The checksum of a file's bytes. It is read again only once it has changed."""
    return {"checksum": _checksum(path, path.stat().st_mtime_ns), "probes": []}


@lru_cache(1)  # the panel asks at every refresh
def _checksum(path: Path, _changed_ns: int) -> int:
    return zlib.crc32(path.read_bytes())


def read_points(path: str | Path) -> np.ndarray:
    """The LPS points (n, 3) of the point lists in a Slicer markups file."""
    lists = [m.points for m in parse_file(path, stored_markups) if m.kind == "Fiducial"]
    if not sum(map(len, lists)):
        raise InputError(f"{path} needs a point list with a placed point.")
    return np.concatenate(lists)


def read_closed_curves(path: str | Path) -> list[np.ndarray]:
    """LPS points (n, 3) along each closed curve of a Slicer markups file, as Slicer draws it."""
    curves = [m.points for m in parse_file(path, stored_markups) if m.kind == "ClosedCurve"]
    if not curves or min(map(len, curves)) < 3:
        raise InputError(f"{path} needs closed curves, each with at least three placed points.")
    return [slicer_spline(np.r_[points, points[:1]], closed=True)[:-1] for points in curves]
