"""Whether what fixes a part holds: its screws, its holes, and its seat on the bone."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from neural_anatomy.core.sampling import values_at
from neural_anatomy.core.volume import Volume
from skull_rearrange.checks.fit import WALL_TOLERANCE_MM, check_insertion
from skull_rearrange.checks.inspection import Inspection, first_rise_mm, one_in_each_cell, tree_of
from skull_rearrange.checks.verdicts import Check, Criterion
from skull_rearrange.implant.footing import Footing, bearing_bone, find_footing
from skull_rearrange.implant.insertion import frame_around
from skull_rearrange.implant.modifications import along_curve
from skull_rearrange.implant.onlay import SPRING_MM
from skull_rearrange.implant.screws import as_holes
from skull_rearrange.implant.tabs import SUTURE_MM

MAX_SEAT_GAP_MM, SEAT_PERCENTILE = 0.3, 95
MAX_PRESS_MM = 0.2  # into the bone, whose surface is no more exact than that
GAPS_MM = np.arange(-1.0, 2.01, 0.1)
FEWEST_FIXINGS, WIDEST_ARC_DEGREES = 3, 180.0
LEAST_ROUND_HOLE_MM = 1.0
RINGS_MM = np.array([0.5, 1.0, 1.5])  # outside a hole: where material is sought
SPOKES = np.linspace(0, 2 * np.pi, 12, endpoint=False)
KEEP_AWAY_TOLERANCE_MM = 0.5

MOVE = "Move that screw, or choose a shorter one."
SEAT = Criterion("seat_mm", f"The gap under {SEAT_PERCENTILE}% of what lies on the bone", "mm")
PRESS = Criterion("press_mm", "The deepest that the part presses into the bone", "mm")
WAY_ON = Criterion("way_on_mm", "The deepest cut into bone on the way on", "mm")
TAB = Criterion("tab_mm", "The thinnest tab at its screw", "mm", "Move that screw nearer the rim.")
TIP = Criterion("screw_tip_mm", "The least bone left under a screw's tip", "mm", MOVE)
ARC = Criterion(
    "unfixed_degrees",
    "The widest arc of the rim with nothing to fix it",
    "degrees",
    "Add a fixing, or choose a shorter screw, which finds more bone that is thick enough.",
)
ROUND_HOLE = Criterion(
    "round_hole_mm", "The least material round a fixing's hole", "mm", "Move it from the edge."
)
ENGRAVED = Criterion("engraved_wall_mm", "The thinnest wall under the engraving", "mm")
KEEP_AWAY = Criterion("keep_away_mm", "The least distance to a curve to keep away from", "mm")


@dataclass(frozen=True, eq=False)
class Seated(Inspection):
    """A part that lies on the bone, beside the bone that bears it."""

    @cached_property
    def bone(self) -> Volume:
        """From `bearing_bone`."""
        return bearing_bone(self.material.seat, self.part.to_remove)

    @cached_property
    def footing(self) -> Footing:
        """Says where the part is to touch the bone."""
        seat, lift = self.material.seat, self.material.lift
        return find_footing(seat, lift, self.part.to_remove, self.settings.bridge_mm)


def check_seat(seated: Seated) -> tuple[Check, Check, Check]:
    """The gap under a flange or the tabs, how deep they press into bone, and the way on."""
    vertices, projected, footing = seated.part.mesh.vertices, seated.projected, seated.footing
    inside_mm = -seated.near_bone.signed_distance(vertices)
    press = PRESS.at_most(max(inside_mm.max(), 0), MAX_PRESS_MM, vertices[inside_mm.argmax()])
    jam = check_insertion(seated)
    limit = SPRING_MM if seated.settings.is_onlay else MAX_PRESS_MM
    way_on = WAY_ON.at_most(jam.value or 0.0, limit, np.array(jam.place))

    under = (seated.normals * projected.normals).sum(1) < -0.8
    under &= projected.read(seated.surface.mm_from(footing.opening)) > 1
    under &= projected.height_mm > projected.read(footing.underside.height_mm) - 1.5
    if body := seated.part.body:  # which keeps its clearance
        under[under.copy()] = tree_of(body.vertices).query(vertices[under])[0] > 1
    if not under.any():
        return SEAT.unmeasured(MAX_SEAT_GAP_MM, "Nothing lies on sound bone."), press, way_on
    even = np.flatnonzero(under)[one_in_each_cell(vertices[under], 1.0)]
    points = vertices[even]
    path = points[:, None] - projected.normals[even, None] * GAPS_MM[:, None]
    gaps_mm = np.nan_to_num(first_rise_mm(values_at(seated.bone, path), GAPS_MM), nan=GAPS_MM[-1])
    nearest = tree_of(points).query(vertices, distance_upper_bound=seated.settings.held_mm + 1)[1]
    seated.measures["seat"] = np.append(gaps_mm, np.nan)[nearest]
    gap_mm = np.percentile(np.abs(gaps_mm), SEAT_PERCENTILE)
    return SEAT.at_most(gap_mm, MAX_SEAT_GAP_MM, points[np.abs(gaps_mm).argmax()]), press, way_on


def check_screws(inspection: Inspection) -> tuple[Check, ...]:
    """The screws' spread and holes, the bone under their tips, and what lies beside them."""
    screws, settings = inspection.part.screws, inspection.settings
    holes = as_holes(screws)
    checks = _check_fixings(inspection, holes, settings.screw_hole_mm)
    if not screws:
        return checks
    thinnest = min(range(len(screws)), key=lambda index: screws[index].bone_mm)
    tip = TIP.at_least(screws[thinnest].bone_mm - settings.bite_mm, 0, screws[thinnest].point)
    if not tip.passed:
        tip = replace(tip, message=f"Screw {thinnest + 1} would pierce the bone. {tip.message}")
    beside = [
        f"Screw {number} lies at {' and '.join(screw.hazards)}."
        for number, screw in enumerate(screws, 1)
        if screw.hazards
    ]
    message = (
        " ".join(beside) or "No screw lies at an air cell, the orbit, an old hole or an overhang."
    )
    place = next((tuple(screw.point.tolist()) for screw in screws if screw.hazards), None)
    title = "Screws in unsafe places"
    return *checks, tip, Check("screw_hazards", len(beside), 0, not beside, message, place, title)


