"""Outlines for resection that the user need not draw: round a painted lesion, or a clicked flap."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkFiltersCore import vtkFlyingEdges2D
from vtkmodules.vtkFiltersModeling import vtkContourLoopExtraction

from neural_anatomy.core.grids import to_image_data
from neural_anatomy.core.hounsfield import is_ct
from neural_anatomy.core.polylines import resample, unit_vectors
from neural_anatomy.core.sampling import values_at
from neural_anatomy.core.volume import Volume, transform_points
from neural_anatomy.errors import InputError
from skull_rearrange.bone.cut import check_on_vault
from skull_rearrange.bone.head_frame import MEAN_VAULT_MM, is_vault
from skull_rearrange.bone.ray_map import RayMap
from skull_rearrange.bone.scanned_bone import ScannedBone

CELL_MM = 1.2
POINT_SPACING_MM = 6.0  # few enough points to drag, and enough for a spline to follow the bone
WALL_SHARES = (0.68, 1.25)  # of the mean vault's radius: where the wall is looked for
SAMPLES = 64  # along each ray
THICKEST_WALL_MM = 14.0  # the zygomatic arch lies further out
SMOOTH_MM = 10.0  # a saw follows no notch that is narrower than twice this
FLAP_REACH_MM = 190.0  # on the map, from a click at one end of a hemicraniectomy
FLAP_MARGIN_MM = 2.4  # of the rim, so that the cut runs in sound bone
STEP_MM = 2.0  # within two cells, in both tables
SAW_LINE_SHARE = 0.6  # of the wall's thickness on both sides of it
BRIDGES_MM = (1.5, 3.0, 5.0, 8.0)  # half the width of the healed bridges that are crossed, in turn
NARROWEST_FLAP_MM = 9.0  # the radius of a disc within it: more than a burr hole's
NEAR_CLICK_MM = 10.0  # a mesh laps the rim


@dataclass(frozen=True, eq=False)
class _Vault:
    """The skull's wall along each ray of a map. The radii are those of the nearest bone."""

    rays: RayMap
    inner_mm: np.ndarray
    outer_mm: np.ndarray
    bone_mm: np.ndarray  # how much bone the ray meets
    seen: np.ndarray  # bool: the ray passes through the vault, within the scan

    @classmethod
    def around(cls, scanned: ScannedBone, points: np.ndarray, margin_mm: float) -> "_Vault":
        to_head, bone = scanned.lps_to_head, scanned.mask
        rays = RayMap.around(np.linalg.inv(to_head)[:3, 3], points, CELL_MM, margin_mm)
        directions = rays.rays()
        in_head = directions @ to_head[:3, :3].T
        mean_mm = 1 / np.linalg.norm(in_head / (MEAN_VAULT_MM / 2), axis=-1)
        ijk = bone.to_ijk(rays.centre + directions * mean_mm[..., None])
        seen = is_vault(in_head) & ((ijk > 0) & (ijk < bone.voxels.shape[::-1])).all(-1)

        radii = np.outer(mean_mm[seen], np.linspace(*WALL_SHARES, SAMPLES)).astype(np.float32)
        along = directions[seen][:, None].astype(np.float32) * radii[..., None]
        solid = values_at(bone, along + rays.centre.astype(np.float32)) > 0.5
        inner = np.where(solid, radii, np.inf).min(1)
        solid &= radii < inner[:, None] + THICKEST_WALL_MM
        maps = np.zeros((3, *rays.shape))
        maps[:, seen] = inner, (radii * solid).max(1), solid.sum(1) * (radii[:, 1] - radii[:, 0])
        if not maps[2].any():
            raise InputError("There is no bone of the vault near the lesion or the flap.")
        nearest = ndimage.distance_transform_edt(maps[2] == 0, None, False, True)
        return cls(rays, maps[0][tuple(nearest)], maps[1][tuple(nearest)], maps[2], seen)

    def mm_from(self, region: np.ndarray) -> np.ndarray:
        """Each cell's distance from a region of the map, along the inner table."""
        if not region.any():
            return np.full(region.shape, np.inf)
        nearest, rays = (
            tuple(ndimage.distance_transform_edt(~region, None, False, True)),
            self.rays.rays(),
        )
        return np.linalg.norm(rays - rays[nearest], axis=-1) * ndimage.uniform_filter(
            self.inner_mm, 15
        )

    def outlines(self, region: np.ndarray, margin_mm: float) -> list[np.ndarray]:
        """Smooth closed curves on the outer table, at least a margin away from a region."""
        swollen = ndimage.binary_fill_holes(self.mm_from(region) < margin_mm + SMOOTH_MM)
        inside_mm = ndimage.gaussian_filter(self.mm_from(~swollen) - SMOOTH_MM + CELL_MM / 2, 1.5)
        curves = []
        for cells in _zero_lines(inside_mm):
            radii = ndimage.map_coordinates(self.outer_mm, cells, order=1, mode="nearest")
            radii = ndimage.gaussian_filter1d(ndimage.median_filter(radii, 15, mode="wrap"), 3)
            curve = self.rays.centre + self.rays.rays_at(cells) * radii[:, None]
            curves.append(resample(np.vstack([curve, curve[:1]]), POINT_SPACING_MM)[:-1])
        return curves


