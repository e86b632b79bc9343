"""Whether a part has the head's shape: against sound bone, the other side and the brain's space.

What the user asked for, as a change of contour or a thickness, is allowed for. A corrected mask is
not, since a slip of the brush looks the same.
"""

from dataclasses import astuple
from weakref import WeakKeyDictionary

import numpy as np
from scipy import ndimage

from neural_anatomy.core.meshes import Mesh
from neural_anatomy.core.sampling import values_at
from neural_anatomy.core.volume import transform_points
from skull_rearrange.bone.head_frame import ORBIT_ROOF_MM
from skull_rearrange.bone.ray_map import exits
from skull_rearrange.checks.inspection import Inspection, tree_of
from skull_rearrange.checks.sound_span import Span, sound_span
from skull_rearrange.checks.verdicts import Check, Criterion
from skull_rearrange.completion.repair import Repair
from skull_rearrange.implant import maps
from skull_rearrange.implant.radial_surface import RAY_STEPS_MM
from skull_rearrange.implant.seat import Seat

STRIDE = 6  # cells between the points at which the span is worked out
SHIFT_MM = 2.0  # by which a ridge may lie elsewhere than in the mean head
# Each limit is a constant and so many deviations of the span, up to a greatest value.
CONTOUR_LIMIT_MM, CONTOUR_DEVIATIONS, LARGEST_CONTOUR_LIMIT_MM = 1.5, 3.0, 12.0
INTRUSION_LIMIT_MM, INTRUSION_DEVIATIONS, LARGEST_INTRUSION_LIMIT_MM = 3.0, 3.0, 15.0
THIN_WALL_MM = 3.0
MAX_GROOVE_MM = 0.8
GROOVE_SIGMA_MM = 4.0
LEAST_FACE_COSINE = 0.7
EDGE_BAND_MM = 3.0  # of the outer face, which is rounded there
MAX_ASYMMETRY_MM = 4.0  # beyond that of the patient's own bone around the defect
RIM_MM = 6.0  # a mirror image this near the defect itself says nothing
ASYMMETRY_PERCENTILE = 90
LEAST_MIRRORED_SHARE = 0.3  # of the part. With less, the defect lies across the midline
# On a head of the mean size. Beyond it, over one estimate in fifty is 2 mm off on average.
MAX_UNCERTAINTY_MM = 2.4
MEASURED_MM = 6.0  # this near the rim, the contour is the bone's own

ADVICE = "Compare the part with the CT there, and correct the missing bone or resect more."
CONTOUR = Criterion(
    "contour_mm", "The outer face's distance from the span of sound bone", "mm", ADVICE
)
GROOVE = Criterion("groove_mm", "The deepest groove in the outer face", "mm", ADVICE)
INTRUSION = Criterion("intrusion_mm", "The part's reach into the brain's space", "mm", ADVICE)
ASYMMETRY = Criterion("asymmetry_mm", "The difference from the other side", "mm", ADVICE)
UNCERTAINTY = Criterion(
    "uncertainty_mm",
    "The outer face's mean uncertainty",
    "mm",
    "Too little sound bone is left to tell the head's shape here. Take the contour from a scan "
    "made before surgery.",
)

_spans: WeakKeyDictionary[Seat, Span] = WeakKeyDictionary()


def check_shape(inspection: Inspection) -> tuple[Check, ...]:
    """The contour and its certainty, grooves, the brain's space, and the other side if sound."""
    surface, span = inspection.surface, span_maps(inspection.material.seat, inspection.repair)
    # The outer face, in millimetres along each cell's line, less what the user asked for. Its edge
    # and the part's side walls are left to the rim's checks.
    mesh, facing_out = (
        inspection.part.mesh,
        (inspection.normals * inspection.projected.normals).sum(1),
    )
    depth_mm = surface.depth_of(
        Mesh(mesh.vertices, mesh.triangles[(facing_out > LEAST_FACE_COSINE)[mesh.triangles].all(1)])
    )
    face_mm = -depth_mm / surface.facing.clip(0.3) - inspection.material.lift
    face = (depth_mm <= inspection.top + 0.1) & (surface.wall_mm > 0)
    face &= surface.mm_from(np.isnan(inspection.top) | ~surface.defect) > EDGE_BAND_MM
    return (
        *_against_span(inspection, span, np.where(face, face_mm, np.nan)),
        *_grooves(inspection, span, face_mm, face),
        *_against_other_side(inspection, face_mm, face),
        *_uncertainty(inspection, face),
    )