def check_sutures(inspection: Inspection) -> tuple[Check, ...]:
    """The suture holes' spread, and the material round each."""
    return _check_fixings(inspection, inspection.part.sutures, SUTURE_MM)


def _check_fixings(inspection: Inspection, holes: np.ndarray, hole_mm: float) -> tuple[Check, ...]:
    """Whether holes (n, 2, 3) surround the part, and have material round them."""
    if len(holes) < FEWEST_FIXINGS:
        reason = f"The part needs {FEWEST_FIXINGS} fixings, and has {len(holes)}. {ARC.advice}"
        return (ARC.unmeasured(WIDEST_ARC_DEGREES, reason),)
    surface, centres = inspection.surface, holes[:, 0]
    middle = np.argwhere(surface.defect & (inspection.material.kept > 0)).mean(0)
    angles = np.sort(np.arctan2(*(surface.project(centres).uv - middle[:, None])))
    widest = np.degrees(np.diff(angles, append=angles[0] + 2 * np.pi).max())

    rings = [_through_ring(inspection, holes, hole_mm / 2 + mm).min(1) for mm in RINGS_MM]
    whole = np.logical_and.accumulate(np.array(rings) > 0.25)
    round_mm = (RINGS_MM[:, None] * whole).max(0)
    return (
        ARC.at_most(widest, WIDEST_ARC_DEGREES),
        ROUND_HOLE.at_least(round_mm.min(), LEAST_ROUND_HOLE_MM, centres[round_mm.argmin()]),
    )


def _through_ring(inspection: Inspection, holes: np.ndarray, radius_mm: float) -> np.ndarray:
    """(n, spokes): the part's thickness along the axis of each hole (n, 2, 3), on a ring."""
    centres, axes = holes.swapaxes(0, 1)
    across = np.array([frame_around(axis, centres)[:2] for axis in axes])
    ring = radius_mm * np.column_stack([np.cos(SPOKES), np.sin(SPOKES)]) @ across
    starts = ((centres + 4 * axes)[:, None] + ring).reshape(-1, 3)
    return _thickness_mm(inspection, starts, -axes.repeat(len(SPOKES), 0)).reshape(len(holes), -1)


def check_tabs(inspection: Inspection) -> tuple[Check, ...]:
    """Each tab's thickness, through a ring about its screw's hole."""
    settings, holes = inspection.settings, as_holes(inspection.part.screws)
    if not len(holes):
        return ()
    through_mm = _through_ring(inspection, holes, settings.screw_hole_mm / 2 + 1).min(1)
    limit = settings.tab_mm - WALL_TOLERANCE_MM
    return (TAB.at_least(through_mm.min(), limit, holes[through_mm.argmin(), 0]),)


def check_engraving(inspection: Inspection) -> Check:
    """The wall under the letters, which must be as thick as anywhere else."""
    label, settings = inspection.material.label, inspection.settings
    limit = (
        settings.sheet_mm - 0.05 if settings.is_onlay else settings.min_wall_mm - WALL_TOLERANCE_MM
    )
    if not label:
        return ENGRAVED.unmeasured(
            limit, "The part is too small for its engraving. Shorten the label."
        )
    vertices = inspection.part.mesh.vertices
    floor = (label.read(label.strokes, vertices) > 0.9) & (inspection.normals @ label.axes[2] > 0)
    if not floor.any():
        return ENGRAVED.unmeasured(limit, "The part has no engraving.")
    points = vertices[floor][one_in_each_cell(vertices[floor], 0.7)]
    normals = inspection.surface.project(points).normals
    through_mm = _thickness_mm(inspection, points + normals * 0.1, -normals)
    return ENGRAVED.at_least(through_mm.min(), limit, points[through_mm.argmin()])


def _thickness_mm(inspection: Inspection, starts: np.ndarray, rays: np.ndarray) -> np.ndarray:
    """How far rays from outside the part run within it, or 0 where they miss it."""
    run_mm, met = inspection.locator.first_hits(starts, rays, 6.0)
    return inspection.locator.first_hits(starts + rays * run_mm[:, None], rays, 20.0)[0] * (
        met >= 0
    )


def check_keep_away(inspection: Inspection) -> Check:
    """The least distance from the part to the curves that it is to keep away from."""
    points = np.vstack([along_curve(curve) for curve in inspection.material.edits.keep_away])
    distances_mm = inspection.locator.distances_mm(points)
    limit = inspection.settings.keep_away_mm - KEEP_AWAY_TOLERANCE_MM
    return KEEP_AWAY.at_least(distances_mm.min(), limit, points[distances_mm.argmin()])
