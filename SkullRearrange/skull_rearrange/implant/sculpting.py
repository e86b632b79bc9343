"""Raising and lowering a part with its rim fixed: as a dome, over the temple, and at handles."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from neural_anatomy.core.volume import transform_points
from skull_rearrange.implant import maps
from skull_rearrange.implant.outer_surface import OuterSurface
from skull_rearrange.implant.seat import Seat
from skull_rearrange.part_settings import ShapeSettings

FIXED_RIM_MM = 2.0
TEMPLE = np.array([54.0, -32.0, -16.0])  # in the head's frame: behind the zygomatic process
TEMPLE_REACH_MM = 45.0
TEMPLE_FADE_MM = 20.0  # from the rim
LEAST_TEMPLE_SHARE = 0.2  # of the filling's peak: a part that gets less does not reach the temple
HANDLE_RANGE_MM = 30.0  # above or below the surface: a point that is farther is on no part
LEAST_HANDLE_REACH_MM = 3.0
STEEPEST = 0.4  # a handle's height over its reach: its flanks then slope by 32 degrees
HANDLE_TOLERANCE_MM = 0.3


@dataclass(frozen=True, eq=False)
class Sculpting:
    """What the user's changes of contour come to on one part."""

    lift: np.ndarray  # a map of millimetres along each cell's line
    notes: tuple[str, ...]  # for the report: each change, as it was made
    warnings: tuple[str, ...]  # what could not be made as asked


def sculpt(seat: Seat, settings: ShapeSettings, handles: np.ndarray) -> Sculpting:
    """Add up the dome, the temple's filling and the handles (n, 3) that lie over this seat."""
    surface, notes, warnings = seat.surface, [], []
    if not (settings.contour_mm or settings.temple_mm or len(handles)):
        return Sculpting(np.zeros(surface.defect.shape), (), ())
    free_mm = (surface.mm_from(~surface.defect) - FIXED_RIM_MM).clip(0)
    lift = _dome(surface, free_mm > 0, settings.contour_mm)
    if settings.temple_mm:
        filling = settings.temple_mm * _temple(seat, free_mm)
        lift = lift + filling / surface.facing.clip(0.4)
        if filling.any():
            volume_ml = (filling * surface.cell_mm**2 / surface.facing.clip(0.4)).sum() / 1000
            notes.append(f"The temple was filled by {filling.max():.1f} mm ({volume_ml:.1f} ml).")
        else:
            warnings.append("It does not reach the temple, which was not filled.")

    numbers = np.flatnonzero(holds_handles(surface, handles))
    projected = surface.project(handles[numbers])
    facing = projected.read(surface.facing)
    asked = projected.height_mm - projected.read(surface.height_mm + lift)
    reaches_mm = projected.read(free_mm).clip(max=settings.handle_reach_mm)
    bumps = _bumps(surface, projected.uv, asked, reaches_mm)
    for number, wanted, made in zip(
        numbers + 1, asked * facing, projected.read(bumps) * facing, strict=True
    ):
        verb = "raised" if made > 0 else "lowered"
        notes.append(f"Handle {number} {verb} the outer face by {abs(made):.1f} mm.")
        if abs(made - wanted) > HANDLE_TOLERANCE_MM:
            warnings.append(
                f"Handle {number} asks for {wanted:+.1f} mm, and got {made:+.1f} mm: more would be "
                "too steep. Move it away from the rim and other handles, or widen its reach."
            )
    return Sculpting(lift + bumps, tuple(notes), tuple(warnings))


def holds_handles(surface: OuterSurface, handles: np.ndarray) -> np.ndarray:
    """Whether each LPS point (n, 3) lies over the defect, and near its surface."""
    projected = surface.project(handles)
    return surface.defect[projected.cells] & (np.abs(projected.depth_mm) < HANDLE_RANGE_MM)


def bell(share: np.ndarray) -> np.ndarray:
    """Falls from 1 at a share of 0 to 0 at a share of 1, and is level at both ends."""
    return np.cos(np.pi / 2 * share.clip(0, 1)) ** 2 * (share < 1)


def _dome(surface: OuterSurface, free: np.ndarray, contour_mm: float) -> np.ndarray:
    still = np.zeros(free.shape)
    if not contour_mm or not free.any():
        return still
    dome = maps.solve_poisson(still, free, surface.cell_mm**2).clip(0)
    dome = ndimage.gaussian_filter((dome / dome.max()) ** 1.7, 1.0)
    return dome * contour_mm / (dome * surface.facing).max()


def _temple(seat: Seat, free_mm: np.ndarray) -> np.ndarray:
    """A map that peaks at 1 over the temple, or is 0 all over."""
    in_head = transform_points(seat.lps_to_head, seat.surface.points)
    in_head[..., 0] = np.abs(in_head[..., 0])
    share = bell(np.linalg.norm(in_head - TEMPLE, axis=-1) / TEMPLE_REACH_MM)
    share *= 1 - bell(free_mm / TEMPLE_FADE_MM)
    share = ndimage.gaussian_filter(share, 1.5) * (free_mm > 0)
    return share / share.max() if share.max() > LEAST_TEMPLE_SHARE else 0 * share


def _bumps(
    surface: OuterSurface, uv: np.ndarray, heights_mm: np.ndarray, reaches_mm: np.ndarray
) -> np.ndarray:
    """A map of bells about cells (2, n), whose sum has the heights there, unless too steep."""
    usable = reaches_mm >= LEAST_HANDLE_REACH_MM
    uv, heights_mm, reaches_mm = uv[:, usable], heights_mm[usable], reaches_mm[usable]
    if not usable.any():
        return np.zeros(surface.defect.shape)
    offsets = np.indices(surface.defect.shape)[:, None] - uv[..., None, None]
    bells = bell(np.hypot(*offsets) * surface.cell_mm / reaches_mm[:, None, None])
    overlaps = np.array([maps.read(each, uv) for each in bells]).T
    # Handles that nearly coincide get their mean, and no spike between them.
    weights = np.linalg.lstsq(overlaps, heights_mm, rcond=0.02)[0]
    return np.tensordot(weights.clip(-STEEPEST * reaches_mm, STEEPEST * reaches_mm), bells, 1)