def _uncertainty(inspection: Inspection, face: np.ndarray) -> tuple[Check, ...]:
    """What the other checks cannot see: a smooth, plausible contour that is not this head's."""
    surface, uncertainty = inspection.surface, inspection.defect.uncertainty
    points = surface.points[face & (surface.mm_from(~surface.defect) > MEASURED_MM)]
    if uncertainty is None or not len(points):
        return ()
    bands_mm = values_at(uncertainty, points)
    head_size = abs(np.linalg.det(inspection.repair.lps_to_head)) ** (-1 / 3)
    limit = round(MAX_UNCERTAINTY_MM * head_size, 2)
    return (UNCERTAINTY.at_most(bands_mm.mean(), limit, points[bands_mm.argmax()]),)


def span_maps(seat: Seat, repair: Repair) -> Span:
    """The span of sound bone on a seat's cells. It needs no part, and is worked out once."""
    if seat not in _spans:
        _spans[seat] = _span_maps(seat, repair)
    return _spans[seat]


def _span_maps(seat: Seat, repair: Repair) -> Span:
    sparse = seat.surface.points[::STRIDE, ::STRIDE]
    span = sound_span(repair, seat.lost_points, sparse.reshape(-1, 3))
    uv, heights = np.indices(seat.surface.defect.shape) / STRIDE, seat.surface.height_mm
    outer, inner, *deviations = (each.reshape(sparse.shape[:2]) for each in astuple(span))
    # The span is smooth, and the surface from which it was measured need not be.
    spans = (
        maps.read(each + heights[::STRIDE, ::STRIDE], uv, order=3) - heights
        for each in (outer, inner)
    )
    # Where the wall is steep to the rays, as beside an orbit, a small shift moves it far.
    slopes = np.hypot(*np.gradient(outer + heights[::STRIDE, ::STRIDE], STRIDE))
    shifted_mm = SHIFT_MM * ndimage.maximum_filter(slopes, 3)
    return Span(
        *spans, *(maps.read(np.hypot(each, shifted_mm).clip(max=1e3), uv) for each in deviations)
    )


def _against_span(inspection: Inspection, span: Span, face_mm: np.ndarray) -> tuple[Check, Check]:
    surface, projected, vertices = (
        inspection.surface,
        inspection.projected,
        inspection.part.mesh.vertices,
    )
    height_mm = projected.height_mm - projected.read(surface.height_mm + inspection.material.lift)
    facing, in_vault = projected.read(surface.facing).clip(0.3), surface.vault[projected.cells]

    # Any vertex can stand out as a horn, but only the outer face can lie too low.
    outer_mm = projected.read(span.outer_mm)
    # Below the orbits' roofs, the span's outer surface may be the arch of the cheek, so there the
    # face need only cover its inner one.
    is_low = transform_points(inspection.repair.lps_to_head, surface.points)[..., 2] < ORBIT_ROOF_MM
    least_mm = np.where(
        is_low, np.minimum(span.outer_mm, span.inner_mm + THIN_WALL_MM), span.outer_mm
    )
    sunken_mm = np.nan_to_num((face_mm - least_mm)[projected.cells]).clip(max=0)
    off_mm = np.where(height_mm > outer_mm, height_mm - outer_mm, sunken_mm) * facing * in_vault
    inspection.measures["contour"] = off_mm
    contour_limits = CONTOUR_LIMIT_MM + CONTOUR_DEVIATIONS * projected.read(span.outer_deviation_mm)

    asked_mm = outer_mm - inspection.settings.wall_mm / facing
    inner_mm = np.minimum(projected.read(span.inner_mm), asked_mm)
    inside_mm = inspection.measures["intrusion"] = (
        (inner_mm - height_mm).clip(0) * facing * in_vault
    )
    inner_limits = INTRUSION_LIMIT_MM + INTRUSION_DEVIATIONS * projected.read(
        span.inner_deviation_mm
    )

    def at_worst(criterion: Criterion, values: np.ndarray, limits: np.ndarray) -> Check:
        worst = (values / limits).argmax()
        return criterion.at_most(values[worst], round(float(limits[worst]), 2), vertices[worst])

    return (
        at_worst(CONTOUR, np.abs(off_mm), contour_limits.clip(max=LARGEST_CONTOUR_LIMIT_MM)),
        at_worst(INTRUSION, inside_mm, inner_limits.clip(max=LARGEST_INTRUSION_LIMIT_MM)),
    )


