"""The sample skull as it would look months after surgery, against the skull as it was."""

import numpy as np
import pytest
from scipy import ndimage

from neural_anatomy.core.sampling import values_at
from neural_anatomy.progress import drain
from skull_rearrange.completion.sample import without_flap
from skull_rearrange.jobs.design import design_parts
from skull_rearrange.part_settings import ShapeSettings

from .conftest import repair

AXIS = np.array([0.8, 0.15, 0.6]) / np.linalg.norm([0.8, 0.15, 0.6])


class Head:
    """Each voxel near the flap, by its depth under the outer table and its mm inside the edge."""

    def __init__(self, whole):
        self.whole = whole
        self.near = ndimage.binary_dilation(whole.voxels[::3, ::3, ::3], iterations=6)
        self.near = ndimage.zoom(self.near, np.divide(whole.voxels.shape, self.near.shape), order=0)
        points = whole.centres(self.near)
        radii = np.linalg.norm(points, axis=1)
        inside = (np.radians(32) - np.arccos(points @ AXIS / radii)) * 72
        self.near[self.near.copy()] = kept = inside > -22
        self.points, self.inside = points[kept], inside[kept]
        self.depth = self.outer_radius(self.points) - radii[kept]
        self.before = whole.voxels[self.near]

    def outer_radius(self, points):
        """On the rays through points, from a table of rays half a degree apart."""
        first = np.cross(AXIS, (0, 0, 1)) / np.linalg.norm(np.cross(AXIS, (0, 0, 1)))
        frame = np.array([first, np.cross(AXIS, first), AXIS])
        plane = np.moveaxis(np.mgrid[-1.3:1.3:131j, -1.3:1.3:131j], 0, -1)
        rays = np.dstack([plane, np.ones(plane.shape[:2])]) @ frame
        rays /= np.linalg.norm(rays, axis=-1, keepdims=True)
        steps = np.arange(95, 55, -0.25)
        solid = values_at(self.whole, rays[:, :, None] * steps[:, None]) > 0.5
        table = ndimage.gaussian_filter(steps[solid.argmax(-1)] + 0.125, 1)
        local = points @ frame.T
        return ndimage.map_coordinates(table, (local[:, :2] / local[:, 2:] + 1.3).T * 50, order=1)

    def design(self, bone):
        voxels = self.whole.voxels.copy()
        voxels[self.near] = bone
        return drain(design_parts(repair(self.whole.with_voxels(voxels)), ShapeSettings()))

    def contour_errors(self, design):
        mesh = design.implants[0].part.mesh
        radii = np.linalg.norm(mesh.vertices, axis=1)
        outer = (mesh.vertex_normals() * mesh.vertices).sum(1) > 0.9 * radii
        return (radii - self.outer_radius(mesh.vertices))[outer]


@pytest.fixture(scope="module")
def head(whole):
    return Head(whole)


def test_a_tapered_rim_is_lapped_at_the_old_contour(head):
    design = head.design(head.before & (head.inside < 0) & (head.depth > 3.5 + head.inside / 4))
    (implant,) = design.implants
    assert not design.failures
    assert np.abs(head.contour_errors(design)).mean() < 0.6
    assert not len(implant.part.to_remove)
    assert len(implant.part.slivers) < 3  # the lap's tip is blunt without mending
    vertices = implant.part.mesh.vertices
    degrees = np.degrees(np.arccos(vertices @ AXIS / np.linalg.norm(vertices, axis=1)))
    assert 32 + 4 < degrees.max() < 32 + 10
    assert 0.7 < next(c.value for c in implant.checks if c.name == "lap_edge_mm") < 1.8


def test_a_taper_that_is_deeper_in_one_place_loses_no_native_bone(head):
    width_mm = 12 + 8 * np.exp(-(((head.points[:, 1] - 45) / 8) ** 2))
    design = head.design(
        head.before & (head.inside < 0) & (head.depth > 4.5 * (1 + head.inside / width_mm))
    )
    assert not design.warnings and not len(design.implants[0].part.to_remove)


def test_new_bone_is_removed_only_where_it_is_in_the_way(head):
    sunken = head.depth - 2 - head.inside.clip(0, 30) / 2.5
    tongue = (sunken > 0) & (sunken < 2.5) & (np.abs(head.points[:, 1] - 10) < 16)
    tongue &= (head.inside > -2) & (head.points[:, 2] > 42)
    design = head.design(head.before & (head.inside < 0) | tongue)
    assert not design.failures
    assert np.abs(head.contour_errors(design)).mean() < 0.6
    removed = design.implants[0].part.to_remove
    depths = head.outer_radius(removed) - np.linalg.norm(removed, axis=1)
    assert 0.2 * tongue.sum() < len(removed) < 0.8 * tongue.sum()
    assert depths.max() < 12 < head.depth[tongue].max()
    assert np.degrees(np.arccos(removed @ AXIS / np.linalg.norm(removed, axis=1))).max() < 33


def test_a_sunken_flap_is_reported(head):
    flap = (head.inside > -1) & (head.depth > 5) & (head.depth < 10)
    voxels = head.whole.voxels.copy()
    voxels[head.near] = head.before & (head.inside < 0) | flap
    result = repair(head.whole.with_voxels(voxels))
    assert "sunken or resorbed bone flap" in result.failures[0] and "left" in result.failures[0]


def test_a_saw_line_around_a_sound_flap_gets_no_part(head):
    voxels = head.whole.voxels.copy()
    voxels[head.near] = head.before & (np.abs(head.inside) > 1.5)
    result = repair(head.whole.with_voxels(voxels))
    assert not result.defects + result.failures and result.small_gaps


def test_a_defect_of_the_posterior_fossa_is_closed(whole):
    holed = without_flap(whole, (0, 0.74, -0.67), 13)
    result = repair(holed)
    assert [defect.side for defect in result.defects] == ["midline"]
    assert result.missing_bone.voxels[whole.voxels & ~holed.voxels].mean() > 0.65


def test_every_burr_hole_is_listed(whole):
    skull, turns = whole, np.arange(30) * 2.4
    for turn, up in zip(turns, np.linspace(0.97, 0.15, 30), strict=True):
        across = (1 - up**2) ** 0.5
        skull = without_flap(skull, (across * np.cos(turn), across * np.sin(turn), up), 4.5)
    result = repair(skull)
    assert (len(result.defects), len(result.small_gaps)) == (0, 30)
