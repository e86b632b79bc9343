"""What the reports say about a design, as plain values."""

from dataclasses import asdict
from typing import Any

import numpy as np

from neural_anatomy.core.polylines import arc_lengths
from skull_rearrange.bone.cut import WALL_DEGREES
from skull_rearrange.bone.head_pose import head_figures
from skull_rearrange.bone.scanned_bone import Resection
from skull_rearrange.checks.design import Design, Implant
from skull_rearrange.completion.contours import SOURCES, ComparedDefect
from skull_rearrange.completion.edits import open_gaps
from skull_rearrange.completion.repair import Defect
from skull_rearrange.files.part_edits import screw_figures
from skull_rearrange.files.removal import volume_mm3
from skull_rearrange.implant.insertion import frame_around
from skull_rearrange.implant.part import Part


def centre_of(defect: Defect) -> np.ndarray:
    """The LPS centre (3,) of a defect's missing bone, in millimetres."""
    return defect.missing.centres(defect.missing.voxels > 0.5).mean(0)


def face_on_direction(design: Design, implant: Implant) -> np.ndarray:
    """The LPS unit vector (3,) from which a part shows its largest area."""
    mesh = implant.part.mesh
    areas, centre = mesh.area_vectors(), np.linalg.inv(design.repair.lps_to_head)[:3, 3]
    total = areas[((mesh.vertices[mesh.triangles[:, 0]] - centre) * areas).sum(1) > 0].sum(0)
    return total / np.linalg.norm(total)


def apex(part: Part) -> np.ndarray:
    """The LPS vertex (3,) on the outer face over a part's middle, where its arrow points."""
    offsets = part.mesh.vertices - part.mesh.vertices.mean(0)
    aside_mm = np.linalg.norm(np.cross(offsets, part.outward), axis=1)
    return part.mesh.vertices[(offsets @ part.outward - 3 * aside_mm).argmax()]


def defect_figures(defect: Defect) -> dict[str, Any]:
    """A defect's side, LPS centre, area and volume, under the report's keys."""
    return {
        "side": defect.side,
        "centre": centre_of(defect).tolist(),
        "defect_area_mm2": defect.area_mm2,
        "defect_volume_mm3": defect.volume_mm3,
    }


def contour_figures(defect: Defect) -> dict[str, Any]:
    """The contour's source, and how far it lies from each source that has bone there."""
    if not isinstance(defect, ComparedDefect):
        return {"source": "estimate", "differences": {}}
    differences = {
        name: {
            "mean_mm": float(np.nanmean(np.abs(outside_mm))),
            "p95_mm": float(np.nanpercentile(np.abs(outside_mm), 95)),
            "compared_percent": 100 * float(np.isfinite(outside_mm).mean()),
        }
        for name, outside_mm in defect.outside_mm.items()
        if np.isfinite(outside_mm).any()
    }
    return {"source": defect.source, "differences": differences}


def contour_sentence(defect: Defect) -> str:
    """Says how far the contour lies from each source, or is empty if none was compared."""
    figures = contour_figures(defect)
    listed = [
        f"{one['mean_mm']:.1f} ({one['p95_mm']:.1f}) mm from {SOURCES[name]}"
        + (f" over {one['compared_percent']:.0f}% of it" if one["compared_percent"] < 90 else "")
        for name, one in figures["differences"].items()
    ]
    if not listed:
        return ""
    return (
        f"The contour follows {SOURCES[figures['source']]}. On average (and at the 95th "
        f"percentile) it lies {', '.join(listed)}."
    )


def resection_figures(resection: Resection) -> dict[str, float]:
    """The length of a cut, its walls' angle, the saw's width and the volume that comes out."""
    return {
        "length_mm": float(arc_lengths(resection.cut.outline)[-1]),
        "wall_degrees": WALL_DEGREES,
        "saw_mm": resection.saw_mm,
        "removed_mm3": np.count_nonzero(resection.removed.voxels) * resection.removed.voxel_mm3,
    }


def small_gaps_sentence(design: Design) -> str:
    """Lists the small gaps that get no part, or is empty."""
    gaps = open_gaps(design.repair).items()
    listed = ", ".join(f"{number} ({gap.side}, {gap.area_mm2:.0f} sq mm)" for number, gap in gaps)
    return f"Small gaps that get no part: {listed}." if gaps else ""


def head_sentence(design: Design) -> str:
    """States the head's size and pose, so that a reader can tell a wrong header."""
    figures = head_figures(design.repair.lps_to_head)
    return (
        "The vault is about {width_mm} mm wide, {length_mm} long and {height_mm} high. "
        "In the scan its pitch is {pitch_degrees} degrees, its roll {roll_degrees} and "
        "its yaw {yaw_degrees}."
    ).format(**{name: round(value) for name, value in figures.items()})


def edits_sentence(design: Design) -> str:
    """Lists what the user changed, or is empty."""
    trims = [f"The parts were trimmed along {len(design.trims)} curve(s)."] if design.trims else []
    changes = [
        f"Implant {one.number}: {note}" for one in design.implants for note in one.part.notes
    ]
    edits = [*design.provenance.edits, *trims, *changes]
    return f"The user's edits: {' '.join(edits)}" if edits else ""


def implant_figures(design: Design, implant: Implant) -> dict[str, Any]:
    """An implant's entry in the report. A figure that was not measured is None."""
    part, measures = implant.part, implant.measures
    along = (
        part.mesh.vertices @ frame_around(face_on_direction(design, implant), part.mesh.vertices).T
    )

    def percentile(name: str, percent: float) -> float | None:
        values = measures.get(name, np.empty(0))
        values = np.abs(values[np.isfinite(values)])
        return float(np.percentile(values, percent)) if len(values) else None

    tissue = measures.get("soft_tissue", np.empty(0))
    tissue = tissue[np.isfinite(tissue)]
    return {
        "passed": design.passes(implant),
        "outward": part.outward.tolist(),
        **defect_figures(implant.defect),
        "contour": contour_figures(implant.defect),
        "dimensions_mm": np.ptp(along, axis=0).tolist(),
        "part_volume_mm3": part.mesh.volume_mm3(),
        "undercut_mm3": part.undercut_mm3,
        "to_remove_mm3": volume_mm3(part.to_remove, design.repair.bone),
        "holes": len(part.holes),
        "closes_defects": list(implant.closes),
        "screws": screw_figures(part, design.settings),
        "suture_holes": len(part.sutures),
        "changes": list(part.notes),
        "median_thickness_mm": percentile("thickness", 50),
        "thickened_percent": 100 * float(np.mean(measures.get("thickened", np.zeros(1)) > 0)),
        "median_uncertainty_mm": percentile("uncertainty", 50),
        "largest_uncertainty_mm": percentile("uncertainty", 100),
        "asymmetry_mm": percentile("asymmetry", 95),
        "in_soft_tissue_percent": 100 * float(np.mean(tissue > 0)) if len(tissue) else None,
        "soft_tissue_depth_mm": percentile("soft_tissue", 95),
        "unchecked_rim_percent": implant.unchecked_percent,
        "checks": [asdict(check) for check in implant.checks],
    }