def _grooves(
    inspection: Inspection, span: Span, face_mm: np.ndarray, face: np.ndarray
) -> tuple[Check, ...]:
    """How far the outer face dips under its own smoothed form, where a skull has no hollows."""
    surface = inspection.surface
    if not face.any():
        return ()
    off_mm = face_mm - span.outer_mm
    dips_mm = (maps.smoothed(off_mm, face, GROOVE_SIGMA_MM) - off_mm) * surface.facing
    dips_mm = np.where(face & _is_smooth_vault(inspection), dips_mm.clip(0), 0)
    inspection.measures["groove"] = dips_mm[inspection.projected.cells]
    return (
        GROOVE.at_most(
            dips_mm.max(), MAX_GROOVE_MM, surface.points.reshape(-1, 3)[dips_mm.argmax()]
        ),
    )


def _is_smooth_vault(inspection: Inspection) -> np.ndarray:
    """Above the brow, the temple's hollow and the inion."""
    return transform_points(inspection.repair.lps_to_head, inspection.surface.points)[..., 2] > 0


def _against_other_side(
    inspection: Inspection, face_mm: np.ndarray, face: np.ndarray
) -> tuple[Check, ...]:
    surface = inspection.surface
    around = (surface.wall_mm > 0) & ~surface.defect & ~surface.remodelled
    around &= surface.mm_from(surface.defect) < 12
    outside_mm = np.full(face.shape, np.nan)
    outside_mm[face | around] = _outside_mirror_mm(inspection, face | around)
    own_mm = outside_mm[around & np.isfinite(outside_mm)]
    part_mm = np.where(face, outside_mm + face_mm * surface.facing, np.nan)
    shown_mm = part_mm + inspection.material.lift * surface.facing
    inspection.measures["asymmetry"] = shown_mm[inspection.projected.cells]
    if np.isfinite(part_mm).sum() <= LEAST_MIRRORED_SHARE * face.sum() or not len(own_mm):
        return ()
    limit = round(MAX_ASYMMETRY_MM + float(np.percentile(np.abs(own_mm), ASYMMETRY_PERCENTILE)), 2)
    worst = surface.points.reshape(-1, 3)[np.nanargmax(np.abs(part_mm))]
    return (
        ASYMMETRY.at_most(np.nanpercentile(np.abs(part_mm), ASYMMETRY_PERCENTILE), limit, worst),
    )


def _outside_mirror_mm(inspection: Inspection, cells: np.ndarray) -> np.ndarray:
    """How far some cells stand outside the mirror image of the patient's sound bone, or NaN."""
    surface, repair = inspection.surface, inspection.repair
    mirror = np.linalg.inv(repair.lps_to_head) @ np.diag([-1.0, 1, 1, 1]) @ repair.lps_to_head
    along = surface.points[cells, None] + surface.normals[cells, None] * RAY_STEPS_MM[:, None]
    points = transform_points(mirror, along)
    offsets = np.broadcast_to(RAY_STEPS_MM, points.shape[:2])
    outside_mm = -exits(values_at(repair.bone, points), offsets, np.abs(RAY_STEPS_MM[:-1]))
    mirrored = points[:, len(RAY_STEPS_MM) // 2]
    to_lost = tree_of(inspection.material.seat.lost_points).query(
        mirrored, distance_upper_bound=RIM_MM
    )
    return np.where(repair.is_remodelled(mirrored) | np.isfinite(to_lost[0]), np.nan, outside_mm)
