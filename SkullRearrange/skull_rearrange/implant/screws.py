"""Where screws may go, and their even spread round a rim."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from neural_anatomy.core.sampling import values_at
from neural_anatomy.core.volume import Volume, transform_points
from skull_rearrange.implant.footing import Footing
from skull_rearrange.implant.outer_surface import OuterSurface
from skull_rearrange.implant.part import Screw
from skull_rearrange.implant.sinuses import outside_bands_mm

STEP_MM = 0.25
DEPTHS_MM = np.arange(STEP_MM / 2, 16, STEP_MM)
DRIVER_MM = np.arange(2.0, 25, 1.5)  # above a screw, where the zygomatic arch may be in the way
REACH_MM = 25.0  # from the rim: no screw lies farther
SPARE_BONE_MM = 0.5  # under the tip of a proposed screw
BEYOND_TIP_MM = 3.0  # an air cell that lies deeper is out of harm's way
KEEP_OFF_MM = {
    "an air cell": 3.0,
    "the orbit or the skull base": 5.0,
    "an old screw hole": 4.0,
    "overhanging bone": 3.0,
}
# A mask may have its air cells filled in. Each is a left centre in the head's frame, and a radius.
LIKELY_AIR = {"mastoid air cells": ((56, 14, -56), 17.0), "frontal sinus": ((8, -82, -20), 16.0)}
FEWEST = 4
PHASES = 12
OFF_TRACK_COST = 2.0  # for each mm across the rim, against a mm along it


@dataclass(frozen=True, eq=False)
class Ground:
    """What a screw would meet at each cell around a defect. Every array is a map."""

    footing: Footing
    bite_mm: float  # the screw's length in the bone
    bone_mm: np.ndarray  # the least thickness under the screw's width
    hazards: dict[str, np.ndarray]  # what the scan shows, by name
    cautions: dict[str, np.ndarray]  # what is estimated from a mean skull

    @classmethod
    def of(cls, footing: Footing, bite_mm: float, soft_tissue: Volume | None) -> "Ground":
        """Sound the bone along the normals. `soft_tissue`, from a CT, tells air from marrow."""
        seat, surface = footing.seat, footing.surface
        near = np.isfinite(footing.bone_height_mm) & (footing.from_rim_mm < REACH_MM + 5)
        above_mm = (footing.bone_height_mm - surface.height_mm)[near, None]
        tops = surface.points[near] + surface.lines[near] * above_mm
        path = tops[:, None] - surface.normals[near, None] * DEPTHS_MM[:, None]
        solid = (values_at(footing.bone, path) > 0.5) | (DEPTHS_MM < STEP_MM)
        bone_mm, air = np.zeros(near.shape), np.zeros(near.shape, bool)
        bone_mm[near] = STEP_MM * solid.cumprod(1).sum(1)
        if soft_tissue is None:  # a hollow with more bone under it
            hollow = ~solid & np.logical_or.accumulate(solid[:, ::-1], 1)[:, ::-1]
        else:
            hollow = ~solid & (values_at(soft_tissue, path, outside=1) < 0.5)
        air[near] = hollow[:, bite_mm + BEYOND_TIP_MM > DEPTHS_MM].any(1)

        covered = np.zeros(near.shape, bool)
        outside = tops[:, None] + surface.normals[near, None] * DRIVER_MM[:, None]
        covered[near] = (values_at(footing.bone, outside) > 0.5).any(1)

        metal = seat.removable.pieces
        metal = metal[np.abs(surface.project(metal).depth_mm - 4) < 3]  # old screws' shanks
        shown = air, ~surface.vault, footing.pits | surface.project(metal).marked(), covered
        hazards = {
            name: surface.mm_from(region) < keep_off_mm
            for (name, keep_off_mm), region in zip(KEEP_OFF_MM.items(), shown, strict=True)
        }
        bone_mm = ndimage.minimum_filter(bone_mm, footprint=ndimage.generate_binary_structure(2, 1))
        return cls(footing, bite_mm, bone_mm, hazards, _cautions(surface, seat.lps_to_head))

    @property
    def safe(self) -> np.ndarray:
        """Where a screw may be proposed."""
        unsafe = np.any([*self.hazards.values(), *self.cautions.values()], 0)
        return self.footing.bearing & ~unsafe & (self.bone_mm >= self.bite_mm + SPARE_BONE_MM)

    def screws_at(self, uv: np.ndarray, proposed: bool) -> tuple[Screw, ...]:
        """The screws at fractional rows and columns (2, n)."""
        underside = self.footing.underside
        cells = zip(*np.rint(uv).astype(int), strict=True)
        return tuple(
            Screw(
                point,
                self.footing.surface.normals[cell],
                float(self.bone_mm[cell]),
                tuple(name for name, region in self.hazards.items() if region[cell]),
                tuple(name for name, region in self.cautions.items() if region[cell]),
                proposed,
            )
            for point, cell in zip(points_at(underside, uv), cells, strict=True)
        )


def _cautions(surface: OuterSurface, lps_to_head: np.ndarray) -> dict[str, np.ndarray]:
    bands = outside_bands_mm(surface.points.reshape(-1, 3), lps_to_head)
    # The margin is for the screw's own width.
    cautions = {name: mm.reshape(surface.defect.shape) < 1.5 for name, mm in bands.items()}
    in_head = transform_points(lps_to_head, surface.points)
    in_head[..., 0] = np.abs(in_head[..., 0])
    for name, (centre, radius_mm) in LIKELY_AIR.items():
        cautions[name] = np.linalg.norm(in_head - centre, axis=-1) < radius_mm
    return cautions


def points_at(surface: OuterSurface, uv: np.ndarray) -> np.ndarray:
    """The LPS points (n, 3) of a surface at fractional rows and columns (2, n)."""
    along = np.moveaxis(surface.points, -1, 0)
    return np.stack(
        [ndimage.map_coordinates(each, uv, order=1, mode="nearest") for each in along], 1
    )


def from_defect_mm(surface: OuterSurface, screws: np.ndarray) -> np.ndarray:
    """Millimetres from each LPS point (n, 3) to a surface's defect, or infinity if out of reach."""
    projected = surface.project(screws)
    on_map = ((projected.uv.T > 0) & (np.array(surface.defect.shape) - 1 > projected.uv.T)).all(1)
    away_mm = projected.read(surface.mm_from(surface.defect))
    reached = on_map & (np.abs(projected.depth_mm) < 10) & (away_mm < REACH_MM)
    return np.where(reached, away_mm, np.inf)


