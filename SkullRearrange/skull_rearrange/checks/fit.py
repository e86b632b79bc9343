"""The check stage: measures a finished mesh against the patient's bone.

Nothing is taken from shaping but the defect and its map, which say where to measure.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage
from scipy.spatial import cKDTree

from neural_anatomy.core import grids
from neural_anatomy.core.meshes import Mesh, contour
from neural_anatomy.core.sampling import values_at
from neural_anatomy.core.volume import Volume
from skull_rearrange.bone.bone_surface import BoneSurface
from skull_rearrange.checks.seam import one_in_each_cell, visible_seam
from skull_rearrange.checks.verdicts import Check, at_least, at_most, check_crossings, check_solid
from skull_rearrange.completion.repair import PATH_MM
from skull_rearrange.implant import maps
from skull_rearrange.implant.insertion import meets_bone
from skull_rearrange.implant.locator import Locator
from skull_rearrange.implant.outer_surface import OuterSurface, Projected
from skull_rearrange.implant.part import Part
from skull_rearrange.implant.radial_surface import LAP_DEPTH_MM, LAP_MM
from skull_rearrange.part_settings import ShapeSettings

CLEARANCE_TOLERANCE_MM = 0.2  # the mesh is flat between its vertices, and the bone is not
WALL_TOLERANCE_MM = 0.15
MAX_JAM_MM = 0.1
PATH_STEP_MM = 0.5
MAX_EXTRA_GAP_MM = 1.0  # beyond the clearance
MAX_STEP_MM = 0.5
RIM_PERCENTILE = 95
RIM_BAND_MM = 5.0  # how far from the rim its values are shown
MAX_STANDOFF_MM = 2.5  # coarse, since a hollow of the true skull reads as a ledge too
MEASURED_MM = 2.5  # how far along the rim one measurement holds
MIN_EDGE_MM = 0.5
THINNEST_LIP_MM = 0.9
THICKEST_MM = 12.0
SAMPLE_MM = 1.2
TAPER_WALLS, BEVEL_WALLS = 1.25, 2.5  # the longest tapers, in least walls
MAX_OPENING_MM2 = 0.0
UNDER_MM = np.arange(0, 25, 0.5)
MIN_COVERED_PERCENT = 90.0
SAMPLE_POINTS = 10_000


@dataclass(frozen=True, eq=False)
class CheckResults:
    """A part's checks, with the measurements behind them."""

    checks: tuple[Check, ...]
    measures: dict[str, np.ndarray]  # millimetres at each vertex, or NaN
    thin_places: np.ndarray  # LPS points inside the walls and edges that failed
    unchecked_percent: float  # of the rim

    @property
    def failed(self) -> set[str]:
        """The names of the checks that failed."""
        return {check.name for check in self.checks if not check.passed}


def check_part(
    part: Part,
    bone: Volume,
    missing: Volume,
    surface: OuterSurface,
    kept: np.ndarray,
    settings: ShapeSettings,
) -> CheckResults:
    """Check a part's mesh, clearance, insertion, rim and walls. `kept` maps what trims leave."""
    inspection = Inspection(part, bone, missing, surface, kept, settings, {}, [])
    checks = (
        check_solid(part.mesh),
        check_crossings(part.mesh, part.ijk_to_lps),
        inspection.clearance(),
        inspection.insertion(),
        *inspection.rim(),
        *inspection.rest_of_rim(),
        *inspection.walls(),
        *inspection.openings(),
    )
    measures = {name: mm.astype(np.float32) for name, mm in inspection.measures.items()}
    thin_places = np.reshape(inspection.thin_places, (-1, 3))
    return CheckResults(checks, measures, thin_places, inspection.unchecked_percent())


