"""The geometry of a planned cut through the vault. Needs no torch.

An outline rings the rays that pass through it from the head's centre. The cut's wall meets those
rays at the inner table, and leans away from them on its way out.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage

from neural_anatomy.core.polylines import resample, unit_vectors
from neural_anatomy.core.sampling import values_at
from neural_anatomy.core.volume import Volume, check_points, transform_points
from neural_anatomy.errors import InputError
from skull_rearrange.bone.head_frame import MEAN_VAULT_MM
from skull_rearrange.bone.ray_map import RayMap

WALL_DEGREES = 10.0
CELL_MM = 0.5
MAP_MARGIN_MM = 25.0
THICKEST_WALL_MM = 22.0  # under the outline. Deeper bone is the skull base.
DEEPEST_OUTLINE_MM = 20.0  # a spline through few clicks runs under the surface
USUAL_WALL_MM = 7.0  # where the outline passes over an opening
EVEN_WALL_MM = 8.0  # along the outline: the wall is smooth over this length, for the saw
SPARE_MM = 4.0  # the saw passes this far beyond both tables
VAULT_SHARES = (0.55, 1.6)  # of the mean vault's radius: where an outline may lie
NARROWEST_MM = 10.0


@dataclass(frozen=True, eq=False)
class Cut:
    """The wall that the saw leaves on the bone that stays."""

    centre: np.ndarray  # of the head, in LPS
    outline: np.ndarray  # (n, 3) LPS points about `CELL_MM` apart, on the outer table
    floor_mm: np.ndarray  # (n,) the inner table's distance from the centre, under each point

    @classmethod
    def along(cls, outline: np.ndarray, bone: Volume, lps_to_head: np.ndarray) -> "Cut":
        """The cut along a closed curve of LPS points (n, 3), which need only lie near the bone.

        Raises InputError for a curve that rings no patch of the vault.
        """
        outline, centre = np.array(outline, float), np.linalg.inv(lps_to_head)[:3, 3]
        if outline.shape[1:] != (3,) or len(outline) < 3:
            raise InputError("The outline needs at least three points in space.")
        check_on_vault(outline, lps_to_head, "The outline")
        outline = resample(np.vstack([outline, outline[:1]]), CELL_MM)[:-1]
        rays = unit_vectors(outline - centre)
        if not (rays @ rays.mean(0) > 0.01).all():
            raise InputError("The outline spans half of the head or more: divide it in two.")
        inner, outer = _tables(bone, centre, outline)
        cut = cls(centre, centre + rays * outer[:, None], inner)
        if 2 * cut._maps[0].max() * outer.mean() < NARROWEST_MM:
            raise InputError(
                f"The outline rings less than {NARROWEST_MM:g} mm of the vault's face. "
                "Draw it on the skull in the 3D view, and not within a slice."
            )
        return cut

    @cached_property
    def rays(self) -> RayMap:
        """A map of the rays within the outline and around it."""
        return RayMap.around(self.centre, self.outline, CELL_MM, MAP_MARGIN_MM)

    def measure(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Where LPS points (n, 3) lie against the cut.

        Returns:
            Two arrays (n,) of millimetres: how far inside the wall each point is, and how far
            within the saw's reach, which ends a little beyond both tables. Both can be negative.
        """
        angle, floor, top = self.tables_at(points)
        radii = np.linalg.norm(points - self.centre, axis=1)
        lean = np.radians(WALL_DEGREES)
        inside_mm = angle * radii * np.cos(lean) + (radii - floor).clip(0) * np.sin(lean)
        return inside_mm, np.minimum(radii - floor, top - radii) + SPARE_MM

    def tables_at(self, points: np.ndarray) -> list[np.ndarray]:
        """For the rays through LPS points (n, 3), three arrays (n,).

        They are the radians inside the outline, and the radii in millimetres of the inner and the
        outer table at the outline's nearest point.
        """
        cells = self.rays.locate(points)[0]
        return [
            ndimage.map_coordinates(values, cells, np.float32, order=1, mode="nearest")
            for values in self._maps
        ]

    def inside_mm(self, points: np.ndarray) -> np.ndarray:
        """How far LPS points (n, 3) lie inside the wall, or outside it if negative."""
        return self.measure(points)[0]

    @cached_property
    def _maps(self) -> np.ndarray:
        """What `tables_at` reads."""
        cells, radii = self.rays.locate(resample(self.outline[np.r_[: len(self.outline), 0]], 0.2))
        line = np.zeros(self.rays.shape, bool)
        line[tuple(np.rint(cells).astype(int))] = True
        ringed = ndimage.binary_fill_holes(line)  # every lobe of a curve that crosses itself
        inside, outside = map(ndimage.distance_transform_edt, (ringed, ~ringed))
        signed = ndimage.gaussian_filter(np.where(ringed, inside - 0.5, 0.5 - outside), 1.5)

        cells, radii = self.rays.locate(self.outline)
        owners = np.full(self.rays.shape, -1)
        owners[tuple(np.rint(cells).astype(int))] = np.arange(len(radii))
        nearest = ndimage.distance_transform_edt(owners < 0, None, False, True)
        tables = (
            ndimage.gaussian_filter(table[owners[tuple(nearest)]], 2)
            for table in (self.floor_mm, radii)
        )
        return np.array([signed * self.rays.cell_angles(), *tables], np.float32)


def check_on_vault(points: np.ndarray, lps_to_head: np.ndarray, name: str) -> None:
    """Raise InputError, citing `name`, unless all LPS points (n, 3) lie near the vault."""
    check_points(points, name)
    shares = np.linalg.norm(transform_points(lps_to_head, points) / (MEAN_VAULT_MM / 2), axis=1)
    if shares.min() < VAULT_SHARES[0] or shares.max() > VAULT_SHARES[1]:
        raise InputError(f"{name} does not lie on this skull's vault: was it made on this scan?")


def _tables(bone: Volume, centre: np.ndarray, outline: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The radii (n,) of the inner and the outer table on the rays through an outline's points."""
    radii, rays = np.linalg.norm(outline - centre, axis=1), unit_vectors(outline - centre)
    offsets = np.arange(-THICKEST_WALL_MM, DEEPEST_OUTLINE_MM, 0.25)
    solid = values_at(bone, outline[:, None] + rays[:, None] * offsets[:, None]) > 0.5
    # The wall nearest to the point: the zygomatic arch may lie further out.
    nearest = np.where(solid, np.abs(offsets), np.inf).argmin(1)
    beyond = ~solid & (np.arange(len(offsets)) > nearest[:, None])
    outer = np.where(solid.any(1) & beyond.any(1), offsets[beyond.argmax(1)], 0)
    inner = np.where(solid.any(1), offsets[solid.argmax(1)], -USUAL_WALL_MM)
    width = round(EVEN_WALL_MM / CELL_MM)
    inner = ndimage.minimum_filter1d(radii + inner, width, mode="wrap")
    outer = ndimage.median_filter(radii + outer, width, mode="wrap")
    return (
        ndimage.gaussian_filter1d(inner, width / 3, mode="wrap"),
        ndimage.gaussian_filter1d(outer, 2, mode="wrap"),
    )
