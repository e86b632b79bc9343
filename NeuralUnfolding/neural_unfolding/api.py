"""The Python interface. Everything is in LPS millimetres, and bad input raises InputError.

result = unfold(read_scan("ct.nii.gz"), read_targets("ribs.mrk.json"))
write_result(result, "ribs")
"""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from neural_anatomy.core.segmentation import Segment, Segmentation
from neural_anatomy.core.volume import Volume, check_scan
from neural_anatomy.errors import InputError
from neural_anatomy.files.scan import Scan
from neural_anatomy.files.segmentations import read_segmentation
from neural_anatomy.files.volumes import read_scan
from neural_anatomy.progress import Progress, drain
from neural_unfolding.files.exports import Filing
from neural_unfolding.files.masks import read_mask
from neural_unfolding.files.results import read_fit, write_result
from neural_unfolding.files.targets import read_markups, read_targets, write_targets
from neural_unfolding.fit.image_loss import Images
from neural_unfolding.fit.result import Fit
from neural_unfolding.jobs.pipeline import Pipeline, Request
from neural_unfolding.jobs.reading import (
    Reading,
    flat_map,
    preset_settings,
    turned,
    vessel_profiles,
)
from neural_unfolding.jobs.unfolding import Unfolding, read_out_sheets
from neural_unfolding.reading_settings import CenterlineSettings, FilingSettings, ViewSettings
from neural_unfolding.settings import ExportSettings, FitSettings, ReadoutSettings
from neural_unfolding.targets.centerlines import tracing
from neural_unfolding.targets.curves import control_points
from neural_unfolding.targets.markups import Markup
from neural_unfolding.targets.phantom import chest_phantom, chest_segments
from neural_unfolding.targets.ribcage.finding import FoundRibs, find_ribs_job
from neural_unfolding.targets.segments import Centerlines, centerlines_job
from neural_unfolding.targets.surfaces.vault import find_vault
from neural_unfolding.targets.target import Target, TargetKind

__all__ = [
    "CenterlineSettings",
    "Centerlines",
    "ExportSettings",
    "Filing",
    "FilingSettings",
    "Fit",
    "FitSettings",
    "FoundRibs",
    "InputError",
    "Markup",
    "Reading",
    "ReadoutSettings",
    "Scan",
    "Segment",
    "Segmentation",
    "Target",
    "TargetKind",
    "Unfolding",
    "ViewSettings",
    "Volume",
    "apply_fit",
    "chest_phantom",
    "chest_segments",
    "control_points",
    "dicom_source",
    "find_centerlines",
    "find_ribs",
    "find_skull",
    "flat_map",
    "preset_settings",
    "read_dicom_source",
    "read_fit",
    "read_markups",
    "read_mask",
    "read_scan",
    "read_segmentation",
    "read_targets",
    "trace_clicks",
    "turned",
    "unfold",
    "vessel_profiles",
    "write_result",
    "write_targets",
]


def unfold(
    volume: Volume,
    targets: Sequence[Target],
    fit_settings: FitSettings | None = None,
    readout_settings: ReadoutSettings | None = None,
    on_progress: Callable[[Progress], object] | None = None,
    *,
    mask: Volume | None = None,
    bone: Volume | None = None,
    view: str = "auto",
) -> Unfolding:
    """Fit a sheet through the targets, and read the volume out along it.

    Args:
        volume: The scan.
        targets: Curves and point lists, in LPS mm.
        fit_settings: The method, its weights and the image loss.
        readout_settings: The pixel size, margin and interpolation.
        on_progress: Called with each progress report.
        mask: Non-zero on an organ to show, on any grid. It turns the mask loss on.
        bone: Non-zero on what the intensity loss leaves out. On CT, None finds the bone.
        view: The side that the sheet is seen from, as in `ViewSettings.view`.

    Returns:
        The fit, the flat image and its review. Look at `warnings` before relying on `image`.
    """
    check_scan(volume, "The volume")
    fit, readout = fit_settings or FitSettings(), readout_settings or ReadoutSettings()
    request = Request(Images(volume, mask, bone), targets, fit, readout, ViewSettings(view).view)
    return drain(Pipeline(request).run(), on_progress)


def apply_fit(fit: Fit, volume: Volume, settings: ReadoutSettings | None = None) -> Unfolding:
    """Read a volume out along an existing fit.

    Args:
        fit: From `Unfolding.fit` or `read_fit`.
        volume: The fit's own scan, or a volume in register with it. If that does not show the
            targets' anatomy, they are marked, and listed in the result's `broken`.
        settings: The pixel size, margin and interpolation, which may differ from the first time.
    """
    check_scan(volume, "The volume")
    return read_out_sheets([fit], volume, settings or ReadoutSettings())


def trace_clicks(volume: Volume, clicks: np.ndarray, name: str = "Traced") -> Target:
    """Follow a vessel or rib through clicks.

    Args:
        volume: The scan.
        clicks: (n, 3) LPS mm: two or more points on the structure, in their order along it.
        name: The curve's name.

    Returns:
        The centred curve. Where it crosses a gap, it is `bridged`.
    """
    check_scan(volume, "The volume")
    return tracing.trace_clicks(volume, clicks, name)


def find_centerlines(
    segmentation: Segmentation,
    segments: Sequence[str] = (),
    settings: CenterlineSettings | None = None,
) -> Centerlines:
    """Find a named curve along each vessel branch or bone of a segmentation.

    Args:
        segmentation: From `read_segmentation`.
        segments: Names, patterns such as "*rib*", or values such as "92-115". Without them,
            the ribs are taken if there are any, and otherwise every segment.
        settings: Whether the segments are vessels or bones, and the shortest curve to keep.

    Returns:
        The curves in LPS mm, and `notes` on what was assumed, bridged or left out.
    """
    return drain(centerlines_job(segmentation, segments, settings))


def find_ribs(volume: Volume) -> FoundRibs:
    """Find the spine and the ribs in a CT, and number the ribs.

    Args:
        volume: A CT in Hounsfield units that shows lungs.

    Returns:
        The curves in LPS mm, named as "Left rib 7", and `notes` on what is missing or not sure.
    """
    check_scan(volume, "The volume")
    return drain(find_ribs_job(volume))


def find_skull(volume: Volume) -> list[Target]:
    """Find the vault of the skull in a CT.

    Args:
        volume: A CT in Hounsfield units that holds most of the vault.

    Returns:
        A surface for each of five standard views. `unfold` gives each a sheet of its own.
    """
    check_scan(volume, "The volume")
    return list(find_vault(volume))


def read_dicom_source(path: str | Path) -> Sequence[Any]:
    """The headers of the study to export DICOM into, from a file or a folder of the scan."""
    from neural_unfolding.files.dicom_source import read_source  # pydicom is slow to load

    return read_source(path)


def dicom_source(volume: Volume, path: str | Path | None = None) -> Sequence[Any]:
    """The headers of the study to export DICOM into, for `Filing.dicom_source`.

    Args:
        volume: The unfolded scan. If `read_scan` read it from DICOM, it is its own source.
        path: A file or folder of the scan's series. Another patient's is refused.
    """
    from neural_unfolding.files.dicom_source import check_source

    own = volume.dicom if isinstance(volume, Scan) else ()
    if path is None and not own:
        raise InputError("The volume is not DICOM: name a file of its series, for the study.")
    source = own if path is None else read_dicom_source(path)
    if own and own[0].get("PatientID") != source[0].get("PatientID"):
        raise InputError(f"{path} has another patient's ID than the volume.")
    check_source(source, volume)
    return source
