"""Colours for each vertex of a part, the same in the report and on the model in Slicer."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import cKDTree

from neural_anatomy.files.drawing import Colour, colourise
from skull_rearrange.checks.design import Design, Implant
from skull_rearrange.checks.fit import MAX_JAM_MM
from skull_rearrange.checks.fixation import MAX_SEAT_GAP_MM
from skull_rearrange.checks.rim import MAX_EXTRA_GAP_MM, MAX_LAP_EDGE_MM, MAX_STEP_MM
from skull_rearrange.checks.shape import MAX_GROOVE_MM, MAX_UNCERTAINTY_MM
from skull_rearrange.completion.contours import ComparedDefect

UNMEASURED: Colour = (135, 138, 145)
BLUE: Colour = (70, 140, 235)
PALE: Colour = (235, 238, 240)
YELLOW: Colour = (250, 215, 80)
RED: Colour = (235, 55, 45)
RISING = (BLUE, YELLOW, RED)
FROM_NONE = (PALE, YELLOW, RED)
SIGNED = (BLUE, PALE, RED)
TWO_SIDED = (RED, YELLOW, BLUE, YELLOW, RED)


@dataclass(frozen=True, eq=False)
class ColourMap:
    """One measure of a part, with the scale on which it is coloured."""

    title: str
    values: np.ndarray  # millimetres at each vertex, or NaN where nothing was measured
    limits: tuple[float, float]
    colours: tuple[Colour, ...]  # spread evenly between the limits
    from_inside: bool = False  # whether the inner face shows it best

    def rgb(self) -> np.ndarray:
        """The colour of each vertex, as uint8 of shape (vertices, 3)."""
        rgb = colourise(np.nan_to_num(self.values), self.limits, self.colours)
        rgb[np.isnan(self.values)] = UNMEASURED
        return rgb


def colour_maps(design: Design, implant: Implant) -> dict[str, ColourMap]:
    """The colour maps of one of a design's implants, by name.

    In a check's map, yellow is the limit and red is past it. A map whose measure the implant
    lacks, such as the soft tissue's without a CT, is left out.
    """
    wall_mm, gap_mm = design.settings.min_wall_mm, design.settings.clearance_mm + MAX_EXTRA_GAP_MM
    if design.settings.is_onlay:
        wall_mm = design.settings.sheet_mm / 2  # so that an even sheet is pale
    step_mm = 2 * MAX_STEP_MM
    scales = {
        "thickness": ("Thickness", (0, 4 * wall_mm), (RED, YELLOW, PALE, BLUE, (60, 50, 160))),
        "gap": ("Gap at the rim", (gap_mm - 1, gap_mm + 1), RISING),
        "step": ("Step at the rim", (-step_mm, step_mm), TWO_SIDED),
        "lap_edge": ("Edge of the lap", (0, 2 * MAX_LAP_EDGE_MM), RISING),
        "seat": ("Gap under the flange or tabs", (0, 2 * MAX_SEAT_GAP_MM), RISING, True),
        "contour": ("Outside the span of sound bone by", (-5, 5), SIGNED),
        "groove": ("Groove in the outer face", (0, 2 * MAX_GROOVE_MM), RISING),
        "intrusion": ("Inside the span of sound bone by", (0, 8), FROM_NONE, True),
        "insertion": ("Cuts into bone going in", (0, 2 * MAX_JAM_MM), RISING, True),
        "opening": ("Distance to an opening", (0, 10), RISING[::-1]),
        "thickened": ("Thickened inward by", (0, design.settings.wall_mm), FROM_NONE, True),
        "undercut": ("Undercut taken off", (0, 3), FROM_NONE, True),
        "uncertainty": ("Uncertainty, half the 90% band", (0, 2 * MAX_UNCERTAINTY_MM), RISING),
        "asymmetry": ("Outside the other side by", (-5, 5), SIGNED),
        "soft_tissue": ("Soft tissue outside the part", (0, 20), RISING),
    }
    scales["from_estimate"] = "Outside our estimate by", (-5, 5), SIGNED
    scales["from_earlier"] = "Outside the earlier scan by", (-5, 5), SIGNED
    measures = dict(implant.measures)
    if isinstance(defect := implant.defect, ComparedDefect):
        nearest = cKDTree(defect.places).query(implant.part.mesh.vertices)[1]
        measures |= {f"from_{name}": mm[nearest] for name, mm in defect.outside_mm.items()}
    return {
        name: ColourMap(title, measures[name], *scale)  # type: ignore[arg-type]
        for name, (title, *scale) in scales.items()
        if len(measures.get(name, ())) == len(implant.part.mesh.vertices)  # unless edited
    }