@dataclass(frozen=True, eq=False)
class Inspection:
    """The checks of one part, which share cached geometry and collect per-vertex measures."""

    part: Part
    bone: Volume
    missing: Volume
    surface: OuterSurface
    kept: np.ndarray
    settings: ShapeSettings
    measures: dict[str, np.ndarray]
    thin_places: list[np.ndarray]

    @cached_property
    def normals(self) -> np.ndarray:
        """The part's vertex normals (n, 3)."""
        return self.part.mesh.vertex_normals()

    @cached_property
    def tree(self) -> cKDTree:
        """A k-d tree of the part's vertices."""
        return _tree(self.part.mesh.vertices)

    @cached_property
    def locator(self) -> Locator:
        """Ray and distance queries on the part's triangles."""
        return Locator(self.part.mesh)

    @cached_property
    def near_bone(self) -> BoneSurface:
        """The bone's surface near the part."""
        return BoneSurface(self.bone, self.part.mesh.vertices, self.settings.clearance_mm + 1)

    @cached_property
    def projected(self) -> Projected:
        """The part's vertices, projected onto the outer surface."""
        return self.surface.project(self.part.mesh.vertices)

    @cached_property
    def top(self) -> np.ndarray:
        """A map of how far the part's outer face lies under the surface, or NaN beside it."""
        return self.surface.depth_of(self.part.mesh)

    @cached_property
    def outline(self) -> np.ndarray:
        """The cells along the defect's edge, but for where the part was trimmed on purpose."""
        near_part = self.surface.mm_from(np.isfinite(self.top)) < RIM_BAND_MM
        edge = self.surface.defect & ndimage.binary_dilation(~self.surface.defect) & (self.kept > 2)
        return edge & (self.surface.vault | near_part)

    @cached_property
    def rim_points(self) -> tuple[np.ndarray, np.ndarray]:
        """The points of the rim that can be measured, and the step at each, or NaN."""
        points = self._rim_points()
        return points, self._steps(points)

    @cached_property
    def measured(self) -> np.ndarray:
        """The cells at which both the gap and the step are known."""
        points, steps = self.rim_points
        return self.surface.project(points[np.isfinite(steps)]).marked()

    @cached_property
    def unchecked(self) -> np.ndarray:
        """The cells of the outline that no measurement speaks for."""
        surface = self.surface
        reach_mm = np.where(surface.wall_mm > 1, 2 * LAP_MM, MEASURED_MM)
        return self.outline & (surface.mm_from(self.measured) > reach_mm)

    def unchecked_percent(self) -> float:
        """The percentage of the rim where gap and step could not be measured."""
        return float(100 * self.unchecked.sum() / max(self.outline.sum(), 1))

    def clearance(self) -> Check:
        """Check the least distance from the part's vertices to the bone."""
        nearest = self.near_bone.signed_distance(self.part.mesh.vertices).min()
        limit = self.settings.clearance_mm - CLEARANCE_TOLERANCE_MM
        sentence = "The part keeps {:.2f} mm from the bone, and needs {:.2f} mm."
        return at_least("clearance_mm", nearest, limit, sentence)

    def insertion(self) -> Check:
        """Check how deep the leading vertices enter bone along the removal direction."""
        vertices, outward = self.part.mesh.vertices, self.part.outward
        moves = np.outer(np.arange(0, PATH_MM, PATH_STEP_MM), outward)
        leading = np.flatnonzero(self.normals @ outward > -0.3)
        suspects = leading[meets_bone(self.bone, vertices[leading], moves)]
        depths = self.measures["insertion"] = np.zeros(len(vertices))
        for some in np.array_split(suspects, len(suspects) // SAMPLE_POINTS + 1):
            if len(some):
                path = (vertices[some] + moves[:, None]).reshape(-1, 3)
                inside = -BoneSurface(self.bone, path, 2.0).signed_distance(path)
                depths[some] = inside.reshape(len(moves), -1).max(0).clip(0)
        sentence = "Going in, the part cuts {:.2f} mm into bone, and may cut {:g} mm."
        return at_most("insertion_mm", depths.max(), MAX_JAM_MM, sentence)

    def rim(self) -> tuple[Check, Check]:
        """Check the 95th percentiles of the gap and the step along the rim."""
        limit = self.settings.clearance_mm + MAX_EXTRA_GAP_MM
        vertices, (points, steps) = self.part.mesh.vertices, self.rim_points
        if not np.isfinite(steps).any():
            message = "The part does not meet the bone's outer surface anywhere."
            self.measures["gap"] = self.measures["step"] = np.full(len(vertices), np.nan)
            return (
                Check("rim_gap_mm", None, limit, False, message),
                Check("rim_step_mm", None, MAX_STEP_MM, False, "There is no rim to be level with."),
            )
        gaps = self.locator.distances_mm(points)
        reach_mm = RIM_BAND_MM + np.percentile(gaps, 99)
        nearest = _tree(points).query(vertices, distance_upper_bound=reach_mm)[1]
        self.measures["gap"], self.measures["step"] = (
            np.append(values, np.nan)[nearest] for values in (gaps, steps)
        )
        along = (
            f"Along {RIM_PERCENTILE}% of the {'checked ' if self.unchecked.any() else ''}rim, the "
        )
        within = " is within {:.2f} mm, and may be {:.2f} mm."
        gap, step = (np.nanpercentile(mm, RIM_PERCENTILE) for mm in (gaps, np.abs(steps)))
        return (
            at_most("rim_gap_mm", gap, limit, along + "gap" + within),
            at_most("rim_step_mm", step, MAX_STEP_MM, along + "step" + within),
        )

    def rest_of_rim(self) -> tuple[Check, ...]:
        """Mark the part where the map cannot measure its rim, and look for gross faults there."""
        surface, settings, mesh = self.surface, self.settings, self.part.mesh
        if not self.unchecked.any():
            return ()
        zone = (surface.mm_from(self.unchecked) < RIM_BAND_MM) | (surface.wall_mm <= 0)
        zone &= (surface.mm_from(self.measured) > MEASURED_MM) & (self.kept > 2)
        marked = zone[self.projected.cells]
        self.measures["unchecked"] = marked
        if not marked.any():
            return ()
        places, centre = mesh.vertices[marked], surface.projection.lines()[0]
        seam = visible_seam(mesh, self.locator, places, self.bone, self.missing, centre, settings)
        if not len(seam.points):
            return ()
        nearest = _tree(seam.points).query(mesh.vertices, distance_upper_bound=RIM_BAND_MM)[1]
        self.measures["standoff"] = np.append(seam.standoff_mm, np.nan)[nearest]
        length_mm = seam.length_mm[seam.standoff_mm > MAX_STANDOFF_MM].sum()
        limit_mm = float(surface.cell_mm[self.outline].sum()) * (100 - RIM_PERCENTILE) / 100
        sentence = (
            f"On the violet rim, the largest ledge or gap is {seam.standoff_mm.max():.1f} mm. "
            f"It is over {MAX_STANDOFF_MM:g} mm for a length of "
            "{:.1f} mm, and may be for {:.1f} mm."
        )
        return (at_most("standoff_length_mm", length_mm, limit_mm, sentence),)

    def _rim_points(self) -> np.ndarray:
        """The edge of the bone's outer face, beside each cell of the outline."""
        surface = self.surface
        outline = surface.points[self.outline & (surface.wall_mm > 1)]
        if not len(outline):
            return outline
        near = self.bone.crop(grids.box_around(self.bone, outline, LAP_MM + 2))
        points = contour(grids.padded(near), 0.5).vertices
        below_mm = surface.project(points).depth_mm
        # No part can lie over bone that is shallower than its clearance and its thinnest edge,
        # so such bone is still the outer face, and the step judges how low it is.
        shallow_mm = max(self.settings.clearance_mm + THINNEST_LIP_MM, self.bone.spacing.max() / 2)
        points = points[below_mm < shallow_mm]
        distance, nearest = _tree(points).query(outline, distance_upper_bound=2 * LAP_MM)
        return points[nearest[np.isfinite(distance)]]

    def _steps(self, points: np.ndarray) -> np.ndarray:
        """How far the part stands above the bone, from a strip of each beside every rim point.

        Both are measured from one smooth surface, which takes the skull's curve out.
        """
        surface, mesh = self.surface, self.part.mesh
        outer = ((self.normals * self.projected.normals).sum(1) > 0.9)[mesh.triangles].all(1)
        face = surface.depth_of(Mesh(mesh.vertices, mesh.triangles[outer]))
        on_face, wall = face <= self.top + 0.1, surface.wall_mm > 0
        on_part = wall & on_face & (surface.mm_from(~(on_face & surface.defect)) < 3)
        from_part_mm = surface.mm_from(on_face | surface.defect) - self.settings.clearance_mm
        on_bone = wall & (from_part_mm > 1) & (from_part_mm < 4)
        on_bone &= (
            surface.height_mm - surface.bone_height_mm < LAP_DEPTH_MM
        )  # not the floor of a sinus
        sigma = max(2.5, 1.5 * self.bone.spacing.max()) / maps.CELL_MM
        part_mm = maps.local_mean(face, on_part, sigma)
        bone_mm = maps.local_mean(surface.bone_depth_mm, on_bone, sigma)
        return (bone_mm - part_mm)[surface.project(points).cells]

    def walls(self) -> tuple[Check, Check]:
        """Measure straight through the part, from a sample of its vertices."""
        mesh, settings = self.part.mesh, self.settings
        chosen = one_in_each_cell(mesh.vertices, SAMPLE_MM)
        points, inward = mesh.vertices[chosen], -self.normals[chosen]
        through, met = self.locator.first_hits(points, inward, THICKEST_MM)
        far_side = Mesh(mesh.vertices, mesh.triangles[met]).area_vectors()
        # A ray that leaves at a slant has only cut a blunt corner.
        opposed = (far_side * inward).sum(1) > 0.5 * np.linalg.norm(far_side, axis=1)
        measured = opposed | (met < 0)
        if measured.any():
            points, inward, through = points[measured], inward[measured], through[measured]
        self.measures["thickness"] = through[_tree(points).query(mesh.vertices)[1]]

        # A wall must taper at its edges, but only just beside a place that holds a ball as wide
        # as the least wall. On a bevel of the bone the taper is longer.
        limit = settings.min_wall_mm - WALL_TOLERANCE_MM
        thin = np.flatnonzero(through < limit)
        reach_mm = BEVEL_WALLS * settings.min_wall_mm + limit
        near = np.isfinite(
            _tree(points[thin]).query(mesh.vertices, distance_upper_bound=reach_mm)[0]
        )
        centres = mesh.vertices[near] - self.normals[near] * limit / 2
        fits = np.isinf(self.tree.query(centres, distance_upper_bound=limit / 2 - 0.05)[0])
        to_ball_mm = _tree(centres[fits]).query(points[thin])[0]
        ends = (points[thin], points[thin] + inward[thin] * through[thin, None])
        on_bone = (
            np.minimum(*map(self.near_bone.signed_distance, ends)) < settings.clearance_mm + 0.9
        )
        tapers = to_ball_mm < np.where(on_bone, BEVEL_WALLS, TAPER_WALLS) * settings.min_wall_mm
        wall = np.delete(through, thin[tapers]).min(initial=THICKEST_MM)
        flawed = through < MIN_EDGE_MM
        flawed[thin[~tapers]] = True
        self.thin_places.extend((points + inward * through[:, None] / 2)[flawed])
        wall_sentence = "The thinnest wall is {:.2f} mm, and needs {:.2f} mm."
        edge_sentence = "The thinnest edge is {:.2f} mm, and needs {:g} mm."
        return (
            at_least("wall_mm", wall, limit, wall_sentence),
            at_least("edge_mm", through.min(), MIN_EDGE_MM, edge_sentence),
        )

    def openings(self) -> tuple[Check, Check]:
        """What neither part nor bone covers, beyond the rim's gap and what was asked for."""
        surface, settings = self.surface, self.settings
        covered = np.isfinite(self.top)
        wanted = surface.defect & (self.kept > 1.5)
        if len(self.part.holes):
            drilled = surface.project(self.part.holes[:, 0]).marked()
            wanted &= surface.mm_from(drilled) > settings.hole_mm / 2 + 1.5
        shielded = np.isfinite(surface.bone_height_mm) | ~surface.defect
        groove = surface.mm_from(shielded) <= settings.clearance_mm + MAX_EXTRA_GAP_MM + 1
        bare = wanted & ~covered & ~groove
        # Beside the cheek bone, the wall that closes the skull lies far under the outer surface.
        under = surface.points[bare, None] - surface.lines[bare, None] * UNDER_MM[:, None]
        bare[bare.copy()] = (values_at(self.bone, under) < 0.5).all(1)
        opening = bare & surface.vault
        distance_mm = surface.mm_from(opening)
        self.measures["opening"] = np.minimum(self.projected.read(distance_mm), 99)
        share = 100 - 100 * surface.area_mm2(bare) / max(surface.area_mm2(wanted), 1e-6)
        open_sentence = "The part leaves {:.1f} sq mm of the vault open, and may leave {:g}."
        cover_sentence = "The part covers {:.2f}% of the defect, and must cover {:g}%."
        return (
            at_most("opening_mm2", surface.area_mm2(opening), MAX_OPENING_MM2, open_sentence),
            at_least("covered_percent", share, MIN_COVERED_PERCENT, cover_sentence),
        )


def _tree(points: np.ndarray) -> cKDTree:
    return cKDTree(points, balanced_tree=False, compact_nodes=False)