def outlines_around(lesion: Volume, scanned: ScannedBone, margin_mm: float) -> list[np.ndarray]:
    """The outlines that ring a painted lesion with a margin, which holds at the inner table too.

    Args:
        lesion: A mask on any grid, of a lesion in the bone or against it.
        scanned: The skull.
        margin_mm: Of sound bone, all round.

    Returns:
        Closed curves of LPS points (n, 3): one for each group of islands.
    """
    if is_ct(lesion):
        raise InputError("The lesion must be a mask or a segment, and not a CT.")
    if not len(points := lesion.centres(lesion.voxels > 0)):
        raise InputError("The lesion's segment is empty.")
    head = transform_points(scanned.lps_to_head, points)
    if np.linalg.norm(unit_vectors(head).mean(0)) < 0.5:
        raise InputError("The lesion spans half of the head or more: check the choice of segment.")
    outermost = points[[np.linalg.norm(head, axis=1).argmax()]]
    check_on_vault(outermost, scanned.lps_to_head, "The lesion")
    vault = _Vault.around(scanned, points, margin_mm + 3 * SMOOTH_MM)
    painted = np.zeros(vault.rays.shape, bool)
    cells = np.rint(vault.rays.locate(points)[0]).astype(int)
    painted.flat[np.ravel_multi_index(cells, painted.shape, "clip")] = True
    return vault.outlines(painted, margin_mm + lesion.spacing.max() / 2)


def outline_of_flap(click: np.ndarray, scanned: ScannedBone) -> np.ndarray:
    """Propose the outline round the bone flap or the old implant at an LPS point (3,).

    A flap is what a saw line, an opening or a step in both tables parts from the rest of the
    skull. Metal and plastic are not bone, and so count as an opening.

    Returns:
        A closed curve of LPS points (n, 3), in the sound bone just outside the flap.

    Raises:
        InputError: Nothing there is parted from the skull.
    """
    click = np.array(click, float).reshape(1, 3)
    check_on_vault(click, scanned.lps_to_head, "The point on the flap")
    # The map is coarse and cut short far from its middle, so the second one is centred on the flap.
    rough = _flap_at(click, _Vault.around(scanned, click, FLAP_REACH_MM))
    return _flap_at(click, _Vault.around(scanned, rough, 3 * SMOOTH_MM))


def _flap_at(click: np.ndarray, vault: _Vault) -> np.ndarray:
    at = tuple(np.rint(vault.rays.locate(click)[0][:, 0]).astype(int))
    beyond = ~ndimage.binary_erosion(vault.seen)  # the map's edge too
    from_break_mm = vault.mm_from(_breaks(vault))
    for bridge_mm in BRIDGES_MM:
        skull = ndimage.binary_propagation(beyond, mask=from_break_mm > bridge_mm)
        within_mm = (vault.mm_from(skull) - bridge_mm) * vault.seen
        parted = within_mm > NARROWEST_FLAP_MM
        labels = ndimage.label(parted)[0]
        if vault.mm_from(parted)[at] < NARROWEST_FLAP_MM + NEAR_CLICK_MM:
            nearest = ndimage.distance_transform_edt(~parted, None, False, True)[:, at[0], at[1]]
            core = labels == labels[tuple(nearest)]
            # A gap in a flap that is still joined to the skull is not that flap.
            if skull[at] and bridge_mm < BRIDGES_MM[-1]:
                continue
            flap = (within_mm > 0) & (vault.mm_from(core) < 1.5 * NARROWEST_FLAP_MM)  # and corners
            return max(vault.outlines(flap, FLAP_MARGIN_MM), key=len)
    raise InputError(
        "No saw line, opening or step parts the bone at that point from the skull. "
        "Click in the middle of the flap, or draw the outline."
    )


def _breaks(vault: _Vault) -> np.ndarray:
    """A bool map of the openings, saw lines and steps."""
    thin = vault.bone_mm <= SAW_LINE_SHARE * ndimage.grey_closing(vault.bone_mm, 5)
    inner, outer = (np.array(np.gradient(radii)) * 2 for radii in (vault.inner_mm, vault.outer_mm))
    steps = []
    for rise in (inner, outer):
        ledge = rise - ndimage.uniform_filter(rise, (1, 15, 15))
        steps.append(ndimage.maximum_filter(np.hypot(*ledge), 3) > STEP_MM)
    return (thin | steps[0] & steps[1]) & vault.seen


def _zero_lines(values: np.ndarray) -> list[np.ndarray]:
    """The closed lines round a map's positive regions, each as rows and columns (2, n)."""
    squares, loops = vtkFlyingEdges2D(), vtkContourLoopExtraction()
    squares.SetInputData(to_image_data(np.pad(values, 1, constant_values=-1)[None]))
    squares.SetValue(0, 0)
    loops.SetInputConnection(squares.GetOutputPort())
    loops.Update()
    found = loops.GetOutput()
    cells = vtk_to_numpy(found.GetPoints().GetData())[:, 1::-1] - 1
    order, starts = found.GetPolys().GetConnectivityArray(), found.GetPolys().GetOffsetsArray()
    return [cells[line].T for line in np.split(vtk_to_numpy(order), vtk_to_numpy(starts)[1:-1])]
