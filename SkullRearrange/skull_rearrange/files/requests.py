"""From the paths and arrays that library and command are given, to the pipeline's request."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from neural_anatomy.core.provenance import Provenance, curves_fingerprint, image_fingerprint
from neural_anatomy.core.volume import Volume, check_scan
from neural_anatomy.errors import InputError
from neural_anatomy.files.scan import Scan
from neural_anatomy.files.volumes import read_scan
from neural_anatomy.settings import Settings
from skull_rearrange.files.inputs import (
    file_fingerprint,
    read_closed_curves,
    read_points,
    read_weights,
)
from skull_rearrange.files.skulls import read_lesion, read_skull
from skull_rearrange.implant.part_edits import NO_EDITS, PartEdits
from skull_rearrange.jobs.pipeline import Request
from skull_rearrange.jobs.stages import by_name

Image = Volume | str | Path
Curve = np.ndarray | str | Path  # LPS points (n, 3) along a closed curve, or a Slicer markups file
Points = Sequence[Sequence[float]] | np.ndarray | str | Path  # LPS (n, 3), or a point list's file


def read_request(
    settings: Iterable[Settings],
    kept: Provenance | None = None,
    *,
    skull: Image | None = None,
    weights: str | Path | None = None,
    template: Image | None = None,
    missing_bone: Image | None = None,
    fill_gaps: Sequence[int] = (),
    trims: Sequence[Curve] = (),
    ct: Image | None = None,
    outlines: Sequence[Curve] = (),
    lesion: Image | None = None,
    flaps: Points = (),
    earlier_skull: Image | None = None,
    edits: PartEdits = NO_EDITS,
) -> Request:
    """Read, check and fingerprint the inputs, which `Request` describes.

    Args:
        settings: Those of each stage that is to run.
        kept: An earlier design's provenance, for the settings and inputs that are not given.
    """
    curves = [points for curve in trims for points in _read_curves(curve)]
    ringing = [points for curve in outlines for points in _read_curves(curve)]
    clicks = read_points(flaps) if isinstance(flaps, str | Path) else np.array(flaps, float)
    if clicks.size and clicks.shape[1:] != (3,):
        raise InputError(f"The points on flaps need the shape (n, 3), not {clicks.shape}.")
    images = {}
    for name, title, source, read in (
        ("skull", "The skull", skull, read_skull),
        ("template", "The template", template, read_skull),
        ("lesion", "The lesion", lesion, read_lesion),
        ("earlier_skull", "The earlier scan", earlier_skull, read_skull),
        ("ct", "The CT", ct, read_scan),
    ):
        if source is not None:
            images[name] = source if isinstance(source, Volume) else read(source)
            check_scan(images[name], title)
    if isinstance(missing_bone, str | Path):
        missing_bone = read_skull(missing_bone)
    arrays = None if weights is None else read_weights(weights)

    kept = kept or Provenance()
    fingerprints = {
        name: one for name, one in kept.fingerprints.items() if name not in ("trims", "edits")
    }
    fingerprints |= {name: image_fingerprint(image) for name, image in images.items()}
    if weights is not None:
        fingerprints["weights"] = file_fingerprint(Path(weights))
    if curves:
        fingerprints["trims"] = curves_fingerprint(curves)
    if edited := edits.point_lists():
        fingerprints["edits"] = curves_fingerprint(edited)
    if ringing:
        fingerprints["outlines"] = curves_fingerprint(ringing)
    if clicks.size:
        fingerprints["flaps"] = curves_fingerprint([clicks])
    return Request(
        Provenance({**kept.settings, **by_name(settings)}, fingerprints),
        notes=scan.notes if isinstance(scan := images.get("skull"), Scan) else (),
        weights=arrays,
        missing_bone=missing_bone,
        fill_gaps=fill_gaps,
        trims=curves,
        outlines=ringing,
        flaps=list(clicks),
        edits=edits,
        **images,
    )


def _read_curves(source: Curve) -> list[np.ndarray]:
    return read_closed_curves(source) if isinstance(source, str | Path) else [source]