def spread_round(
    surface: OuterSurface, off_track_mm: np.ndarray, allowed: np.ndarray, spacing_mm: float
) -> np.ndarray:
    """Choose cells that are evenly spaced along a closed track, as far as the allowed ones go.

    Args:
        surface: The surface that the maps lie on.
        off_track_mm: A map of the signed distance from the track.
        allowed: A bool map of the cells to choose from.
        spacing_mm: The wanted distance along the track.

    Returns:
        Rows and columns (2, n), in their order round the track.
    """
    track, cells = np.abs(off_track_mm) < surface.cell_mm, np.argwhere(allowed)
    if not track.any() or not len(cells):
        return np.empty((2, 0))
    middle = np.argwhere(track).mean(0)
    angles = np.arctan2(*(np.argwhere(track) - middle).T)
    order = np.argsort(angles)
    arcs_mm = np.cumsum(surface.cell_mm[track][order]) / 2  # the track is two cells wide
    along_mm = np.interp(np.arctan2(*(cells - middle).T), angles[order], arcs_mm)
    length_mm, points = arcs_mm[-1], surface.points[allowed]
    count = max(FEWEST, round(length_mm / spacing_mm))
    step_mm = length_mm / count

    def choice(phase: float) -> tuple[float, list[int]]:
        total, chosen = 0.0, []
        costs_aside = OFF_TRACK_COST * np.abs(off_track_mm[allowed])
        for station_mm in (np.arange(count) + phase) * step_mm:
            away_mm = np.abs((along_mm - station_mm + length_mm / 2) % length_mm - length_mm / 2)
            costs = np.where(away_mm < step_mm / 2, away_mm + costs_aside, np.inf)
            total += min(costs.min(), step_mm) ** 2
            if np.isfinite(costs.min()):
                chosen.append(int(costs.argmin()))
                costs_aside[np.linalg.norm(points - points[chosen[-1]], axis=1) < step_mm / 2] = (
                    np.inf
                )
        return total, chosen

    return cells[min(choice(phase / PHASES) for phase in range(PHASES))[1]].T.astype(float)


def as_holes(screws: tuple[Screw, ...]) -> np.ndarray:
    """(n, 2, 3): each screw's point and axis."""
    return np.reshape([(screw.point, screw.axis) for screw in screws], (-1, 2, 3))
