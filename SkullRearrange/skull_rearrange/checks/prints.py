"""The other things to print: a two-part mould, and the bone around a defect."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from neural_anatomy.core import grids
from neural_anatomy.core.meshes import Mesh
from neural_anatomy.core.volume import Volume, bounding_box
from neural_anatomy.errors import InputError
from skull_rearrange.bone.morphology import dilate
from skull_rearrange.checks.design import Design, Implant
from skull_rearrange.checks.verdicts import Check, Criterion, check_crossings, check_solid
from skull_rearrange.implant import maps
from skull_rearrange.implant.inlay import STEP_MM, solid_mesh
from skull_rearrange.implant.tabs import undrilled_field
from skull_rearrange.part_settings import NO_MOULD

FLANGE_MM = 16.0
FLOOR_MM = 6.0
KEY_RADIUS_MM, KEY_HEIGHT_MM, KEY_PLAY_MM = 5.5, 4.0, 0.1
VENT_RADIUS_MM = 1.5
MAX_HOOKED_MM2 = 1.0
MAX_FILLED_PERCENT = 2.0
BONE_REACH_MM = 20.0
BONE_STEP_MM = 0.5
BONE_BLUR_MM = 0.3
FILLED = Criterion("filled_percent", "What the cast fills in of the part's hollows", "%")
HOOKED = Criterion("undercut_mm2", "The mould's undercut", "sq mm")


@dataclass(frozen=True, eq=False)
class Print:
    """A printable mesh other than the implant, with its checks."""

    name: str  # "mould-inner", "mould-outer" or "bone"
    mesh: Mesh  # in the part's place, in LPS millimetres
    checks: tuple[Check, ...]


def mould(design: Design, implant: Implant) -> tuple[Print, Print]:
    """The inner and outer halves of a mould for the implant without its holes and engraving.

    Each half is all that lies to one side of the part and of a parting surface, along the removal
    direction, and so has no undercut.
    """
    if design.settings.is_onlay:
        raise InputError(NO_MOULD)
    part = _padded_field(design, implant)
    field, step_mm = part.voxels, float(part.spacing[0])
    under_top = np.maximum.accumulate(field[::-1])[::-1]
    over_bottom = np.maximum.accumulate(field)
    filled = np.count_nonzero((under_top > 0) & (over_bottom > 0)) / np.count_nonzero(field > 0)
    fill_check = FILLED.at_most(100 * (filled - 1), MAX_FILLED_PERCENT)

    height = step_mm * np.arange(len(field), dtype=np.float32)[:, None, None]
    weights = (field + 0.3).clip(0) ** 2
    beside = weights.sum(0) < 1e-3
    parting = maps.solve_poisson((weights * height).sum(0) / weights.sum(0).clip(1e-3), beside)
    cells_mm = step_mm * np.indices(parting.shape)

    def from_cell_mm(place_mm: np.ndarray) -> np.ndarray:
        return np.hypot(*(cells_mm - place_mm[:, None, None]))

    # Keys at three corners let the halves meet in one way only.
    near, far = FLANGE_MM / 2, cells_mm[:, -1, -1] - FLANGE_MM / 2
    keys = np.array([(near, near), (near, far[1]), (far[0], near)])
    from_key_mm = np.min([from_cell_mm(key) for key in keys], 0)

    def with_keys(play_mm: float) -> np.ndarray:
        cones = (1.5 * (KEY_RADIUS_MM + play_mm - from_key_mm)).clip(0, KEY_HEIGHT_MM + play_mm)
        return (parting + cones).astype(np.float32)

    tops = ndimage.gaussian_filter((under_top > 0).sum(0, dtype=np.float32), 3)
    vent_mm = cells_mm.reshape(2, -1)[:, tops.argmax()]
    vent = (from_cell_mm(vent_mm) - VENT_RADIUS_MM).astype(np.float32)
    inner = np.minimum(with_keys(0) - height, -over_bottom)
    outer = np.minimum(np.minimum(height - with_keys(KEY_PLAY_MM), -under_top), vent)
    return (
        _half("mould-inner", part.with_voxels(inner), -implant.part.outward, fill_check),
        _half("mould-outer", part.with_voxels(outer), implant.part.outward, fill_check),
    )


def _padded_field(design: Design, implant: Implant) -> Volume:
    """The part's field, with room around it for the mould's walls."""
    material = design.materials()[implant.number]
    field = undrilled_field(implant.part, material, design.soft_tissue)[0]
    labels = ndimage.label(field.voxels > 0)[0]
    largest = labels == np.bincount(labels[labels > 0]).argmax()
    raised = field.with_voxels((field.voxels + STEP_MM).clip(0) * dilate(largest, 2))
    width = np.ceil(np.array([FLANGE_MM, FLANGE_MM, FLOOR_MM]) / field.spacing).astype(int)
    padded = grids.padded(raised.crop(bounding_box(largest, 2)), width)
    return padded.with_voxels(padded.voxels - np.float32(STEP_MM))


def _half(name: str, field: Volume, away: np.ndarray, fill_check: Check) -> Print:
    # One value all round the border gives the block flat sides.
    block = np.zeros(field.voxels.shape, bool)
    block[1:-1, 1:-1, 1:-1] = True
    field = field.with_voxels(np.where(block, field.voxels, field.voxels.clip(max=0.3)))
    mesh = solid_mesh(field)
    assert mesh, "a mould has a floor"
    checks = check_solid(mesh), check_crossings(mesh, field.ijk_to_lps), check_release(mesh, away)
    return Print(name, mesh, (*checks, fill_check))


def check_release(half: Mesh, away: np.ndarray) -> Check:
    """Check a mould half's undercut area when it is pulled along the LPS unit vector `away`."""
    along = half.vertices[half.triangles[:, 0]] @ away
    facing = half.area_vectors() @ away
    hooked_mm2 = facing[along < along.max() - 2 * STEP_MM].clip(0).sum()
    return HOOKED.at_most(hooked_mm2, MAX_HOOKED_MM2)


def bone_print(design: Design, implant: Implant) -> Print | None:
    """The largest piece of the patient's bone within 20 mm of the part, if there is any."""
    vertices, bone = implant.part.mesh.vertices, design.repair.bone
    axes = implant.part.ijk_to_lps[:3, :3].T / np.linalg.norm(implant.part.ijk_to_lps[:3, 0])
    coarse = grids.grid_around(vertices, axes, 2.0, BONE_REACH_MM + 4)
    away = np.ones(coarse.voxels.shape, bool)
    away[tuple(np.rint(coarse.to_ijk(vertices)).astype(int).T[::-1])] = False
    within_mm = BONE_REACH_MM - ndimage.gaussian_filter(ndimage.distance_transform_edt(away, 2), 1)
    grid = grids.grid_around(vertices, axes, BONE_STEP_MM, BONE_REACH_MM + 2)
    share = grids.resample(bone, grid).voxels
    share = ndimage.gaussian_filter(share, BONE_BLUR_MM / BONE_STEP_MM, truncate=2)
    reach = grids.resample(coarse.with_voxels(within_mm.astype(np.float32)), grid).voxels
    if not (mesh := solid_mesh(grid.with_voxels(np.minimum(2 * share - 1, reach)))):
        return None
    return Print("bone", mesh, (check_solid(mesh), check_crossings(mesh, grid.ijk_to_lps)))
